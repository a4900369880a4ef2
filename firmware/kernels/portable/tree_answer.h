/* Cyclebook kernels: a lone tree's answer, which its leaf holds ready. */
#ifndef CB_TREE_ANSWER_H
#define CB_TREE_ANSWER_H

#include "trees.h"

typedef struct {
    int32_t leaf_bytes, words;
} cb_tree_answer_params;

CB_KERNEL void cb_tree_answer(const cb_tree_answer_params *p, const void *leaves, const uint32_t *answers,
                              cb_word *output)
{
    answers += cb_number(leaves, p->leaf_bytes, 0) * p->words;
    CB_UNROLL(16) for (int32_t i = 0; i < p->words; i++)
        output[i] = answers[i];
}

#endif
