/* Cyclebook kernels: what those for a core with an FPU share. */
#ifndef CB_FPU_H
#define CB_FPU_H

#include "curves.h"
#include "routine.h"

#ifndef __ARM_FP
#error "This model was exported for a core with an FPU. Check -mfpu and -mfloat-abi, or export it for your board."
#endif

/* Where a run of values begins. */
typedef const cb_float *__attribute__((may_alias)) cb_run;

/* The bits of an int32, still in the FPU. Unlike a cast, it is defined for any value: it saturates. */
CB_INLINE float cb_truncated(float value)
{
    __asm__("vcvt.s32.f32 %0, %0" : "+t"(value));
    return value;
}

/* Keeps the compiler from moving a step to where its result is needed. */
CB_INLINE float cb_in_turn(float value)
{
    __asm__ volatile("" : "+t"(value));
    return value;
}

enum { CB_LANES = 4 };

/* One step for each of the `lanes` values that are under way. */
#define CB_EACH(results, value) CB_UNROLL(4) for (int i = 0; i < lanes; i++) (results)[i] = cb_in_turn(value)

/* cb_clamp_float, with no trip through the FPU's flags. On either side of zero, floats are in the order of their bits. */
CB_INLINE float cb_clamp_bits(float value, float low, float high)
{
    if (low > 0 || !(high > 0))
        return cb_clamp_float(value, low, high);
    const uint32_t below = cb_bits_of(low) | 0x80000000u, above = cb_bits_of(high);
    uint32_t bits = cb_bits_of(value);
    if (high < CB_INFINITY)
        bits = bits - above <= 0x7F800000u - above ? above : bits;
    if (low > -CB_INFINITY)
        bits = bits - below - 1 < 0xFF800000u - below ? cb_bits_of(low) : bits;
    return cb_real_of(bits);
}

#endif
