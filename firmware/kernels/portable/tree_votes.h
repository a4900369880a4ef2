/* Cyclebook kernels: a forest's soft vote, and the same in double for a near tie. */
#ifndef CB_TREE_VOTES_H
#define CB_TREE_VOTES_H

#include "small_double.h"
#include "tree_tally.h"

/* The share is given, or else it is count / total. */
CB_INLINE void cb_add_share(const cb_tree_votes_params *p, cb_double *sum, int32_t count, int32_t total,
                            const cb_double *share)
{
    cb_double_bits *bits = (cb_double_bits *)sum;
    if (p->small)
        *bits = cb_small_add(*bits, share ? *(const cb_double_bits *)share
                                          : cb_small_divide(1023 + 31, (uint64_t)count << 32, (uint32_t)total));
    else
        *sum += share ? *share : (double)count / total;
}

/* A dense entry has enough bits to give back its count. Dividing by hand spares a Cortex-M0+ the library. */
CB_INLINE int32_t cb_count_of(const cb_tree_votes_params *p, uint32_t entry, uint32_t total)
{
    uint32_t count = 0;
    CB_UNROLL(1) for (uint32_t bit = 1 << 15; bit; bit >>= 1)
        if ((count | bit) * (uint32_t)p->vote <= entry * total + (uint32_t)p->vote / 2)
            count |= bit;
    return (int32_t)count;
}

CB_INLINE void cb_add_dense_shares(const cb_tree_votes_params *p, int32_t leaf, const uint16_t *entries,
                                   const uint16_t *totals, const cb_double *shares, cb_double *output)
{
    const int32_t total = shares ? 0 : totals[leaf], last = p->outputs - 1;
    CB_UNROLL(1) for (int32_t c = 0, before = 0; c <= last; c++) {
        const int32_t up_to = c == last ? total : cb_count_of(p, entries[leaf * last + c], (uint32_t)total);
        const cb_double *share = shares ? shares + leaf * p->outputs + c : 0;
        if (share ? *(const cb_double_bits *)share != 0 : up_to != before)
            cb_add_share(p, output + c, up_to - before, total, share);
        before = up_to;
    }
}

CB_INLINE void cb_add_sparse_shares(const cb_tree_votes_params *p, int32_t at, const void *entries,
                                    const uint16_t *totals, const cb_double *shares, cb_double *output)
{
    const int32_t total = shares ? 0 : totals[cb_entry(p, entries, at)];
    for (int32_t rest = total, count = 0, own = 1; own;) {
        const uint32_t entry = cb_entry(p, entries, ++at), c = cb_entry_class(p, entry);
        own = (int32_t)(entry >> p->class_bits);
        count += own ? own : rest, rest -= own;
        if (!own || cb_entry_class(p, cb_entry(p, entries, at + 1)) != c)
            cb_add_share(p, output + c, count, total, shares ? shares + at : 0), count = 0;
    }
}

/* Between two kept leaves each class gains only ones, so the order of those trees does not matter. */
CB_INLINE int32_t cb_leaf_of_tally(const cb_tree_votes_params *p, const cb_tally *tally, const uint16_t *starts,
                                   int32_t tree)
{
    int32_t kept = 0;
    CB_UNROLL(1) for (; kept < p->kept; kept++)
        if (starts[kept] >= tree)
            break;
    if (kept < p->kept && starts[kept] == tree)
        return tally->kept[kept].leaf - p->outputs;
    uint32_t counts = kept < p->kept ? tally->kept[kept].counts : tally->counts;
    if (kept)
        counts -= tally->kept[kept - 1].counts, tree -= starts[kept - 1] + 1;
    CB_UNROLL(1) for (int32_t c = 1; c < p->outputs; c++)
        if ((tree -= cb_tallied(p, counts, 0, c)) < 0)
            return c;
    return 0;
}

/* In the trainer's order, since its rounding decides a tie. There are `shares` only if counts cannot give them. */
CB_INLINE void cb_tree_votes_precisely(const cb_tree_votes_params *p, const void *leaves, const void *entries,
                                       const void *starts, const uint16_t *totals, const cb_double *shares,
                                       cb_double *output)
{
    static const double whole = 1;
    CB_UNROLL(1) for (int32_t c = 0; c < p->outputs; c++)
        ((volatile cb_double_bits *)output)[c] = 0; /* volatile, or the loop would bring in the library's memset */
    const int32_t in_bytes = cb_is_in_bytes(p->tally_bits, p->outputs);
    const int32_t tallied = in_bytes ? p->outputs : 0, listed = in_bytes ? 0 : p->inputs;
    CB_UNROLL(1) for (int32_t c = 0; c < tallied; c++)
        if (((const uint8_t *)leaves)[c])
            cb_add_share(p, output + c, ((const uint8_t *)leaves)[c], 1, 0);
    CB_UNROLL(1) for (int32_t tree = 0; tree < listed; tree++) {
        const int32_t leaf =
            p->tally_bits ? cb_leaf_of_tally(p, leaves, starts, tree) : cb_number(leaves, p->leaf_bytes, tree);
        if (!entries || leaf < p->outputs)
            cb_add_share(p, output + leaf, 1, 1, &whole);
        else if (p->dense)
            cb_add_dense_shares(p, leaf, entries, totals, shares, output);
        else
            cb_add_sparse_shares(p, cb_first_entry(p, starts, tree, leaf), entries, totals, shares, output);
    }
    CB_UNROLL(1) for (int32_t c = 0; c < p->outputs; c++) {
        cb_double_bits *bits = (cb_double_bits *)output + c;
        if (!p->small)
            output[c] /= p->inputs;
        else if (*bits)
            *bits = cb_small_divide((int32_t)(*bits >> 52), *bits << 11 | CB_TOP, (uint32_t)p->inputs);
    }
}

CB_INLINE float cb_share(int32_t sum)
{
#if defined(__ARM_FP) && defined(__thumb__) /* compilers do not find the fixed-point conversion */
    cb_pun share = {.bits = (uint32_t)sum};
    __asm__("vcvt.f32.s32 %0, %0, #30" : "+t"(share.real));
    return share.real;
#elif defined(__ARM_EABI__) /* a share is never negative, and needs no check of its range */
    uint32_t bits = (uint32_t)sum, top = 127u << 23;
    if (!bits)
        return 0;
    CB_UNROLL(1) for (; !(bits >> 31); top -= 1 << 23)
        bits <<= 1;
    const cb_pun share = {.bits = top + (bits >> 8) + (((bits & 255) + (bits >> 8 & 1) + 127) >> 8)};
    return share.real;
#else
    return cb_scaled_float(sum, 0x1p-30f);
#endif
}

/* `ready` may have the share for each number of votes. */
CB_INLINE float cb_share_of(const cb_tree_votes_params *p, int32_t votes, const float *ready)
{
    return ready ? ready[votes] : cb_share(votes * p->scale);
}

CB_KERNEL void cb_tree_votes(const cb_tree_votes_params *p, const void *leaves, const cb_verdict *verdict,
                             const void *entries, const void *starts, const uint32_t *parts,
                             const uint16_t *totals, const void *shares, const float *ready, void *output)
{
    if (p->mode == CB_PRECISE) {
        if (__builtin_expect(cb_is_needed(verdict), 0))
            cb_tree_votes_precisely(p, leaves, entries, starts, totals, shares, output);
        return;
    }
    cb_int *sums = output;
    cb_add_votes(p, leaves, entries, starts, parts, sums, 0, p->inputs);
#ifdef __ARM_FP
    const int32_t unrolled = ready || p->outputs <= CB_FEW_CLASSES;
#else
    const int32_t unrolled = ready != 0; /* here cb_share is too long to repeat */
#endif
    if (unrolled) {
        CB_UNROLL(16) for (int32_t c = 0; c < p->outputs; c++)
            ((cb_float *)output)[c] = cb_share_of(p, cb_votes_for(p, leaves, sums, c), ready);
    } else {
        CB_UNROLL(1) for (int32_t c = 0; c < p->outputs; c++)
            ((cb_float *)output)[c] = cb_share_of(p, cb_votes_for(p, leaves, sums, c), ready);
    }
    ((cb_float *)output)[p->outputs] = p->error;
}

#endif
