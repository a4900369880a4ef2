/* Cyclebook kernels: a multiply and an add by channel, on bytes, as straight lines that were checked for every byte.
 *
 * Each channel in turn goes over a tile of pixels, with its lines in registers.
 */
#ifndef CB_LINES_H
#define CB_LINES_H

#include "copy.h"

typedef struct {
    int32_t pixels, tile, channels, in_pitch, out_pitch, type, stages;
    int32_t first_steps, first_pivot;
    float first_low, first_high;
    int32_t last_steps, last_pivot;
    float last_low, last_high;
} cb_lines_params;

/* In 65536ths. Halves round away from zero, so a line may step at the pivot, where its values change sign. */
struct cb_line {
    int32_t slope, offset, step;
};

CB_INLINE struct cb_line cb_line_at(const int32_t *words, int32_t steps)
{
    const struct cb_line line = {words[0], words[1], steps ? words[2] : 0};
    return line;
}

CB_INLINE int32_t cb_along(struct cb_line line, int32_t x, int32_t pivot, float low, float high)
{
    int32_t y = x * line.slope + line.offset + (line.step & (x - pivot) >> 31);
#ifdef __ARM_FEATURE_SAT
    if (low == INT8_MIN && high == INT8_MAX) {
        __asm__("ssat %0, #8, %1, asr #16" : "=r"(y) : "r"(y));
        return y;
    }
#endif
    y >>= 16;
    if (__builtin_expect((uint32_t)(y - (int32_t)low) > (uint32_t)((int32_t)high - (int32_t)low), 0))
        y = y < (int32_t)low ? (int32_t)low : (int32_t)high;
    return y;
}

CB_INLINE void cb_lines_on(const cb_lines_params *p, struct cb_line first, struct cb_line last, int32_t count,
                           const int8_t *input, int8_t *output)
{
    int32_t values[4] = {0};
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++)
        values[i] = cb_get(input, p->type, i * p->in_pitch);
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++)
        if (p->stages > 1)
            values[i] = cb_along(first, values[i], p->first_pivot, p->first_low, p->first_high);
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++)
        output[i * p->out_pitch] = (int8_t)cb_along(last, values[i], p->last_pivot, p->last_low, p->last_high);
}

CB_INLINE void cb_lines_tile(const cb_lines_params *p, const int8_t *input, const int32_t *words, int32_t pixels,
                             int8_t *output)
{
#ifdef __ARM_ARCH_6M__
    const int32_t together = 1; /* it has too few registers for more */
#else
    const int32_t together = p->tile < 4 ? 1 : 4;
#endif
    const int32_t first_words = p->stages > 1 ? 2 + p->first_steps : 0;
    CB_UNROLL(1) for (int32_t c = 0; c < p->channels; c++, words += first_words + 2 + p->last_steps) {
        const struct cb_line first = cb_line_at(words, p->first_steps), last = cb_line_at(words + first_words, p->last_steps);
        const int8_t *from = input + c;
        int8_t *to = output + c;
        const int32_t trips = pixels / together;
        CB_UNROLL(2) for (int32_t n = 0; n < trips; n++) {
            cb_lines_on(p, first, last, together, from, to);
            from += together * p->in_pitch;
            to += together * p->out_pitch;
        }
        cb_lines_on(p, first, last, pixels % together, from, to);
    }
}

/* An output that starts just below its input would overwrite channels still to come, so each tile moves there first. */
CB_INLINE void cb_lines_moving(const cb_lines_params *p, const int8_t *input, const int32_t *words, int32_t pixels,
                               int8_t *output)
{
    const int32_t bytes = pixels * p->channels;
    const int is_packed = p->in_pitch == p->channels && p->out_pitch == p->channels;
    if (is_packed && pixels > 1 && (uintptr_t)input - (uintptr_t)output - 1 < (uintptr_t)bytes) {
        cb_copy_run(input, output, bytes, bytes % 4 ? 1 : 4);
        input = output;
    }
    cb_lines_tile(p, input, words, pixels, output);
}

CB_KERNEL void cb_lines(const cb_lines_params *p, const int8_t *input, const int32_t *weights, int8_t *output)
{
    CB_UNROLL(1) for (int32_t n = 0; n < p->pixels / p->tile; n++) {
        cb_lines_moving(p, input, weights, p->tile, output);
        input += p->tile * p->in_pitch;
        output += p->tile * p->out_pitch;
    }
    if (p->pixels % p->tile)
        cb_lines_moving(p, input, weights, p->pixels % p->tile, output);
}

#endif
