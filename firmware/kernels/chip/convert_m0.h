/* Cyclebook kernels: between float and integers of up to 16 bits, in integer arithmetic, for ordinary scales. */
#ifndef CB_CONVERT_M0_H
#define CB_CONVERT_M0_H

#include "convert.h"
#include "finish_m0.h"
#include "pairs_m0.h"

typedef struct {
    CB_CONVERT_FIELDS;
    int32_t high, low, exponent; /* the halves of the mantissa of the scale, or of its inverse to quantise */
} cb_convert_m0_params;

struct cb_inverse {
    int32_t high, low;
    int32_t shift; /* from a product to steps of 2^-12, but for the value's exponent */
    int32_t zero;  /* as if the output had a sign */
};

/* Multiplies by the inverse until a value is huge, or within 2^doubt_bits steps of a half. Gives the place of its output. */
#define CB_QUANTIZER(name, doubt_bits, size, extend, highest, store)                                         \
    static __attribute__((naked, noinline, unused, aligned(8))) int8_t *name(                                \
        __attribute__((unused)) const cb_float *from, __attribute__((unused)) int8_t *to,                    \
        __attribute__((unused)) const int8_t *end, __attribute__((unused)) const struct cb_inverse *by)      \
    {                                                                                                        \
        __asm__(".syntax unified\n push {r4-r7, lr}\n mov r12, r2\n ldr r2, [r3, #12]\n mov lr, r2\n"        \
                "ldm r3!, {r5, r6, r7}\n"                                                                    \
                "1: ldm r0!, {r2}\n lsls r4, r2, #9\n adds r4, #1\n movs r3, #17\n rors r4, r3\n"            \
                "uxth r4, r4\n movs r3, r4\n muls r3, r6\n lsrs r3, #16\n muls r4, r5\n"                     \
                "adds r4, r3\n uxtb r3, r2\n muls r3, r5\n lsrs r3, #8\n adds r4, r3\n"                      \
                "lsls r3, r2, #1\n lsrs r3, #24\n subs r3, r7, r3\n ble 3f\n lsrs r4, r3\n"                  \
                "adds r4, #1 << " #doubt_bits "\n lsls r3, r4, #20\n lsrs r3, #21 + " #doubt_bits "\n"       \
                "subs r3, #1 << (10 - " #doubt_bits ")\n beq 3f\n"                                           \
                "asrs r2, #31\n lsrs r4, #12\n adcs r4, r2\n eors r4, r2\n add r4, lr\n"                     \
                extend " r3, r4\n cmp r3, r4\n bne 4f\n"                                                     \
                "2:" store " r4, [r1]\n adds r1, #" #size "\n cmp r1, r12\n bne 1b\n"                        \
                "3: mov r0, r1\n pop {r4-r7, pc}\n"                                                          \
                "4: asrs r4, #31\n" highest "eors r4, r3\n b 2b\n");                                         \
    }
CB_QUANTIZER(cb_to_int8s, 3, 1, "sxtb", "movs r3, #127\n", "strb")
CB_QUANTIZER(cb_to_uint8s, 3, 1, "sxtb", "movs r3, #127\n", "adds r4, #128\n strb")
CB_QUANTIZER(cb_to_int16s, 5, 2, "sxth", "movs r3, #1\n lsls r3, #15\n subs r3, #1\n", "strh")

/* Where multiplying could round otherwise than dividing does, the division decides. */
CB_INLINE void cb_quantize_m0(const cb_convert_m0_params *p, const cb_float *input, int8_t *output)
{
    const struct cb_inverse by = {p->high, p->low, 114 - p->exponent, p->out_zero - 128 * (p->out_type == CB_UINT8)};
    const uint32_t size = (uint32_t)cb_size(p->out_type);
    const int8_t *const end = output + (uint32_t)p->run * size;
    for (int8_t *to = output; to != end; to += size) {
        const cb_float *from = input + (uint32_t)(to - output) / size;
        to = (size == 2 ? cb_to_int16s : p->out_type == CB_INT8 ? cb_to_int8s : cb_to_uint8s)(from, to, end, &by);
        if (to == end)
            return;
        cb_put_saturated_m0(to, p->out_type, cb_round(input[(uint32_t)(to - output) / size] / p->scale) + p->out_zero);
    }
}

#define CB_TWICE(...) __VA_ARGS__, __VA_ARGS__
#define CB_16_TIMES(...) CB_TWICE(CB_TWICE(CB_TWICE(CB_TWICE(__VA_ARGS__))))

/* The zeros above a byte's leading one. */
static const uint8_t cb_leading_zeros[256] __attribute__((unused)) = {
    8, 7, 6, 6, 5, 5, 5, 5, 4, 4, 4, 4, 4, 4, 4, 4, CB_16_TIMES(3), CB_16_TIMES(2, 2), CB_16_TIMES(1, 1, 1, 1)};

/* The bits of steps x scale, rounded once. */
CB_INLINE uint32_t cb_dequantized_m0(const cb_convert_m0_params *p, uint32_t by_high, uint32_t by_low,
                                     const uint8_t *leading_zeros, int32_t steps)
{
    const int32_t sign = (int32_t)cb_opaque((uint32_t)(steps >> 31)), width = 8 * cb_size(p->in_type);
    uint32_t size = (uint32_t)((steps ^ sign) - sign), top = (uint32_t)(p->exponent + 156 + width) + ((uint32_t)sign << 8);
    if (width == 16 && CB_SELDOM(!cb_as_is(size >> 8)))
        size = cb_as_is(size << 8), top -= 8;
    if (CB_SELDOM(!size))
        return 0;
    const uint32_t shift = leading_zeros[size >> (width - 8)];
    size <<= shift, top = cb_as_is(top - shift);
    const uint32_t low = size * by_low, bits = width == 8 ? size * by_high : size * by_high + (low >> 8);
    const uint32_t has_grown = cb_as_is(bits >> 31);
    uint32_t mantissa = ((bits >> has_grown) + 64) >> 7;
    if (CB_SELDOM(!cb_as_is(bits << 26)) && (width == 8 || !(low << 24))) /* it may be a tie */
        mantissa = cb_plus_shifted(0, (int32_t)(bits >> has_grown), 7);
    return ((top + has_grown) << 23) + mantissa;
}

CB_INLINE void cb_dequantize_m0(const cb_convert_m0_params *p, const int8_t *input, cb_word *output)
{
    /* A byte takes the whole mantissa at once. */
    const uint32_t high = (uint32_t)cb_near(p->in_type == CB_INT16 ? p->high : p->high << 8 | p->low >> 8);
    const uint8_t *leading_zeros = (const uint8_t *)cb_opaque_bytes((const int8_t *)cb_leading_zeros);
    const int32_t size = cb_size(p->in_type), zero = p->in_zero - 128 * (p->in_type == CB_UINT8);
    const int8_t *const end = cb_opaque_bytes(input + p->run * size);
    CB_UNROLL(1) for (uint32_t at = (uint32_t)(-p->run * size); at; at = cb_opaque(at) + (uint32_t)size)
        *output++ = cb_dequantized_m0(p, high, (uint32_t)p->low >> 8, leading_zeros,
                                      (int32_t)cb_signed(end, p->in_type, at) - zero);
}

CB_KERNEL void cb_convert_m0(const cb_convert_m0_params *p, const void *input, void *output)
{
    CB_FOR_EACH_RUN(p, n)
        if (p->in_type == CB_FLOAT32)
            cb_quantize_m0(p, (const cb_float *)input + n * p->in_pitch,
                           (int8_t *)output + n * p->out_pitch * cb_size(p->out_type));
        else
            cb_dequantize_m0(p, (const int8_t *)input + n * p->in_pitch * cb_size(p->in_type),
                             (cb_word *)output + n * p->out_pitch);
}

#endif
