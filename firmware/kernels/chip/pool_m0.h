/* Cyclebook kernels: int8 pooling on the Cortex-M0+, with unrolled windows inside the image and no division. */
#ifndef CB_POOL_M0_H
#define CB_POOL_M0_H

#include "finish_m0.h"
#include "pairs_m0.h"
#include "pool.h"

typedef cb_pool_params cb_pool_m0_params;

/* `inverse` is 2^24 / count, rounded up, which divides exactly for up to 256 bytes. */
CB_INLINE int32_t cb_divide_m0(int32_t sum, int32_t count, uint32_t inverse)
{
    const int32_t negative = sum >> 31;
    return ((int32_t)((uint32_t)((sum ^ negative) - negative + count / 2) * inverse >> 24) ^ negative) - negative;
}

CB_INLINE void cb_pool_pixel_m0(const cb_pool_params *p, const int8_t *corner, int32_t rows, int32_t columns,
                                int8_t *output)
{
    const uint32_t count = (uint32_t)(rows * columns), inverse = p->averages ? ((1 << 24) - 1) / count + 1 : 0;
    CB_UNROLL(1) for (int32_t c = 0; c < p->channels; c++) {
        int32_t result = p->averages ? 0 : INT8_MIN;
        const int8_t *row = corner + c;
        CB_UNROLL(3) for (int32_t y = 0; y < rows; y++, row += p->in_w * CB_IN_PITCH(p)) {
            uint32_t at = 0;
            CB_UNROLL(5) for (int32_t x = 0; x < columns; x++, at = cb_opaque(at + (uint32_t)CB_IN_PITCH(p))) {
                const int32_t value = (int32_t)cb_signed(row, CB_INT8, at);
                result = p->averages ? result + value : cb_max(result, value);
            }
        }
        result = p->averages ? cb_divide_m0(result, (int32_t)count, inverse) : result;
        const int clamps = p->low > INT8_MIN || p->high < INT8_MAX;
        output[c] = (int8_t)(clamps ? cb_clamp_m0(result, (int32_t)p->low, (int32_t)p->high) : result);
    }
}

CB_KERNEL void cb_pool_m0(const cb_pool_m0_params *p, const int8_t *input, int8_t *output)
{
    CB_POOL_BY_PIXELS(p, cb_pool_pixel_m0, input, output)
}

#endif
