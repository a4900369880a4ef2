/* Cyclebook kernels: reductions over two runs of axes. The input is [outer][first][middle][second][inner]. */
#ifndef CB_REDUCE_H
#define CB_REDUCE_H

#include "fixed_point.h"
#include "soft_float.h"

enum { CB_MEAN, CB_SUM, CB_REDUCE_MAX, CB_REDUCE_MIN, CB_ARG_MAX, CB_ARG_MIN };

typedef struct {
    int32_t outer, first, middle, second, inner;
    int32_t kind, in_type, in_zero, out_type, out_zero, multiplier, shift;
    int32_t gap; /* elements between steps of `first`, where the channels are some of more */
} cb_reduce_params;

#define CB_FIRST_STEP(p) ((p)->middle * (p)->second * (p)->inner + (p)->gap)

/* Visits, as element `at`, the values that go into one output. */
#define CB_FOR_EACH_REDUCED(p, start, i, at)                                                                 \
    for (int32_t i = 0; i < (p)->first; i++)                                                                 \
        for (int32_t j = 0, at = (start) + i * CB_FIRST_STEP(p); j < (p)->second; j++, at += (p)->inner)

CB_INLINE void cb_reduce_sum(const cb_reduce_params *p, const void *input, int32_t start, void *output, int32_t out)
{
    const int32_t count = p->first * p->second;
    if (p->in_type == CB_FLOAT32) {
        float sum = 0;
        CB_FOR_EACH_REDUCED(p, start, i, at)
            sum += ((const cb_float *)input)[at];
        ((cb_float *)output)[out] = p->kind == CB_MEAN ? sum / (float)count : sum;
    } else {
        int32_t sum = -p->in_zero * count;
        CB_FOR_EACH_REDUCED(p, start, i, at)
            sum += cb_get(input, p->in_type, at);
        cb_put_saturated(output, p->out_type, out, cb_rescale(sum, p->multiplier, p->shift) + p->out_zero);
    }
}

/* Of equal values the first wins. */
CB_INLINE void cb_reduce_extreme(const cb_reduce_params *p, const void *input, int32_t start, void *output,
                                 int32_t out)
{
    const int largest = p->kind == CB_REDUCE_MAX || p->kind == CB_ARG_MAX, real = p->in_type == CB_FLOAT32;
    float best_real = real ? ((const cb_float *)input)[start] : 0;
    int32_t best = real ? 0 : cb_get(input, p->in_type, start), place = 0;
    CB_FOR_EACH_REDUCED(p, start, i, at) {
        const float value_real = real ? ((const cb_float *)input)[at] : 0;
        const int32_t value = real ? 0 : cb_get(input, p->in_type, at);
        if (largest ? value > best || cb_is_less(best_real, value_real)
                    : value < best || cb_is_less(value_real, best_real)) {
            best = value;
            best_real = value_real;
            place = i;
        }
    }
    if (p->out_type == CB_FLOAT32)
        ((cb_float *)output)[out] = best_real;
    else
        cb_put(output, p->out_type, out, p->kind >= CB_ARG_MAX ? place : best);
}

CB_KERNEL void cb_reduce(const cb_reduce_params *p, const void *input, void *output)
{
    for (int32_t outer = 0, out = 0; outer < p->outer; outer++)
        for (int32_t middle = 0; middle < p->middle; middle++)
            for (int32_t inner = 0; inner < p->inner; inner++, out++) {
                const int32_t start = outer * p->first * CB_FIRST_STEP(p) + middle * p->second * p->inner + inner;
                if (p->kind == CB_MEAN || p->kind == CB_SUM)
                    cb_reduce_sum(p, input, start, output, out);
                else
                    cb_reduce_extreme(p, input, start, output, out);
            }
}

#endif
