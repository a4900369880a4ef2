/* Cyclebook kernels: int8 and int16 convolution on the Cortex-M0+. It gathers four windows for a generated routine.
 *
 * Each group has a patch. For each of its inputs that holds the four pixels' values: a word each for int16, and two to
 * a word for int8. The input's zero point is in the bias.
 */
#ifndef CB_CONV_M0_H
#define CB_CONV_M0_H

#include "finish_m0.h"
#include "pairs_m0.h"

typedef cb_conv_params cb_conv_m0_params;

#define CB_M0_DEPTH(p) ((p)->in_channels / (p)->groups)
#define CB_M0_SPACING(p) (2 * cb_size((p)->in_type)) /* words of a patch for each input */
#define CB_M0_PATCH(p) (((p)->kernel_h * (p)->kernel_w * CB_M0_DEPTH(p) + 3) / 4 * 4 * CB_M0_SPACING(p))

struct cb_m0_window {
    const int8_t *corner; /* which may lie outside the image */
    int32_t top, left;
};

CB_INLINE void cb_put_two(const cb_conv_params *p, cb_word *patch, uint32_t first, uint32_t second)
{
    if (p->in_type == CB_INT8)
        patch[0] = cb_pair(first, second);
    else
        patch[0] = first, patch[1] = second;
}

/* `count` values of each of two windows, from `at` bytes on, or the padding's for one that does not have them. */
CB_INLINE void cb_gather_run(const cb_conv_params *p, const int8_t *a, int has_a, const int8_t *b, int has_b,
                             uint32_t at, int32_t count, cb_word *patch)
{
    const uint32_t size = (uint32_t)cb_size(p->in_type), zero = (uint32_t)p->in_zero;
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++, patch += CB_M0_SPACING(p), at = cb_opaque(at + size))
        cb_put_two(p, patch, has_a ? cb_signed(a, p->in_type, at) : zero, has_b ? cb_signed(b, p->in_type, at) : zero);
}

CB_INLINE int cb_has_tap(const cb_conv_params *p, struct cb_m0_window window, int32_t ky, int32_t kx)
{
    return cb_within(window.top + ky * p->dilation_h, p->in_h) && cb_within(window.left + kx * p->dilation_w, p->in_w);
}

#define CB_FOR_EACH_RUN(p, taps, ky, kx, at, to)                                                             \
    CB_UNROLL(1) for (int32_t ky = 0; ky < (p)->kernel_h; ky++)                                              \
        CB_UNROLL(1) for (int32_t kx = 0; kx < (p)->kernel_w; kx += (taps))                                  \
            CB_UNROLL(1) for (int32_t group = 0, to = (ky * (p)->kernel_w + kx) * CB_M0_DEPTH(p) * CB_M0_SPACING(p), \
                              at = (ky * (p)->dilation_h * (p)->in_w + kx * (p)->dilation_w) * (p)->in_pitch; \
                              group < (p)->groups; group++, at += CB_M0_DEPTH(p), to += CB_M0_PATCH(p))

CB_INLINE void cb_gather_two(const cb_conv_params *p, struct cb_m0_window a, struct cb_m0_window b, cb_word *patch)
{
    const int32_t depth = CB_M0_DEPTH(p), size = cb_size(p->in_type);
    const int32_t taps = p->dilation_w == 1 && p->in_pitch == depth ? p->kernel_w : 1; /* that lie in a run */
    if (CB_IS_INSIDE(p, a.top, a.left) && CB_IS_INSIDE(p, b.top, b.left)) {
        CB_FOR_EACH_RUN(p, taps, ky, kx, at, to)
            cb_gather_run(p, a.corner, 1, b.corner, 1, (uint32_t)(at * size), taps * depth, patch + to);
        return;
    }
    CB_FOR_EACH_RUN(p, 1, ky, kx, at, to) {
        const int has_a = cb_has_tap(p, a, ky, kx), has_b = cb_has_tap(p, b, ky, kx);
        if (has_a && has_b)
            cb_gather_run(p, a.corner, 1, b.corner, 1, (uint32_t)(at * size), depth, patch + to);
        else
            CB_UNROLL(1) for (int32_t i = 0; i < depth; i++)
                cb_gather_run(p, a.corner, has_a, b.corner, has_b, (uint32_t)((at + i) * size), 1,
                              patch + to + i * CB_M0_SPACING(p));
    }
}

/* Each channel has so many `words` of weights. With no `bias`, they hold its scaling too, and the routine applies it. */
struct cb_m0_layer {
    const uint32_t *weights;
    const int32_t *bias, *multipliers;
    const int8_t *shifts;
    int32_t words, shrinks;
    cb_routine *routine;
};

/* All the channels of up to four pixels. */
CB_INLINE void cb_tile_m0(const cb_conv_params *p, struct cb_m0_layer layer, const cb_word *patch, int32_t pixels,
                          int8_t *output)
{
    const int32_t pooled = CB_POOL_TAPS(p), filters = p->out_channels / p->groups, size = cb_size(p->out_type);
    CB_UNROLL(1) for (int32_t first = 0; first < p->out_channels; first += filters, patch += CB_M0_PATCH(p)) {
        if (!layer.bias) {
            int8_t *last = output + ((pixels / pooled - 1) * p->out_pitch + first) * size;
            layer.routine(patch, layer.weights + first * layer.words, last, pixels < 4 ? patch : 0);
            continue;
        }
        CB_UNROLL(1) for (int32_t c = first; c < first + filters; c++) {
            int32_t sums[4];
            layer.routine(patch, layer.weights + c * layer.words, (int8_t *)sums, 0);
            const int32_t bias = layer.bias[c], multiplier = layer.multipliers[c], shift = layer.shifts[c];
            CB_UNROLL(4) for (int32_t i = 0; i < 4 / pooled; i++) {
                if (i && i * pooled >= pixels)
                    break;
                int32_t largest = sums[i * pooled] + bias;
                for (int32_t n = 1; n < pooled; n++)
                    largest = cb_max(largest, sums[i * pooled + n] + bias);
                cb_put(output, p->out_type, i * p->out_pitch + c, cb_finish_m0(p, largest, multiplier, shift, layer.shrinks));
            }
        }
    }
}

CB_KERNEL void cb_conv_m0(const cb_conv_m0_params *p, const int8_t *input, const uint32_t *weights, int32_t words,
                          const int32_t *bias, const int32_t *multipliers, const int8_t *shifts, int32_t shrinks,
                          cb_word *patches, cb_routine *routine, int8_t *output)
{
    const struct cb_m0_layer layer = {weights, bias, multipliers, shifts, words, shrinks, routine};
    const int32_t pooled = CB_POOL_TAPS(p), pixels = p->batches * p->out_h * p->out_w;
    const int32_t pixel_bytes = p->in_pitch * cb_size(p->in_type);
    struct cb_m0_window held = {0, 0, 0};
    int32_t done = 0;
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * pixel_bytes)
        CB_FOR_EACH_BLOCK(p, top, left)
            CB_UNROLL(1) for (int32_t n = 0; n < pooled; n++) {
                const int32_t y = top + CB_DOWN(p, n), x = left + CB_ACROSS(p, n), place = done++ & 3;
                const uintptr_t corner = (uintptr_t)input + (uintptr_t)((y * p->in_w + x) * pixel_bytes);
                const struct cb_m0_window window = {(const int8_t *)corner, y, x};
                const int is_last = pixels % 4 && done == pixels;
                if (!(place & 1)) {
                    held = window;
                    if (!is_last)
                        continue;
                }
                cb_gather_two(p, held, window, patches + (place >> 1) * cb_size(p->in_type));
                if (place < 3 && !is_last)
                    continue;
                cb_tile_m0(p, layer, patches, is_last ? pixels % 4 : 4, output);
                output += 4 / pooled * p->out_pitch * cb_size(p->out_type);
            }
}

#endif
