/* Cyclebook kernels: integer dense layers on the Cortex-M0+, and convolution a pixel at a time.
 *
 * The input's zero point is in the bias. With no `multipliers` the routine does all of a group's channels, and `bias`
 * holds so many `words` of its constants for each group. Otherwise it makes four sums, and for int16 only of a `run` of
 * inputs at a time, which cannot overflow.
 */
#ifndef CB_DENSE_M0_H
#define CB_DENSE_M0_H

#include "finish_m0.h"
#include "vector_m0.h"

typedef cb_conv_params cb_dense_m0_params;

struct cb_dense_constants {
    const uint32_t *words;
    uint32_t excess; /* of every sum, from the weights' zero point */
};

struct cb_dense_layer {
    const void *bias;
    const int32_t *multipliers;
    const int8_t *shifts;
    int32_t shrinks, words, run;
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

/* The channels of one group. With `keeps_larger` they are pooled. Returns the next group's weights. */
CB_INLINE const uint32_t *cb_dense_group(const cb_conv_params *p, struct cb_dense_layer layer, const int8_t *vector,
                                         const uint32_t *weights, int32_t group, int keeps_larger, void *output)
{
    const int32_t length = CB_VECTOR_LENGTH(p), in_runs = layer.run < length;
    const uint32_t weight_zero = (uint32_t)(p->weight_zero - cb_lowest(p->weight_type));
    const uint32_t excess = p->in_type == CB_INT16 ? 0 : weight_zero * cb_lifted_total(vector, p->in_type, length);
    const int32_t filters = p->out_channels / p->groups;
    if (!layer.multipliers) {
        const struct cb_dense_constants constants = {(const uint32_t *)layer.bias + group * layer.words, excess};
        layer.routine(vector, weights, (int8_t *)output + group * filters * cb_size(p->out_type), &constants);
        return weights + (filters + 3) / 4 * length;
    }
    int32_t sums[4];
    int64_t totals[4];
    CB_UNROLL(1) for (int32_t n = 0; n < filters; n++) {
        if (n % 4 == 0)
            CB_UNROLL(1) for (int32_t done = 0; done < length; done += layer.run, weights += layer.run) {
                layer.routine(vector + done * cb_size(p->in_type), weights, (int8_t *)sums, 0);
                for (int32_t i = 0; in_runs && i < 4; i++)
                    totals[i] = (done ? totals[i] : 0) + sums[i];
            }
        const int64_t sum = in_runs ? totals[n & 3] : (int32_t)((uint32_t)sums[n & 3] - excess);
        const int32_t c = group * filters + n, value = cb_dense_finish(p, layer, sum, c);
        cb_put(output, p->out_type, c, keeps_larger ? cb_max(value, cb_get(output, p->out_type, c)) : value);
    }
    return weights;
}

CB_KERNEL void cb_dense_m0(const cb_dense_m0_params *p, const int8_t *input, const uint32_t *weights, const void *bias,
                           const int32_t *multipliers, const int8_t *shifts, int32_t shrinks, int32_t words,
                           int32_t run, int8_t *output, int8_t *patch, cb_routine *routine)
{
    const struct cb_dense_layer layer = {bias, multipliers, shifts, shrinks, words, run, routine};
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * p->in_pitch * cb_size(p->in_type))
        CB_FOR_EACH_BLOCK(p, top, left) {
            CB_UNROLL(1) for (int32_t n = 0; n < CB_POOL_TAPS(p); n++) {
                const uint32_t *next = weights;
                CB_UNROLL(1) for (int32_t group = 0; group < p->groups; group++) {
                    const int8_t *vector = cb_vector(p, input, p->in_type, p->in_zero, top + CB_DOWN(p, n),
                                                     left + CB_ACROSS(p, n), group, patch);
                    next = cb_dense_group(p, layer, vector, next, group, CB_POOL_TAPS(p) > 1 && n, output);
                }
            }
            output += p->out_pitch * cb_size(p->out_type);
        }
}

#endif
