/* Cyclebook kernels: counts features in halves, rounded up, for trees whose thresholds are all whole halves.
 *
 * A feature is at most such a threshold exactly if its count is at most the threshold's. Counts start from `lowest`,
 * so that no threshold's is negative. */
#ifndef CB_TREE_HALVES_H
#define CB_TREE_HALVES_H

#include "trees.h"

/* Of any float but NaN. Past 2^23 the count stops growing. */
CB_INLINE int32_t cb_halves(uint32_t bits, int32_t lowest)
{
    const int32_t exponent = (int32_t)(bits >> 23 & 255), size = (int32_t)(bits & 0x7FFFFF) | (exponent != 0) << 23;
    return -((bits >> 31 ? size : -size) >> cb_min(cb_max(149 - exponent, 0), 31)) - 2 * lowest;
}

#ifdef __ARM_FP
#define CB_FPSCR_INVALID 1u
#define CB_FPSCR_UPWARD (1u << 22) /* and with no flushing to zero */

#define CB_EACH(registers, instruction) ".irp s, " registers "\n" instruction "\n.endr\n"
#define CB_COUNT_HALVES(registers, first_step)                                                                \
    __asm__ volatile("vldmia %0!, {" registers "}\n" first_step CB_EACH(registers, "vadd.f32 \\s, \\s, \\s")  \
                     CB_EACH(registers, "vcvtr.s32.f32 \\s, \\s") "vstmia %1!, {" registers "}"               \
                     : "+r"(input), "+r"(counts)                                                              \
                     : "t"((float)lowest)                                                                     \
                     : "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "memory")
#define CB_HALVES_OF(registers)                                                                               \
    if (lowest)                                                                                               \
        CB_COUNT_HALVES(registers, CB_EACH(registers, "vsub.f32 \\s, \\s, %2"));                              \
    else                                                                                                      \
        CB_COUNT_HALVES(registers, "")

/* The same for a row, by the FPU. It fails at a NaN or a very large value. */
CB_INLINE int32_t cb_row_of_halves(const cb_word *input, int32_t count, int32_t lowest, cb_word *counts)
{
    uint32_t before, after;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(before));
    __asm__ volatile("vmsr fpscr, %0" : : "r"(CB_FPSCR_UPWARD));
    CB_UNROLL(1) for (int32_t i = 0; i < count / 8; i++) {
        CB_HALVES_OF("s0, s1, s2, s3, s4, s5, s6, s7");
    }
    CB_UNROLL(1) for (int32_t i = 0; i < count % 8; i++) {
        CB_HALVES_OF("s0");
    }
    __asm__ volatile("vmrs %0, fpscr\n vmsr fpscr, %1" : "=&r"(after) : "r"(before));
    return !(after & CB_FPSCR_INVALID);
}
#endif

#endif
