/* Cyclebook kernels: the steps of a float product and a float sum in Thumb-1, for numbers of an ordinary size.
 *
 * A float shifted right by 23 is its sign and exponent. Those add and subtract as one number of nine bits, whose top
 * bit then says whether two signs differed. A shift by a register looks only at the eight below it.
 * Each step works in r0 to r3, and `then` is the code that follows it.
 */
#ifndef CB_SOFT_FLOAT_STEPS_H
#define CB_SOFT_FLOAT_STEPS_H

/* Turns a float into its mantissa, with the leading one. It spoils r3. */
#define CB_MANTISSA(value) "lsls " value ", #9\n adds " value ", #1\n movs r3, #9\n rors " value ", r3\n"

/* The product of a mantissa x and a fraction f takes two multiplies: that of their top 16 bits, in r1, is less than
 * 2^32 short, and the whole one's low 32 bits, in r2, say by how much. `lifted` is x << 7, for f's leading one.
 * It leaves the product's mantissa and seven more bits in r1, and what its exponent gains in r3. */
#define CB_PRODUCT(lifted)                                                                                   \
    "lsrs r1, #1\n lsls r3, r1, #16\n subs r2, r3\n lsrs r2, #16\n adds r1, r2\n add r1, " lifted "\n"       \
    "lsrs r3, r1, #31\n lsrs r1, r3\n"
/* Before it: only a product that ends in 22 zeros can lie halfway between two floats. */
#define CB_IF_PRODUCT_MAY_TIE(label) "lsls r3, r2, #10\n beq " label "\n"
/* After it, and before the seven bits are dropped. */
#define CB_HALF_UP "adds r1, #64\n"
#define CB_HALF_TO_EVEN "lsrs r2, r1, #8\n movs r2, #63\n adcs r1, r2\n"

/* Rounds the float in r0 by the fraction in r3. r1 is zero. */
#define CB_ROUND_SUM "lsrs r2, r0, #1\n sbcs r3, r1\n sbcs r0, r1\n lsls r3, #1\n adcs r0, r1\n"

/* These add the mantissa in r1, shifted right by r0 (under 32), to the float in r2, or take it away, giving r0.
 * While the exponent stays, that is arithmetic on the float's own bits. Otherwise they go on at a label. */
#define CB_ALIGN "mov r3, r1\n lsrs r1, r0\n rors r3, r0\n"
#define CB_ROUND_OR(label) "eors r2, r0\n lsrs r1, r2, #23\n bne " label "\n" CB_ROUND_SUM
#define CB_PLUS(grown) CB_ALIGN "eors r3, r1\n adds r0, r1, r2\n" CB_ROUND_OR(grown)
#define CB_MINUS(shrunk) CB_ALIGN "subs r3, r1, r3\n mov r0, r2\n sbcs r0, r1\n" CB_ROUND_OR(shrunk)

#define CB_GROWN                                                                                             \
    "eors r2, r0\n lsrs r2, #23\n adds r2, #1\n lsls r2, #23\n subs r0, r2\n"                                \
    "lsrs r1, r0, #2\n movs r1, #0\n sbcs r3, r1\n adcs r0, r1\n lsrs r0, #1\n adds r0, r2\n"

/* A mantissa that went below zero changes the sign, and one of just zero is the result. */
#define CB_SHRUNK(then)                                                                                      \
    "eors r2, r0\n lsrs r2, #23\n subs r2, #1\n lsls r1, r2, #23\n subs r0, r1\n ble 93f\n"                  \
    "90: subs r2, #1\n adds r3, r3\n adcs r0, r0\n"                                                          \
    "91: lsls r1, r0, #8\n bpl 90b\n lsls r2, #23\n adds r0, r2\n movs r1, #0\n" CB_ROUND_SUM                    \
    "92:" then                                                                                               \
    "93: beq 94f\n negs r0, r0\n adds r2, #255\n adds r2, #1\n b 91b\n"                                      \
    "94: cmp r3, #0\n bne 90b\n b 92b\n"

#endif
