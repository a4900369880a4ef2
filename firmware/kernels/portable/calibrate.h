/* Cyclebook kernels: Platt's or isotonic calibration of one member's scores, added to those of the others. */
#ifndef CB_CALIBRATE_H
#define CB_CALIBRATE_H

#include "curves.h"
#include "knots.h"
#include "stage.h"

typedef struct {
    CB_STAGE_FIELDS;
    int32_t isotonic, divisor; /* the last member divides the sum by how many there are */
} cb_calibrate_params;

CB_SHARED double cb_between_knots(const cb_double *at, int32_t count, double score)
{
    CB_FIND_KNOT(at, count, score);
    return at[1] == at[3] ? at[1] : (at[3] - at[1]) / (at[2] - at[0]) * (score - at[0]) + at[1];
}

/* With two classes there is one curve, which takes the last score and gives the second class. */
CB_INLINE void cb_calibrate_precisely(const cb_calibrate_params *p, const cb_double *scores, const cb_double *curves,
                                      const int32_t *starts, const cb_double *others, cb_double *output)
{
    const int32_t first = p->outputs == 2;
    double sum = 0;
    CB_UNROLL(1) for (int32_t c = first; c < p->outputs; c++) {
        const cb_double *curve = curves + 2 * starts[c - first];
        const double score = scores[first ? p->inputs - 1 : c];
        sum += output[c] = p->isotonic ? cb_between_knots(curve, starts[c - first + 1] - starts[c - first], score)
                                       : cb_precise_logistic(-(curve[0] * score + curve[1]));
    }
    if (first)
        output[0] = 1 - output[1];
    CB_UNROLL(1) for (int32_t c = 0; c < p->outputs; c++) {
        const double own = first ? output[c] : sum ? output[c] / sum : 1.0 / p->outputs;
        output[c] = (others ? others[c] + own : own) / p->divisor;
    }
}

/* Each curve only rises or only falls, so the ends of a score's range bound its probability. */
CB_INLINE float cb_calibrated(const cb_calibrate_params *p, const cb_double *curve, int32_t knots, float score,
                              float *error)
{
    if (p->isotonic) {
        const float low = (float)cb_between_knots(curve, knots, (double)score - *error);
        const float high = (float)cb_between_knots(curve, knots, (double)score + *error);
        *error = 0.5f * (high - low) + 3 * CB_HALF_ULP * high;
        return 0.5f * (low + high);
    }
    const float slope = (float)curve[0], offset = (float)curve[1], product = slope * score;
    const float value = cb_logistic(-(product + offset));
    const float shift = __builtin_fabsf(slope) * *error +
                        4 * CB_HALF_ULP * (__builtin_fabsf(product) + __builtin_fabsf(offset) + 2);
    *error = shift < 1 ? 2 * shift * value : 1;
    return value;
}

CB_KERNEL void cb_calibrate(const cb_calibrate_params *p, const void *input, const cb_verdict *verdict,
                            const void *curves, const int32_t *starts, const void *others, void *output)
{
    if (p->mode == CB_PRECISE) {
        if (cb_is_needed(verdict))
            cb_calibrate_precisely(p, input, curves, starts, others, output);
        return;
    }
    const cb_float *scores = input, *before = others;
    const int32_t first = p->outputs == 2;
    cb_float *values = output;
    float sum = 0, errors = 0;
    CB_UNROLL(1) for (int32_t c = first; c < p->outputs; c++) {
        float error = scores[p->inputs];
        const int32_t start = starts[c - first];
        sum += values[c] = cb_calibrated(p, (const cb_double *)curves + 2 * start, starts[c - first + 1] - start,
                                         scores[first ? p->inputs - 1 : c], &error);
        errors += error;
    }
    if (first)
        values[0] = 1 - values[1];
    else
        errors = sum > 2 * errors ? errors / (sum - errors) : 1;
    values[p->outputs] = errors + (p->outputs + 8) * CB_HALF_ULP;
    CB_UNROLL(1) for (int32_t c = 0; c <= p->outputs; c++) {
        const float own = first || c == p->outputs || !sum ? values[c] : values[c] / sum;
        values[c] = (before ? before[c] + own : own) * (1.0f / p->divisor);
    }
}

#endif
