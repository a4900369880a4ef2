/* Cyclebook kernels: two bytes in a word, as x + 65536 y, so that one multiply of the Cortex-M0+ serves both. */
#ifndef CB_PAIRS_M0_H
#define CB_PAIRS_M0_H

#include "routine.h"

CB_INLINE const int8_t *cb_opaque_bytes(const int8_t *bytes)
{
    return (const int8_t *)(uintptr_t)cb_opaque((uint32_t)(uintptr_t)bytes);
}

/* The element `at` bytes into an array, with a sign even if it is uint8. As assembly, or compilers spill addresses. */
CB_INLINE uint32_t cb_signed(const int8_t *array, int32_t type, uint32_t at)
{
    uint32_t value;
    if (type == CB_UINT8)
        return (uint32_t)((uint8_t)array[(int32_t)at] - 128);
    if (type == CB_INT8)
        __asm__ volatile("ldrsb %0, [%1, %2]" : "=l"(value) : "l"(array), "l"(at) : "memory");
    else
        __asm__ volatile("ldrsh %0, [%1, %2]" : "=l"(value) : "l"(array), "l"(at) : "memory");
    return value;
}

CB_INLINE uint32_t cb_pair(uint32_t lower, uint32_t upper)
{
    return lower + (upper << 16);
}

#endif
