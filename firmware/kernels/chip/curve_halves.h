/* Cyclebook kernels: the int16 tanh and logistic function, four values at a time. */
#ifndef CB_CURVE_HALVES_H
#define CB_CURVE_HALVES_H

#include "halves_dsp.h"

typedef struct {
    CB_RUN_FIELDS;
    int32_t is_tanh, multiplier, shift;
} cb_curve_halves_params;

CB_INLINE void cb_curve_lanes(const cb_curve_halves_params *p, const cb_half *input, const int16_t *table,
                              cb_half *output, int32_t first, int lanes)
{
    int32_t x[4];
    cb_scale_and_squash(table, p->is_tanh, p->multiplier, p->shift, input + first, x, lanes);
    cb_store_halves(output + first, x, lanes);
}

CB_KERNEL void cb_curve_halves(const cb_curve_halves_params *p, const cb_half *input, const int16_t *table, cb_half *output)
{
    CB_FOR_EACH_RUN(p, n)
        CB_BY_LANES(p->run, 4, cb_curve_lanes, p, input + n * p->in_pitch, table, output + n * p->out_pitch);
}

#endif
