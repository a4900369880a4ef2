/* Cyclebook kernels: floats taken apart, so that a chain of steps with no FPU keeps every rounding but packs only once.
 *
 * A mantissa has 24 bits, and a fraction is the 23 of them below its leading one.
 */
#ifndef CB_SOFT_FLOAT_PARTS_H
#define CB_SOFT_FLOAT_PARTS_H

#include "types.h"

#define CB_SIGN 0x80000000u
#define CB_INFINITE 0x7F800000u
#define CB_NAN 0x7FC00000u
#define CB_ONE 0x3F800000u
#define CB_APART static __attribute__((noinline, unused))
#define CB_SELDOM(condition) __builtin_expect(!!(condition), 0)

/* Where each step is a call, a copy for each layer gains nothing. */
#if defined(__ARM_EABI__) && !defined(__ARM_FP)
#define CB_APART_WITH_NO_FPU CB_APART
#else
#define CB_APART_WITH_NO_FPU CB_INLINE
#endif

/* Hides how a value was made, or compilers trade its shifts for masks, which Thumb-1 has to load from the flash. */
CB_INLINE uint32_t cb_as_is(uint32_t word)
{
#ifdef __thumb__
    __asm__("" : "+l"(word));
#endif
    return word;
}

CB_INLINE uint32_t cb_fraction(uint32_t bits)
{
    return cb_as_is(bits << 9) >> 9;
}

CB_INLINE uint32_t cb_mantissa(uint32_t bits)
{
    return (cb_as_is(bits << 8) | CB_SIGN) >> 8;
}

CB_INLINE int32_t cb_exponent(uint32_t bits)
{
    return (int32_t)(cb_as_is(bits << 1) >> 24);
}

CB_INLINE int cb_is_zero_or_more(float value)
{
#if defined(__ARM_EABI__) && !defined(__ARM_FP)
    const union { float real; uint32_t bits; } as = {value};
    return as.bits <= CB_INFINITE || !(as.bits << 1);
#else
    return value >= 0;
#endif
}

/* base + value / 2^by, to the nearest and at a tie the even one. `by` is from 1 to 31. */
CB_INLINE uint32_t cb_plus_shifted(uint32_t base, int32_t value, int32_t by)
{
#ifdef __thumb__
    uint32_t spare;
    __asm__(".syntax unified\n movs %1, %0\n asrs %1, %3\n adds %1, %2\n lsrs %1, #1\n"
            "sbcs %1, %1\n adds %0, %1\n asrs %0, %3\n adcs %0, %2"
            : "+&l"(value), "=&l"(spare)
            : "l"(base), "l"(by)
            : "cc");
    return (uint32_t)value;
#else
    value -= !((base + (uint32_t)(value >> by)) & 1);
    return base + (uint32_t)((value >> by) + (value >> (by - 1) & 1));
#endif
}

struct cb_product {
    uint32_t mantissa; /* rounded, which can make it 2^24 */
    int32_t grown;     /* 1 if the product reached two */
};

/* The product of their top 16 bits is less than 2^32 short, and the whole one's low word says by how much.
 * Unless it `minds_ties`, a half goes up. */
CB_INLINE struct cb_product cb_product_of(uint32_t mantissa, uint32_t fraction, int minds_ties)
{
    const uint32_t low = mantissa * fraction, rough = cb_as_is((mantissa >> 8) * (fraction >> 7) >> 1);
    uint32_t bits = rough + ((low - (rough << 16)) >> 16) + (mantissa << 7);
    const uint32_t grown = cb_as_is(bits >> 31);
    bits >>= grown;
    if (minds_ties && CB_SELDOM(!cb_as_is(low << 10))) /* only then can it lie halfway */
        bits = cb_as_is(bits - !(bits & 128));
    return (struct cb_product){cb_as_is((bits + 64) >> 7), (int32_t)grown};
}

/* The float of a mantissa with seven more bits, the last of which says whether any were lost. */
CB_INLINE uint32_t cb_packed(uint32_t sign_and_exponent, uint32_t bits)
{
    return ((sign_and_exponent - 1) << 23) + ((bits + 63 + (cb_as_is(bits << 24) >> 31)) >> 7);
}

#endif
