/* Cyclebook kernels: int16 softmax on the Cortex-M0+. A drop from the largest has 16 bits, so two multiplies scale it. */
#ifndef CB_SOFTMAX_INT16_M0_H
#define CB_SOFTMAX_INT16_M0_H

#include "finish_m0.h"
#include "pairs_m0.h"
#include "soft_float_parts.h"
#include "softmax_int16.h"

typedef cb_softmax_int16_params cb_softmax_int16_m0_params;

/* cb_look_up, from a place that counts from the table's start. */
CB_INLINE int32_t cb_look_up_m0(const int16_t *table, uint32_t place)
{
    const uint16_t *below = (const uint16_t *)cb_opaque_bytes((const int8_t *)(table + cb_opaque(place >> 7)));
    const int32_t part = (int32_t)(cb_opaque(place << 25) >> 25);
    return cb_half_up_m0((below[1] - below[0]) * part, 7, below[0]); /* both tables are positive */
}

/* Writes a row's exponentials, and gives their sum. The shift is under 15. */
CB_INLINE uint32_t cb_exponentials_m0(const cb_softmax_int16_params *p, const int8_t *end, int32_t largest,
                                      const int16_t *table, int8_t *output_end)
{
    const uint32_t high = (uint32_t)cb_near(p->multiplier >> 16), low = (uint32_t)cb_near(p->multiplier & 0xFFFF);
    const uint32_t last = (uint32_t)cb_near(0xFFFF);
    uint32_t sum = 0;
    int32_t at = -2 * p->classes;
    CB_UNROLL(1) do {
        const uint32_t drop = (uint32_t)largest - cb_signed(end, CB_INT16, (uint32_t)at);
        int32_t power = cb_half_up_m0(-(int32_t)(drop * high + ((drop * low + last) >> 16)), 15 - cb_max(p->shift, 0), 0);
        if (p->shift < 0)
            power = cb_half_up_m0(power + (power >> 31), -p->shift, 0);
        const int32_t place = power + (int32_t)last;
        const int32_t weight = cb_look_up_m0(table, (uint32_t)(place - cb_below_zero(place)));
        *(cb_half *)(output_end + at) = (int16_t)weight;
        sum += (uint32_t)weight;
    } while ((at = (int32_t)cb_opaque((uint32_t)at) + 2));
    return sum;
}

CB_KERNEL void cb_softmax_int16_m0(const cb_softmax_int16_m0_params *p, const cb_half *input,
                                   const int16_t *exponentials, const int16_t *reciprocals, cb_half *output)
{
    exponentials = (const int16_t *)cb_opaque_bytes((const int8_t *)exponentials);
    CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch, output += p->out_pitch) {
        const int8_t *const end = cb_opaque_bytes((const int8_t *)(input + p->classes));
        int32_t largest = INT16_MIN, shift = 14; /* the largest weight alone is nearly 2^15 */
        uint32_t at = (uint32_t)(-2 * p->classes);
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++, at = cb_opaque(at + 2))
            largest -= cb_below_zero(largest - (int32_t)cb_signed(end, CB_INT16, at));
        const uint32_t sum = cb_exponentials_m0(p, end, largest, exponentials, (int8_t *)(output + p->classes));
        while (sum >> 1 >> shift)
            shift = (int32_t)cb_opaque((uint32_t)shift + 1);
        const int32_t normalised = (int32_t)(((sum << (30 - shift)) + (1 << 13)) >> 14);
        const int32_t reciprocal = cb_look_up(reciprocals, normalised - (3 << 15));
        cb_half *const shares = (cb_half *)cb_opaque_bytes((const int8_t *)output);
        CB_UNROLL(4) for (int32_t i = 0; i < p->classes; i++) {
            const int32_t share = cb_half_up_m0((uint16_t)shares[i] * reciprocal, shift, 0);
            shares[i] = (int16_t)(CB_SELDOM(cb_opaque((uint32_t)share >> 15)) ? cb_opaque(INT16_MAX) : (uint32_t)share);
        }
    }
}

#endif
