/* Cyclebook kernels: what the pools and means of int16 share, on the DSP extension. Two values lie in a word. */
#ifndef CB_HALVES_DSP_H
#define CB_HALVES_DSP_H

#include "dsp.h"

/* An odd last value has a word to itself. */
CB_INLINE void cb_load_halves(uint32_t *words, const cb_half *values, int count)
{
    CB_UNROLL(16) for (int n = 0; 2 * n < count; n++)
        words[n] = 2 * n + 1 < count ? ((const cb_unaligned_word *)values)[n] : (uint32_t)values[2 * n];
}

CB_INLINE void cb_store_halves(cb_half *output, const int32_t *values, int count)
{
    CB_UNROLL(4) for (int n = 0; n + 1 < count; n += 2) {
        uint32_t word;
        __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(word) : "r"(values[n]), "r"(values[n + 1]));
        *(cb_unaligned_word *)(output + n) = word;
    }
    if (count % 2)
        output[count - 1] = (int16_t)values[count - 1];
}

/* Adds the product of the bottom halves and that of the top halves to a start. */
CB_INLINE int32_t cb_two_products(uint32_t a, uint32_t b, int32_t start)
{
    int32_t result;
    __asm__("smlad %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(start));
    return result;
}

/* start + a b / 2^32, with halves rounded up. */
CB_INLINE int32_t cb_top_of_product(int32_t a, int32_t b, int32_t start)
{
    int32_t result;
    __asm__("smmlar %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(start));
    return result;
}

CB_INLINE void cb_add_halves(const uint32_t *words, int32_t *sums, int lanes)
{
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        if (i % 2)
            __asm__("smlatb %0, %1, %2, %0" : "+r"(sums[i]) : "r"(words[i / 2]), "r"(1));
        else
            __asm__("smlabb %0, %1, %2, %0" : "+r"(sums[i]) : "r"(words[i / 2]), "r"(1));
}

CB_INLINE uint32_t cb_larger_halves(uint32_t a, uint32_t b)
{
    uint32_t larger, spare;
    __asm__("ssub16 %1, %2, %3\n sel %0, %2, %3" : "=r"(larger), "=&r"(spare) : "r"(a), "r"(b) : "cc");
    return larger;
}

#endif
