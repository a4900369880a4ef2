/* Cyclebook kernels: from a sum to an output on the Cortex-M0+, with no jump, since each waits for the flash. */
#ifndef CB_FINISH_M0_H
#define CB_FINISH_M0_H

#include "routine.h"

/* cb_rescale for a shift to the right by `bits`, from 1 on. Both roundings add the last bit shifted out. */
CB_INLINE int32_t cb_shrink(int32_t value, int32_t multiplier, int32_t bits)
{
    int32_t low, middle, spare;
    __asm__(".syntax unified\n uxth %1, %0\n asrs %0, #16\n"
            "uxth %2, %4\n mov %3, %2\n muls %3, %1\n lsrs %3, #16\n muls %2, %0\n adds %2, %3\n"
            "asrs %3, %4, #16\n muls %1, %3\n muls %0, %3\n"
            "uxth %3, %2\n adds %1, %3\n asrs %2, #16\n adds %0, %2\n lsls %0, #1\n asrs %1, #15\n adcs %0, %1\n"
            "asrs %1, %0, #31\n adds %0, %1\n movs %1, #0\n asrs %0, %5\n adcs %0, %1"
            : "+&l"(value), "=&l"(low), "=&l"(middle), "=&l"(spare)
            : "l"(multiplier), "l"(bits)
            : "cc");
    return value;
}

/* (value + 2^(bits - 1)) >> bits, by the last bit that is shifted out. */
CB_INLINE int32_t cb_half_up_m0(int32_t value, int32_t bits, int32_t plus)
{
    __asm__(".syntax unified\n asrs %0, %2\n adcs %0, %1" : "+&l"(value) : "l"(plus), "l"(bits) : "cc");
    return value;
}

/* A constant that the compiler must keep in a register or on the stack. From the flash it takes longer. */
CB_INLINE int32_t cb_near(int32_t value)
{
    return value >= 0 && value < 256 ? value : (int32_t)cb_opaque((uint32_t)value);
}

/* The lesser of a value and zero. As assembly, or the compiler would make a jump of it. */
CB_INLINE int32_t cb_below_zero(int32_t value)
{
    int32_t result;
    __asm__(".syntax unified\n asrs %0, %1, #31\n ands %0, %1" : "=&l"(result) : "l"(value) : "cc");
    return result;
}

/* The lowest or highest value of its type, if it lies beyond. Few do, so the jump is seldom taken. */
CB_INLINE int32_t cb_saturated_m0(int32_t type, int32_t value)
{
    /* Compilers would test an int16 against bounds from the flash. */
    const int32_t kept = type == CB_INT16 ? (int32_t)cb_opaque((uint32_t)(int16_t)value)
                                          : type == CB_INT8 ? (int8_t)value : (uint8_t)value;
    if (__builtin_expect(kept != value, 0))
        value = (int32_t)cb_opaque((uint32_t)(~cb_lowest(type) ^ value >> 31));
    return value;
}

CB_INLINE void cb_put_saturated_m0(void *output, int32_t type, int32_t value)
{
    cb_put(output, type, 0, cb_saturated_m0(type, value));
}

CB_INLINE int32_t cb_clamp_m0(int32_t value, int32_t low, int32_t high)
{
    const int32_t above = cb_max(value - low, 0);
    return low + above + cb_below_zero(high - low - above);
}

/* `shrinks` if every channel of the layer shifts to the right, as nearly all do. */
CB_INLINE int32_t cb_finish_m0(const cb_conv_params *p, int32_t sum, int32_t multiplier, int32_t shift, int shrinks)
{
    if (!shrinks)
        return cb_clamp(cb_rescale(sum, multiplier, shift) + p->out_zero, p->low, p->high);
    return cb_clamp_m0(cb_shrink(sum, multiplier, -shift) + p->out_zero, (int32_t)p->low, (int32_t)p->high);
}

/* The same for a shift that is a constant. */
CB_INLINE int8_t cb_to_int8_m0(int32_t sum, int32_t multiplier, int32_t shift, int32_t zero)
{
    if (shift >= 0)
        return (int8_t)cb_clamp(cb_rescale(sum, multiplier, shift) + zero, INT8_MIN, INT8_MAX);
    return (int8_t)cb_clamp_m0(cb_shrink(sum, multiplier, -shift) + zero, INT8_MIN, INT8_MAX);
}

#endif
