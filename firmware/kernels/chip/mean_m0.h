/* Cyclebook kernels: the int8 mean or sum over one run of axes, on the Cortex-M0+. */
#ifndef CB_MEAN_M0_H
#define CB_MEAN_M0_H

#include "finish_m0.h"
#include "pairs_m0.h"
#include "reduce.h"

typedef cb_reduce_params cb_mean_m0_params;

CB_KERNEL void cb_mean_m0(const cb_mean_m0_params *p, const int8_t *input, int8_t *output)
{
    const int32_t pixels = p->first, channels = p->middle, pitch = CB_FIRST_STEP(p);
    CB_UNROLL(1) for (int32_t outer = 0; outer < p->outer; outer++, input += pixels * pitch)
        CB_UNROLL(1) for (int32_t c = 0; c < channels; c++) {
            uint32_t sum = (uint32_t)(-p->in_zero * pixels), at = (uint32_t)c;
            CB_UNROLL(8) for (int32_t i = 0; i < pixels; i++, at = cb_opaque(at + (uint32_t)pitch))
                sum = cb_opaque(sum + cb_signed(input, CB_INT8, at));
            *output++ = cb_to_int8_m0((int32_t)sum, p->multiplier, p->shift, p->out_zero);
        }
}

#endif
