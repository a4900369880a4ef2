/* Cyclebook kernels: int8 and int16 pooling on the Cortex-M0+, with unrolled windows inside the image and no division. */
#ifndef CB_POOL_M0_H
#define CB_POOL_M0_H

#include "finish_m0.h"
#include "pairs_m0.h"
#include "pool.h"

typedef cb_pool_params cb_pool_m0_params;

/* `inverse` is 2^24 / count, rounded up, which divides exactly for up to 256 bytes. A sum of int16 is first cut down. */
CB_INLINE int32_t cb_divide_m0(int32_t sum, int32_t type, uint32_t count, uint32_t inverse)
{
    const int32_t negative = sum >> 31;
    const uint32_t size = (uint32_t)((sum ^ negative) - negative) + count / 2;
    const uint32_t rough = type == CB_INT16 ? size * ((inverse - 1) >> 8) >> 16 : 0;
    return ((int32_t)(rough + ((size - rough * count) * inverse >> 24)) ^ negative) - negative;
}

CB_INLINE void cb_pool_pixel_m0(const cb_pool_params *p, const void *corner, int32_t rows, int32_t columns, void *output)
{
    const uint32_t count = (uint32_t)(rows * columns), inverse = p->averages ? ((1 << 24) - 1) / count + 1 : 0;
    const int32_t size = cb_size(p->type), pitch = CB_IN_PITCH(p) * size;
    CB_UNROLL(1) for (int32_t c = 0; c < p->channels; c++) {
        int32_t result = p->averages ? 0 : cb_lowest(p->type);
        const int8_t *row = (const int8_t *)corner + c * size;
        CB_UNROLL(3) for (int32_t y = 0; y < rows; y++, row += p->in_w * pitch) {
            uint32_t at = 0;
            CB_UNROLL(5) for (int32_t x = 0; x < columns; x++, at = cb_opaque(at + (uint32_t)pitch)) {
                const int32_t value = (int32_t)cb_signed(row, p->type, at);
                result = p->averages ? result + value : cb_max(result, value);
            }
        }
        result = p->averages ? cb_divide_m0(result, p->type, count, inverse) : result;
        const int clamps = p->low > cb_lowest(p->type) || p->high < cb_highest(p->type);
        cb_put(output, p->type, c, clamps ? cb_clamp_m0(result, (int32_t)p->low, (int32_t)p->high) : result);
    }
}

CB_KERNEL void cb_pool_m0(const cb_pool_m0_params *p, const int8_t *input, int8_t *output)
{
    const cb_half *halves = (const void *)input;
    cb_half *pooled = (void *)output;
    if (p->type == CB_INT16) {
        CB_POOL_BY_PIXELS(p, cb_pool_pixel_m0, halves, pooled)
    } else {
        CB_POOL_BY_PIXELS(p, cb_pool_pixel_m0, input, output)
    }
}

#endif
