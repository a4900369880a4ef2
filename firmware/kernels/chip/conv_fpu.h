/* Cyclebook kernels: float convolution on the FPU.
 *
 * A window is some runs of neighbouring values. `table` says where each begins, by run and pixel, for a tile of
 * pixels; one on the padding is a run of zeros, which follows the table. A generated routine then gives the sums.
 */
#ifndef CB_CONV_FPU_H
#define CB_CONV_FPU_H

#include "fpu.h"

typedef cb_conv_params cb_conv_fpu_params;

CB_INLINE void cb_list_runs(const cb_conv_params *p, const cb_float *image, int32_t top, int32_t left, int32_t runs,
                            const cb_float *zeros, int32_t pitch, cb_run *table)
{
    const int32_t across = runs / p->kernel_h, corner = (top * p->in_w + left) * p->in_pitch;
    const int32_t down = p->dilation_h * p->in_w * p->in_pitch, along = p->dilation_w * p->in_pitch;
    if (CB_IS_INSIDE(p, top, left))
        CB_UNROLL(5) for (int32_t ky = 0; ky < p->kernel_h; ky++)
            CB_UNROLL(5) for (int32_t kx = 0; kx < across; kx++, table += pitch)
                *table = image + corner + ky * down + kx * along;
    else
        CB_UNROLL(1) for (int32_t ky = 0; ky < p->kernel_h; ky++)
            CB_UNROLL(3) for (int32_t kx = 0; kx < across; kx++, table += pitch) {
                const int inside = cb_within(top + ky * p->dilation_h, p->in_h) && cb_within(left + kx * p->dilation_w, p->in_w);
                *table = inside ? image + (corner + ky * down + kx * along) : zeros;
            }
}

/* The range, and any batch normalisation, of so many channels of each pixel. */
CB_INLINE void cb_finish_pixels(const cb_conv_params *p, const float *norm, int32_t pixels, int32_t count, cb_float *output)
{
    if (!norm && p->low == -CB_INFINITY && p->high == CB_INFINITY)
        return;
    const int32_t joined = !norm && count == p->out_pitch ? pixels : 1;
    CB_UNROLL(1) for (int32_t n = 0; n < pixels; n += joined, output += p->out_pitch)
        CB_UNROLL(4) for (int32_t c = 0; c < joined * count; c++) {
            const float value = cb_clamp_bits(output[c], p->low, p->high);
            output[c] = norm ? cb_clamp_bits(value * norm[2 * c] + norm[2 * c + 1], p->norm_low, p->norm_high) : value;
        }
}

CB_INLINE void cb_float_group(const cb_conv_params *p, const cb_float *input, const uint32_t *weights, const float *norm,
                              int32_t count, int32_t runs, cb_run *table, int32_t tile_pixels, cb_routine *whole_tile,
                              cb_routine *last_tile, cb_float *output)
{
    int32_t listed = 0;
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * p->in_pitch)
        CB_FOR_EACH_WINDOW(p, top, left) {
            cb_list_runs(p, input, top, left, runs, (cb_float *)(table + runs * tile_pixels), tile_pixels, table + listed);
            if (++listed < tile_pixels)
                continue;
            whole_tile(table, weights, (int8_t *)output, 0);
            cb_finish_pixels(p, norm, tile_pixels, count, output);
            output += tile_pixels * p->out_pitch;
            listed = 0;
        }
    if (last_tile) {
        last_tile(table, weights, (int8_t *)output, 0);
        cb_finish_pixels(p, norm, p->batches * p->out_h * p->out_w % tile_pixels, count, output);
    }
}

/* To its routines, a depthwise layer is one of the `groups`. */
CB_KERNEL void cb_conv_fpu(const cb_conv_fpu_params *p, const cb_float *input, const void *weights, const float *norm,
                           int32_t groups, int32_t runs, cb_run *table, int32_t tile_pixels, cb_routine *whole_tile,
                           cb_routine *last_tile, cb_float *output)
{
    const int32_t depth = p->in_channels / groups, count = p->out_channels / groups;
    const int32_t words = count * (p->kernel_h * p->kernel_w * p->in_channels / p->groups + 1);
    for (int32_t i = 0; CB_IS_PADDED(p) && i < depth; i++)
        ((cb_word *)table)[runs * tile_pixels + i] = cb_opaque(0);
    CB_UNROLL(1) for (int32_t group = 0; group < groups; group++)
        cb_float_group(p, input + group * depth, (const uint32_t *)weights + group * words,
                       norm ? norm + 2 * group * count : 0, count, runs, table, tile_pixels, whole_tile, last_tile,
                       output + group * count);
}

#endif
