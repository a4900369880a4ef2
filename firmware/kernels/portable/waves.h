/* Cyclebook kernels: sine and cosine, with the same bits on every core and no maths library. */
#ifndef CB_WAVES_H
#define CB_WAVES_H

#include "curves.h"

/* The fraction of a turn in an angle of 1/2 or more, in units of 2^-32. Whole turns overflow away, however many. */
CB_INLINE uint32_t cb_turn(int32_t angle_bits)
{
    static const uint32_t one_over_two_pi[] = {0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410};
    const int32_t first = (angle_bits >> 23) - 150 + 32, skipped = first & 31;
    const uint32_t *words = one_over_two_pi + (first >> 5), mantissa = (angle_bits & 0x7FFFFF) | 0x800000;
    const uint64_t turns = ((uint64_t)words[0] << 32 | words[1]) << skipped | words[2] >> 1 >> (31 - skipped);
    return (uint32_t)(turns * mantissa >> 32);
}

/* sin(|x| + quarters x pi / 2), by Taylor series within an eighth of a turn. */
CB_INLINE float cb_wave(float x, uint32_t quarters)
{
    const cb_float_bits angle = {__builtin_fabsf(x)};
    if (angle.bits >= 0x7F800000)
        return __builtin_nanf("");
    x = angle.real;
    if (x >= 0.5f) {
        const uint32_t turn = cb_turn(angle.bits);
        quarters += (turn + (1u << 29)) >> 30;
        x = (float)(int32_t)(turn << 2) * (1.57079633f / 4294967296.0f);
    }
    const float z = x * x;
    const float y = quarters & 1 ? 1 - z * (1.0f / 2 - z * (1.0f / 24 - z * (1.0f / 720 - z * (1.0f / 40320))))
                                 : x - x * z * (1.0f / 6 - z * (1.0f / 120 - z * (1.0f / 5040 - z * (1.0f / 362880))));
    return quarters & 2 ? -y : y;
}

#endif
