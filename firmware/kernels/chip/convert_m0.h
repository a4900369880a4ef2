/* Cyclebook kernels: between float and integers of up to 16 bits, in integer arithmetic, for ordinary scales. */
#ifndef CB_CONVERT_M0_H
#define CB_CONVERT_M0_H

#include "convert.h"
#include "finish_m0.h"

typedef struct {
    CB_CONVERT_FIELDS;
    int32_t high, low, exponent; /* the halves of the mantissa of the scale, or of its inverse to quantise */
} cb_convert_m0_params;

enum { CB_FINE_BITS = 12 };

/* Multiplies by the inverse. Where that could round otherwise than dividing does, the division decides. */
CB_INLINE void cb_quantize_m0(const cb_convert_m0_params *p, uint32_t by_high, uint32_t by_low, const cb_word *input,
                              void *output)
{
    const uint32_t bits = *input, half = 1 << (CB_FINE_BITS - 1), doubt = cb_size(p->out_type) == 1 ? 2 : 32;
    const int32_t shift = 126 - CB_FINE_BITS - p->exponent - (int32_t)(bits << 1 >> 24), sign = (int32_t)bits >> 31;
    const uint32_t high = (bits << 8 | CB_SIGN) >> 16, low = bits & 255;
    const uint32_t product = high * by_high + (high * by_low >> 16) + (low * by_high >> 8);
    const uint32_t fine = (product >> ((31 + cb_below_zero(shift - 31)) & 31)) + half + doubt;
    int32_t steps = ((int32_t)(fine >> CB_FINE_BITS) ^ sign) - sign;
    if (__builtin_expect(shift < 1 || fine % (2 * half) < 2 * doubt, 0))
        steps = cb_round(*(const cb_float *)input / p->scale);
    cb_put_saturated_m0(output, p->out_type, steps + p->out_zero);
}

/* The bits of steps x scale, rounded once. */
CB_INLINE uint32_t cb_dequantized_m0(const cb_convert_m0_params *p, uint32_t by_high, uint32_t by_low, int32_t steps)
{
    const int32_t sign = (int32_t)cb_opaque((uint32_t)(steps >> 31)), width = 8 * cb_size(p->in_type);
    uint32_t size = (uint32_t)((steps ^ sign) - sign), exponent = (uint32_t)(p->exponent + 156 + width);
    if (__builtin_expect(!size, 0))
        return 0;
    CB_UNROLL(4) for (int32_t by = width / 2; by; by /= 2) { /* until its leading one is on top */
        const uint32_t shift = ((size >> (width - by)) - 1) >> 31 << __builtin_ctz((uint32_t)by);
        size <<= shift, exponent = cb_opaque(exponent - shift);
    }
    const uint32_t low = size * (by_low >> 8);
    uint32_t bits = width == 8 ? size * (by_high << 8 | by_low >> 8) : (size * by_high + (low >> 8)) | (low << 24 != 0);
    const uint32_t has_grown = bits >> 31;
    bits <<= 1 - has_grown;
    const uint32_t mantissa = ((bits >> 1) + 63 + ((bits >> 8 | bits) & 1)) >> 7; /* a tie goes to the even one */
    return ((uint32_t)sign << 31) + ((exponent + has_grown) << 23) + mantissa;
}

CB_KERNEL void cb_convert_m0(const cb_convert_m0_params *p, const void *input, void *output)
{
    const uint32_t high = (uint32_t)cb_near(p->high), low = (uint32_t)cb_near(p->low);
    CB_FOR_EACH_RUN(p, n)
        CB_UNROLL(1) for (int32_t i = 0; i < p->run; i++) {
            const int32_t from = n * p->in_pitch + i, to = n * p->out_pitch + i;
            if (p->in_type == CB_FLOAT32)
                cb_quantize_m0(p, high, low, (const cb_word *)input + from,
                               (int8_t *)output + to * cb_size(p->out_type));
            else
                ((cb_word *)output)[to] = cb_dequantized_m0(p, high, low, cb_get(input, p->in_type, from) - p->in_zero);
        }
}

#endif
