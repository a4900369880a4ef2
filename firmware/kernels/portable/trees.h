/* Cyclebook kernels: the leaf that each tree ends in. Firmware has a chip/trees_*.h instead. */
#ifndef CB_TREES_H
#define CB_TREES_H

#include "stage.h"

#define CB_TREES_FIELDS int32_t trees, leaf_bytes, tally_bits, classes, kept, type /* of the features */

typedef struct {
    CB_TREES_FIELDS;
} cb_trees_params;

/* A child is a split's index, or the complement of a leaf's number. */
typedef struct {
    int32_t left, right, feature, missing_left;
    float threshold;
} cb_split;

CB_INLINE int32_t cb_is_nan(uint32_t bits)
{
    return bits << 1 > 0xFF000000;
}

CB_INLINE int32_t cb_goes_left(const void *input, int32_t type, uint32_t feature, int32_t threshold_rank,
                               uint32_t missing_left)
{
    if (type != CB_FLOAT32) /* an integer is its own rank */
        return cb_get(input, type, (int32_t)feature) <= threshold_rank;
    const uint32_t bits = ((const cb_word *)input)[feature];
    return __builtin_expect(cb_is_nan(bits), 0) ? missing_left != 0 : cb_rank(bits) <= threshold_rank;
}

CB_INLINE uint32_t cb_lowest_bits(uint32_t bits, int32_t count)
{
    return count < 32 ? bits & ((1u << count) - 1) : bits;
}

/* Leaves and tables have numbers of one, two or four bytes. */
CB_INLINE int32_t cb_number(const void *numbers, int32_t bytes, int32_t i)
{
    typedef uint16_t __attribute__((may_alias)) half;
    if (bytes == 1)
        return ((const uint8_t *)numbers)[i];
    return bytes == 2 ? ((const half *)numbers)[i] : ((const cb_int *)numbers)[i];
}

CB_INLINE void cb_put_number(void *numbers, int32_t bytes, int32_t i, int32_t number)
{
    cb_put(numbers, bytes == 1 ? CB_UINT8 : bytes == 2 ? CB_INT16 : CB_INT32, i, number);
}

/* In place of its leaves, a forest whose trees seldom have a leaf of several classes gives this. */
typedef struct __attribute__((may_alias)) {
    uint32_t counts; /* of the other trees that gave each class but the first, a field of `tally_bits` for each */
    struct {
        int32_t leaf;    /* its row, plus the number of classes */
        uint32_t counts; /* up to this tree */
    } kept[];            /* for each tree that has such a leaf */
} cb_tally;

/* If the fields would not fit in a word, and no leaf has to be kept, a tally is instead a byte for each class. */
CB_INLINE int32_t cb_is_in_bytes(int32_t tally_bits, int32_t classes)
{
    return tally_bits * (classes - 1) > 31;
}

/* `kept` starts from zero. */
CB_INLINE void cb_put_leaf(const cb_trees_params *p, void *leaves, int32_t *kept, int32_t tree, int32_t leaf)
{
    cb_tally *tally = leaves;
    if (!p->tally_bits) {
        cb_put_number(leaves, p->leaf_bytes, tree, leaf);
        return;
    }
    if (cb_is_in_bytes(p->tally_bits, p->classes)) {
        if (!tree)
            CB_UNROLL(1) for (int32_t i = 0; 4 * i < p->classes; i++)
                ((volatile cb_word *)leaves)[i] = 0; /* volatile, or the loop would bring in the library's memset */
        ((uint8_t *)leaves)[leaf]++;
        return;
    }
    uint32_t counts = tree ? tally->counts : 0;
    if (p->kept && leaf >= p->classes)
        tally->kept[*kept].leaf = leaf, tally->kept[(*kept)++].counts = counts;
    else
        counts += 1u << p->tally_bits * leaf >> p->tally_bits;
    tally->counts = counts;
}

/* If only the class is wanted, this follows the leaves. */
typedef struct __attribute__((may_alias)) {
    cb_verdict verdict;
    cb_int sums[];
} cb_ballot;

CB_INLINE cb_ballot *cb_ballot_after(void *leaves, int32_t bytes)
{
    return (cb_ballot *)((cb_int *)leaves + (bytes + 3) / 4);
}

/* Adds the trees from `first` to before `end` to the ballot, and says whether that decides the class. */
typedef int32_t cb_check(int32_t first, int32_t end);

/* For a loop that asks after each tree, from the `soonest` that could decide. */
CB_INLINE int32_t cb_is_decided(cb_check *check, int32_t soonest, int32_t tree)
{
    return check && tree + 1 >= soonest && check(tree < soonest ? 0 : tree, tree + 1);
}

/* An integer times a power of two. With no FPU, a few shifts do it in less time and code than the library. */
CB_INLINE float cb_scaled_float(int32_t value, float unit)
{
#if defined(__ARM_EABI__) && !defined(__ARM_FP)
    uint32_t bits = value < 0 ? -(uint32_t)value : (uint32_t)value;
    cb_pun result = {unit};
    int32_t exponent = (int32_t)(result.bits >> 23) + 31;
    for (; bits && !(bits >> 31); exponent--)
        bits <<= 1;
    result.bits = bits ? cb_rounded((uint32_t)value & CB_SIGN, exponent, bits) : 0;
    return result.real;
#else
    return (float)value * unit;
#endif
}

CB_KERNEL void cb_trees(const cb_trees_params *p, const void *input, const int32_t *roots, const void *splits,
                        void *leaves)
{
    for (int32_t tree = 0, kept = 0; tree < p->trees; tree++) {
        int32_t node = roots[tree];
        while (node >= 0) {
            const cb_split *split = (const cb_split *)splits + node;
            const float x = p->type == CB_FLOAT32 ? ((const cb_float *)input)[split->feature]
                                                  : (float)cb_get(input, p->type, split->feature);
            node = (x != x ? split->missing_left : x <= split->threshold) ? split->left : split->right;
        }
        cb_put_leaf(p, leaves, &kept, tree, ~node);
    }
}

#endif
