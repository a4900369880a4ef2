/* Cyclebook kernels: turns a hybrid layer's integer sums into its float outputs, in place. */
#ifndef CB_HYBRID_OUT_H
#define CB_HYBRID_OUT_H

#include "conv_hybrid.h"
#ifdef __ARM_FP
#include "fpu.h"
#else
#include "hybrid_m0.h"
#endif

typedef struct {
    int32_t batches, pixels, channels, pitch, gain_bits;
    float low, high;
} cb_hybrid_out_params;

/* Each channel has three `constants`: the sum of its weights, its scale and its bias. */
CB_KERNEL void cb_hybrid_out(const cb_hybrid_out_params *p, const struct cb_range *ranges, const uint32_t *constants,
                             cb_word *sums)
{
    CB_UNROLL(1) for (int32_t batch = 0; batch < p->batches; batch++, sums += p->pixels * p->pitch) {
        const struct cb_range range = ranges[batch];
        CB_UNROLL(1) for (int32_t c = 0; c < p->channels; c++) {
            const int32_t offset = range.zero * (int32_t)constants[3 * c];
            const float scale = cb_real_of(constants[3 * c + 1]), bias = cb_real_of(constants[3 * c + 2]);
#ifdef __ARM_FP
            const int32_t lanes = p->pixels > 1 ? 2 : 1;
            CB_UNROLL(1) for (int32_t n = 0; n < p->pixels; n += lanes) {
                /* An odd pixel at the end takes both lanes. */
                cb_word *const place = sums + n * p->pitch + c;
                const int32_t step = p->pixels % 2 && n + 1 == p->pixels ? 0 : p->pitch;
                float x[CB_LANES];
                CB_EACH(x, (float)(((int32_t)place[i * step] >> p->gain_bits) - offset));
                CB_EACH(x, x[i] * scale);
                CB_EACH(x, x[i] * range.scale);
                CB_EACH(x, x[i] + bias);
                CB_UNROLL(2) for (int32_t i = 0; i < lanes; i++)
                    place[i * step] = cb_bits_of(cb_clamp_bits(x[i], p->low, p->high));
            }
#else
            const struct cb_finish finish = {p->gain_bits, offset, scale, range.scale, bias, p->low, p->high};
            cb_finish_channel_m0(finish, sums + c, p->pixels, p->pitch);
#endif
        }
    }
}

#endif
