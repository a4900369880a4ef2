/* Cyclebook kernels: adds float products to float sums on the Cortex-M0+, with the bits that `sum += x * w` gives.
 *
 * An input is taken apart once for a whole row of weights, and a product is never put together. The quick way is for
 * inputs from 2^-31 to 2^31 and weights from 2^-63 to 2^64, whose products are far from both ends of the range. Any
 * other pair goes to the run-time functions. Zeros are skipped, which is exact since every weight is finite and a sum
 * that starts at +0 is never -0.
 *
 * r4, r5 and r8 hold the input's mantissa (or zero, if it is not for the quick way), that >> 8, and that << 7, and r9
 * its sign and exponent. r6 walks the weights, r7 the sums and r11 the inputs. The row ends at r10.
 */
#ifndef CB_PRODUCTS_M0_H
#define CB_PRODUCTS_M0_H

#include "soft_float.h"
#include "stage_code.h"

/* A weight has its fraction on top. 64 is added to its exponent, whose top bit is then set for the quick way. */
CB_INLINE uint32_t cb_as_weight(uint32_t bits)
{
    bits += 64 << 23;
    return bits << 9 | bits >> 23;
}

CB_INLINE int cb_is_finite(uint32_t bits)
{
    return bits << 1 < CB_INFINITE << 1;
}

#define CB_TAKE_INPUT(if_zero)                                                                               \
    "mov r1, r11\n ldm r1!, {r4}\n mov r11, r1\n lsls r1, r4, #1\n beq " if_zero "\n"                        \
    "lsrs r2, r4, #23\n subs r2, #191\n mov r9, r2\n" CB_MANTISSA("r4")                                      \
    "lsrs r1, #24\n subs r1, #96\n cmp r1, #63\n sbcs r1, r1\n ands r4, r1\n"                                \
    "lsrs r5, r4, #8\n lsls r1, r4, #7\n mov r8, r1\n"
#define CB_MULTIPLY_TOPS "lsrs r1, r0, #16\n muls r1, r5\n" CB_PRODUCT("r8")
#define CB_AT_A_WORD ".balign 8\n" /* of the flash, where a jump waits least */
#define CB_STORE_SUM "stm r7!, {r0}\n cmp r6, r10\n"
#define CB_NEXT_SUM CB_STORE_SUM "bne 2b\n b 6f\n"

/* Every jump waits for the flash, so the code for a difference runs on into the next product (2), and that into the
 * code for a sum. It ends at label 6. A product that is larger than the sum, or lost beside it, goes to 12. */
#define CB_ROW_OF_PRODUCTS(before_each)                                                                      \
    "b 2f\n"                                                                                                 \
    "10: lsls r1, r0, #24\n lsrs r1, #24\n cmp r1, #64\n bne 11f\n lsrs r1, r0, #9\n bne 11f\n"              \
    "cmp r4, #0\n beq 11f\n ldr r0, [r7]\n b 5f\n"                                                           \
    "11: movs r1, #9\n rors r0, r1\n lsls r1, r1, #29\n subs r0, r1\n mov r1, r11\n subs r1, #4\n"           \
    "ldr r1, [r1]\n ldr r2, =cb_fmul\n blx r2\n ldr r1, [r7]\n ldr r2, =cb_fadd\n blx r2\n b 5f\n"           \
    CB_AT_A_WORD "13: cmp r4, #0\n beq 11b\n" CB_MULTIPLY_TOPS CB_HALF_TO_EVEN "b 3f\n"                      \
    CB_AT_A_WORD "12: lsrs r3, r2, #23\n subs r0, r3, r0\n subs r0, #1\n lsls r0, #23\n adds r0, r1\n"       \
    "lsls r3, r2, #1\n beq 5f\n lsls r1, r0, #1\n cmp r1, r3\n mov r1, r2\n bls 14f\n"                       \
    "mov r2, r0\n lsrs r0, #23\n lsrs r3, r1, #23\n subs r0, r3\n" CB_MANTISSA("r1")                         \
    "lsls r3, r0, #24\n bcc 4f\n"                                                                            \
    "1: lsrs r3, #29\n bne 12b\n" CB_MINUS("16f")                                                            \
    "5:" CB_STORE_SUM "beq 6f\n"                                                                             \
    "2:" before_each "ldm r6!, {r0}\n lsls r3, r0, #24\n bpl 10b\n"                                          \
    "lsrs r2, r0, #9\n muls r2, r4\n" CB_IF_PRODUCT_MAY_TIE("13b") CB_MULTIPLY_TOPS CB_HALF_UP               \
    "3: lsrs r1, #7\n adds r0, r3\n add r0, r9\n ldr r2, [r7]\n lsrs r3, r2, #23\n subs r0, r3, r0\n"        \
    "lsls r3, r0, #24\n bcs 1b\n"                                                                            \
    "4: lsrs r3, #29\n bne 12b\n" CB_PLUS("15f") CB_NEXT_SUM                                                 \
    "14: mov r0, r2\n b 5b\n"                                                                                \
    CB_AT_A_WORD "16:" CB_SHRUNK(CB_STORE_SUM "bne 2b\n b 6f\n")                                             \
    CB_AT_A_WORD "15:" CB_GROWN CB_STORE_SUM "beq 6f\n b 2b\n"

#define CB_ENTER_PRODUCTS                                                                                    \
    ".syntax unified\n 0: push {r4-r7, lr}\n mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n"          \
    "push {r1-r7}\n mov r11, r0\n mov r6, r1\n"
#define CB_LEAVE_PRODUCTS                                                                                    \
    "pop {r1-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n pop {r4-r7, pc}\n"

/* A copy in RAM takes so many bytes, and this fails to assemble if they are too few. */
#define CB_END_OF_PRODUCTS(bytes) ".ltorg\n .org 0b + " #bytes "\n"

struct cb_sums {
    cb_float *first;
    int32_t bytes;  /* of a row */
    int32_t rewind; /* the same if every row adds to the same sums, and 0 if each has its own */
};

typedef void cb_adder(const cb_float *inputs, const uint32_t *weights, const uint32_t *end, const void *sums);

/* For each input, up to the `end` of the weights: adds its products with a row of weights to a row of its cb_sums. */
static __attribute__((naked, noinline, unused, aligned(8))) void
cb_add_rows(CB_UNUSED const cb_float *inputs, CB_UNUSED const uint32_t *weights, CB_UNUSED const uint32_t *end,
            CB_UNUSED const void *sums)
{
    __asm__(CB_ENTER_PRODUCTS "mov r10, r1\n ldr r7, [r3]\n mov r0, r3\n b 7f\n"
            "8: mov r0, r10\n subs r0, r6\n adds r7, r0\n mov r6, r10\n"
            "9: ldr r0, [sp, #4]\n cmp r6, r0\n bne 17f\n" CB_LEAVE_PRODUCTS
            "17: ldr r0, [sp, #8]\n ldr r1, [r0, #8]\n subs r7, r1\n"
            "7: ldr r0, [r0, #4]\n add r10, r0\n" CB_TAKE_INPUT("8b")
            CB_ROW_OF_PRODUCTS("")
            "6: b 9b\n" CB_END_OF_PRODUCTS(464));
}

/* For each weight: adds its product with an input of its own to a sum of its own. */
static __attribute__((naked, noinline, unused, aligned(8))) void
cb_add_pairs(CB_UNUSED const cb_float *inputs, CB_UNUSED const uint32_t *weights, CB_UNUSED const uint32_t *end,
             CB_UNUSED const void *sums)
{
    __asm__(CB_ENTER_PRODUCTS "mov r10, r2\n mov r7, r3\n" CB_ROW_OF_PRODUCTS(CB_TAKE_INPUT("8f"))
            "8: adds r6, #4\n adds r7, #4\n cmp r6, r10\n beq 6f\n b 2b\n"
            "6:" CB_LEAVE_PRODUCTS CB_END_OF_PRODUCTS(448));
}

CB_INLINE cb_adder *cb_adder_of(const cb_staged *staged, cb_adder *original)
{
    return staged ? (cb_adder *)staged->entry : original;
}

#endif
