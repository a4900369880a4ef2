/* Cyclebook kernels: float convolution on the Cortex-M0+. A pixel's sums grow in its output, an input at a time.
 *
 * The weights are stored by tap, input channel and output channel of its group.
 */
#ifndef CB_CONV_FLOAT_M0_H
#define CB_CONV_FLOAT_M0_H

#include "conv_float.h"
#include "products_m0.h"
#include "routine.h"

typedef cb_conv_params cb_conv_float_m0_params;

#define CB_ADDS_PAIRS(p) ((p)->groups > 1 && (p)->groups == (p)->in_channels && (p)->groups == (p)->out_channels)

CB_INLINE void cb_float_tap_m0(const cb_conv_params *p, cb_adder *add, const cb_float *input, const uint32_t *weights,
                               cb_float *output)
{
    const int32_t depth = p->in_channels / p->groups, filters = p->out_channels / p->groups;
    if (CB_ADDS_PAIRS(p)) {
        add(input, weights, weights + p->groups, output);
        return;
    }
    struct cb_sums sums = {output, 4 * filters, depth == 1 ? 0 : 4 * filters};
    if (depth == 1) {
        add(input, weights, weights + p->out_channels, &sums);
        return;
    }
    CB_UNROLL(1) for (int32_t group = 0; group < p->groups; group++) {
        add(input, weights, weights + depth * filters, &sums);
        input += depth, weights += depth * filters, sums.first += filters;
    }
}

CB_INLINE void cb_float_window_m0(const cb_conv_params *p, cb_adder *add, const cb_float *input, const uint32_t *weights,
                                  int32_t top, int32_t left, cb_float *output)
{
    const int32_t each_tap = p->in_channels / p->groups * p->out_channels;
    /* Taps that lie one after another in memory take a single call. */
    const int in_runs = p->groups == 1 && p->dilation_w == 1 && p->in_pitch == p->in_channels;
    const int32_t first = in_runs && CB_IS_PADDED(p) ? cb_max(-left, 0) : 0;
    const int32_t end = in_runs && CB_IS_PADDED(p) ? cb_min(p->in_w - left, p->kernel_w) : p->kernel_w;
    const struct cb_sums sums = {output, 4 * p->out_channels, 4 * p->out_channels};
    CB_UNROLL(1) for (int32_t ky = 0, y = top; ky < p->kernel_h; ky++, y += p->dilation_h) {
        if (CB_IS_PADDED(p) && !cb_within(y, p->in_h))
            continue;
        const uint32_t *row = weights + ky * p->kernel_w * each_tap;
        if (!in_runs) {
            CB_UNROLL(1) for (int32_t kx = 0, x = left; kx < p->kernel_w; kx++, x += p->dilation_w)
                if (!CB_IS_PADDED(p) || cb_within(x, p->in_w))
                    cb_float_tap_m0(p, add, input + (y * p->in_w + x) * p->in_pitch, row + kx * each_tap, output);
        } else if (first < end) {
            add(input + (y * p->in_w + left + first) * p->in_pitch, row + first * each_tap, row + end * each_tap, &sums);
        }
    }
}

CB_KERNEL void cb_conv_float_m0(const cb_conv_float_m0_params *p, const cb_float *input, const uint32_t *weights,
                                const float *bias, const float *norm, cb_float *output, const cb_staged *staged)
{
    cb_adder *add = cb_adder_of(staged, CB_ADDS_PAIRS(p) ? cb_add_pairs : cb_add_rows);
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * p->in_pitch)
        CB_FOR_EACH_WINDOW(p, top, left) {
            CB_UNROLL(4) for (int32_t c = 0; c < p->out_channels; c++)
                ((cb_word *)output)[c] = cb_opaque(0);
            cb_float_window_m0(p, add, input, weights, top, left, output);
            CB_UNROLL(1) for (int32_t c = 0; c < p->out_channels; c++)
                output[c] = cb_conv_finish(p, output[c], bias, norm, c);
            output += p->out_pitch;
        }
}

#endif
