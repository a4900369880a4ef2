/* Cyclebook kernels: what those for int16 share, on the DSP extension. Two values lie in a word. */
#ifndef CB_HALVES_DSP_H
#define CB_HALVES_DSP_H

#include "dsp.h"

/* One step for each of the `lanes` values that are under way, so that none waits for its own last step. */
#define CB_STEP(results, value)                                                                              \
    CB_UNROLL(4) for (int i = 0; i < lanes; i++) (results)[i] = cb_in_order((int32_t)(value))

CB_INLINE int32_t cb_in_order(int32_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* Word `n` of so many values. An odd last one has a word to itself. */
CB_INLINE uint32_t cb_halves(const cb_half *values, int n, int count)
{
    return 2 * n + 1 < count ? ((const cb_unaligned_word *)values)[n] : (uint32_t)values[2 * n];
}

CB_INLINE void cb_load_halves(uint32_t *words, const cb_half *values, int count)
{
    CB_UNROLL(8) for (int n = 0; 2 * n < count; n++)
        words[n] = cb_halves(values, n, count);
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

/* Value `i` of some words, times a factor of 16 bits, plus a start. */
CB_INLINE int32_t cb_half_times(const uint32_t *words, int i, int32_t factor, int32_t start)
{
    int32_t result;
    if (i % 2)
        __asm__("smlatb %0, %1, %2, %3" : "=r"(result) : "r"(words[i / 2]), "r"(factor), "r"(start));
    else
        __asm__("smlabb %0, %1, %2, %3" : "=r"(result) : "r"(words[i / 2]), "r"(factor), "r"(start));
    return result;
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
    CB_STEP(sums, cb_half_times(words, i, 1, sums[i]));
}

CB_INLINE uint32_t cb_larger_halves(uint32_t a, uint32_t b)
{
    uint32_t larger;
    __asm__("ssub16 %0, %1, %2\n sel %0, %1, %2" : "=&r"(larger) : "r"(a), "r"(b) : "cc");
    return larger;
}

CB_INLINE int32_t cb_saturated(int32_t value, int bits)
{
    return cb_min(cb_max(value, -(1 << (bits - 1))), (1 << (bits - 1)) - 1);
}

/* Interpolates between entries that lie 2^bits apart. Each result is that many times too large, plus `start`. */
CB_INLINE void cb_look_up_lanes(const int16_t *middle, int bits, int32_t start, int32_t *x, int lanes)
{
    int32_t ends[4];
    CB_STEP(ends, x[i] >> bits);
    CB_STEP(ends, *(const cb_unaligned_word *)(middle + ends[i]));
    CB_STEP(x, x[i] & ((1 << bits) - 1));
    CB_STEP(x, (uint32_t)x[i] * cb_opaque(0xFFFF) + cb_opaque(1u << bits)); /* the weights of both ends */
    CB_STEP(x, cb_two_products((uint32_t)ends[i], (uint32_t)x[i], start));
}

/* cb_tanh_16 or cb_logistic_16, from a table of 513 points with both signs. The inputs must lie within it. */
CB_INLINE void cb_squash(const int16_t *table, int is_tanh, int32_t *x, int lanes)
{
    cb_look_up_lanes(table + 256, is_tanh ? 8 : 9, is_tanh ? 1 << 7 : 1 << 9, x, lanes);
    CB_STEP(x, x[i] + (x[i] >> 31));
    CB_STEP(x, is_tanh ? x[i] >> 8 : (int32_t)cb_opaque(1 << 14) + (x[i] >> 10));
}

/* The same for any int16 values, with the multiplier and shift of cb_to_table_units. */
CB_INLINE void cb_scale_and_squash(const int16_t *table, int is_tanh, int32_t multiplier, int32_t shift,
                                   const cb_half *input, int32_t *x, int lanes)
{
    uint32_t words[2];
    cb_load_halves(words, input, lanes);
    CB_STEP(x, cb_half_times(words, i, multiplier, shift ? 1 << (shift - 1) : 0));
    CB_STEP(x, cb_saturated(x[i] >> shift, is_tanh ? 17 : 18));
    cb_squash(table, is_tanh, x, lanes);
}

/* Calls step(..., first, lanes) for `most` values at a time, and then for the rest. */
#define CB_BY_LANES(count, most, step, ...)                                                                  \
    do {                                                                                                     \
        CB_UNROLL(1) for (int32_t first = 0; first + (most) <= (count); first += (most))                     \
            step(__VA_ARGS__, first, most);                                                                  \
        if ((count) % (most))                                                                                \
            step(__VA_ARGS__, (count) - (count) % (most), (count) % (most));                                 \
    } while (0)

#endif
