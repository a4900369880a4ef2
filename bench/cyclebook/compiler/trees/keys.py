"""Small integers that stand for the features, so that a split can compare with an 8-bit immediate.

A key is (x - offset) * 2^power, cut to an integer, which never reverses an order. So a key below or above the
threshold's own decides the split, and only an equal one leaves it to the exact comparison. The FPU makes a
key in one instruction, and its flag for an invalid operation tells of any NaN at no further cost.

The keys lie on the stack in two rows, as the features do in trees_straight.h. If r5 is free it points to the second,
which is then the first unless there is a NaN.
"""

import math
from dataclasses import dataclass

import numpy as np

from cyclebook.compiler.trees.thumb import Code
from cyclebook.model.classical.forest import Forest
from cyclebook.model.tensor import Array

MOST_FEATURES = 100  # their rows, and their constants, stay within reach of a short load
LARGEST_KEY = 255
AT_ONCE = 10  # features: few enough that the code for the next is fetched while they are loaded and stored
# In cycles from a slow flash: what a key saves at a split, what an equal one loses, and each step that scales one.
SAVED, LOST, STEP = 6, 30, 10  # the loss is nearer 50, but _gains overrates how often keys are equal
# Without an FPU in the user's build there are no keys, and every one counts as equal.
MACROS = r""".macro key row, at, test, with
#ifdef __ARM_FP
ldr     r2, [\row, #\at]
\test   r2, #\with
#else
cmp     r2, r2
#endif
.endm
.macro floats settler, row, feature, bits
#ifdef __ARM_FP
blx     \settler
.word   (\bits & 0xffffff) << 8 | \feature
#else
ldr     r2, [\row, #4 * \feature]
movw    r3, #\bits & 0xffff
movt    r3, #\bits >> 16
cmp     r2, r3
#endif
.endm"""


@dataclass(frozen=True)
class Scale:
    offset: float = 0
    power: int = 0

    @property
    def factor(self) -> float:
        """What the conversion cannot multiply by itself."""
        return 1 if 0 <= self.power <= 32 else 2.0**self.power

    @property
    def steps(self) -> int:
        return bool(self.offset) + (self.factor != 1)

    def keys(self, values: Array) -> Array:
        return np.asarray(np.trunc((values - np.float32(self.offset)).astype(float) * 2.0**self.power))


@dataclass(frozen=True)
class Keys:
    features: int
    scales: dict[int, Scale]  # of each feature that the trees read
    of_splits: dict[int, int]  # the threshold's key, for the splits that use one

    @property
    def constants(self) -> list[int]:
        scales = self.scales.values()
        values = [each.offset for each in scales if each.offset]
        values += [each.factor for each in scales if each.factor != 1]
        return list(dict.fromkeys(np.array(values, np.float32).view(np.uint32).tolist()))


def choose_keys(forest: Forest, features: int, wanted: Array) -> Keys | None:
    """Keys for those of the `wanted` splits that gain by one, unless making them would take longer."""
    if features > MOST_FEATURES:
        return None
    splits, scales, gained = forest.splits, {}, 0.0
    of_splits: dict[int, int] = {}
    usable = abs(splits["threshold"]) < 1e30
    for feature in np.unique(splits["feature"]).tolist():
        own = usable & (splits["feature"] == feature)
        chosen, scales[feature] = np.flatnonzero(own & wanted), Scale()
        if not len(chosen):
            continue
        thresholds, others = splits["threshold"][chosen], np.unique(splits["threshold"][own])
        gains = {
            each: forest.visits[chosen] * _gains(each, thresholds, others) for each in _scales(thresholds)
        }
        net = {each: float(gain.sum()) - STEP * each.steps for each, gain in gains.items()}
        best = max(net, key=net.__getitem__)
        if net[best] > 0:
            keyed, scales[feature], gained = gains[best] > 0, best, gained + net[best]
            keys = best.keys(thresholds[keyed]).astype(int)
            of_splits |= zip(chosen[keyed].tolist(), keys.tolist(), strict=True)
    return Keys(features, scales, of_splits) if gained > 3 * features + 30 else None


def _scales(thresholds: Array) -> list[Scale]:
    """About zero or about their middle, and so fine that all, or most, of the thresholds have keys."""
    scales = []
    for offset in (0.0, float(np.float32(np.median(thresholds)))):
        reaches = np.quantile(abs(thresholds - offset), [1, 0.9, 0.7]).clip(max(abs(offset) / 4096, 1e-30))
        powers = [math.floor(math.log2(LARGEST_KEY / reach)) for reach in reaches.tolist()]
        scales += [Scale(offset, power) for power in powers]
    return scales


def _gains(scale: Scale, thresholds: Array, others: Array) -> Array:
    """Cycles saved at a visit. The feature's `others`, its distinct thresholds, hint at where its values lie."""
    keys, known = scale.keys(thresholds), scale.keys(others)
    spread = max(float(others[-1] - others[0]), float(abs(others).max()) / 64, 1e-30)
    crowd = np.searchsorted(known, keys, "right") - np.searchsorted(known, keys) - 1
    equal = 2.0**-scale.power / spread + crowd / len(others)
    equal += (keys == scale.keys(np.zeros(1, np.float32))) / 2  # many features are often zero
    # Floats with a threshold's key must lie within a factor of two of it, so that their bits differ by under 2^23.
    near = abs(thresholds) > 2.1 * 2.0**-scale.power * (1 + (keys == 0))
    return np.where(near & (abs(keys) <= LARGEST_KEY), (SAVED - LOST * equal).clip(0), 0)


class KeyWriter:
    def __init__(self, code: Code, keys: Keys, settler: str, has_r5: bool) -> None:
        self._code, self._keys, self._row, self._settler = code, keys, 4 * keys.features, settler
        self._has_r5, self._ready = has_r5, code.label()

    def open(self, constants: list[int], leave: int) -> None:
        """r0 and r1 are the rows and r3 the constants. It spoils r4 to r7."""
        code, features = self._code, self._keys.features
        self._directives(*MACROS.splitlines())
        code.put(f"sub     sp, #{2 * self._row}", 4)
        self._directives("#ifdef __ARM_FP")
        code.put("vmrs    r7, fpscr", 4)
        code.put("movs    r4, #0")  # no flags, and rounding to the nearest as for the thresholds' keys
        code.put("vmsr    fpscr, r4", 4)
        code.put("mov     r4, r0")
        code.put("mov     r6, sp")
        code.put(f"add     r5, sp, #{self._row * (not self._has_r5)}")
        for first in range(0, features, AT_ONCE):
            count = min(AT_ONCE, features - first)
            registers = f"{{s0-s{count - 1}}}" if count > 1 else "{s0}"  # GNU as takes no range of one
            code.put(f"vldmia  r4!, {registers}", 4)
            for index in range(count):
                if scale := self._keys.scales.get(first + index):
                    self._convert(f"s{index}", scale, constants)
            for row in ("r6",) if self._has_r5 else ("r6", "r5"):
                code.put(f"vstmia  {row}!, {registers}", 4)
        code.put("vmrs    r4, fpscr", 4)
        code.put("vmsr    fpscr, r7", 4)
        code.put("lsls    r4, r4, #31")
        code.address(self._settler, settle := code.label())
        code.jump(self._ready, "eq")
        self._write_invalid(leave)
        code.mark(settle)
        self._write_settler()
        self._directives("#endif")
        code.mark(self._ready)

    def compare(self, split: int, feature: int, second_row: bool) -> None:
        key = self._keys.of_splits[split]
        row, at = ("r5", 0) if second_row and self._has_r5 else ("sp", self._row * second_row)
        self._code.put(f"key     {row}, {at + 4 * feature}, {'adds' if key < 0 else 'cmp'}, {abs(key)}", 4)

    def compare_floats(self, feature: int, second_row: bool, bits: int) -> None:
        """As `cmp` would, for a feature whose key equals the threshold's."""
        self._code.put(f"floats  {self._settler}, r{second_row:d}, {feature}, 0x{bits:08x}", 6)

    def close(self) -> None:
        self._code.put(f"add     sp, #{2 * self._row}", 4)
        self._directives(".purgem key", ".purgem floats")

    def _write_settler(self) -> None:
        """After its call lie the threshold's low 24 bits and the feature. The other bits are near the feature's."""
        code = self._code
        code.put("ldr     r3, [lr, #-1]", 4)
        code.put("uxtb    r2, r3")
        code.put("ldr     r2, [r0, r2, lsl #2]", 4)
        code.put("sub     r3, r3, r2, lsl #8", 4)
        code.put("add     r3, r2, r3, asr #8", 4)
        code.put("cmp     r2, r3")
        code.put("add     lr, lr, #4", 4)
        code.put("bx      lr")

    def _write_invalid(self, leave: int) -> None:
        """After an invalid conversion: leaves with 0 to ask for two rows, or given those, marks the NaNs' keys."""
        code = self._code
        code.put("subs    r4, r0, r1")
        code.put("it      eq")
        code.put("moveq   r0, r4")
        code.jump(leave, "eq")
        code.move("r4", self._keys.features - 1)
        code.put(f"add     r5, sp, #{self._row}")
        again = code.mark()
        code.put("ldr     r6, [r0, r4, lsl #2]", 4)
        code.put("ldr     r7, [r1, r4, lsl #2]", 4)
        code.put("cmp     r6, r7")
        code.put("ite     eq")
        code.put("ldreq   r6, [sp, r4, lsl #2]", 4)
        code.put("strne   r6, [sp, r4, lsl #2]", 4)  # the first row's mark is the largest key too
        code.put("it      ne")
        code.put("mvnne   r6, r6")
        code.put("str     r6, [r5, r4, lsl #2]", 4)
        code.put("subs    r4, #1")
        code.jump(again, "ge")
        code.jump(self._ready)

    def _convert(self, register: str, scale: Scale, constants: list[int]) -> None:
        for name, value, idle in (("vsub", scale.offset, 0), ("vmul", scale.factor, 1)):
            if value != idle:
                place = constants.index(int(np.float32(value).view(np.uint32)))
                self._code.put(f"vldr    s15, [r3, #{4 * place}]", 4)
                self._code.put(f"{name}.f32 {register}, {register}, s15", 4)
        bits = f", #{scale.power}" if scale.power and scale.factor == 1 else ""
        self._code.put(f"vcvt.s32.f32 {register}, {register}{bits}", 4)

    def _directives(self, *lines: str) -> None:
        for line in lines:
            self._code.put(line, 0)
