/* Cyclebook kernels: integer dense layers on the Cortex-M0+, and convolution a pixel at a time.
 *
 * The input's zero point is in the bias. Sums of int16 are made a `run` of inputs at a time, which cannot overflow.
 */
#ifndef CB_DENSE_M0_H
#define CB_DENSE_M0_H

#include "finish_m0.h"
#include "vector_m0.h"

typedef cb_conv_params cb_dense_m0_params;

struct cb_dense_layer {
    const void *bias;
    const int32_t *multipliers;
    const int8_t *shifts;
    int32_t shrinks, run;
    cb_routine *routine;
};

CB_INLINE int32_t cb_dense_finish(const cb_conv_params *p, struct cb_dense_layer layer, int64_t sum, int32_t c)
{
    if (p->sum_type != CB_INT64) {
        const uint32_t biased = (uint32_t)sum + ((const uint32_t *)layer.bias)[c];
        return cb_finish_m0(p, (int32_t)biased, layer.multipliers[c], layer.shifts[c], layer.shrinks);
    }
    const int32_t scaled = cb_rescale_wide(sum + ((const int64_t *)layer.bias)[c], layer.multipliers[c], layer.shifts[c]);
    return cb_clamp(scaled + p->out_zero, p->low, p->high);
}

/* The channels of one group, from `start` on. With `keeps_larger` they are pooled. Returns the next group's weights. */
CB_INLINE const uint32_t *cb_dense_group(const cb_conv_params *p, struct cb_dense_layer layer, const int8_t *vector,
                                         const uint32_t *weights, int32_t start, int keeps_larger, void *output)
{
    const int32_t length = CB_VECTOR_LENGTH(p), in_runs = layer.run < length;
    const uint32_t weight_zero = (uint32_t)(p->weight_zero - cb_lowest(p->weight_type));
    const uint32_t excess = p->in_type == CB_INT16 ? 0 : weight_zero * cb_lifted_total(vector, p->in_type, length);
    int32_t sums[4];
    int64_t totals[4];
    CB_UNROLL(1) for (int32_t n = 0; n < p->out_channels / p->groups; n++) {
        if (n % 4 == 0)
            CB_UNROLL(1) for (int32_t done = 0; done < length; done += layer.run, weights += layer.run) {
                layer.routine(vector + done * cb_size(p->in_type), weights, (int8_t *)sums, 0);
                for (int32_t i = 0; in_runs && i < 4; i++)
                    totals[i] = (done ? totals[i] : 0) + sums[i];
            }
        const int64_t sum = in_runs ? totals[n & 3] : (int32_t)((uint32_t)sums[n & 3] - excess);
        const int32_t c = start + n, value = cb_dense_finish(p, layer, sum, c);
        cb_put(output, p->out_type, c, keeps_larger ? cb_max(value, cb_get(output, p->out_type, c)) : value);
    }
    return weights;
}

CB_KERNEL void cb_dense_m0(const cb_dense_m0_params *p, const int8_t *input, const uint32_t *weights, const void *bias,
                           const int32_t *multipliers, const int8_t *shifts, int8_t *output, int32_t shrinks,
                           int32_t run, int8_t *patch, cb_routine *routine)
{
    const struct cb_dense_layer layer = {bias, multipliers, shifts, shrinks, run, routine};
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * p->in_pitch * cb_size(p->in_type))
        CB_FOR_EACH_BLOCK(p, top, left) {
            CB_UNROLL(1) for (int32_t n = 0; n < CB_POOL_TAPS(p); n++) {
                const uint32_t *next = weights;
                CB_FOR_EACH_GROUP(p, first, start) {
                    const int8_t *vector = cb_vector(p, input, p->in_type, p->in_zero, top + CB_DOWN(p, n),
                                                     left + CB_ACROSS(p, n), first, patch);
                    next = cb_dense_group(p, layer, vector, next, start, CB_POOL_TAPS(p) > 1 && n, output);
                }
            }
            output += p->out_pitch * cb_size(p->out_type);
        }
}

#endif
