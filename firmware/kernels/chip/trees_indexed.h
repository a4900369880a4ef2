/* Cyclebook kernels: walks trees whose leaves are numbered from left to right, as those with a value each are.
 *
 * A tree's splits lie in a row, each before its left subtree and that before its right. So the number of splits on
 * the left is all that it takes to find either child, and the leaf. From its lowest bit a split holds whether NaN
 * goes left, that number, its feature and, if splits share thresholds, which is its own. */
#ifndef CB_TREES_INDEXED_H
#define CB_TREES_INDEXED_H

#include "trees.h"

typedef struct {
    CB_TREES_FIELDS;
    int32_t first_leaf, size_bytes, split_bytes, size_bits, feature_bits, shared, rank_bytes, least_rank;
    int32_t soonest; /* trees that can decide the class, if there is a check */
} cb_trees_indexed_params;

/* `sizes` has how many splits each tree has, and `ranks` the thresholds as cb_goes_left takes them, less the least. */
CB_KERNEL void cb_trees_indexed(const cb_trees_indexed_params *p, const void *input, const void *sizes,
                                const void *splits, const void *ranks, cb_check *check, void *leaves)
{
    CB_UNROLL(1) for (int32_t tree = 0, root = 0; tree < p->trees; tree++) {
        int32_t at = root, end = root += cb_number(sizes, p->size_bytes, tree);
        int32_t leaf = p->first_leaf + tree + at; /* a tree has one leaf more than it has splits */
        while (at < end) {
            const uint32_t split = (uint32_t)cb_number(splits, p->split_bytes, at), test = split >> 1 >> p->size_bits;
            const int32_t rank = cb_number(ranks, p->rank_bytes, p->shared ? (int32_t)(test >> p->feature_bits) : at);
            const int32_t step = (int32_t)cb_lowest_bits(split >> 1, p->size_bits) + 1;
            if (cb_goes_left(input, p->type, cb_lowest_bits(test, p->feature_bits), p->least_rank + rank, split & 1))
                end = at++ + step;
            else
                at += step, leaf += step;
        }
        cb_put_number(leaves, p->leaf_bytes, tree, leaf);
        if (cb_is_decided(check, p->soonest, tree))
            return;
    }
}

#endif
