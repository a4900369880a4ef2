/* Cyclebook kernels: the int16 mean or sum, over pixels or along rows. */
#ifndef CB_MEAN_HALVES_H
#define CB_MEAN_HALVES_H

#include "halves_dsp.h"
#include "reduce.h"

typedef cb_reduce_params cb_mean_halves_params;

CB_INLINE void cb_put_mean(const cb_reduce_params *p, cb_half *output, int32_t sum)
{
    cb_put_saturated(output, CB_INT16, 0, cb_rescale(sum - p->in_zero * p->first, p->multiplier, p->shift) + p->out_zero);
}

CB_INLINE void cb_mean_of_channels(const cb_reduce_params *p, const cb_half *input, cb_half *output, int32_t first, int lanes)
{
    uint32_t words[2];
    int32_t sums[4] = {0};
    CB_UNROLL(8) for (int32_t pixel = 0; pixel < p->first; pixel++) {
        cb_load_halves(words, input + pixel * CB_FIRST_STEP(p) + first, lanes);
        cb_add_halves(words, sums, lanes);
    }
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        cb_put_mean(p, output + first + i, sums[i]);
}

CB_INLINE void cb_add_along(const cb_half *input, int32_t *sum, int32_t first, int count)
{
    uint32_t words[16];
    cb_load_halves(words, input + first, count);
    CB_UNROLL(16) for (int n = 0; 2 * n < count; n++)
        *sum = cb_two_products(words[n], 2 * n + 1 < count ? 0x10001 : 1, *sum);
}

CB_KERNEL void cb_mean_halves(const cb_mean_halves_params *p, const cb_half *input, cb_half *output)
{
    CB_UNROLL(1) for (int32_t outer = 0; outer < p->outer; outer++, input += p->first * CB_FIRST_STEP(p), output += p->middle)
        if (CB_FIRST_STEP(p) == 1) {
            int32_t sum = 0;
            CB_BY_LANES(p->first, 32, cb_add_along, input, &sum);
            cb_put_mean(p, output, sum);
        } else {
            CB_BY_LANES(p->middle, 4, cb_mean_of_channels, p, input, output);
        }
}

#endif
