/* Cyclebook kernels: what those that may call generated code share. */
#ifndef CB_ROUTINE_H
#define CB_ROUTINE_H

#include "conv.h"

/* A routine generated for one layer's shape. `weights` holds bias, weights and scaling in the order of use.
 * `more` is where its input ends, if it does several tiles in a call, or the constants that `weights` lacks. */
typedef void cb_routine(const void *input, const uint32_t *weights, int8_t *output, const void *more);

/* Hides a value from the compiler, which would otherwise turn a short loop of stores into a call of memset. */
CB_INLINE uint32_t cb_opaque(uint32_t word)
{
    __asm__("" : "+r"(word));
    return word;
}

/* Calls step(..., first, lanes) for `most` values at a time, and then for the rest. */
#define CB_BY_LANES(count, most, step, ...)                                                                  \
    do {                                                                                                     \
        CB_UNROLL(1) for (int32_t first = 0; first + (most) <= (count); first += (most))                     \
            step(__VA_ARGS__, first, most);                                                                  \
        if ((count) % (most))                                                                                \
            step(__VA_ARGS__, (count) - (count) % (most), (count) % (most));                                 \
    } while (0)

#endif
