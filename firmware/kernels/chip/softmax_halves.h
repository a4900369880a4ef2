/* Cyclebook kernels: int16 softmax, four values at a time. */
#ifndef CB_SOFTMAX_HALVES_H
#define CB_SOFTMAX_HALVES_H

#include "halves_dsp.h"
#include "softmax_int16.h"

/* A value's exponent is (offset + (its distance from the largest << lift) x multiplier / 2^32) >> shift. */
typedef struct {
    int32_t rows, classes, in_pitch, out_pitch, lift, multiplier, offset, shift;
} cb_softmax_halves_params;

CB_INLINE void cb_find_largest(const cb_half *input, uint32_t *largest, int32_t first, int count)
{
    uint32_t words[4];
    cb_load_halves(words, input + first, count);
    if (count % 2)
        words[count / 2] = (uint16_t)words[count / 2] * 0x10001u;
    CB_UNROLL(4) for (int n = 0; 2 * n < count; n++)
        *largest = cb_larger_halves(*largest, words[n]);
}

CB_INLINE void cb_exponentiate(const cb_softmax_halves_params *p, const cb_half *input, int32_t lifted_largest,
                               const int16_t *table, cb_half *output, int32_t *sum, int32_t first, int lanes)
{
    int32_t x[4];
    CB_STEP(x, input[first + i]);
    CB_STEP(x, lifted_largest - x[i] * (1 << p->lift));
    CB_STEP(x, cb_top_of_product(x[i], p->multiplier, p->offset));
    CB_STEP(x, cb_saturated(x[i] >> p->shift, 16));
    cb_look_up_lanes(table + 256, 7, 64, x, lanes);
    CB_STEP(x, x[i] >> 7);
    cb_store_halves(output + first, x, lanes);
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        *sum += x[i];
}

CB_INLINE void cb_normalise(cb_half *values, int32_t reciprocal, int32_t shift, int32_t first, int lanes)
{
    uint32_t words[2];
    int32_t x[4];
    cb_load_halves(words, values + first, lanes);
    CB_STEP(x, cb_half_times(words, i, reciprocal, 1 << (shift - 1)));
    CB_STEP(x, x[i] >> shift);
    CB_STEP(x, cb_saturated(x[i], 16));
    cb_store_halves(values + first, x, lanes);
}

CB_KERNEL void cb_softmax_halves(const cb_softmax_halves_params *p, const cb_half *input, const int16_t *exponentials,
                                 const int16_t *reciprocals, cb_half *output)
{
    CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch, output += p->out_pitch) {
        uint32_t both = 0x80008000;
        CB_BY_LANES(p->classes, 8, cb_find_largest, input, &both);
        const int32_t lifted_largest = cb_in_order(cb_max((int16_t)both, (int32_t)both >> 16) * (1 << p->lift));
        int32_t sum = 0, shift;
        CB_BY_LANES(p->classes, 4, cb_exponentiate, p, input, lifted_largest, exponentials, output, &sum);
        const int32_t reciprocal = cb_reciprocal_16(reciprocals, sum, &shift);
        CB_BY_LANES(p->classes, 4, cb_normalise, output, reciprocal, shift);
    }
}

#endif
