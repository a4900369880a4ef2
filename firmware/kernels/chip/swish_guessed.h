/* Cyclebook kernels: int16 HARD_SWISH in two integer multiplies. Only next to a half do the floats decide. */
#ifndef CB_SWISH_GUESSED_H
#define CB_SWISH_GUESSED_H

#include "routine.h"
#include "swish_int16.h"
#ifdef __ARM_ARCH_6M__
#include "finish_m0.h"
#endif

typedef struct {
    CB_SWISH_FIELDS;
    int32_t slope, widest;   /* of the gate, which is half open at zero */
    int32_t bits, doubt_bits; /* of a guess's fraction, and of the band about a half that it cannot judge */
} cb_swish_guessed_params;

/* start + (factor x >> 16), for an x of 16 bits. */
CB_INLINE int32_t cb_times_half(int32_t factor, int32_t x, int32_t start)
{
#ifdef __ARM_FEATURE_DSP
    __asm__("smlawb %0, %1, %2, %3" : "=r"(x) : "r"(factor), "r"(x), "r"(start));
    return x;
#else
    return start + (factor >> 16) * x + ((factor & 0xFFFF) * x >> 16);
#endif
}

CB_INLINE int16_t cb_swish_one(const cb_swish_guessed_params *p, int32_t x, int32_t slope, int32_t widest, int32_t start)
{
    int32_t gate = cb_times_half(slope, x, widest >> 1);
#ifdef __ARM_ARCH_6M__
    gate -= cb_below_zero(gate);
    gate = widest + cb_below_zero(gate - widest);
#else
    gate = cb_min(cb_max(gate, 0), widest);
#endif
    const int32_t guess = cb_times_half(gate, x, start);
    int32_t result = guess >> p->bits;
    if (CB_SELDOM(!((uint32_t)guess >> p->doubt_bits << (32 - p->bits + p->doubt_bits))))
        result = cb_swish_by_floats(x, p->in_scale, p->out_scale);
#ifdef __ARM_ARCH_6M__
    return (int16_t)cb_saturated_m0(CB_INT16, result);
#else
    return (int16_t)cb_clamp(result, INT16_MIN, INT16_MAX);
#endif
}

CB_KERNEL void cb_swish_guessed(const cb_swish_guessed_params *p, const cb_half *input, cb_half *output)
{
    const int32_t slope = (int32_t)cb_opaque((uint32_t)p->slope), widest = (int32_t)cb_opaque((uint32_t)p->widest);
    const int32_t start = (int32_t)cb_opaque((1u << p->bits >> 1) + (1u << p->doubt_bits >> 1));
    CB_FOR_EACH_RUN(p, n) {
        const cb_half *from = input + n * p->in_pitch, *const end = from + p->run;
        CB_UNROLL(2) for (cb_half *to = output + n * p->out_pitch; from != end; from++)
            *to++ = cb_swish_one(p, *from, slope, widest, start);
    }
}

#endif
