/* Cyclebook kernels: a quick guess at cb_exp of curves.h, which knows when it has that function's very bits.
 *
 * cb_exp rounds 1 + (r + m), where m is the rest of a series. The roundings of r and of the two sums are made here too.
 * Those within m are small, and can matter only if the result is close to halfway. Numbers are in units of 2^-32.
 */
#ifndef CB_SOFT_FLOAT_GUESS_H
#define CB_SOFT_FLOAT_GUESS_H

#include "soft_float_parts.h"

enum { CB_STRETCHES = 88 };

/* For each stretch of r, 1/128 long, as `benchmarks/soft_curves.py --table` prints them. A word is e^r - 1 in its middle.
 * The bytes of the next, from the lowest, are half of r's last place, and then in 256ths of the result's last place:
 * that of r + m, what to add before dropping them, and the least remainder that leaves no doubt. */
static const uint32_t cb_stretches[CB_STRETCHES][2] __attribute__((aligned(8), unused)) = {
    {0xB63DDE63, 0x3C608040}, {0xB7ABC792, 0x3A5F8040}, {0xB91C8F71, 0x3A5F8040}, {0xBA903BC2, 0x385E8040},
    {0xBC06D255, 0x385E8040}, {0xBD805904, 0x365D8040}, {0xBEFCD5B6, 0x365D8040}, {0xC07C4E5B, 0x567D6040},
    {0xC1FEC8F3, 0x347C4040}, {0xC3844B86, 0x347C4040}, {0xC50CDC2B, 0x347C4040}, {0xC6988105, 0x2A774040},
    {0xC8274042, 0x22734020}, {0xC9B9201D, 0x22734020}, {0xCB4E26DD, 0x22734020}, {0xCCE65AD7, 0x20724020},
    {0xCE81C26B, 0x20724020}, {0xD0206407, 0x20724020}, {0xD1C24626, 0x1E714020}, {0xD3676F50, 0x1E714020},
    {0xD50FE618, 0x1E714020}, {0xD6BBB120, 0x1A6F4020}, {0xD86AD719, 0x166D4020}, {0xDA1D5EBE, 0x146C4020},
    {0xDBD34ED9, 0x146C4020}, {0xDD8CAE43, 0x146C4020}, {0xDF4983E1, 0x247C3020}, {0xE109D6A6, 0x147C2020},
    {0xE2CDAD94, 0x107A2010}, {0xE4950FB9, 0x0E792010}, {0xE6600434, 0x0E792010}, {0xE82E9231, 0x0E792010},
    {0xEA00C0E8, 0x0E792010}, {0xEBD697A4, 0x0C782010}, {0xEDB01DBC, 0x0C782010}, {0xEF8D5A95, 0x14801810},
    {0xF16E55A5, 0x0A7F1008}, {0xF353166F, 0x0A7F1008}, {0xF53BA488, 0x0A7F1008}, {0xF728078F, 0x0E830C08},
    {0xF9184739, 0x1A8B0804}, {0xFB0C6B45, 0x1C8D0604}, {0xFD047B83, 0x12890402}, {0xFF007FD5, 0x0E880201},
    {0x0100802B, 0x0A850201}, {0x03048483, 0x0A840402}, {0x050C94EF, 0x0E860404}, {0x0718B98F, 0x10860604},
    {0x0928FA93, 0x06800808}, {0x0B3D603D, 0x06800808}, {0x0D55F2DD, 0x06800808}, {0x0F72BAD6, 0x0A800C08},
    {0x1193C09C, 0x067C1010}, {0x13B90CB2, 0x067C1010}, {0x15E2A7AE, 0x087D1010}, {0x18109A36, 0x087D1010},
    {0x1A42ED02, 0x087D1010}, {0x1C79A8DB, 0x087D1010}, {0x1EB4D69C, 0x087D1010}, {0x20F47F32, 0x127E1810},
    {0x2338AB9B, 0x0C772020}, {0x258164E9, 0x0C772020}, {0x27CEB43D, 0x0C772020}, {0x2A20A2CF, 0x0C772020},
    {0x2C7739E4, 0x0C772020}, {0x2ED282D7, 0x10792020}, {0x31328717, 0x127A2020}, {0x33975021, 0x127A2020},
    {0x3600E78B, 0x127A2020}, {0x386F56FA, 0x147B2020}, {0x3AE2A828, 0x147B2020}, {0x3D5AE4E2, 0x147B2020},
    {0x3FD8170A, 0x247B3020}, {0x425A4893, 0x166C4020}, {0x44E18387, 0x1A6E4020}, {0x476DD203, 0x1A6E4020},
    {0x49FF3E38, 0x20714040}, {0x4C95D26B, 0x20714040}, {0x4F3198F7, 0x20714040}, {0x51D29C4B, 0x22724040},
    {0x5478E6EB, 0x22724040}, {0x57248371, 0x22724040}, {0x59D57C8A, 0x24734040}, {0x5C8BDCFA, 0x24734040},
    {0x5F47AF9B, 0x26744040}, {0x6208FF5D, 0x26744040}, {0x64CFD744, 0x2E784040}, {0x679C426C, 0x30794040},
};

/* e^d - 1 for |d| up to 2^-8. */
CB_INLINE int32_t cb_short_rise(int32_t d)
{
    const int32_t top = (int32_t)cb_as_is((uint32_t)(d >> 9)), second = top * top >> 15;
    return d + second + ((second * top >> 16) * 171 >> 16);
}

/* Zero if it is in doubt, and from 16 on, where the rounding of n ln(2) counts too. */
CB_APART uint32_t cb_guess_exp(uint32_t bits)
{
    const int32_t below = (int32_t)cb_as_is((uint32_t)(130 - cb_exponent(bits)));
    if (CB_SELDOM((uint32_t)below > 24))
        return 0;
    const uint32_t x = cb_as_is(bits << 8) | CB_SIGN, sign = cb_as_is((uint32_t)((int32_t)bits >> 31));
    const uint32_t whole = x >> below, n = ((whole >> 15) * 23637 + (1 << 26)) >> 27; /* whole is in units of 2^-28 */
    const uint32_t fine = CB_SELDOM(below > 8) ? cb_as_is(x >> (below - 4)) : whole << 4;
    const int32_t r = (int32_t)((fine - (n * 355 << 23) + (n * 0xDE8083 >> 4)) ^ sign);
    const uint32_t stretch = cb_as_is((uint32_t)((r >> 25) + CB_STRETCHES / 2));
    if (CB_SELDOM(stretch >= CB_STRETCHES))
        return 0;
    const int32_t middle = (int32_t)cb_stretches[stretch][0];
    const uint32_t limits = cb_stretches[stretch][1], half = limits & 255;
    const uint32_t along = ((cb_as_is((uint32_t)r << 7) >> 7) + half) & -(2 * half);
    const int32_t rise = cb_short_rise((int32_t)along - (1 << 24));
    const int32_t high = middle >> 16, top = (int32_t)cb_as_is((uint32_t)(rise >> 9));
    int32_t sum = middle + rise + ((high * top + (high * (rise - top * 512) >> 9) + ((middle & 0xFFFF) * top >> 16)) >> 7);
    sum >>= cb_as_is((uint32_t)~middle) >> 31; /* above 1, floats are twice as far apart */
    /* A sum that rounds to halfway goes on to the even result. */
    const uint32_t to_even = cb_as_is(cb_as_is((uint32_t)sum << 23) >> 31) * (limits >> 8 & 255);
    sum += (int32_t)(to_even + (limits >> 16 & 255));
    if (CB_SELDOM(((uint32_t)sum & 255) < limits >> 24))
        return 0;
    return ((127 + (n ^ sign) - sign) << 23) + (uint32_t)(sum >> 8);
}

#endif
