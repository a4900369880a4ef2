/* Cyclebook kernels: one kernel serves every type, since a layer's types are constants in its copy of it. */
#ifndef CB_TYPES_H
#define CB_TYPES_H

#include <stdint.h>

/* Each layer gets its own copy of its kernel, in which every parameter is a constant. */
#define CB_INLINE static inline __attribute__((always_inline))
#ifndef CB_KERNEL
#define CB_KERNEL CB_INLINE
#endif

#define CB_INFINITY __builtin_inff()

#ifndef CB_UNROLL
#define CB_PRAGMA(text) _Pragma(#text)
#define CB_UNROLL(times) CB_PRAGMA(GCC unroll times)
#endif

/* A fused multiply-add would round differently from core to core. GCC needs -ffp-contract=off for this. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

enum cb_type { CB_INT8, CB_UINT8, CB_INT16, CB_INT32, CB_INT64, CB_FLOAT32 };

/* The arena holds every type in turn, and an output may overwrite an input of another. */
typedef int16_t __attribute__((may_alias)) cb_half;
typedef uint32_t __attribute__((may_alias)) cb_word;
typedef uint32_t __attribute__((may_alias, aligned(1))) cb_unaligned_word;
typedef float __attribute__((may_alias)) cb_float;

CB_INLINE int32_t cb_min(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

CB_INLINE int32_t cb_max(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

CB_INLINE int32_t cb_size(int32_t type)
{
    return type <= CB_UINT8 ? 1 : type == CB_INT16 ? 2 : type == CB_INT64 ? 8 : 4;
}

CB_INLINE int32_t cb_lowest(int32_t type)
{
    return type == CB_INT8 ? INT8_MIN : type == CB_UINT8 ? 0 : INT16_MIN;
}

CB_INLINE int32_t cb_highest(int32_t type)
{
    return type == CB_INT8 ? INT8_MAX : type == CB_UINT8 ? UINT8_MAX : INT16_MAX;
}

/* Element i of an integer array. Of 64 bits, only the low half is kept. */
CB_INLINE int32_t cb_get(const void *array, int32_t type, int32_t i)
{
    if (type == CB_INT8)
        return ((const int8_t *)array)[i];
    if (type == CB_UINT8)
        return ((const uint8_t *)array)[i];
    if (type == CB_INT16)
        return ((const cb_half *)array)[i];
    return (int32_t)((const cb_word *)array)[type == CB_INT64 ? 2 * i : i];
}

CB_INLINE void cb_put(void *array, int32_t type, int32_t i, int32_t value)
{
    if (type <= CB_UINT8) {
        ((uint8_t *)array)[i] = (uint8_t)value;
    } else if (type == CB_INT16) {
        ((cb_half *)array)[i] = (int16_t)value;
    } else if (type == CB_INT64) {
        ((cb_word *)array)[2 * i] = (uint32_t)value;
        ((cb_word *)array)[2 * i + 1] = (uint32_t)(value >> 31);
    } else {
        ((cb_word *)array)[i] = (uint32_t)value;
    }
}

/* A layer's range is kept as floats, which hold every 16-bit bound exactly. */
CB_INLINE int32_t cb_clamp(int32_t value, float low, float high)
{
#ifdef __ARM_FEATURE_SAT /* compilers miss it once they have moved a zero point past the comparisons */
    if (low == INT8_MIN && high == INT8_MAX) {
        __asm__("ssat %0, #8, %1" : "=r"(value) : "r"(value));
        return value;
    }
#endif
    return cb_min(cb_max(value, (int32_t)low), (int32_t)high);
}

CB_INLINE void cb_put_saturated(void *array, int32_t type, int32_t i, int32_t value)
{
    cb_put(array, type, i, cb_clamp(value, (float)cb_lowest(type), (float)cb_highest(type)));
}

/* An integer that is in the same order as the float. */
CB_INLINE int32_t cb_float_rank(uint32_t bits)
{
    const uint32_t negative = (uint32_t)((int32_t)bits >> 31);
    return (int32_t)((bits ^ negative >> 1) - negative);
}

/* a < b, which with no FPU would be a call. */
CB_INLINE int cb_is_less(float a, float b)
{
#if defined(__ARM_EABI__) && !defined(__ARM_FP)
    const union { float real[2]; uint32_t bits[2]; } as = {{a, b}};
    const int32_t lower = cb_float_rank(as.bits[0]), upper = cb_float_rank(as.bits[1]);
    return lower < upper && as.bits[0] <= 0xFF800000 && upper <= 0x7F800000;
#else
    return a < b;
#endif
}

CB_INLINE float cb_clamp_float(float value, float low, float high)
{
#if defined(__ARM_EABI__) && !defined(__ARM_FP) /* there a ReLU takes one comparison of integers */
    const union { float real[2]; uint32_t bits[2]; } as = {{value, low}};
    if (!as.bits[1] && high == CB_INFINITY)
        return as.bits[0] - 0x80000001 < 0x7F800000 ? 0 : value;
#endif
    value = low > -CB_INFINITY && cb_is_less(value, low) ? low : value;
    return high < CB_INFINITY && cb_is_less(high, value) ? high : value;
}

#if defined(__ARM_FP) && defined(__thumb__)
/* cb_round for any value but NaN. The conversion can double, and saturates. */
CB_INLINE int32_t cb_round_number(float value)
{
    union { float real; int32_t halves; } as = {value};
    __asm__("vcvt.s32.f32 %0, %0, #1" : "+t"(as.real));
    __asm__("ssat %0, #22, %0" : "+r"(as.halves));
    return (as.halves + 1 + (as.halves >> 31)) >> 1;
}
#endif

/* Rounds halves away from zero, with no library call: doubling is exact. It stops near a million, and NaN goes to
 * the lowest value. */
CB_INLINE int32_t cb_round(float value)
{
#if defined(__ARM_EABI__) && !defined(__ARM_FP) /* there each step below would be a call */
    const union { float real; uint32_t bits; } as = {value};
    const uint32_t size = as.bits << 1 >> 1, exponent = size >> 23;
    int32_t whole = 1000000;
    if (size < 0x49742400) /* that, as a float */
        whole = exponent < 126 ? 0 : (int32_t)(((size << 8 | 1u << 31) >> (157 - exponent)) + 1) >> 1;
    return as.bits > 0x7F800000 ? -whole : whole;
#elif defined(__ARM_FP) && defined(__thumb__)
    return cb_round_number(value > -1e6f ? value : -1e6f);
#else
    value = value > -1e6f ? value : -1e6f;
    value = value < 1e6f ? value : 1e6f;
    return (int32_t)(2.0f * value) - (int32_t)value;
#endif
}

/* Of `count` values, each `run` lie together, and the next run starts so many elements on. */
#define CB_RUN_FIELDS int32_t count, run, in_pitch, out_pitch
#define CB_FOR_EACH_RUN(p, n) CB_UNROLL(1) for (int32_t n = 0; n < (p)->count / cb_max((p)->run, 1); n++)

#endif
