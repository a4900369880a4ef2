/* Cyclebook kernels: bilinear resizing. The tables list the output's rows, then its columns. */
#ifndef CB_BILINEAR_H
#define CB_BILINEAR_H

#include "types.h"

typedef struct {
    int32_t batches, in_h, in_w, out_h, out_w, channels, type;
    int32_t in_pitch, out_gap; /* in elements, where the channels are some of more */
} cb_bilinear_params;

/* Blends elements a and b of the row above with c and d of the row below. Integer weights are in 1024ths. */
CB_INLINE void cb_blend(int32_t type, const void *input, int32_t a, int32_t b, int32_t c, int32_t d,
                        const void *weights, int32_t row, int32_t column, void *output, int32_t out)
{
    if (type == CB_FLOAT32) {
        const cb_float *in = (const cb_float *)input;
        const float y = ((const float *)weights)[row], x = ((const float *)weights)[column];
        ((cb_float *)output)[out] = (in[a] * (1 - x) + in[b] * x) * (1 - y) + (in[c] * (1 - x) + in[d] * x) * y;
        return;
    }
    const int32_t y = ((const int32_t *)weights)[row], x = ((const int32_t *)weights)[column];
    const int32_t above = cb_get(input, type, a) * (1024 - x) + cb_get(input, type, b) * x;
    const int32_t below = cb_get(input, type, c) * (1024 - x) + cb_get(input, type, d) * x;
    const int64_t sum = (int64_t)above * (1024 - y) + (int64_t)below * y;
    cb_put(output, type, out, (int32_t)((sum + (1 << 19) - (sum < 0)) >> 20));
}

CB_KERNEL void cb_bilinear(const cb_bilinear_params *p, const void *input, const int32_t *neighbours,
                           const void *weights, void *output)
{
    for (int32_t batch = 0, out = 0; batch < p->batches; batch++)
        for (int32_t row = 0; row < p->out_h; row++)
            for (int32_t column = p->out_h; column < p->out_h + p->out_w; column++, out += p->out_gap) {
                const int32_t above = (batch * p->in_h + neighbours[2 * row]) * p->in_w * p->in_pitch;
                const int32_t below = (batch * p->in_h + neighbours[2 * row + 1]) * p->in_w * p->in_pitch;
                int32_t left = neighbours[2 * column] * p->in_pitch, right = neighbours[2 * column + 1] * p->in_pitch;
                for (int32_t c = 0; c < p->channels; c++, left++, right++)
                    cb_blend(p->type, input, above + left, above + right, below + left, below + right, weights,
                             row, column, output, out++);
            }
}

#endif
