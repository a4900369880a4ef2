/* Cyclebook kernels: int16 LOGISTIC and TANH on the Cortex-M0+, as in curves.h but with no jump and one load from the flash. */
#ifndef CB_CURVES_M0_H
#define CB_CURVES_M0_H

#include "finish_m0.h"
#include "function.h"
#include "pairs_m0.h"

typedef cb_function_params cb_curves_m0_params;

/* A word of `steps` holds how far an entry of the sigmoid's table is above a half, and below that its rise to the next.
 * Flat steps follow for all that is beyond: step 255 for TANH, and 256 for LOGISTIC. Both are odd about the middle. */
#define CB_ALONG_A_STEP(bits, find_step, keep_part)                                                          \
    ".syntax unified\n asrs %1, %0, #31\n eors %0, %1\n subs %0, %1\n lsrs %2, %0, #" #bits "\n"             \
    "subs %2, #255\n sbcs %3, %3\n ands %2, %3\n" find_step "lsls %2, #2\n ldr %2, [%4, %2]\n" keep_part     \
    "uxth %3, %2\n muls %0, %3\n lsrs %2, #16\n lsls %2, #" #bits "\n adds %0, %2\n eors %0, %1\n"

/* `x` is in the table's units. */
CB_INLINE int32_t cb_curve_m0(int32_t curve, const uint32_t *last_step, int32_t x)
{
    uint32_t sign, step, spare;
    if (curve == CB_TANH)
        __asm__(CB_ALONG_A_STEP(8, "", "uxtb %0, %0\n") "adds %0, #128\n asrs %0, #8"
                : "+&l"(x), "=&l"(sign), "=&l"(step), "=&l"(spare) : "l"(last_step) : "cc");
    else
        __asm__(CB_ALONG_A_STEP(9, "adds %2, %3\n adds %2, #1\n", "lsls %0, #23\n lsrs %0, #23\n")
                "movs %1, #1\n lsls %1, #14\n asrs %0, #10\n adcs %0, %1"
                : "+&l"(x), "=&l"(sign), "=&l"(step), "=&l"(spare) : "l"(last_step) : "cc");
    return x;
}

CB_INLINE const uint32_t *cb_last_step(const uint32_t *steps)
{
    return (const uint32_t *)(uintptr_t)cb_opaque((uint32_t)(uintptr_t)(steps + 255));
}

CB_KERNEL void cb_curves_m0(const cb_curves_m0_params *p, const int8_t *input, const uint32_t *steps, int8_t *output)
{
    const int32_t multiplier = cb_near(p->multiplier);
    steps = cb_last_step(steps);
    CB_FOR_EACH_RUN(p, n) {
        const int8_t *from = cb_opaque_bytes(input + 2 * n * p->in_pitch);
        cb_half *to = (cb_half *)(uintptr_t)cb_opaque_bytes(output + 2 * n * p->out_pitch);
        CB_UNROLL(4) for (int32_t i = 0; i < p->run; i++) {
            int32_t x = (int16_t)cb_opaque((uint16_t)cb_get(from, CB_INT16, i)) * multiplier;
            x = p->shift ? ((int32_t)cb_opaque((uint32_t)(x >> (p->shift - 1))) + 1) >> 1 : x;
            to[i] = (int16_t)cb_curve_m0(p->curve, steps, x);
        }
    }
}

#endif
