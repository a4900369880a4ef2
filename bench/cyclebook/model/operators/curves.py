"""TFLite Micro's integer curves, step for step. Inputs and outputs are steps from the zero point."""

import math
from collections.abc import Callable

import numpy as np

from cyclebook.model.fixed_point import (
    ONE,
    apply_multiplier,
    exp_of_negative,
    multiply,
    q31,
    round_half_away,
    shift_right,
    single,
    split_multiplier,
    two_over_one_plus,
)
from cyclebook.model.graph import require
from cyclebook.model.tensor import Array

COARSE_SCALE = 8  # from which TFLite Micro's int8 logistic and tanh take zero for minus infinity

# The logistic function at steps of 1/24, in units of 2^-16. TFLite's table is one higher at these entries.
_HIGHER = [4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39]
_HIGHER += [40, 41, 43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255]
_ROUNDED = np.round(65536 / (1 + np.exp(-np.arange(256) / 24)))
SIGMOID_16 = (_ROUNDED + np.isin(range(256), _HIGHER)).astype(np.uint16)


def logistic(steps: Array, scale: float) -> Array:
    x, saturated = _in_q4_27(steps, scale)
    above = np.minimum(2 * two_over_one_plus(exp_of_negative(-abs(x), 27)), ONE)
    result = np.select([x > 0, x < 0], [above, ONE - above], 1 << 30)
    return np.where(saturated, 256 * (steps > 0), shift_right(result, 23))


def tanh(steps: Array, scale: float) -> Array:
    x, saturated = _in_q4_27(steps, scale)
    exponential = exp_of_negative(-abs(x), 26)  # Q5.26 doubles x
    size = np.minimum(4 * (two_over_one_plus(exponential) - (1 << 29)), ONE)
    return np.where(saturated, np.where(steps > 0, 128, -128), shift_right(np.sign(x) * size, 24))


def _in_q4_27(steps: Array, scale: float) -> tuple[Array, Array]:
    """The inputs, and which of them are too large for that format."""
    multiplier, shift = split_multiplier(scale * (1 << 27))
    saturated = abs(steps) >= math.floor(15 * 2.0 ** (27 - shift))
    return apply_multiplier(steps * ~saturated, multiplier, shift), saturated


def hard_swish(steps: Array, in_scale: float, out_scale: float) -> Array:
    """x relu6(x + 3) / 6, in 16-bit fixed point."""

    def split_16(real: float) -> tuple[int, int]:
        multiplier, shift = split_multiplier(single(real))
        return min((multiplier + (1 << 15)) >> 16, 32767), shift

    def saturated(values: Array) -> Array:
        return values.clip(-32768, 32767)

    out_multiplier, out_shift = split_16(in_scale / 128 / out_scale)
    gate_multiplier, gate_shift = split_16(in_scale / 128 / (3 / 32768))
    require(out_shift <= 0, "its output's scale is too small")
    x = steps << 7
    gate = (saturated(x << max(gate_shift - 1, 0)) * gate_multiplier + (1 << 14)) >> 15
    gate = saturated(2 * gate) if gate_shift > 0 else shift_right(gate, -gate_shift)
    product = ((gate + (1 << 15)) >> 1) * ((x * out_multiplier + (1 << 14)) >> 15)
    return np.asarray(shift_right(np.sign(product) * (abs(product) >> 15), -out_shift))


def rsqrt(steps: Array, in_scale: float, out_scale: float) -> Array:
    multiplier, shift = split_multiplier(1 / max(single(single(math.sqrt(in_scale)) * out_scale), 1e-30))
    inverses = np.array([_inverse_root(max(int(step), 1)) for step in steps])
    return np.where(steps > 0, apply_multiplier(inverses, multiplier, shift - 20), 1 << 16)


def _inverse_root(value: int) -> int:
    """2^20 / sqrt(value), by five Newton steps in Q3.28."""
    if value == 1:
        return 1 << 20
    pairs = (31 - value.bit_length()) // 2 - 1
    half, x = shift_right(value << 2 * pairs >> 1, 1), 1 << 28
    for _ in range(5):
        cube = min(multiply(multiply(x, x), x) << 6, ONE)
        x = min(multiply(3 << 27, x) - multiply(half, cube) << 3, ONE)
    root = multiply(x, q31(math.sqrt(0.5))) << max(pairs - 11, 0)
    return int(apply_multiplier(1, root, 20 - max(11 - pairs, 0)))


def int16_input_factor(scale: float, is_tanh: bool) -> dict[str, int]:
    """The multiplier and right shift that put an int16 input in the units of SIGMOID_16."""
    power = math.log2(scale) + 12
    if abs(power - round(power)) < 1e-3 and round(power) in (0, int(is_tanh)):
        return {"multiplier": 3 << round(power), "shift": 0}
    multiplier, shift = scale * 4096 * 3, 0
    require(multiplier < 32768, "its input's scale is too large")
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return {"multiplier": int(multiplier), "shift": shift}


def int16_table(function: Callable[[Array], Array], width: float, zero_point: int) -> Array:
    """513 points to interpolate between, each nudged to halve the error midway, all in float32."""
    f32 = np.float32
    in_scale, out_scale = f32(width) / f32(65535), f32(2) / f32(65535)
    low, high = in_scale * f32(-32768 - zero_point), in_scale * f32(32767 - zero_point)
    step, gain = (high - low) / f32(512), f32(65536) / (out_scale * f32(32767) - out_scale * f32(-32768))

    def sample(points: Array) -> Array:
        return np.asarray(function(points).astype(f32) * gain)

    points = low + np.arange(513, dtype=f32) * step
    values = round_half_away(sample(points[:-1])).astype(f32)
    interpolated = round_half_away((sample(points[1:]) + values) / f32(2))
    midway = interpolated - round_half_away(sample(points[:-1] + step / f32(2)))
    last = round_half_away(sample(np.array([high])))
    return np.append(values - round_half_away(midway / 2), last).clip(-32768, 32767).astype(np.int16)
