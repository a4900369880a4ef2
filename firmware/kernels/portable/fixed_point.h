/* Cyclebook kernels: requantisation, bit for bit as TFLite Micro does it. */
#ifndef CB_FIXED_POINT_H
#define CB_FIXED_POINT_H

#include "types.h"

/* The product of two Q31 numbers, with halves rounded up. */
CB_INLINE int32_t cb_multiply(int32_t a, int32_t b)
{
#ifdef __ARM_ARCH_6M__ /* it has no long multiply, and the library's is slow */
    const int32_t a_high = a >> 16, a_low = a & 0xFFFF, b_high = b >> 16, b_low = b & 0xFFFF;
    const int32_t first = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    const int32_t second = a_low * b_high + (first & 0xFFFF) + (1 << 14);
    return (int32_t)(2 * (uint32_t)(a_high * b_high + (first >> 16))) + (second >> 15);
#else
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
#endif
}

/* Division by 2^bits, with halves rounded away from zero. */
CB_INLINE int32_t cb_shift_right(int32_t value, int32_t bits)
{
    return bits ? (((value + (value >> 31)) >> (bits - 1)) + 1) >> 1 : value;
}

/* cb_multiply, which for a multiplier of a half or more is one instruction: x m / 2^31 = x + x (2 m - 2^32) / 2^32. */
CB_INLINE int32_t cb_scale(int32_t value, int32_t multiplier)
{
#ifdef __ARM_FEATURE_DSP
    if (multiplier >= 1 << 30) {
        __asm__("smmlar %0, %1, %2, %1" : "=r"(value) : "r"(value), "r"(2 * (uint32_t)multiplier));
        return value;
    }
#endif
    return cb_multiply(value, multiplier);
}

/* value x multiplier / 2^31 x 2^shift, rounded twice. */
CB_INLINE int32_t cb_rescale(int32_t value, int32_t multiplier, int32_t shift)
{
    if (shift > 0)
        return cb_scale((int32_t)((uint32_t)value << shift), multiplier);
    return cb_shift_right(cb_scale(value, multiplier), -shift);
}

/* The same for a sum of 64 bits, which gets a multiplier of 16 bits and one rounding. */
CB_INLINE int32_t cb_rescale_wide(int64_t value, int32_t multiplier, int32_t shift)
{
    const int32_t shorter = multiplier < 0x7FFF0000 ? (multiplier + (1 << 15)) >> 16 : 0x7FFF;
#ifdef __ARM_ARCH_6M__
    const uint32_t factor = (uint32_t)shorter, low = (uint32_t)value, high = (uint32_t)(value >> 32);
    const uint32_t first = (low & 0xFFFF) * factor, second = (low >> 16) * factor + (first >> 16);
    const int64_t product = (int64_t)((uint64_t)(high * factor + (second >> 16)) << 32 | second << 16 | (first & 0xFFFF));
#else
    const int64_t product = value * shorter;
#endif
    return (int32_t)(((product >> (14 - shift)) + 1) >> 1);
}

#endif
