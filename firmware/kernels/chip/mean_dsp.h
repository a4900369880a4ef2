/* Cyclebook kernels: the int8 mean or sum over pixels, four channels at a time. The last four may overlap. */
#ifndef CB_MEAN_DSP_H
#define CB_MEAN_DSP_H

#include "dsp.h"
#include "reduce.h"

typedef cb_reduce_params cb_mean_dsp_params;

CB_KERNEL void cb_mean_dsp(const cb_mean_dsp_params *p, const int8_t *input, int8_t *output)
{
    const int32_t pixels = p->first, channels = p->middle, pitch = CB_FIRST_STEP(p);
    for (int32_t outer = 0; outer < p->outer; outer++, input += pixels * pitch, output += channels)
        for (int32_t c = 0; c < channels; c += 4) {
            const int32_t first = cb_min(c, channels - 4);
            int32_t sums[4] = {0};
            for (int32_t start = 0; start < pixels; start += 256) { /* as many as 16 bits can add up */
                uint32_t even = 0, odd = 0;
                CB_UNROLL(4) for (int32_t i = start; i < cb_min(start + 256, pixels); i++)
                    cb_add_bytes(*(const cb_unaligned_word *)(input + i * pitch + first), &even, &odd);
                CB_UNROLL(4) for (int32_t j = 0; j < 4; j++)
                    sums[j] += (int16_t)((j & 1 ? odd : even) >> 8 * (j & 2));
            }
            CB_UNROLL(4) for (int32_t j = 0; j < 4; j++) {
                const int32_t scaled = cb_rescale(sums[j] - p->in_zero * pixels, p->multiplier, p->shift);
                cb_put_saturated(output, CB_INT8, first + j, scaled + p->out_zero);
            }
        }
}

#endif
