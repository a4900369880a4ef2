/* Cyclebook kernels: float arithmetic for a core with no FPU, rounded as IEEE 754 asks.
 *
 * They serve this file alone, in place of the run-time library's, which can take several times as long. */
#ifndef CB_SOFT_FLOAT_H
#define CB_SOFT_FLOAT_H

#include "soft_float_parts.h"
#include "soft_float_steps.h"

#if defined(__ARM_EABI__) && !defined(__ARM_FP)

#define CB_RUN_TIME static __attribute__((used, noinline))
#define CB_IN_ASSEMBLY CB_RUN_TIME __attribute__((naked, aligned(8)))

/* The lowest bit of the result also says whether any was lost. */
CB_INLINE uint32_t cb_shifted(uint32_t bits, int32_t by)
{
    return by > 31 ? bits != 0 : bits >> by | (bits >> by << by != bits);
}

/* `bits` has its leading one on top. */
CB_INLINE uint32_t cb_rounded(uint32_t sign, int32_t exponent, uint32_t bits)
{
    if (__builtin_expect((uint32_t)exponent - 1 >= 254, 0)) {
        if (exponent > 0)
            return sign | CB_INFINITE;
        bits = cb_shifted(bits, 1 - exponent), exponent = 1;
    }
    return sign + ((uint32_t)(exponent - 1) << 23) + (bits >> 8) + (((bits & 255) + (bits >> 8 & 1) + 127) >> 8);
}

CB_INLINE int cb_either_is_nan(uint32_t a, uint32_t b)
{
    return a << 1 > CB_INFINITE << 1 || b << 1 > CB_INFINITE << 1;
}

/* Shifts a subnormal number up to where a leading one belongs, and gives the exponent that makes up for it. */
CB_INLINE int32_t cb_normalise(uint32_t *bits, int32_t exponent)
{
    if (!exponent)
        for (exponent = 1; !(*bits >> 23 & 1); exponent--)
            *bits <<= 1;
    return exponent;
}

CB_RUN_TIME uint32_t cb_any_product(uint32_t a, uint32_t b)
{
    const uint32_t sign = (a ^ b) & CB_SIGN;
    int32_t ea = (int32_t)(a << 1 >> 24), eb = (int32_t)(b << 1 >> 24);
    if ((uint32_t)ea - 1 >= 254 || (uint32_t)eb - 1 >= 254) {
        const int32_t zero = !(a << 1) || !(b << 1);
        if (ea == 255 || eb == 255)
            return zero || cb_either_is_nan(a, b) ? CB_NAN : sign | CB_INFINITE;
        if (zero)
            return sign;
        ea = cb_normalise(&a, ea), eb = cb_normalise(&b, eb);
    }
    const int32_t exponent = ea + eb - 126;
    const uint32_t a_high = (a << 8 | CB_SIGN) >> 16, b_high = (b << 8 | CB_SIGN) >> 16;
    const uint32_t low = a_high * (b & 255) + b_high * (a & 255) + ((a & 255) * (b & 255) >> 8);
    const uint32_t bits = (a_high * b_high + (low >> 8)) | (a * b << 16 != 0);
    return bits >> 31 ? cb_rounded(sign, exponent, bits) : cb_rounded(sign, exponent - 1, bits << 1);
}

CB_RUN_TIME uint32_t cb_any_sum(uint32_t a, uint32_t b)
{
    if (a << 1 < b << 1) {
        const uint32_t larger = b;
        b = a, a = larger;
    }
    int32_t ea = (int32_t)(a << 1 >> 24), eb = (int32_t)(b << 1 >> 24);
    uint32_t bits = (a << 8 | CB_SIGN) >> 1, other = (b << 8 | CB_SIGN) >> 1;
    if (ea == 255 || !eb) {
        if (ea == 255)
            return (a ^ b) == CB_SIGN ? CB_NAN : a;
        if (!(b << 1))
            return a << 1 ? a : a & b;
        if (!ea)
            bits = a << 9 >> 2, ea = 1;
        other = b << 9 >> 2, eb = 1;
    }
    other = cb_shifted(other, ea - eb);
    if (!(bits = (a ^ b) >> 31 ? bits - other : bits + other))
        return 0;
    for (ea++; !(bits >> 31); ea--)
        bits <<= 1;
    return cb_rounded(a & CB_SIGN, ea, bits);
}

#define CB_UNUSED __attribute__((unused))
#define CB_ANSWER_BY(function) "push {r4, lr}\n bl " #function "\n pop {r4, pc}\n"
#define CB_UNLESS_ORDINARY(exponent)                                                                         \
    "subs " exponent ", #64\n uxtb " exponent ", " exponent "\n cmp " exponent ", #125\n bhi 3f\n"
#define CB_PACK_PRODUCT "lsrs r1, #7\n add r3, r12\n subs r3, #128\n lsls r0, r3, #23\n adds r0, r1\n bx lr\n"

CB_IN_ASSEMBLY uint32_t cb_fmul(CB_UNUSED uint32_t a, CB_UNUSED uint32_t b)
{
    __asm__(".syntax unified\n lsrs r2, r0, #23\n lsrs r3, r1, #23\n mov r12, r2\n add r12, r3\n"
            CB_UNLESS_ORDINARY("r2") CB_UNLESS_ORDINARY("r3") CB_MANTISSA("r0")
            "lsls r1, #9\n lsrs r2, r1, #9\n muls r2, r0\n lsrs r1, #16\n lsrs r3, r0, #8\n muls r1, r3\n lsls r0, #7\n"
            CB_IF_PRODUCT_MAY_TIE("2f") CB_PRODUCT("r0") CB_HALF_UP CB_PACK_PRODUCT
            "2:" CB_PRODUCT("r0") CB_HALF_TO_EVEN CB_PACK_PRODUCT
            "3:" CB_ANSWER_BY(cb_any_product));
}

/* r0 is the larger, and r2 and r3 are the two without their signs. */
CB_IN_ASSEMBLY uint32_t cb_fadd(CB_UNUSED uint32_t a, CB_UNUSED uint32_t b)
{
    __asm__(".syntax unified\n lsls r2, r0, #1\n lsls r3, r1, #1\n cmp r2, r3\n bhs 1f\n"
            "mov r3, r0\n mov r0, r1\n mov r1, r3\n lsls r2, r0, #1\n lsls r3, #1\n"
            "1: lsrs r2, #24\n cmp r2, #254\n bhs 7f\n lsrs r3, #29\n beq 6f\n"
            "mov r2, r0\n lsrs r0, #23\n lsrs r3, r1, #23\n subs r0, r3\n" CB_MANTISSA("r1")
            "lsls r3, r0, #24\n bcs 2f\n lsrs r3, #29\n bne 5f\n" CB_PLUS("3f") "bx lr\n"
            "2: lsrs r3, #29\n bne 5f\n" CB_MINUS("4f") "bx lr\n"
            "3:" CB_GROWN "bx lr\n"
            "4:" CB_SHRUNK("bx lr\n")
            "5: mov r0, r2\n bx lr\n"
            "6: lsls r3, r1, #1\n bne 7f\n cmp r2, #0\n beq 7f\n bx lr\n" /* zero is often added */
            "7:" CB_ANSWER_BY(cb_any_sum));
}

CB_RUN_TIME uint32_t cb_fsub(uint32_t a, uint32_t b)
{
    return cb_fadd(a, b ^ CB_SIGN);
}

/* Long division of two mantissas, of which the first is at least the second and under twice that. It gives 25 bits of
 * the quotient in r2, from r0 and r1, and spoils r5.
 *
 * r3 becomes just under 2^39 / divisor, to 13 bits, by a straight line and two of Newton's steps. That gives two digits
 * of 12 bits. A digit that is too small leaves more for the next. */
#define CB_NEWTON "movs r5, r2\n muls r5, r3\n lsrs r5, #16\n muls r3, r5\n lsrs r3, #15\n"
#define CB_DIVIDE                                                                                            \
    "lsrs r2, r1, #8\n mvns r2, r2\n movs r3, #241\n muls r3, r2\n asrs r3, #8\n"                            \
    "movs r5, #181\n lsls r5, #9\n subs r5, #150\n adds r3, r5\n" CB_NEWTON CB_NEWTON                        \
    "lsrs r2, r0, #10\n muls r2, r3\n lsrs r2, #17\n lsls r0, #12\n movs r5, r2\n muls r5, r1\n subs r0, r5\n" \
    "lsrs r5, r0, #10\n muls r3, r5\n lsrs r3, #17\n lsls r0, #12\n lsls r2, #12\n adds r2, r3\n"            \
    "muls r3, r1\n subs r0, r3\n"                                                                            \
    "1: subs r0, r1\n bcc 2f\n adds r2, #1\n subs r0, r1\n bcc 2f\n adds r2, #1\n b 1b\n 2:"

CB_IN_ASSEMBLY uint32_t cb_mantissa_quotient(CB_UNUSED uint32_t rest, CB_UNUSED uint32_t divisor)
{
    __asm__(".syntax unified\n push {r5, lr}\n" CB_DIVIDE "movs r0, r2\n pop {r5, pc}\n");
}

CB_RUN_TIME uint32_t cb_any_quotient(uint32_t a, uint32_t b)
{
    const uint32_t sign = (a ^ b) & CB_SIGN;
    int32_t ea = cb_exponent(a), eb = cb_exponent(b);
    if (ea == 255 || !(b << 1))
        return a << 1 == b << 1 || cb_either_is_nan(a, b) ? CB_NAN : sign | CB_INFINITE;
    if (eb == 255 || !(a << 1))
        return b << 1 > CB_INFINITE << 1 ? CB_NAN : sign;
    ea = cb_normalise(&a, ea), eb = cb_normalise(&b, eb);
    const uint32_t divisor = cb_mantissa(b), is_smaller = cb_mantissa(a) < divisor, rest = cb_mantissa(a) << is_smaller;
    const uint32_t quotient = cb_mantissa_quotient(rest, divisor);
    return cb_rounded(sign, ea - eb + 127 - (int32_t)is_smaller, quotient << 7 | (quotient * divisor != rest << 24));
}

/* A quotient of an ordinary size never lies halfway between two floats. */
CB_IN_ASSEMBLY uint32_t cb_fdiv(CB_UNUSED uint32_t a, CB_UNUSED uint32_t b)
{
    __asm__(".syntax unified\n push {r4, r5, r6, lr}\n lsrs r2, r0, #23\n lsrs r3, r1, #23\n subs r4, r2, r3\n"
            CB_UNLESS_ORDINARY("r2") CB_UNLESS_ORDINARY("r3") CB_MANTISSA("r0") CB_MANTISSA("r1")
            "subs r2, r0, r1\n asrs r2, #31\n adds r4, r2\n ands r2, r0\n adds r0, r2\n" CB_DIVIDE
            "adds r4, #126\n lsls r0, r4, #23\n lsrs r2, #1\n adcs r0, r2\n pop {r4, r5, r6, pc}\n"
            "3: bl cb_any_quotient\n pop {r4, r5, r6, pc}\n");
}

CB_RUN_TIME uint32_t cb_i2f(int32_t whole)
{
    if (!whole)
        return 0;
    uint32_t bits = whole < 0 ? -(uint32_t)whole : (uint32_t)whole;
    int32_t exponent = 158;
    CB_UNROLL(5) for (int32_t n = 4; n >= 0; n--)
        if (!(bits >> (32 - (1 << n))))
            bits <<= 1 << n, exponent -= 1 << n;
    return cb_rounded((uint32_t)whole & CB_SIGN, exponent, bits);
}

#define CB_COMPARISON(name, relation)                                                                        \
    CB_RUN_TIME int cb_fcmp##name(uint32_t a, uint32_t b)                                               \
    {                                                                                                        \
        return cb_float_rank(a) relation cb_float_rank(b) && !cb_either_is_nan(a, b);                        \
    }
CB_COMPARISON(eq, ==)
CB_COMPARISON(lt, <)
CB_COMPARISON(le, <=)
CB_COMPARISON(gt, >)
CB_COMPARISON(ge, >=)

/* The names by which the compiler calls them. GCC would make a function of such a name global, even a static one. */
#define CB_STAND_IN(name) ".weakref __aeabi_" #name ", cb_" #name "\n"
__asm__(CB_STAND_IN(fmul) CB_STAND_IN(fadd) CB_STAND_IN(fsub) CB_STAND_IN(fdiv) CB_STAND_IN(i2f)
        CB_STAND_IN(fcmpeq) CB_STAND_IN(fcmplt) CB_STAND_IN(fcmple) CB_STAND_IN(fcmpgt) CB_STAND_IN(fcmpge));

#endif
#endif
