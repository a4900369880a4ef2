/* Cyclebook kernels: adds up the votes of a forest's leaves, as integers.
 *
 * A leaf of one class has that class's number. A mixed leaf takes one of two forms.
 *
 * With few classes the `entries` are dense. Any leaf's number is that of a row of them, which has the part of a vote
 * that goes to the first class, to the first two, and so on. `totals` has each row's number of samples.
 *
 * With more, its number is 2^class_bits plus the place of its entries, counted from its tree's start if there are
 * `starts`. The first entry is the index of the total of its counts in `totals`, and of a vote over that in `parts`.
 * Each of the next has a count above a class, and a large count takes several. The last has no count: its class
 * gets the rest. */
#ifndef CB_TREE_TALLY_H
#define CB_TREE_TALLY_H

#include "trees.h"

#define CB_FEW_CLASSES 6

typedef struct {
    CB_STAGE_FIELDS;
    int32_t leaf_bytes, small;
    int32_t tally_bits, kept; /* of any cb_tally; `starts` then numbers the trees whose leaves it keeps */
    int32_t dense, entry_bytes, start_bytes, class_bits;
    int32_t vote, scale; /* times the scale, all the trees' votes come to 2^30 */
    int32_t part_bits;   /* that a part has below a vote's lowest */
    float error;
} cb_tree_votes_params;

CB_INLINE uint32_t cb_entry(const cb_tree_votes_params *p, const void *entries, int32_t at)
{
    return (uint32_t)cb_number(entries, p->entry_bytes, at);
}

CB_INLINE uint32_t cb_entry_class(const cb_tree_votes_params *p, uint32_t entry)
{
    return entry & ((1u << p->class_bits) - 1);
}

CB_INLINE int32_t cb_first_entry(const cb_tree_votes_params *p, const void *starts, int32_t tree, int32_t leaf)
{
    return leaf - (1 << p->class_bits) + (starts ? cb_number(starts, p->start_bytes, tree) : 0);
}

/* Unrolled only if its end is known, since it would otherwise need a second loop for the rest. */
#define CB_FOR_LEAVES(i, first, end, ...)                                                                     \
    if (__builtin_constant_p(end)) {                                                                          \
        CB_UNROLL(5) for (int32_t i = first; i < end; i++) __VA_ARGS__                                        \
    } else {                                                                                                  \
        CB_UNROLL(1) for (int32_t i = first; i < end; i++) __VA_ARGS__                                        \
    }

/* A row of an even length is read in words. The first sum of each pair then has the second above it. */
CB_INLINE void cb_add_row(const cb_tree_votes_params *p, const uint16_t *entries, int32_t row, uint32_t *up_to)
{
    const int32_t length = p->outputs - 1;
    CB_UNROLL(CB_FEW_CLASSES) for (int32_t c = 0; c < length; c++)
        up_to[c] += length % 2 ? entries[row * length + c]
                               : ((const cb_word *)entries)[row * (length / 2) + c / 2] >> 16 * (c % 2);
}

CB_INLINE int32_t cb_up_to(const cb_tree_votes_params *p, const uint32_t *up_to, int32_t rows, int32_t c)
{
    if (c < 0 || c == p->outputs - 1)
        return c < 0 ? 0 : rows * p->vote;
    return (int32_t)(up_to[c] - (p->outputs % 2 && c % 2 == 0 ? up_to[c + 1] << 16 : 0));
}

/* What a class gets of so many dense rows, from their sums. */
CB_INLINE int32_t cb_part(const cb_tree_votes_params *p, const uint32_t *up_to, int32_t rows, int32_t c)
{
    return cb_up_to(p, up_to, rows, c) - cb_up_to(p, up_to, rows, c - 1);
}

/* How many of some pure trees gave a class. The first class has no field in the tally, and gets the rest. */
CB_INLINE int32_t cb_tallied(const cb_tree_votes_params *p, uint32_t tally, int32_t trees, int32_t c)
{
    const uint32_t field = (1u << p->tally_bits) - 1;
    if (c)
        return (int32_t)(tally >> p->tally_bits * (c - 1) & field);
    CB_UNROLL(CB_FEW_CLASSES) for (int32_t other = 1; other < p->outputs; other++)
        trees -= (int32_t)(tally >> p->tally_bits * (other - 1) & field);
    return trees;
}

/* Of all the trees before `end`. */
CB_INLINE void cb_read_tally(const cb_tree_votes_params *p, const cb_tally *tally, const uint16_t *entries,
                             const uint16_t *starts, cb_int *sums, int32_t end)
{
    uint32_t up_to[CB_FEW_CLASSES] = {0};
    int32_t kept = 0;
    CB_UNROLL(1) for (; kept < p->kept; kept++) {
        if (end != p->inputs && starts[kept] >= end)
            break;
        cb_add_row(p, entries, tally->kept[kept].leaf - p->outputs, up_to);
    }
    const uint32_t counts = tally->counts;
    CB_UNROLL(CB_FEW_CLASSES) for (int32_t c = 0; c < p->outputs; c++)
        sums[c] = cb_tallied(p, counts, end - kept, c) * p->vote + (p->kept ? cb_part(p, up_to, kept, c) : 0);
}

CB_INLINE void cb_add_dense(const cb_tree_votes_params *p, const void *leaves, const uint16_t *entries, cb_int *sums,
                            int32_t first, int32_t end)
{
    uint32_t up_to[CB_FEW_CLASSES] = {0};
    CB_FOR_LEAVES(tree, first, end, cb_add_row(p, entries, cb_number(leaves, p->leaf_bytes, tree), up_to);)
    CB_UNROLL(CB_FEW_CLASSES) for (int32_t c = 0; c < p->outputs; c++)
        sums[c] = (first ? sums[c] : 0) + cb_part(p, up_to, end - first, c);
}

CB_INLINE void cb_add_sparse(const cb_tree_votes_params *p, const void *leaves, const void *entries,
                             const void *starts, const uint32_t *parts, cb_int *sums, int32_t first, int32_t end)
{
    CB_UNROLL(1) for (int32_t tree = first; tree < end; tree++) {
        uint32_t entry = (uint32_t)cb_number(leaves, p->leaf_bytes, tree), rest = (uint32_t)p->vote;
        if (entry >= (uint32_t)p->outputs) {
            const int32_t place = cb_first_entry(p, starts, tree, (int32_t)entry);
            const uint8_t *at = (const uint8_t *)entries + p->entry_bytes * place;
            const uint32_t each = parts[cb_entry(p, at, 0)];
            entry = cb_entry(p, at += p->entry_bytes, 0);
            uint32_t count = entry >> p->class_bits;
            CB_UNROLL(1) do { /* the two loads lie together, where they overlap */
                cb_int *sum = sums + cb_entry_class(p, entry);
                const uint32_t amount = count * each >> p->part_bits, before = (uint32_t)*sum;
                entry = cb_entry(p, at += p->entry_bytes, 0);
                *sum = (int32_t)(before + amount), rest -= amount;
            } while ((count = entry >> p->class_bits));
        }
        sums[entry] += (int32_t)rest;
    }
}

/* Brings the sums from the trees before `first` to those before `end`. */
CB_INLINE void cb_add_votes(const cb_tree_votes_params *p, const void *leaves, const void *entries,
                            const void *starts, const uint32_t *parts, cb_int *sums, int32_t first, int32_t end)
{
    if (p->tally_bits) {
        if (!cb_is_in_bytes(p->tally_bits, p->outputs))
            cb_read_tally(p, leaves, entries, starts, sums, end);
        return;
    }
    __asm__("" : "+r"(leaves)); /* or each access is worked out from the arena's start */
    if (p->dense) {
        cb_add_dense(p, leaves, entries, sums, first, end);
        return;
    }
    __asm__("" : "+r"(sums));
    if (!first) {
        CB_UNROLL(16) for (int32_t c = 0; c < p->outputs; c++)
            ((volatile cb_int *)sums)[c] = 0;
    }
    if (entries)
        cb_add_sparse(p, leaves, entries, starts, parts, sums, first, end);
    else
        CB_FOR_LEAVES(tree, first, end, sums[cb_number(leaves, p->leaf_bytes, tree)] += p->vote;)
}

/* After cb_add_votes, which has nothing to do for a tally in bytes. */
CB_INLINE int32_t cb_votes_for(const cb_tree_votes_params *p, const void *leaves, const cb_int *sums, int32_t c)
{
    return cb_is_in_bytes(p->tally_bits, p->outputs) ? ((const uint8_t *)leaves)[c] : sums[c];
}

#endif
