/* Cyclebook kernels: from float to integers, with a multiply in place of the division.
 *
 * The two differ by a few units in the last place. Where that could change the rounding, the division decides.
 */
#ifndef CB_QUANTIZE_FPU_H
#define CB_QUANTIZE_FPU_H

#include "convert.h"
#include "fpu.h"

typedef cb_convert_params cb_quantize_fpu_params;

enum { CB_STEP_BITS = 14 };

CB_INLINE void cb_quantize_run(const cb_quantize_fpu_params *p, const cb_float *input, void *output)
{
    /* In 2^-14 steps: at least twice the error of four roundings, for any value that does not saturate. */
    const int32_t doubt = cb_size(p->out_type) == 1 ? 8 : 512, lanes = CB_LANES;
    const float factor = (1 << CB_STEP_BITS) / p->scale;
    const float offset = (float)((2 * p->out_zero + 1) * (1 << (CB_STEP_BITS - 1)) + doubt);
    int32_t first = 0;
    CB_UNROLL(1) for (; first + lanes <= p->run; first += lanes) {
        float x[CB_LANES];
        CB_EACH(x, input[first + i]);
        CB_EACH(x, x[i] * factor);
        CB_EACH(x, x[i] + offset);
        CB_EACH(x, cb_truncated(x[i])); /* NaN gives 0, which is in doubt */
        CB_UNROLL(4) for (int32_t i = 0; i < lanes; i++) {
            const int32_t fine = (int32_t)cb_bits_of(x[i]);
            if (__builtin_expect(fine & ((1 << CB_STEP_BITS) - 2 * doubt), 1))
                cb_put_saturated(output, p->out_type, first + i, fine >> CB_STEP_BITS);
            else
                cb_quantize_one(p, input, output, first + i);
        }
    }
    CB_UNROLL(1) for (; first < p->run; first++)
        cb_quantize_one(p, input, output, first);
}

CB_KERNEL void cb_quantize_fpu(const cb_quantize_fpu_params *p, const cb_float *input, void *output)
{
    CB_FOR_EACH_RUN(p, n)
        cb_quantize_run(p, input + n * p->in_pitch, (int8_t *)output + n * p->out_pitch * cb_size(p->out_type));
}

#endif
