/* Cyclebook kernels: the float work before and after a hybrid layer's products, in integers, for a core with no FPU. */
#ifndef CB_HYBRID_M0_H
#define CB_HYBRID_M0_H

#include "conv_hybrid.h"
#include "curves.h"
#include "finish_m0.h"

/* Positive, and such that two of them and a sum have a product far from both ends of the range. */
CB_INLINE int cb_is_tame(float scale)
{
    return (cb_bits_of(scale) >> 23) - 64 < 96;
}

/* Few values widen the range, and compilers would have all the others jump. */
CB_INLINE void cb_widen_m0(uint32_t bits, uint32_t *low, int32_t *high)
{
    if (CB_SELDOM(bits > *low))
        *low = cb_opaque(bits);
    if (CB_SELDOM((int32_t)bits > *high))
        *high = (int32_t)cb_opaque(bits);
}

struct cb_rough_range {
    uint32_t inverse; /* the upper 16 bits of its mantissa */
    int32_t shift;    /* from a product with that to steps of 2^-9, but for the value's exponent */
    int32_t zero;
};

/* Quantises finite values by the product of two upper halves, until one is too near a half to tell, or saturates.
 * Gives the place of that one. A product of up to 255 falls short by less than 7 steps. */
static __attribute__((naked, noinline, unused, aligned(8))) int8_t *
cb_quantize_roughly(CB_UNUSED const cb_float *from, CB_UNUSED int8_t *to, CB_UNUSED const int8_t *end,
                    CB_UNUSED const struct cb_rough_range *range)
{
    __asm__(".syntax unified\n push {r4-r7, lr}\n mov r12, r2\n ldm r3!, {r5, r6, r7}\n lsls r2, r5, #15\n mov lr, r2\n"
            "1: ldm r0!, {r2}\n lsls r3, r2, #1\n lsrs r3, #24\n subs r3, r6, r3\n"
            "lsls r4, r2, #9\n lsrs r4, #17\n muls r4, r5\n add r4, lr\n lsrs r4, r3\n"
            "adds r4, #7\n lsls r3, r4, #23\n lsrs r3, #26\n cmp r3, #32\n beq 2f\n"
            "asrs r2, #31\n lsrs r4, #9\n adcs r4, r2\n eors r4, r2\n adds r4, r7\n"
            "sxtb r3, r4\n cmp r3, r4\n bne 2f\n strb r4, [r1]\n adds r1, #1\n cmp r1, r12\n bne 1b\n"
            "2: mov r0, r1\n pop {r4-r7, pc}\n");
}

/* As cb_quantize_in. Where the values are `usual`, all are finite. */
CB_APART void cb_quantize_in_m0(const cb_float *values, int8_t *first, int32_t count, const struct cb_range *range, int usual)
{
    const int8_t *const end = first + count;
    const uint32_t inverse = cb_bits_of(range->inverse);
    const struct cb_rough_range rough = {cb_mantissa(inverse) >> 8, 275 - cb_exponent(inverse), range->zero};
    usual = usual && cb_is_tame(range->inverse);
    for (int8_t *to = first; to != end; to++) {
        if (usual && (to = cb_quantize_roughly(values + (to - first), to, end, &rough)) == end)
            return;
        cb_quantize_in(*range, values + (to - first), 1, to);
    }
}

CB_APART float cb_scaled_exactly(int32_t sum, float first, float second)
{
    return (float)sum * first * second;
}

/* The same, for two tame scales. A sum that a float holds exactly is never packed into one. */
CB_INLINE float cb_scaled_m0(int32_t sum, float first, float second)
{
    const int32_t sign = sum >> 31;
    uint32_t size = (uint32_t)((sum ^ sign) - sign);
    if (CB_SELDOM((size - 1) >> 23))
        return cb_scaled_exactly(sum, first, second);
    uint32_t top = (cb_bits_of(first) >> 23) + (cb_bits_of(second) >> 23) - 105 + ((uint32_t)sign << 8);
    CB_UNROLL(5) for (int32_t n = 4; n >= 0; n--)
        if (!cb_as_is(size >> (24 - (1 << n))))
            size = cb_as_is(size << (1 << n)), top -= 1u << n;
    const struct cb_product once = cb_product_of(size, cb_fraction(cb_bits_of(first)), 1);
    top = cb_as_is(top + (uint32_t)once.grown);
    const struct cb_product twice = cb_product_of(once.mantissa, cb_fraction(cb_bits_of(second)), 1);
    return cb_real_of(((top + (uint32_t)twice.grown) << 23) + twice.mantissa);
}

/* From a channel's sums to its outputs, in the order of use. */
struct cb_finish {
    int32_t gain_bits, offset;
    float first, second, bias, low, high;
};

/* A sum below one that gave the lowest output gives that too, so after a ReLU half of them take no float work. */
CB_INLINE void cb_finish_channel_m0(struct cb_finish by, cb_word *sums, int32_t pixels, int32_t pitch)
{
    const int is_tame = cb_is_tame(by.first) && cb_is_tame(by.second);
    int32_t cut_off = INT32_MIN;
    CB_UNROLL(1) for (int32_t n = 0; n < pixels; n++, sums += pitch) {
        const int32_t sum = ((int32_t)*sums >> by.gain_bits) - by.offset;
        if (sum < cut_off) {
            *sums = cb_bits_of(by.low);
            continue;
        }
        const float scaled = CB_SELDOM(!is_tame) ? cb_scaled_exactly(sum, by.first, by.second)
                                                 : cb_scaled_m0(sum, by.first, by.second);
        *sums = cb_bits_of(cb_clamp_float(scaled + by.bias, by.low, by.high));
        if (by.low > -CB_INFINITY && *sums == cb_bits_of(by.low) && is_tame)
            cut_off = sum;
    }
}

#endif
