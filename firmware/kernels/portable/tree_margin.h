/* Cyclebook kernels: adds some more leaves to a lone score, and says whether the rest could take it across the cut. */
#ifndef CB_TREE_MARGIN_H
#define CB_TREE_MARGIN_H

#include "tree_sums.h"

typedef cb_tree_sums_params cb_tree_margin_params;

/* `reaches` has the most that the last 0, 1, 2... trees can add or take, in 2^16 units. `margin` bounds the error. */
CB_KERNEL int32_t cb_tree_margin(const cb_tree_margin_params *p, void *leaves, const int32_t *amounts,
                                 const void *values, const uint16_t *reaches, int32_t cut, int32_t margin,
                                 int32_t first, int32_t end)
{
    cb_ballot *ballot = cb_ballot_after(leaves, p->leaf_bytes * p->inputs);
    int32_t sum = first ? ballot->sums[0] : cb_amount(p, amounts, values, 0);
    CB_UNROLL(1) for (int32_t tree = first; tree < end; tree++)
        sum += cb_amount(p, amounts, values, cb_number(leaves, p->leaf_bytes, tree));
    const uint32_t distance = sum >= cut ? (uint32_t)sum - (uint32_t)cut : (uint32_t)cut - (uint32_t)sum;
    const int32_t is_sure = distance > ((uint32_t)reaches[p->inputs - end] << 16) + (uint32_t)margin;
    ballot->sums[0] = sum, ballot->verdict.choice = sum >= cut, ballot->verdict.in_doubt = !is_sure;
    return is_sure;
}

#endif
