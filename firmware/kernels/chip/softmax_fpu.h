/* Cyclebook kernels: float softmax, with a few exponentials under way at once. */
#ifndef CB_SOFTMAX_FPU_H
#define CB_SOFTMAX_FPU_H

#include "curves_fpu.h"
#include "softmax_float.h"

typedef cb_softmax_float_params cb_softmax_fpu_params;

CB_KERNEL void cb_softmax_fpu(const cb_softmax_fpu_params *p, const cb_float *input, cb_float *output, int lanes)
{
    const int32_t runs = p->out_pitch == p->classes ? 1 : p->rows;
    CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch) {
        const float largest = cb_largest_float(input, p->classes);
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++)
            output[row * p->out_pitch + i] = (input[i] - largest) * p->beta;
    }
    CB_UNROLL(1) for (int32_t first = 0; first < runs * p->out_pitch; first += p->out_pitch)
        cb_apply_curve(CB_EXP, lanes, output + first, p->rows / runs * p->classes, output + first);
    CB_UNROLL(1) for (int32_t first = 0; first < p->rows * p->out_pitch; first += p->out_pitch)
        cb_make_shares(output + first, p->classes);
}

#endif
