/* Cyclebook kernels: the exponential curves of curves.h, step for step, on a few values at once.
 *
 * Each step needs the one before, for which the FPU would wait. So the values, or `lanes`, take each step in turn.
 */
#ifndef CB_CURVES_FPU_H
#define CB_CURVES_FPU_H

#include "fpu.h"
#include "function.h"

/* e^x, and e^r - 1 for the r that is left of x without its multiples of ln(2). */
CB_INLINE void cb_exp_lanes(int lanes, const float *x, float *whole, float *fraction)
{
    static const float series[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f};
    float rounded[CB_LANES], n[CB_LANES], r[CB_LANES], t[CB_LANES];
    CB_EACH(t, x[i] * 1.44269504f);
    CB_EACH(rounded, t[i] + 12582912.0f);
    CB_EACH(n, rounded[i] - 12582912.0f);
    CB_EACH(t, n[i] * 0.693359375f);
    CB_EACH(n, n[i] * 2.12194440e-4f);
    CB_EACH(r, x[i] - t[i]);
    CB_EACH(r, r[i] + n[i]);
    CB_UNROLL(5) for (int term = 0; term < 5; term++) {
        CB_EACH(t, r[i] * (term ? t[i] : 1.0f / 5040));
        CB_EACH(t, series[term] + t[i]);
        if (!term)
            CB_EACH(n, r[i] * r[i]);
    }
    CB_EACH(t, n[i] * t[i]);
    CB_EACH(fraction, r[i] + t[i]);
    CB_EACH(t, 1 + fraction[i]);
    CB_EACH(whole, cb_real_of(cb_bits_of(t[i]) + (cb_bits_of(rounded[i]) << 23)));
}

CB_INLINE void cb_curve_lanes(int32_t curve, int lanes, const cb_float *input, cb_float *output)
{
    float x[CB_LANES], power[CB_LANES], y[CB_LANES], t[CB_LANES];
    CB_EACH(x, input[i]);
    CB_EACH(power, curve == CB_EXP ? x[i] : curve == CB_LOGISTIC ? -x[i] : -2 * __builtin_fabsf(x[i]));
    cb_exp_lanes(lanes, power, y, t);
    if (curve == CB_LOGISTIC) {
        CB_EACH(y, 1 + y[i]);
        CB_EACH(y, 1 / y[i]);
    } else if (curve == CB_TANH) {
        CB_EACH(y, y[i] - 1);
        CB_EACH(t, cb_bits_of(x[i]) << 1 < cb_bits_of(0.34f / 2) << 1 ? t[i] : y[i]);
        CB_EACH(y, t[i] + 2);
        CB_EACH(y, t[i] / y[i]);
        CB_EACH(y, __builtin_copysignf(y[i], x[i]));
    }
    CB_UNROLL(4) for (int i = 0; i < lanes; i++)
        output[i] = y[i];
}

/* `curve` is CB_EXP, CB_LOGISTIC or CB_TANH. Values so large that e^x may leave the floats go one at a time. */
CB_INLINE void cb_apply_curve(int32_t curve, int lanes, const cb_float *input, int32_t count, cb_float *output)
{
    const uint32_t limit = cb_bits_of(curve == CB_TANH ? 43.0f : 86.0f) << 1;
    CB_UNROLL(1) for (const cb_float *end = input + count; input < end;) {
        int usual = end - input >= lanes;
        CB_UNROLL(4) for (int i = 0; i < lanes; i++)
            usual = usual && ((const cb_word *)input)[i] << 1 < limit;
        if (__builtin_expect(usual, 1)) {
            cb_curve_lanes(curve, lanes, input, output);
            input += lanes, output += lanes;
        } else {
            const float x = *input++;
            *output++ = curve == CB_EXP ? cb_exp(x) : curve == CB_LOGISTIC ? cb_logistic(x) : cb_tanh(x);
        }
    }
}

typedef struct {
    CB_RUN_FIELDS;
    int32_t curve, lanes;
} cb_curves_fpu_params;

CB_KERNEL void cb_curves_fpu(const cb_curves_fpu_params *p, const cb_float *input, cb_float *output)
{
    CB_FOR_EACH_RUN(p, n)
        cb_apply_curve(p->curve, p->lanes, input + n * p->in_pitch, p->run, output + n * p->out_pitch);
}

#endif
