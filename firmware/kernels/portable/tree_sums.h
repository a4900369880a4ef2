/* Cyclebook kernels: adds up the leaves of each score's trees, as integers. */
#ifndef CB_TREE_SUMS_H
#define CB_TREE_SUMS_H

#include "small_double.h"
#include "trees.h"

typedef struct {
    CB_STAGE_FIELDS;
    int32_t leaf_bytes, single; /* with `single`, the trainer's values and sums are floats */
    float unit, error;
} cb_tree_sums_params;

/* With no table of amounts, a value is divided by the unit, a power of two, by shifting its significand. */
CB_INLINE int32_t cb_amount(const cb_tree_sums_params *p, const int32_t *amounts, const uint32_t *values, int32_t leaf)
{
    if (amounts)
        return amounts[leaf];
    const cb_pun unit = {p->unit};
    const uint32_t high = values[p->single ? leaf : 2 * leaf + 1];
    const uint32_t significand = 0x80000000 | (p->single ? high << 8 : high << 11 | values[2 * leaf] >> 21);
    const int32_t exponent = p->single ? (int32_t)(high >> 23 & 255) : (int32_t)(high >> 20 & 2047) - 1023 + 127;
    const int32_t shift = 31 + (int32_t)(unit.bits >> 23) - exponent;
    const int32_t size = shift < 32 ? (int32_t)(significand >> shift) : 0;
    return high >> 31 ? -size : size;
}

CB_INLINE void cb_tree_sums_precisely(const cb_tree_sums_params *p, const void *leaves, const void *values,
                                      cb_double *output)
{
    CB_UNROLL(1) for (int32_t c = 0, tree = 0; c < p->outputs; c++) {
        float single = p->single ? ((const cb_float *)values)[c] : 0;
        cb_double_bits *bits = (cb_double_bits *)output + c;
        *bits = p->single ? 0 : ((const cb_double_bits *)values)[c];
        CB_UNROLL(1) for (int32_t n = 0; n < p->inputs / p->outputs; n++) {
            const int32_t leaf = cb_number(leaves, p->leaf_bytes, tree++);
            if (p->single)
                single += ((const cb_float *)values)[leaf];
            else
                *bits = cb_small_add(*bits, ((const cb_double_bits *)values)[leaf]);
        }
        if (p->single)
            output[c] = single;
    }
}

/* Both tables open with where each score starts. */
CB_KERNEL void cb_tree_sums(const cb_tree_sums_params *p, const void *leaves, const cb_verdict *verdict,
                            const int32_t *amounts, const void *values, void *output)
{
    if (p->mode == CB_PRECISE) {
        if (__builtin_expect(cb_is_needed(verdict), 0))
            cb_tree_sums_precisely(p, leaves, values, output);
        return;
    }
    CB_UNROLL(1) for (int32_t c = 0, tree = 0; c < p->outputs; c++) {
        int32_t sum = cb_amount(p, amounts, values, c);
        CB_UNROLL(1) for (int32_t n = 0; n < p->inputs / p->outputs; n++)
            sum += cb_amount(p, amounts, values, cb_number(leaves, p->leaf_bytes, tree++));
        ((cb_float *)output)[c] = cb_scaled_float(sum, p->unit);
    }
    if (p->mode == CB_BOUNDED)
        ((cb_float *)output)[p->outputs] = p->error;
}

#endif
