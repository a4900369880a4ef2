/* Cyclebook kernels: depthwise convolution one channel at a time, copied out with its padding. */
#ifndef CB_DEPTHWISE_PLANES_H
#define CB_DEPTHWISE_PLANES_H

#include "finish_m0.h"
#include "routine.h"

typedef cb_conv_params cb_depthwise_planes_params;

struct cb_plane {
    cb_half *values;
    int32_t pitch;
    int32_t phases; /* each row is so many runs, which take the columns in turn. That undoes a dilation */
    int32_t lift; /* added to each value. The Cortex-M0+ loads those with no sign more quickly */
};

/* Copies rows `first` to `end` of a channel into a plane that begins at row `top`. */
CB_INLINE void cb_copy_channel(const cb_conv_params *p, const int8_t *input, int32_t first, int32_t end, int32_t top,
                               struct cb_plane plane)
{
    const int32_t width = cb_min(p->in_w, plane.pitch - p->pad_w), whole = width / plane.phases;
    CB_UNROLL(1) for (int32_t y = first; y < end; y++) {
        const int8_t *from = input + y * p->in_w * p->in_pitch * cb_size(p->in_type);
        cb_half *to = plane.values + (y - top) * plane.pitch + p->pad_w / plane.phases;
        for (int32_t phase = 0; phase < plane.phases; phase++, to += plane.pitch / plane.phases) {
            CB_UNROLL(8) for (int32_t x = 0; x < whole; x++)
                to[x] = (int16_t)(cb_get(from, p->in_type, (x * plane.phases + phase) * p->in_pitch) + plane.lift);
            if (phase < width % plane.phases)
                to[whole] = (int16_t)(cb_get(from, p->in_type, (whole * plane.phases + phase) * p->in_pitch) + plane.lift);
        }
    }
}

/* Pointers and sums are opaque, or the compiler fetches each address from flash and keeps each term on the stack. */
CB_INLINE int32_t cb_plane_sum(const cb_conv_params *p, const cb_half *corner, int32_t pitch, const cb_word *weights,
                               int32_t bias)
{
    uint32_t sum = (uint32_t)bias;
    CB_UNROLL(3) for (int32_t ky = 0; ky < p->kernel_h; ky++, corner += p->dilation_h * pitch) {
        corner = (const cb_half *)(uintptr_t)cb_opaque((uint32_t)(uintptr_t)corner);
        CB_UNROLL(5) for (int32_t kx = 0; kx < p->kernel_w; kx++)
            sum = cb_opaque(sum + weights[ky * p->kernel_w + kx] * (uint16_t)corner[kx * p->dilation_w]);
    }
    return (int32_t)sum;
}

/* What a generated routine does on other cores. Flash is slow here, so the weights go to `near` first. */
CB_INLINE void cb_convolve_plane(const cb_conv_params *p, struct cb_plane plane, const uint32_t *words, int shrinks,
                                 cb_word *near, int32_t rows, int8_t *output)
{
    near = (cb_word *)(uintptr_t)cb_opaque((uint32_t)(uintptr_t)near);
    for (int32_t tap = 0; tap < p->kernel_h * p->kernel_w; tap++)
        near[tap] = (uint32_t)cb_get(words + 3, CB_INT16, tap);
    const int32_t bias = (int32_t)words[0], multiplier = (int32_t)words[1], shift = (int32_t)words[2];
    CB_UNROLL(1) for (int32_t y = 0; y < rows; y += p->pooled_h)
        CB_UNROLL(1) for (int32_t x = 0; x < p->out_w; x += p->pooled_w, output += p->out_pitch) {
            const cb_half *block = plane.values + y * p->stride_h * plane.pitch + x * p->stride_w;
            int32_t largest = INT32_MIN;
            CB_UNROLL(4) for (int32_t n = 0; n < CB_POOL_TAPS(p); n++) {
                const cb_half *corner = block + CB_DOWN(p, n) * plane.pitch + CB_ACROSS(p, n);
                largest = cb_max(largest, cb_plane_sum(p, corner, plane.pitch, near, bias));
            }
            *output = (int8_t)cb_finish_m0(p, largest, multiplier, shift, shrinks);
        }
}

/* A `band` of rows at a time. Each channel has so many `words` of `weights`. */
CB_KERNEL void cb_depthwise_planes(const cb_depthwise_planes_params *p, const int8_t *input, const uint32_t *weights,
                                   int32_t words, int32_t shrinks, int32_t band, int32_t pitch, cb_word *scratch,
                                   cb_routine *routine, int8_t *output)
{
    const struct cb_plane plane = {(cb_half *)scratch, pitch, routine ? p->dilation_w : 1, routine ? 0 : -cb_lowest(p->in_type)};
    const int32_t multiplier = p->out_channels / p->in_channels;
    CB_UNROLL(1) for (int32_t row = 0; row < p->out_h; row += band) {
        const int32_t rows = cb_min(band, p->out_h - row), top = row * p->stride_h - p->pad_h;
        const int32_t height = (rows - 1) * p->stride_h + (p->kernel_h - 1) * p->dilation_h + 1;
        /* As a number, since it may lie past the plane. */
        const uintptr_t end = (uintptr_t)scratch + (uintptr_t)(2 * rows * p->stride_h * pitch);
        for (int32_t i = 0; i < height * pitch / 2; i++)
            scratch[i] = cb_opaque((uint16_t)(p->in_zero + plane.lift) * 0x10001u);
        for (int32_t c = 0; c < p->out_channels; c++) {
            if (c % multiplier == 0)
                cb_copy_channel(p, input + c / multiplier * cb_size(p->in_type), cb_max(top, 0),
                                cb_min(top + height, p->in_h), top, plane);
            int8_t *first = output + (row * p->out_w / CB_POOL_TAPS(p) * p->out_pitch + c) * cb_size(p->out_type);
            if (routine)
                routine(scratch, weights + c * words, first, (const void *)end);
            else
                cb_convolve_plane(p, plane, weights + c * words, shrinks, scratch + height * pitch / 2, rows, first);
        }
    }
}

#endif
