/* Cyclebook kernels: int8 pooling, four channels at a time. The last four may overlap those before. */
#ifndef CB_POOL_DSP_H
#define CB_POOL_DSP_H

#include "dsp.h"
#include "pool.h"

typedef cb_pool_params cb_pool_dsp_params;

CB_INLINE void cb_pool_four(const cb_pool_params *p, const int8_t *corner, int32_t rows, int32_t columns, int8_t *output)
{
    uint32_t even = p->averages ? 0 : *(const cb_unaligned_word *)corner, odd = 0;
    for (int32_t y = 0; y < rows; y++)
        CB_UNROLL(4) for (int32_t x = 0; x < p->kernel_w; x++) {
            if (x >= columns)
                break;
            const uint32_t four = *(const cb_unaligned_word *)(corner + (y * p->in_w + x) * CB_IN_PITCH(p));
            if (p->averages)
                cb_add_bytes(four, &even, &odd);
            else if (x || y || p->kernel_w > 4) /* in a loop, the test would cost more than it saves */
                even = cb_larger_bytes(even, four);
        }
    if (!p->averages && p->low == INT8_MIN && p->high == INT8_MAX) {
        *(cb_unaligned_word *)output = even;
        return;
    }
    CB_UNROLL(4) for (int32_t c = 0; c < 4; c++) {
        const int32_t sum = (int16_t)((c & 1 ? odd : even) >> 8 * (c & 2));
        const int32_t result = p->averages ? cb_average(sum, rows * columns) : (int8_t)(even >> 8 * c);
        output[c] = (int8_t)cb_clamp(result, p->low, p->high);
    }
}

CB_INLINE void cb_pool_pixel(const cb_pool_params *p, const int8_t *corner, int32_t rows, int32_t columns, int8_t *output)
{
    CB_UNROLL(1) for (int32_t c = 0; c < p->channels; c += 4) {
        const int32_t first = p->channels % 4 ? cb_min(c, p->channels - 4) : c;
        cb_pool_four(p, corner + first, rows, columns, output + first);
    }
}

CB_KERNEL void cb_pool_dsp(const cb_pool_dsp_params *p, const int8_t *input, int8_t *output)
{
    CB_POOL_BY_PIXELS(p, cb_pool_pixel, input, output)
}

#endif
