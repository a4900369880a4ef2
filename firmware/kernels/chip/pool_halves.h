/* Cyclebook kernels: int16 pooling, several words of channels at a time. */
#ifndef CB_POOL_HALVES_H
#define CB_POOL_HALVES_H

#include "halves_dsp.h"
#include "pool.h"

typedef cb_pool_params cb_pool_halves_params;

/* cb_average in one multiply. The reciprocal is a little too large, which sends halves away from zero. */
CB_INLINE int32_t cb_small_average(int32_t sum, int32_t count)
{
    const int lift = count < 3 ? 2 : 0;
    return cb_top_of_product(sum * (1 << lift), (int32_t)((UINT32_MAX >> lift) / (uint32_t)count + 2), 0);
}

CB_INLINE void cb_pool_lanes(const cb_pool_params *p, const cb_half *corner, int32_t rows, int32_t columns,
                             cb_half *output, int32_t first, int lanes)
{
    uint32_t words[4], largest[4];
    int32_t results[8] = {0};
    cb_load_halves(largest, corner += first, lanes);
    for (int32_t y = 0; y < rows; y++)
        CB_UNROLL(4) for (int32_t x = 0; x < p->kernel_w; x++) {
            if (x >= columns)
                break;
            cb_load_halves(words, corner + (y * p->in_w + x) * CB_IN_PITCH(p), lanes);
            if (p->averages)
                cb_add_halves(words, results, lanes);
            else if (x || y || p->kernel_w > 4 || p->kernel_h > 4) /* in a loop, the test would cost more than it saves */
                CB_UNROLL(4) for (int n = 0; 2 * n < lanes; n++)
                    largest[n] = cb_larger_halves(largest[n], words[n]);
        }
    const int is_clamped = p->low > INT16_MIN || p->high < INT16_MAX;
    if (!p->averages && !is_clamped && lanes % 2 == 0) {
        CB_UNROLL(4) for (int n = 0; n < lanes / 2; n++)
            ((cb_unaligned_word *)(output + first))[n] = largest[n];
        return;
    }
    CB_UNROLL(8) for (int i = 0; i < lanes; i++) {
        if (!p->averages)
            results[i] = (int16_t)(largest[i / 2] >> 16 * (i % 2));
        else if (p->kernel_h * p->kernel_w < 128)
            results[i] = cb_small_average(results[i], rows * columns);
        else
            results[i] = cb_average(results[i], rows * columns);
        results[i] = is_clamped ? cb_clamp(results[i], p->low, p->high) : results[i];
    }
    cb_store_halves(output + first, results, lanes);
}

CB_INLINE void cb_pool_pixel_halves(const cb_pool_params *p, const cb_half *corner, int32_t rows, int32_t columns,
                                    cb_half *output)
{
    const int32_t most = p->averages ? 4 : 8;
    CB_BY_LANES(p->channels, most, cb_pool_lanes, p, corner, rows, columns, output);
}

CB_KERNEL void cb_pool_halves(const cb_pool_halves_params *p, const cb_half *input, cb_half *output)
{
    CB_POOL_BY_PIXELS(p, cb_pool_pixel_halves, input, output)
}

#endif
