/* Cyclebook kernels: the costliest curves of curves.h in integers, for a core with no FPU.
 *
 * They give the same bits for every float, as benchmarks/soft_curves.py checks by trying all.
 */
#ifndef CB_SOFT_FLOAT_CURVES_H
#define CB_SOFT_FLOAT_CURVES_H

#include "soft_float_guess.h"

/* One step of the series, on fractions: term + x sum. A step's exponent is the same for every x.
 * No tie in its product ever changes the result. */
CB_INLINE uint32_t cb_series_step(uint32_t term, uint32_t x, int32_t sign, uint32_t sum, int32_t below)
{
    const struct cb_product product = cb_product_of(x, sum, 0);
    return cb_plus_shifted(term, (int32_t)product.mantissa * sign, below - product.grown);
}

CB_APART uint32_t cb_soft_expm1_near_zero(uint32_t bits)
{
    const int32_t small = 125 - cb_exponent(bits), negative = (int32_t)(bits >> 31);
    if (small > 23)
        return bits << 1 ? bits : 0;
    const uint32_t x = cb_as_is(cb_mantissa(bits));
    const int32_t sign = (int32_t)cb_as_is((uint32_t)(1 - 2 * negative));
    uint32_t sum = 0x500D01;                                /* 1 / 5040 */
    sum = cb_series_step(0x360B61, x, sign, sum, small + 5); /* 1 / 720 */
    sum = cb_series_step(0x088889, x, sign, sum, small + 5); /* 1 / 120 */
    sum = cb_series_step(0x2AAAAB, x, sign, sum, small + 4); /* 1 / 24 */
    sum = cb_series_step(0x2AAAAB, x, sign, sum, small + 4); /* 1 / 6 */
    sum = cb_series_step((uint32_t)negative << 23, x, sign, sum, small + 4 - negative); /* 1 / 2, from below or above */

    const struct cb_product square = cb_product_of(x, cb_fraction(x), 1), rest = cb_product_of(square.mantissa, sum, 1);
    const int32_t below = small + 3 + negative - square.grown - rest.grown, added = (int32_t)rest.mantissa * sign;
    /* The float's own bits take the sum. Past a power of two, its steps are twice or half as long. */
    const uint32_t rough = bits + (uint32_t)(added >> below);
    if (!CB_SELDOM((rough ^ bits) >> 23))
        return cb_plus_shifted(bits, added, below);
    if (negative)
        return cb_plus_shifted(bits + cb_fraction(bits), 2 * added, below);
    const uint32_t power = rough >> 23 << 23;
    return cb_plus_shifted(power - ((power - bits + 1) >> 1), added + (int32_t)((bits & 1) << below), below + 1);
}

/* x - n 0.693359375 + n 2.12194440e-4 for a positive x. The first product and the difference are exact. */
CB_INLINE uint32_t cb_less_logarithms(uint32_t x, int32_t exponent, uint32_t n)
{
    uint32_t fine = n * 0xDE8083; /* in units of 2^-36 */
    if (n > 2) {
        int32_t excess = 2;
        while (fine >> 24 >> excess)
            excess = (int32_t)cb_as_is((uint32_t)excess + 1);
        fine = cb_plus_shifted(0, (int32_t)fine, excess) << excess;
    }
    /* In units of 2^-32, where the whole parts drop out. */
    const uint32_t coarse = (x << (exponent - 118)) - (n * 355 << 23);
    const int32_t rest = (int32_t)((coarse + (fine >> 4)) | (fine << 28 != 0)), sign = rest >> 31;
    uint32_t size = (uint32_t)((rest ^ sign) - sign), top = 125 + ((uint32_t)sign << 8);
    if (CB_SELDOM(!(size >> 27))) /* no x is a whole multiple, so it is never zero */
        size = (((coarse << 4) + fine) ^ (uint32_t)sign) - (uint32_t)sign, top -= 4;
    for (; (int32_t)(size << 1) >= 0; top--)
        size = cb_as_is(size << 1);
    return cb_packed(top, size);
}

CB_APART uint32_t cb_exp_by_steps(uint32_t bits)
{
    const int32_t exponent = cb_exponent(bits);
    uint32_t n = 0;
    if (CB_SELDOM(exponent > 132)) {
        if (bits > 0xC2ADCCCD && bits <= (CB_SIGN | CB_INFINITE)) /* -86.9 */
            return 0;
        if (bits << 1 >= 0x42B170A4u << 1) /* 88.72 */
            return CB_INFINITE;
    }
    if (exponent >= 125) {
        const uint32_t x = cb_mantissa(bits), sign = bits & CB_SIGN;
        const struct cb_product turns = cb_product_of(x, 0x38AA3B, 0); /* 1.44269504 */
        if ((n = cb_plus_shifted(0, (int32_t)turns.mantissa, 150 - exponent - turns.grown)))
            bits = cb_less_logarithms(x, exponent, n) ^ sign;
        n = sign ? -n : n;
    }
    bits = cb_soft_expm1_near_zero(bits);
    const uint32_t one = CB_ONE + (n << 23);
    const int32_t sign = (int32_t)bits >> 31, below = 127 - cb_exponent(bits) + sign;
    return CB_SELDOM(below > 31) ? one : cb_plus_shifted(one, ((int32_t)cb_mantissa(bits) ^ sign) - sign, below);
}

CB_INLINE uint32_t cb_soft_exp(uint32_t bits)
{
#ifndef CB_FOR_SIZE
    const uint32_t guess = cb_guess_exp(bits);
    if (guess)
        return guess;
#endif
    return cb_exp_by_steps(bits);
}

/* A power of two less a positive float, where that leaves at least half of it. */
CB_INLINE uint32_t cb_power_less(uint32_t power, uint32_t bits)
{
    const int32_t below = cb_exponent(power) - cb_exponent(bits);
    return CB_SELDOM(below > 31) ? power : cb_plus_shifted(power, -2 * (int32_t)cb_mantissa(bits), below);
}

/* With t = 1 - e^(-2 |x|), it is t / (2 - t). */
CB_INLINE uint32_t cb_soft_tanh(uint32_t bits)
{
    const uint32_t size = cb_as_is(bits << 1) >> 1, power = size + (CB_SIGN | 1 << 23);
    if (CB_SELDOM((uint32_t)cb_exponent(bits) - 100 > 31)) /* it is x itself, or 1 */
        return size < CB_ONE ? bits : (bits - size) | (size > CB_INFINITE ? CB_NAN : CB_ONE);
    union { uint32_t bits; float real; } t, rest;
    if (size < 0x3E2E147B) { /* 0.17 */
        t.bits = cb_soft_expm1_near_zero(power) - CB_SIGN;
    } else if ((t.bits = cb_soft_exp(power)) >> 23 < 126) {
        t.bits = cb_power_less(CB_ONE, t.bits);
    } else { /* the difference is exact, and from a quarter to a half */
        t.bits = CB_ONE - 2 * cb_fraction(t.bits) - (1 << 23);
    }
    rest.bits = cb_power_less(CB_ONE + (1 << 23), t.bits);
    t.real /= rest.real;
    return (bits - size) | t.bits;
}

CB_APART uint32_t cb_soft_atanh_ratio(uint32_t bits)
{
    const int32_t small = 125 - cb_exponent(bits);
    if (small > 23)
        return CB_ONE;
    const uint32_t z = cb_as_is(cb_mantissa(bits));
    uint32_t sum = 0x638E39;                              /* 1 / 9 */
    sum = cb_series_step(0x124925, z, 1, sum, small + 3); /* 1 / 7 */
    sum = cb_series_step(0x4CCCCD, z, 1, sum, small + 2); /* 1 / 5 */
    sum = cb_series_step(0x2AAAAB, z, 1, sum, small + 3); /* 1 / 3 */
    return cb_series_step(CB_ONE, z, 1, sum, small + 4);
}

/* For any but a negative number or NaN. The root grows by digits, each its remainder times a rough 1 / root. */
CB_APART uint32_t cb_soft_sqrt(uint32_t bits)
{
    int32_t exponent = cb_exponent(bits);
    if (CB_SELDOM((uint32_t)exponent - 1 >= 254)) {
        if (exponent || !(bits << 1))
            return bits;
        for (exponent = 1; !(bits >> 23); exponent--)
            bits <<= 1;
    }
    const uint32_t x = cb_mantissa(bits) << (8 - (exponent & 1)), top = (x >> 16) + 1; /* from 2^30 up */
    uint32_t inverse = exponent & 1 ? 82900 - (top * 37 >> 5) : 58600 - (top * 13 >> 5);   /* 2^31 / root */
    CB_UNROLL(2) for (int32_t n = 0; n < 2; n++) /* Newton's steps, which end below it */
        inverse = inverse * (((3u << 30) - ((inverse * inverse >> 16) + 1) * top) >> 16) >> 15;
    uint32_t root = (top - 1) * inverse >> 15;
    root = (root << 8) + (((x - root * root) >> 6) * inverse >> 18);
    /* The next is nearer once the remainder is more than the root. */
    for (int32_t rest = (int32_t)((x << 16) - root * root); rest > (int32_t)root; root++)
        rest = (int32_t)cb_as_is((uint32_t)rest - 2 * root - 1);
    return ((uint32_t)(exponent + 125) >> 1 << 23) + root;
}

#endif
