/* Cyclebook kernels: int8 weights on float values. Each image is quantised to its own range first, as in LiteRT. */
#ifndef CB_CONV_HYBRID_H
#define CB_CONV_HYBRID_H

#include "conv_float.h"

typedef cb_conv_params cb_conv_hybrid_params;

struct __attribute__((may_alias)) cb_range {
    float scale, inverse;
    int32_t zero;
};

CB_APART_WITH_NO_FPU struct cb_range cb_range_between(float low, float high, int symmetric)
{
    const float reach = high > -low ? high : -low;
    const float scale = reach == 0 ? 1 : symmetric ? reach / 127 : (high - low) / 255;
    const float inverse = symmetric && reach != 0 ? 127 / reach : 1 / scale;
    const int32_t zero = symmetric || reach == 0 ? 0 : cb_clamp(cb_round(-128 - low / scale), -128, 127);
    return (struct cb_range){scale, inverse, zero};
}

/* Of some runs of `count` values, which start `pitch` apart. */
CB_APART_WITH_NO_FPU struct cb_range cb_range_of(const cb_float *values, int32_t runs, int32_t count, int32_t pitch, int symmetric)
{
    float low = 0, high = 0;
    CB_UNROLL(1) for (int32_t run = 0; run < runs; run++, values += pitch)
        CB_UNROLL(1) for (int32_t i = 0; i < count; i++) {
            low = values[i] < low ? values[i] : low;
            high = values[i] > high ? values[i] : high;
        }
    return cb_range_between(low, high, symmetric);
}

CB_INLINE void cb_quantize_in(struct cb_range range, const cb_float *values, int32_t count, int8_t *quantized)
{
    CB_UNROLL(1) for (int32_t i = 0; i < count; i++)
        cb_put_saturated(quantized, CB_INT8, i, cb_round((float)range.zero + values[i] * range.inverse));
}

/* The image's pixels are `pitch` floats apart. The parameters tell of the quantised one, which is packed. */
CB_INLINE struct cb_range cb_quantize_image(const cb_conv_params *p, const cb_float *image, int32_t pitch,
                                            int symmetric, int8_t *quantized)
{
    const int32_t pixels = p->in_h * p->in_w, is_packed = pitch == p->in_channels;
    const int32_t runs = is_packed ? 1 : pixels, count = (is_packed ? pixels : 1) * p->in_channels;
    const struct cb_range range = cb_range_of(image, runs, count, pitch, symmetric);
    CB_UNROLL(1) for (int32_t run = 0; run < runs; run++)
        cb_quantize_in(range, image + run * pitch, count, quantized + run * count);
    return range;
}

CB_KERNEL void cb_conv_hybrid(const cb_conv_hybrid_params *p, const cb_float *input, const int8_t *weights,
                              const float *bias, const float *scales, int symmetric, int32_t pitch, int8_t *quantized,
                              cb_float *output)
{
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * pitch) {
        const struct cb_range range = cb_quantize_image(p, input, pitch, symmetric, quantized);
        CB_FOR_EACH_WINDOW(p, top, left) {
            CB_FOR_EACH_FILTER(p, c, first) {
                const int64_t sum = cb_conv_sum(p, quantized, CB_INT8, range.zero, weights, CB_INT8, c, first, top, left);
                *output++ = cb_conv_finish(p, (float)(int32_t)sum * scales[c] * range.scale, bias, 0, c);
            }
            output += p->out_pitch - p->out_channels;
        }
    }
}

#endif
