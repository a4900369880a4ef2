/* Cyclebook kernels: runs a hot function from the arena on the Cortex-M0+, where each jump in flash waits. */
#ifndef CB_STAGE_CODE_H
#define CB_STAGE_CODE_H

#include "types.h"

typedef void cb_code(void);

/* Its place in the arena. */
typedef struct __attribute__((may_alias)) {
    cb_code *entry; /* of the copy, or of the original where a copy may not run */
    cb_word copy[];
} cb_staged;

/* The bench looks these up by their names, to tell what code it finds in RAM. */
typedef struct {
    cb_staged *to;
    cb_code *function; /* aligned to a word, and with no relative address outside itself */
    uint32_t bytes;    /* a multiple of 16 */
} cb_code_copy;

/* An MPU is often set to forbid code in RAM, and only privileged code can ask it. With none, the default memory map
 * holds, which forbids code among the peripherals. A later core would need its caches cleaned. */
CB_INLINE int cb_may_run_at(const void *place)
{
#ifdef __ARM_ARCH_6M__
    const volatile uint32_t *mpu_control = (const volatile uint32_t *)0xE000ED94;
    uint32_t control;
    __asm__ volatile("mrs %0, control" : "=r"(control));
    return (uintptr_t)place < 0x40000000 && !(control & 1) && !(*mpu_control & 1);
#else
    (void)place;
    return 0;
#endif
}

/* Each inference copies it again, since the product may use the arena between two. */
CB_KERNEL void cb_stage_code(const cb_code_copy *code)
{
    __asm__("" : "+r"(code)); /* or the linker would drop it */
    cb_word *to = code->to->copy;
    const cb_word *from = (const cb_word *)((uintptr_t)code->function - 1), *end = from + code->bytes / 4;
    code->to->entry = code->function;
    if (!cb_may_run_at(to))
        return;
    code->to->entry = (cb_code *)((uintptr_t)to + 1);
    while (from < end)
        __asm__ volatile(".syntax unified\n ldm %1!, {r2, r3}\n stm %0!, {r2, r3}\n ldm %1!, {r2, r3}\n stm %0!, {r2, r3}"
                         : "+l"(to), "+l"(from) : : "r2", "r3", "memory");
    __asm__ volatile("dsb\n isb" : : : "memory");
}

#endif
