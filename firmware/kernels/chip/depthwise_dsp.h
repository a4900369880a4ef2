/* Cyclebook kernels: depthwise convolution on the DSP extension.
 *
 * One generated routine reads a window straight from the image. A window that reaches into the padding is
 * first copied to `patch`, which a second routine reads.
 */
#ifndef CB_DEPTHWISE_DSP_H
#define CB_DEPTHWISE_DSP_H

#include "dsp.h"

typedef cb_conv_params cb_depthwise_dsp_params;

/* Each pixel takes whole words in `patch`, so up to three bytes too many are read. */
CB_INLINE void cb_copy_window(const cb_conv_params *p, const int8_t *input, int32_t top, int32_t left,
                              cb_word *patch)
{
    const int32_t words = (p->in_channels + 3) / 4;
    for (int32_t ky = 0; ky < p->kernel_h; ky++)
        for (int32_t kx = 0; kx < p->kernel_w; kx++, patch += words) {
            const int32_t y = top + ky * p->dilation_h, x = left + kx * p->dilation_w;
            if (cb_within(y, p->in_h) && cb_within(x, p->in_w))
                for (int32_t i = 0; i < words; i++)
                    patch[i] = ((const cb_unaligned_word *)(input + (y * p->in_w + x) * p->in_pitch))[i];
            else
                for (int32_t i = 0; i < words; i++)
                    patch[i] = cb_opaque((uint8_t)p->in_zero * 0x1010101u);
        }
}

CB_KERNEL void cb_depthwise_dsp(const cb_depthwise_dsp_params *p, const int8_t *input, const uint32_t *weights,
                                void *patch, cb_routine *from_image, cb_routine *from_patch, int8_t *output)
{
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * p->in_pitch)
        for (int32_t y = 0; y < p->out_h; y++)
            for (int32_t x = 0; x < p->out_w; x++, output += p->out_pitch) {
                const int32_t top = y * p->stride_h - p->pad_h, left = x * p->stride_w - p->pad_w;
                if (from_image && CB_IS_INSIDE(p, top, left)) {
                    from_image(input + (top * p->in_w + left) * p->in_pitch, weights, output, 0);
                } else if (from_patch) {
                    cb_copy_window(p, input, top, left, patch);
                    from_patch(patch, weights, output, 0);
                }
            }
}

#endif
