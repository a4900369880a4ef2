/* Cyclebook kernels: int8 weights on float values, on the Cortex-M0+. `totals` holds the sum of each channel's weights. */
#ifndef CB_CONV_HYBRID_M0_H
#define CB_CONV_HYBRID_M0_H

#include "conv_hybrid.h"
#include "vector_m0.h"

typedef cb_conv_params cb_conv_hybrid_m0_params;

CB_KERNEL void cb_conv_hybrid_m0(const cb_conv_hybrid_m0_params *p, const cb_float *input, const uint32_t *weights,
                                 const float *bias, const float *scales, int symmetric, int32_t pitch,
                                 int8_t *quantized, cb_float *output, const int32_t *totals, int8_t *patch,
                                 cb_routine *routine)
{
    const int32_t length = CB_VECTOR_LENGTH(p);
    const uint32_t weight_zero = (uint32_t)(p->weight_zero + 128);
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * pitch) {
        const struct cb_range range = cb_quantize_image(p, input, pitch, symmetric, quantized);
        CB_FOR_EACH_WINDOW(p, top, left) {
            const uint32_t *next = weights;
            CB_UNROLL(1) for (int32_t group = 0, c = 0; group < p->groups; group++) {
                const int8_t *vector = cb_vector(p, quantized, CB_INT8, range.zero, top, left, group, patch);
                const uint32_t excess = weight_zero * cb_lifted_total(vector, CB_INT8, length);
                uint32_t sums[4];
                CB_UNROLL(1) for (int32_t n = 0; n < p->out_channels / p->groups; n++, c++) {
                    if (n % 4 == 0)
                        routine(vector, next, (int8_t *)sums, 0), next += length;
                    const uint32_t sum = sums[n & 3] - excess - (uint32_t)(range.zero + 128) * (uint32_t)totals[c];
                    *output++ = cb_conv_finish(p, (float)(int32_t)sum * scales[c] * range.scale, bias, 0, c);
                }
            }
            output += p->out_pitch - p->out_channels;
        }
    }
}

#endif
