/* Cyclebook kernels: softmax from int8 to int8 on the Cortex-M0+. One short multiply settles nearly every output. */
#ifndef CB_SOFTMAX_M0_H
#define CB_SOFTMAX_M0_H

#include "finish_m0.h"
#include "softmax.h"

typedef cb_softmax_params cb_softmax_m0_params;

enum { CB_SHORTFALL = 1 << 17 }; /* at most, of the product of two upper halves */

CB_INLINE uint32_t cb_weight_m0(const cb_softmax_params *p, const int32_t *exponentials, int32_t drop)
{
    const int32_t last = p->table_size - 1;
    return (uint32_t)exponentials[last < 255 ? last + cb_below_zero(drop - last) : drop];
}

/* There are too few classes for the sum to overflow, or for the shift to be a whole word. */
CB_KERNEL void cb_softmax_m0(const cb_softmax_m0_params *p, const int8_t *input, const int32_t *exponentials,
                             int8_t *output)
{
    exponentials = (const int32_t *)(uintptr_t)cb_opaque((uint32_t)(uintptr_t)exponentials);
    CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch, output += p->out_pitch) {
        int32_t largest = INT8_MIN, leading_zeros = 12; /* the largest weight alone is 2^19 */
        uint32_t sum = 0;
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++)
            largest -= cb_below_zero(largest - input[i]);
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++)
            sum = cb_opaque(sum + (((cb_weight_m0(p, exponentials, largest - input[i]) >> 11) + 1) >> 1));
        while (sum >> (32 - leading_zeros))
            leading_zeros--;
        const int32_t shift = 35 - leading_zeros, reciprocal = cb_reciprocal(sum << leading_zeros);
        CB_UNROLL(1) for (int32_t i = 0; i < p->classes; i++) {
            const uint32_t weight = cb_weight_m0(p, exponentials, largest - input[i]);
            const uint32_t rough = ((uint32_t)reciprocal >> 15) * (weight >> 15);
            uint32_t halves = rough >> shift;
            if (__builtin_expect(halves != (rough + CB_SHORTFALL) >> shift, 0))
                halves = cb_multiply_positive(reciprocal, weight) >> (shift - 1);
            const uint32_t steps = (halves + 1) >> 1;
            output[i] = (int8_t)(steps - (steps >> 8) - 128);
        }
    }
}

#endif
