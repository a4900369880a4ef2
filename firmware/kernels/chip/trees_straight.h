/* Cyclebook kernels: calls the routine in which the trees are written out as comparisons of integers. */
#ifndef CB_TREES_STRAIGHT_H
#define CB_TREES_STRAIGHT_H

#include "tree_halves.h"

/* One that makes keys sees any NaN as it does so, and gives 0 if it then needs two rows.
 * One that may stop early takes a cb_check too. */
typedef int32_t cb_routine(const cb_word *first, const cb_word *second, void *leaves, const uint32_t *constants,
                           ...);

typedef struct {
    int32_t features, keyed;
    int32_t in_halves, lowest; /* the rows hold the counts of tree_halves.h */
} cb_trees_straight_params;

/* It may also say yes for very large values. */
CB_INLINE int32_t cb_may_have_nan(const cb_word *input, int32_t count)
{
#ifdef __ARM_FP
    const cb_float *x = (const cb_float *)input;
    float even = x[count - 1], odd = 0;
    CB_UNROLL(4) for (int32_t i = 0; i + 1 < count; i += 2)
        even += x[i], odd += x[i + 1];
    return __builtin_isnan(even + odd);
#else
    CB_UNROLL(2) for (int32_t i = 0; i < count / 4; i++) {
        register uint32_t a __asm__("r2"), b __asm__("r3"), c __asm__("r4"), d __asm__("r5");
        __asm__("ldmia %0!, {r2-r5}" : "+l"(input), "=l"(a), "=l"(b), "=l"(c), "=l"(d) : : "memory");
        if (cb_is_nan(a) || cb_is_nan(b) || cb_is_nan(c) || cb_is_nan(d))
            return 1;
    }
    CB_UNROLL(3) for (int32_t i = 0; i < count % 4; i++)
        if (cb_is_nan(input[i]))
            return 1;
    return 0;
#endif
}

CB_INLINE int32_t cb_walk(cb_routine *routine, const cb_word *first, const cb_word *second, void *leaves,
                          const uint32_t *constants, cb_check *check)
{
    return check ? routine(first, second, leaves, constants, check) : routine(first, second, leaves, constants);
}

/* A split reads the first row if it sends a missing value right, and else the second. They are the same row
 * unless there is a NaN. With no `rows` to make them in, the routine looks out for NaN itself. */
CB_KERNEL void cb_trees_straight(const cb_trees_straight_params *p, const cb_word *input, cb_routine *routine,
                                 const uint32_t *constants, cb_word *rows, cb_check *check, void *leaves)
{
#ifdef __ARM_FP
    const int32_t keyed = p->keyed, counted = p->in_halves && cb_row_of_halves(input, p->features, p->lowest, rows);
#else
    const int32_t keyed = 0, counted = 0;
#endif
    if (keyed && __builtin_expect(cb_walk(routine, input, input, leaves, constants, check) != 0, 1))
        return;
    const cb_word *first = counted ? rows : input, *second = first;
    if (keyed || __builtin_expect(p->in_halves ? !counted : rows && cb_may_have_nan(input, p->features), 0)) {
        CB_UNROLL(1) for (int32_t i = 0; i < p->features; i++) {
            const int32_t missing = cb_is_nan(input[i]);
            const uint32_t value = p->in_halves ? (uint32_t)cb_halves(input[i], p->lowest) : input[i];
            rows[i] = missing ? 0x7FFFFFFF : value;
            rows[p->features + i] = missing ? 0xFFFFFFFF : value;
        }
        first = rows, second = rows + p->features;
    }
    cb_walk(routine, first, second, leaves, constants, check);
}

#endif
