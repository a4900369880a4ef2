/* Cyclebook kernels: 8-bit softmax. exponentials[d] is, in Q31, the weight of a value d below the largest.
 * The table's size is a power of two, and its last entry stands for all beyond it. */
#ifndef CB_SOFTMAX_H
#define CB_SOFTMAX_H

#include "fixed_point.h"

typedef struct {
    int32_t rows, classes, in_pitch, out_pitch, table_size, in_type, out_type;
} cb_softmax_params;

/* 1 / x in Q31, for x in [1, 2) given as unsigned Q1.31: three Newton steps in Q2.29, as in gemmlowp. */
CB_INLINE int32_t cb_reciprocal(uint32_t x)
{
    const int32_t half = (int32_t)(x >> 1);
    int32_t guess = 1515870810 + cb_multiply(half, -1010580540); /* 48/17 - 32/17 x/2 */
    CB_UNROLL(1) for (int step = 0; step < 3; step++)
        guess += 4 * cb_multiply(guess, (1 << 29) - cb_multiply(half, guess));
    return guess >= 1 << 30 ? INT32_MAX : 2 * guess;
}

CB_INLINE uint32_t cb_exponential(const cb_softmax_params *p, const int32_t *exponentials, int32_t drop)
{
    return (uint32_t)exponentials[p->table_size < 256 ? cb_min(cb_max(drop, 0), p->table_size - 1) : drop];
}

/* cb_multiply, which is quicker where neither is negative. */
CB_INLINE uint32_t cb_multiply_positive(int32_t reciprocal, uint32_t weight)
{
#ifdef __ARM_FEATURE_DSP
    uint32_t low, high;
    __asm__("umull %0, %1, %2, %3" : "=r"(low), "=r"(high) : "r"(2 * (uint32_t)reciprocal), "r"(weight));
    return high + (low >> 31);
#else
    return (uint32_t)cb_multiply(reciprocal, (int32_t)weight);
#endif
}

CB_KERNEL void cb_softmax(const cb_softmax_params *p, const void *input, const int32_t *exponentials, void *output)
{
    CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++) {
        int32_t largest = INT8_MIN;
        uint32_t sum = 0;
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++)
            largest = cb_max(largest, cb_get(input, p->in_type, i));
        /* The sum is Q12.19. It stops short of overflow, where TFLite Micro has long since given up. */
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++)
            if (p->classes <= 4000 || sum < 4000 << 19)
                sum += (cb_exponential(p, exponentials, largest - cb_get(input, p->in_type, i)) + (1 << 11)) >> 12;
        const int32_t leading_zeros = __builtin_clz(sum);
        const int32_t shift = cb_min(43 - 8 * cb_size(p->out_type) - leading_zeros, 32);
        const int32_t reciprocal = cb_reciprocal(sum << leading_zeros);
        CB_UNROLL(2) for (int32_t i = 0; i < p->classes; i++) {
            const uint32_t weight = cb_exponential(p, exponentials, largest - cb_get(input, p->in_type, i));
            const int32_t halves = (int32_t)(cb_multiply_positive(reciprocal, weight) >> (shift - 1));
            cb_put_saturated(output, p->out_type, i, (halves + 1 + 2 * cb_lowest(p->out_type)) >> 1);
        }
        input = (const int8_t *)input + p->in_pitch;
        output = (int8_t *)output + p->out_pitch * cb_size(p->out_type);
    }
}

#endif
