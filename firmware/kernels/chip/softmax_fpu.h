/* Cyclebook kernels: float softmax, with a few exponentials under way at once. */
#ifndef CB_SOFTMAX_FPU_H
#define CB_SOFTMAX_FPU_H

#include "curves_fpu.h"
#include "softmax_float.h"

typedef cb_softmax_float_params cb_softmax_fpu_params;

CB_KERNEL void cb_softmax_fpu(const cb_softmax_fpu_params *p, const cb_float *input, cb_float *output, int lanes)
{
    const int32_t count = p->rows * p->classes;
    CB_UNROLL(1) for (int32_t first = 0; first < count; first += p->classes) {
        const float largest = cb_largest_float(input + first, p->classes);
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++)
            output[first + i] = (input[first + i] - largest) * p->beta;
    }
    cb_apply_curve(CB_EXP, lanes, output, count, output);
    CB_UNROLL(1) for (int32_t first = 0; first < count; first += p->classes)
        cb_make_shares(output + first, p->classes);
}

#endif
