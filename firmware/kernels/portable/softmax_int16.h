/* Cyclebook kernels: int16 softmax, from tables of e^x on [-10, 0] and of 1 / (1 + x) on [0, 1]. */
#ifndef CB_SOFTMAX_INT16_H
#define CB_SOFTMAX_INT16_H

#include "fixed_point.h"

typedef struct {
    int32_t rows, classes, in_pitch, out_pitch, multiplier, shift;
} cb_softmax_int16_params;

/* Interpolates in a table of 513 points that spans the int16 range. */
CB_INLINE int32_t cb_look_up(const int16_t *table, int32_t x)
{
    x = cb_clamp(x, INT16_MIN, INT16_MAX);
    const int16_t *below = table + 256 + (x >> 7);
    return below[0] + (((below[1] - below[0]) * (x & 127) + 64) >> 7);
}

CB_KERNEL void cb_softmax_int16(const cb_softmax_int16_params *p, const cb_half *input, const int16_t *exponentials,
                                const int16_t *reciprocals, cb_half *output)
{
    for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch, output += p->out_pitch) {
        int32_t largest = INT16_MIN, sum = 0;
        for (int32_t i = 0; i < p->classes; i++)
            largest = cb_max(largest, input[i]);
        for (int32_t i = 0; i < p->classes; i++) {
            const int32_t exponent = cb_rescale(input[i] - largest, p->multiplier, p->shift) + INT16_MAX;
            sum += output[i] = (int16_t)cb_look_up(exponentials, exponent);
        }
        const int32_t shift = 31 - __builtin_clz((uint32_t)sum);
        const int32_t normalised = (int32_t)((((uint32_t)sum << (30 - shift)) + (1 << 13)) >> 14);
        const int32_t reciprocal = cb_look_up(reciprocals, normalised - (3 << 15));
        for (int32_t i = 0; i < p->classes; i++)
            output[i] = (int16_t)cb_min((output[i] * reciprocal + (1 << (shift - 1))) >> shift, INT16_MAX);
    }
}

#endif
