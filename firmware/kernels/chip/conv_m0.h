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
    uintptr_t corner; /* as a number, since it may lie outside the image */
    int32_t top, left;
};

/* `count` values of each of two windows. */
CB_INLINE void cb_gather_run(const cb_conv_params *p, const int8_t *a, const int8_t *b, int32_t count, cb_word *patch)
{
    uint32_t at = 0;
    CB_UNROLL(8) for (int32_t i = 0; i < count; i++, patch += CB_M0_SPACING(p)) {
        const uint32_t first = cb_signed(a, p->in_type, at), second = cb_signed(b, p->in_type, at);
        if (p->in_type == CB_INT8)
            patch[0] = cb_pair(first, second);
        else
            patch[0] = first, patch[1] = second;
        at = cb_opaque(at + (uint32_t)cb_size(p->in_type));
    }
}

/* Gathers runs of so many `taps`, which lie in the image or outside it as a whole. */
CB_INLINE void cb_gather_two_by(const cb_conv_params *p, struct cb_m0_window a, struct cb_m0_window b, int32_t taps,
                                int tests_columns, const int8_t *padding, cb_word *patch)
{
    const int32_t depth = CB_M0_DEPTH(p), size = cb_size(p->in_type);
    CB_UNROLL(1) for (int32_t ky = 0; ky < p->kernel_h; ky++) {
        const uint32_t a_width = !padding || cb_within(a.top + ky * p->dilation_h, p->in_h) ? (uint32_t)p->in_w : 0;
        const uint32_t b_width = !padding || cb_within(b.top + ky * p->dilation_h, p->in_h) ? (uint32_t)p->in_w : 0;
        CB_UNROLL(1) for (int32_t kx = 0; kx < p->kernel_w; kx += taps, patch += taps * depth * CB_M0_SPACING(p)) {
            const int32_t x = kx * p->dilation_w, at = (ky * p->dilation_h * p->in_w + x) * p->in_pitch * size;
            const int has_a = (uint32_t)(tests_columns ? a.left + x : 0) < a_width;
            const int has_b = (uint32_t)(tests_columns ? b.left + x : 0) < b_width;
            CB_UNROLL(1) for (int32_t group = 0; group < p->groups; group++) {
                const uintptr_t offset = (uintptr_t)(at + group * depth * size);
                cb_gather_run(p, has_a ? (const int8_t *)(a.corner + offset) : padding,
                              has_b ? (const int8_t *)(b.corner + offset) : padding, taps * depth,
                              patch + group * CB_M0_PATCH(p));
            }
        }
    }
}

CB_INLINE void cb_gather_two(const cb_conv_params *p, struct cb_m0_window a, struct cb_m0_window b,
                             const int8_t *padding, cb_word *patch)
{
    const int32_t lefts = p->in_w - p->kernel_w + 1; /* from which a row of a window is inside */
    const int in_rows = p->dilation_w == 1 && p->in_pitch == CB_M0_DEPTH(p) && p->kernel_w > 1;
    if (in_rows && (!padding || (cb_within(a.left, lefts) && cb_within(b.left, lefts))))
        cb_gather_two_by(p, a, b, p->kernel_w, 0, padding, patch);
    else if (!in_rows && CB_M0_DEPTH(p) < 8 && CB_IS_INSIDE(p, a.top, a.left) && CB_IS_INSIDE(p, b.top, b.left))
        cb_gather_two_by(p, a, b, 1, 0, 0, patch); /* the tests would take longer than so short a run */
    else
        cb_gather_two_by(p, a, b, 1, padding != 0, padding, patch);
}

/* The routine takes so many `words` of weights. With no `bias` it does a group's channels, and scales them too. */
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
    CB_UNROLL(1) for (int32_t group = 0; group < p->groups; group++, patch += CB_M0_PATCH(p)) {
        const int32_t first = group * filters;
        if (!layer.bias) {
            int8_t *last = output + ((pixels / pooled - 1) * p->out_pitch + first) * size;
            layer.routine(patch, layer.weights + group * layer.words, last, pixels < 4 ? patch : 0);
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
                const int32_t value = cb_finish_m0(p, largest, multiplier, shift, layer.shrinks);
                cb_put(output, p->out_type, i * p->out_pitch + c, value);
            }
        }
    }
}

CB_KERNEL void cb_conv_m0(const cb_conv_m0_params *p, const int8_t *input, const uint32_t *weights, int32_t words,
                          const int32_t *bias, const int32_t *multipliers, const int8_t *shifts, int32_t shrinks,
                          const void *padding, cb_word *patches, cb_routine *routine, int8_t *output)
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
                const struct cb_m0_window window = {corner, y, x};
                const int is_last = pixels % 4 && done == pixels;
                if (!(place & 1)) {
                    held = window;
                    if (!is_last)
                        continue;
                }
                cb_gather_two(p, held, window, (const int8_t *)padding, patches + (place >> 1) * cb_size(p->in_type));
                if (place < 3 && !is_last)
                    continue;
                cb_tile_m0(p, layer, patches, is_last ? pixels % 4 : 4, output);
                output += 4 / pooled * p->out_pitch * cb_size(p->out_type);
            }
}

#endif
