/* Cyclebook kernels: float pooling, a few channels at a time, with each one's taps in their original order. */
#ifndef CB_POOL_FPU_H
#define CB_POOL_FPU_H

#include "fpu.h"
#include "pool.h"

typedef cb_pool_params cb_pool_fpu_params;

CB_INLINE float cb_larger_float(float value, float largest)
{
    largest = value > largest ? value : largest;
#ifndef __ARM_FEATURE_NUMERIC_MAXMIN /* the Cortex-M4 has no VSEL, and would get a second move */
    largest = cb_in_turn(largest);
#endif
    return largest;
}

CB_INLINE void cb_pool_floats(const cb_pool_params *p, const cb_float *corner, int32_t rows, int32_t columns,
                              cb_float *output, int32_t first, int lanes)
{
    float results[CB_LANES], values[CB_LANES];
    const cb_float *row = corner + first;
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        results[i] = p->averages ? 0 : -CB_INFINITY;
    for (int32_t y = 0; y < rows; y++, row += p->in_w * CB_IN_PITCH(p))
        CB_UNROLL(3) for (int32_t x = 0; x < p->kernel_w; x++) {
            if (x >= columns)
                break;
            CB_EACH(values, row[x * CB_IN_PITCH(p) + i]);
            if (p->averages)
                CB_EACH(results, results[i] + values[i]);
            else
                CB_UNROLL(4) for (int i = 0; i < lanes; i++)
                    results[i] = cb_larger_float(values[i], results[i]);
        }
    if (p->averages)
        CB_EACH(results, results[i] / (float)(rows * columns));
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        output[first + i] = cb_clamp_bits(results[i], p->low, p->high);
}

CB_INLINE void cb_pool_pixel_fpu(const cb_pool_params *p, const cb_float *corner, int32_t rows, int32_t columns,
                                 cb_float *output)
{
    CB_BY_LANES(p->channels, CB_LANES, cb_pool_floats, p, corner, rows, columns, output);
}

CB_KERNEL void cb_pool_fpu(const cb_pool_fpu_params *p, const cb_float *input, cb_float *output)
{
    CB_POOL_BY_PIXELS(p, cb_pool_pixel_fpu, input, output)
}

#endif
