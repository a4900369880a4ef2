/* Cyclebook kernels: curves that give the same bits on every core, with no maths library. */
#ifndef CB_CURVES_H
#define CB_CURVES_H

#include "fixed_point.h"
#include "soft_float.h"
#include "soft_float_curves.h"

typedef union {
    float real;
    int32_t bits;
} cb_float_bits;

CB_INLINE uint32_t cb_bits_of(float value)
{
    return (uint32_t)(cb_float_bits){value}.bits;
}

CB_INLINE float cb_real_of(uint32_t bits)
{
    return (cb_float_bits){.bits = (int32_t)bits}.real;
}

#if defined(__ARM_EABI__) && !defined(__ARM_FP)
#define CB_WITH_NO_FPU(curve, x) return cb_real_of(curve(cb_bits_of(x)))
#else
#define CB_WITH_NO_FPU(curve, x)
#endif

/* e^x - 1 for |x| up to ln(2) / 2, by its Taylor series. */
CB_INLINE float cb_expm1_near_zero(float x)
{
    CB_WITH_NO_FPU(cb_soft_expm1_near_zero, x);
    const float tail = 1.0f / 24 + x * (1.0f / 120 + x * (1.0f / 720 + x * (1.0f / 5040)));
    return x + x * x * (0.5f + x * (1.0f / 6 + x * tail));
}

/* e^x = 2^n e^r. Adding 1.5 x 2^23 rounds to the whole n, and ln(2) comes in two parts so that r is exact. */
CB_INLINE float cb_exp(float x)
{
    CB_WITH_NO_FPU(cb_soft_exp, x);
    if (!(x < 88.72f))
        return CB_INFINITY;
    if (x < -86.9f)
        return 0;
    const cb_float_bits rounded = {x * 1.44269504f + 12582912.0f};
    const float n = rounded.real - 12582912.0f;
    cb_float_bits result = {1 + cb_expm1_near_zero(x - n * 0.693359375f + n * 2.12194440e-4f)};
    result.bits += (int32_t)((uint32_t)rounded.bits << 23);
    return result.real;
}

CB_INLINE float cb_expm1(float x)
{
    return __builtin_fabsf(x) < 0.34f ? cb_expm1_near_zero(x) : cb_exp(x) - 1;
}

CB_INLINE float cb_logistic(float x)
{
    return 1 / (1 + cb_exp(-x));
}

CB_INLINE float cb_tanh(float x)
{
    CB_WITH_NO_FPU(cb_soft_tanh, x);
    const float t = cb_expm1(-2 * __builtin_fabsf(x));
    return __builtin_copysignf(t / (t + 2), x);
}

CB_INLINE float cb_hard_swish(float x)
{
    return x * cb_clamp_float(x + 3, 0, 6) * (1.0f / 6);
}

/* atanh(s) / s, from z = s^2 up to 0.03. */
CB_INLINE float cb_atanh_ratio(float z)
{
    CB_WITH_NO_FPU(cb_soft_atanh_ratio, z);
    return 1 + z * (1.0f / 3 + z * (1.0f / 5 + z * (1.0f / 7 + z * (1.0f / 9))));
}

/* x = 2^n m with m near 1, and ln(m) = 2 atanh((m - 1) / (m + 1)). */
CB_INLINE float cb_log(float x)
{
    if (!(x >= 1.17549435e-38f))
        return x >= 0 ? -CB_INFINITY : __builtin_nanf("");
    cb_float_bits m = {x};
    const int32_t n = (m.bits - 0x3F3504F3) >> 23;
    m.bits -= n * (1 << 23);
    const float s = (m.real - 1) / (m.real + 1);
    return (float)n * 0.693147181f + 2 * s * cb_atanh_ratio(s * s);
}

CB_INLINE float cb_sqrt(float x)
{
    if (!cb_is_zero_or_more(x))
        return __builtin_nanf(""); /* processors differ on NaN's sign */
    CB_WITH_NO_FPU(cb_soft_sqrt, x);
#if defined(__ARM_FP) && defined(__thumb__)
    __asm__("vsqrt.f32 %0, %0" : "+t"(x));
    return x;
#else
    return __builtin_sqrtf(x);
#endif
}

/* The normal distribution's integral up to x: Abramowitz and Stegun, 7.1.26, good to 1e-7. */
CB_INLINE float cb_normal_integral(float x)
{
    const float t = 1 / (1 + 0.3275911f * 0.707106781f * __builtin_fabsf(x));
    const float series = 0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    const float tail = 0.5f * t * series * cb_exp(-0.5f * x * x);
    return x < 0 ? tail : 1 - tail;
}

/* Scales an int16 input for the table of the logistic function at steps of 1/24, in units of 2^-16. */
CB_INLINE int32_t cb_to_table_units(int32_t x, int32_t multiplier, int32_t shift)
{
    return (x * multiplier + (shift ? 1 << (shift - 1) : 0)) >> shift;
}

CB_INLINE int32_t cb_interpolate(const uint16_t *sigmoid, int32_t x, int32_t bits, int32_t beyond)
{
    const int32_t size = x < 0 ? -x : x, index = size >> bits;
    if (index >= 255)
        return beyond;
    return (sigmoid[index] << bits) + (size & ((1 << bits) - 1)) * (sigmoid[index + 1] - sigmoid[index]);
}

CB_INLINE int32_t cb_logistic_16(const uint16_t *sigmoid, int32_t x)
{
    const int32_t above = cb_interpolate(sigmoid, x, 9, 0x7FFF << 10);
    return ((x >= 0 ? above : (1 << 25) - above - 1) + (1 << 9)) >> 10;
}

/* tanh(x) = 2 logistic(2x) - 1 */
CB_INLINE int32_t cb_tanh_16(const uint16_t *sigmoid, int32_t x)
{
    const int32_t size = cb_interpolate(sigmoid, x, 8, 0xFFFF << 8) - (1 << 23);
    return ((x >= 0 ? size : -size - 1) + (1 << 7)) >> 8;
}

#endif
