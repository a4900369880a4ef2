/* Cyclebook kernels: walks trees that are packed into a stream of bits, lowest first.
 *
 *   tree    its length, the least number among its leaves, its root
 *   leaf    0, whether it is long, its number less that least
 *   split   1, whether it is long, whether NaN goes left, feature, threshold, the left child, the right
 *
 * A threshold is the low bits of its rank, then a short or long index into `tops`, which has the other bits.
 * A left child opens with a bit that says whether its length follows, to jump by. One with no length is small
 * enough to read through, and has no such bits inside it. */
#ifndef CB_TREES_PACKED_H
#define CB_TREES_PACKED_H

#include "trees.h"

typedef struct {
    CB_TREES_FIELDS;
    int32_t least_bits, feature_bits, low_bits, short_top, long_top, short_leaf, long_leaf, length_bits;
    int32_t soonest; /* trees that can decide the class, if there is a check */
} cb_trees_packed_params;

CB_SHARED uint32_t cb_peek(const uint32_t *stream, uint32_t at)
{
    const uint32_t *word = stream + at / 32, shift = at % 32;
    return word[0] >> shift | word[1] << 1 << (31 - shift);
}

CB_KERNEL void cb_trees_packed(const cb_trees_packed_params *p, const void *input, const uint32_t *stream,
                               const uint32_t *tops, cb_check *check, void *leaves)
{
    const cb_trees_params walk = {p->trees, p->leaf_bytes, p->tally_bits, p->classes, p->kept, p->type};
    uint32_t at = 0;
    CB_UNROLL(1) for (int32_t tree = 0, kept = 0; tree < p->trees; tree++) {
        const uint32_t length = cb_lowest_bits(cb_peek(stream, at), p->length_bits);
        const uint32_t least = cb_lowest_bits(cb_peek(stream, at += (uint32_t)p->length_bits), p->least_bits);
        const uint32_t end = (at += (uint32_t)p->least_bits) + length;
        for (int32_t unwanted = 0, small = 0;;) { /* subtrees to read through, and whether this is a small one */
            const uint32_t node = cb_peek(stream, at);
            if (!(node & 1)) {
                const int32_t width = node & 2 ? p->long_leaf : p->short_leaf;
                at += 2 + (uint32_t)width;
                if (unwanted--)
                    continue;
                cb_put_leaf(&walk, leaves, &kept, tree, (int32_t)(least + cb_lowest_bits(node >> 2, width)));
                break;
            }
            const int32_t width = node & 2 ? p->long_top : p->short_top;
            const uint32_t threshold_at = at + 3 + (uint32_t)p->feature_bits;
            at = threshold_at + (uint32_t)(p->low_bits + width);
            if (unwanted) {
                unwanted++;
                continue;
            }
            const uint32_t feature = cb_lowest_bits(node >> 3, p->feature_bits), bits = cb_peek(stream, threshold_at);
            const uint32_t top = tops[cb_lowest_bits(bits >> p->low_bits, width)];
            const uint32_t opening = small ? 0 : cb_peek(stream, at++);
            at += opening & 1 ? (uint32_t)p->length_bits : 0;
            if (cb_goes_left(input, p->type, feature, (int32_t)(top | cb_lowest_bits(bits, p->low_bits)), node & 4))
                small = !(opening & 1);
            else if (opening & 1)
                at += cb_lowest_bits(opening >> 1, p->length_bits);
            else
                unwanted = 1;
        }
        at = end;
        if (cb_is_decided(check, p->soonest, tree))
            return;
    }
}

#endif
