/* Cyclebook kernels: the float ReLUs and hard swish, a few values at a time and with no trip through the FPU's flags. */
#ifndef CB_RAMPS_FPU_H
#define CB_RAMPS_FPU_H

#include "fpu.h"
#include "function.h"

typedef struct {
    CB_RUN_FIELDS;
    int32_t curve;
    float slope, low, high;
} cb_ramps_fpu_params;

CB_INLINE void cb_ramp_lanes(const cb_ramps_fpu_params *p, const cb_float *input, cb_float *output, int32_t first,
                             int lanes)
{
    float x[CB_LANES], y[CB_LANES];
    if (p->curve == CB_LEAKY_RELU && p->slope == 1) { /* a clamp needs only the bits */
        uint32_t bits[CB_LANES];
        CB_UNROLL(4) for (int i = 0; i < lanes; i++)
            bits[i] = cb_opaque(((const cb_word *)input)[first + i]);
        CB_UNROLL(4) for (int i = 0; i < lanes; i++)
            ((cb_word *)output)[first + i] = cb_bits_of(cb_clamp_bits(cb_real_of(bits[i]), p->low, p->high));
        return;
    }
    CB_EACH(x, input[first + i]);
    if (p->curve == CB_HARD_SWISH) {
        CB_EACH(y, x[i] + 3);
        CB_EACH(y, cb_clamp_bits(y[i], 0, 6));
        CB_EACH(y, x[i] * y[i]);
        CB_EACH(y, y[i] * (1.0f / 6));
    } else {
        CB_EACH(y, x[i] * p->slope);
        CB_EACH(y, cb_clamp_bits(x[i] > 0 ? x[i] : y[i], p->low, p->high));
    }
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        output[first + i] = y[i];
}

CB_KERNEL void cb_ramps_fpu(const cb_ramps_fpu_params *p, const cb_float *input, cb_float *output)
{
    CB_FOR_EACH_RUN(p, n)
        CB_BY_LANES(p->run, CB_LANES, cb_ramp_lanes, p, input + n * p->in_pitch, output + n * p->out_pitch);
}

#endif
