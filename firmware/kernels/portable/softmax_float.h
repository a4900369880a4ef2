/* Cyclebook kernels: float softmax. */
#ifndef CB_SOFTMAX_FLOAT_H
#define CB_SOFTMAX_FLOAT_H

#include "curves.h"

typedef struct {
    int32_t rows, classes, in_pitch, out_pitch;
    float beta;
} cb_softmax_float_params;

CB_INLINE float cb_largest_float(const cb_float *values, int32_t count)
{
    float largest = values[0];
    CB_UNROLL(4) for (int32_t i = 1; i < count; i++)
        largest = cb_is_less(largest, values[i]) ? values[i] : largest;
    return largest;
}

/* Makes them add up to one. */
CB_INLINE void cb_make_shares(cb_float *values, int32_t count)
{
    float sum = 0;
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++)
        sum += values[i];
    const float share = 1 / sum;
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++)
        values[i] *= share;
}

CB_KERNEL void cb_softmax_float(const cb_softmax_float_params *p, const cb_float *input, cb_float *output)
{
    for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch, output += p->out_pitch) {
        const float largest = cb_largest_float(input, p->classes);
        CB_UNROLL(1) for (int32_t i = 0; i < p->classes; i++)
            output[i] = cb_exp((input[i] - largest) * p->beta);
        cb_make_shares(output, p->classes);
    }
}

#endif
