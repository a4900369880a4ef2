/* Cyclebook kernels: arithmetic on two tensors of bytes on the Cortex-M0+, all of it in a generated routine. */
#ifndef CB_BINARY_M0_H
#define CB_BINARY_M0_H

#include "routine.h"

CB_KERNEL void cb_binary_m0(cb_routine *routine, const void *a, const void *b, int8_t *output, const uint32_t *constants)
{
    routine(a, (const uint32_t *)b, output, constants);
}

#endif
