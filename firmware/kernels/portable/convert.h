/* Cyclebook kernels: between float and integers, or from one integer scale to another. */
#ifndef CB_CONVERT_H
#define CB_CONVERT_H

#include "fixed_point.h"
#include "soft_float.h"

#define CB_CONVERT_FIELDS                                                                                    \
    CB_RUN_FIELDS;                                                                                           \
    int32_t in_type, in_zero, out_type, out_zero;                                                            \
    float scale;                                                                                             \
    int32_t multiplier, shift

typedef struct {
    CB_CONVERT_FIELDS;
} cb_convert_params;

CB_INLINE void cb_quantize_one(const cb_convert_params *p, const cb_float *input, void *output, int32_t i)
{
    cb_put_saturated(output, p->out_type, i, cb_round(input[i] / p->scale) + p->out_zero);
}

CB_INLINE void cb_convert_run(const cb_convert_params *p, const void *input, void *output)
{
    for (int32_t i = 0; i < p->run; i++) {
        if (p->in_type == CB_FLOAT32) {
            cb_quantize_one(p, (const cb_float *)input, output, i);
            continue;
        }
        const int32_t steps = cb_get(input, p->in_type, i) - p->in_zero;
        /* TFLite Micro multiplies in double, where the product is exact. One float multiply rounds it alike. */
        if (p->out_type == CB_FLOAT32)
            ((cb_float *)output)[i] = p->scale * (float)steps;
        else
            cb_put_saturated(output, p->out_type, i, cb_rescale(steps, p->multiplier, p->shift) + p->out_zero);
    }
}

CB_KERNEL void cb_convert(const cb_convert_params *p, const void *input, void *output)
{
    CB_FOR_EACH_RUN(p, n)
        cb_convert_run(p, (const int8_t *)input + n * p->in_pitch * cb_size(p->in_type),
                       (int8_t *)output + n * p->out_pitch * cb_size(p->out_type));
}

#endif
