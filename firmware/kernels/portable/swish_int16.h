/* Cyclebook kernels: int16 HARD_SWISH, as DEQUANTIZE, the float curve and QUANTIZE give it. */
#ifndef CB_SWISH_INT16_H
#define CB_SWISH_INT16_H

#include "curves.h"

#define CB_SWISH_FIELDS                                                                                      \
    CB_RUN_FIELDS;                                                                                           \
    float in_scale, out_scale

typedef struct {
    CB_SWISH_FIELDS;
} cb_swish_int16_params;

CB_APART_WITH_NO_FPU int32_t cb_swish_by_floats(int32_t steps, float in_scale, float out_scale)
{
    return cb_round(cb_hard_swish(in_scale * (float)steps) / out_scale);
}

CB_KERNEL void cb_swish_int16(const cb_swish_int16_params *p, const cb_half *input, cb_half *output)
{
    CB_FOR_EACH_RUN(p, n)
        CB_UNROLL(1) for (int32_t i = 0; i < p->run; i++)
            cb_put_saturated(output, CB_INT16, n * p->out_pitch + i,
                             cb_swish_by_floats(input[n * p->in_pitch + i], p->in_scale, p->out_scale));
}

#endif
