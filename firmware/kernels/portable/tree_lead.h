/* Cyclebook kernels: counts some more of a forest's votes, and says whether the rest could still change the class. */
#ifndef CB_TREE_LEAD_H
#define CB_TREE_LEAD_H

#include "tree_tally.h"

typedef cb_tree_votes_params cb_tree_lead_params;

/* `margin` bounds the error of a lead. With no mixed leaf there is none, and the first class wins a tie. */
CB_KERNEL int32_t cb_tree_lead(const cb_tree_lead_params *p, void *leaves, const void *entries, const void *starts,
                               const uint32_t *parts, int32_t margin, int32_t first, int32_t end)
{
    const int32_t tally_bytes = cb_is_in_bytes(p->tally_bits, p->outputs) ? p->outputs : 4 + 8 * p->kept;
    cb_ballot *ballot = cb_ballot_after(leaves, p->tally_bits ? tally_bytes : p->leaf_bytes * p->inputs);
    cb_add_votes(p, leaves, entries, starts, parts, ballot->sums, first, end);
    int32_t best = 0, top = cb_votes_for(p, leaves, ballot->sums, 0), second = 0;
    CB_UNROLL(1) for (int32_t c = 1; c < p->outputs; c++) {
        const int32_t sum = cb_votes_for(p, leaves, ballot->sums, c);
        if (__builtin_expect(sum <= second, 1))
            continue;
        second = cb_min(sum, top);
        if (sum > top)
            top = sum, best = c;
    }
    const int32_t is_sure = top - second > (p->inputs - end) * p->vote + margin;
    ballot->verdict.choice = best, ballot->verdict.in_doubt = !is_sure;
    return is_sure;
}

#endif
