"""The splits of trees whose features are integers. The aim for each is six bytes: a load, a comparison and a branch.

Two things stand in the way. Thumb has no short load of a signed number at a fixed place, so if no threshold is
negative the row is clamped at zero, and read as unsigned. And an immediate reaches only from -256 to 255, so the
routine opens by putting windows on the stack: each is a feature less a base, near which many of its thresholds lie.

r0, r1, r4 and r5 point to 32 features each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyclebook.compiler.trees.checks import walked
from cyclebook.compiler.trees.thumb import SHORT_REACH, Code
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.classical.forest import Walk
from cyclebook.model.tensor import Array

BASES = "r0", "r1", "r4", "r5"
GRID_BITS = 7  # a base is up to 255 times 128, and so is quick to make
MOST_WINDOWS = 126  # one short instruction takes them off the stack
# Costs are in bytes of code, since fetching it sets the pace.
LONG_LOAD, FAR, WINDOW, FIRST_WINDOW = 2, 4, 9, 6
SCAN, SCANNED_BYTE = 30, 0.9
FLASH_WORTH = 0.01  # of a byte in flash, against one that each inference fetches


@dataclass(frozen=True)
class Reading:
    """How the splits come by their features."""

    dtype: np.dtype
    features: int
    clamps: bool
    windows: list[tuple[int, int]]  # a feature and a base, in their order on the stack

    @property
    def is_unsigned(self) -> bool:
        return self.clamps or self.dtype.kind == "u"

    @property
    def bases(self) -> tuple[str, ...]:
        return BASES[: -(-self.features // SHORT_REACH)] if self.is_unsigned else BASES[:1]

    @property
    def nbytes(self) -> int:
        return self.features * self.dtype.itemsize

    @property
    def opening(self) -> int:
        """Its usual instructions."""
        return 4 * len(self.windows) + self.clamps * (self.nbytes // 2 + 6)

    @property
    def longest_opening(self) -> int:
        return 9 * len(self.windows) + self.clamps * (self.nbytes + 10 * self.features + 20)


def choose_reading(walk: Walk, tuning: Tuning) -> Reading:
    dtype, features, splits = walk.input.dtype, walk.input.size, walk.forest.splits
    if tuning.goal != "speed":
        return Reading(dtype, features, False, [])
    weights = walk.forest.visits * walked(walk) + FLASH_WORTH
    may_clamp = dtype.kind == "i" and splits["threshold"].min(initial=0) >= 0
    ways = []
    for clamps in (False, True)[: 1 + may_clamp]:
        short_loads = len(BASES) * SHORT_REACH * (clamps or dtype.kind == "u")
        cost, windows = _choose_windows(splits, weights, short_loads)
        cost += clamps * (SCAN + SCANNED_BYTE * walk.input.nbytes)
        ways.append((cost, Reading(dtype, features, clamps, windows)))
    return min(ways, key=lambda way: way[0])[1]


def _choose_windows(splits: Array, weights: Array, short_loads: int) -> tuple[float, list[tuple[int, int]]]:
    """Those that gain the most, and what they and the splits then cost beyond six bytes a split."""
    order, total, found = np.argsort(splits["feature"], kind="stable"), 0.0, []
    used, starts = np.unique(splits["feature"][order], return_index=True)
    for feature, own in zip(used.tolist(), np.split(order, starts[1:]), strict=False):
        cells, which = np.unique(splits["threshold"][own].astype(int) >> GRID_BITS, return_inverse=True)
        weight, bases = np.bincount(which, weights[own]), np.unique([0, *cells, *cells + 1]).clip(-255, 255)
        from_bases = FAR * ~_is_near((cells - bases[:, None]) << GRID_BITS)
        costs = FAR * ~_is_near(cells << GRID_BITS) + LONG_LOAD * (feature >= short_loads)
        total, price = total + float(costs @ weight), WINDOW + FIRST_WINDOW
        while (gains := (costs - from_bases).clip(0) @ weight - price).max() > 0:
            best = gains.argmax()
            found.append((float(gains[best]), feature, int(bases[best]) << GRID_BITS))
            costs, price = np.minimum(costs, from_bases[best]), WINDOW
    chosen = sorted(found, reverse=True)[:MOST_WINDOWS]
    return total - sum(gain for gain, *_ in chosen), sorted((feature, base) for _, feature, base in chosen)


def _threes(items: Sequence[Any]) -> list[Sequence[Any]]:
    """There are three registers to spare."""
    return [items[first : first + 3] for first in range(0, len(items), 3)]


def _is_near(bounds: Any) -> Any:
    return (bounds >= -256) & (bounds <= 255)


def sources(walk: Walk, reading: Reading) -> tuple[Array, Array]:
    """For each split, its window's number or -1 for the row, and its threshold less any base."""
    features, thresholds = walk.forest.splits["feature"], walk.forest.splits["threshold"].astype(int)
    windows, bounds = np.full(len(features), -1), thresholds.copy()
    for number, (feature, base) in enumerate(reading.windows):
        better = (features == feature) & (_is_near(thresholds - base) | ~_is_near(bounds))
        windows[better], bounds[better] = number, thresholds[better] - base
    return windows, bounds


def instructions(walk: Walk, reading: Reading, thumb1: bool) -> Array:
    """Of each split, for a feature among the first hundred or so."""
    windows, bounds = sources(walk, reading)
    return np.asarray(3 + 2 * ~_is_near(bounds) + (windows < 0) * (thumb1 and not reading.is_unsigned))


class WholeWriter:
    def __init__(self, code: Code, walk: Walk, reading: Reading) -> None:
        self._code, self._reading, self._width = code, reading, reading.dtype.itemsize
        self._size = "h" if self._width == 2 else "b"
        self._features: list[int] = walk.forest.splits["feature"].tolist()
        self._windows, self._bounds = (each.tolist() for each in sources(walk, reading))

    def open(self) -> None:
        """r0 is the row, and r1 room for a clamped one. It keeps r2, and spoils r3 to r7."""
        code, reading = self._code, self._reading
        if reading.clamps:
            self._look_for_a_sign()
        if reading.windows:
            self._push_windows()
        for number, base in enumerate(reading.bases[1:], 1):
            code.move(base, number * SHORT_REACH * self._width)
            code.put(f"add     {base}, r0")

    def compare(self, split: int) -> str:
        """Gives the condition for the left child."""
        code, window, bound = self._code, self._windows[split], self._bounds[split]
        if window < 0:
            self._load("r2", self._features[split], self._reading.bases)
        else:
            code.put(f"ldr     r2, [sp, #{4 * window}]")
        if not _is_near(bound):  # x <= 256 a + b exactly if (x + 255 - b) >> 8 <= a
            code.put(f"adds    r2, #{~bound & 255}")
            code.put("asrs    r2, r2, #8")
            bound >>= 8
        code.put(f"cmp     r2, #{bound}" if bound >= 0 else f"adds    r2, #{~bound}")
        return "le" if bound >= 0 else "lt"

    def _clamp(self) -> None:
        """For a row with a negative number, which goes where zero does."""
        code = self._code
        code.move("r3", self._reading.nbytes)
        again = code.mark()
        code.put(f"subs    r3, #{self._width}")
        code.put(f"ldrs{self._size}   r4, [r0, r3]")
        code.put("asrs    r5, r4, #31")
        code.put("bics    r4, r5")
        code.put(f"str{self._size}    r4, [r1, r3]")
        code.put("cmp     r3, #0")
        code.jump(again, "ne")
        code.put("mov     r0, r1")

    def _look_for_a_sign(self) -> None:
        code, (words, rest) = self._code, divmod(self._reading.nbytes, 4)
        code.put("mov     r3, r0")
        code.move("r4", 0)
        for some in _threes(range(words)):
            registers = ("r5", "r6", "r7")[: len(some)]
            code.put(f"ldmia   r3!, {{{', '.join(registers)}}}")
            for register in registers:
                code.put(f"orrs    r4, {register}")
        for place in range(0, rest, self._width):
            code.put(f"ldr{self._size}    r5, [r3, #{place}]")
            code.put("orrs    r4, r5")
        for shift in (16, 8)[: 3 - self._width]:  # every sign goes to the top
            code.put(f"lsls    r5, r4, #{shift}")
            code.put("orrs    r4, r5")
        code.jump(clamped := code.label(), "pl")
        self._clamp()
        code.mark(clamped)

    def _push_windows(self) -> None:
        code, loaded = self._code, None
        for some in _threes(self._reading.windows[::-1]):
            registers = ("r7", "r6", "r5")[: len(some)]
            for register, (feature, base) in zip(registers, some, strict=True):
                if not base and feature != loaded:
                    self._load(register, feature, BASES[:1])
                    continue
                if feature != loaded:
                    self._load("r4", loaded := feature, BASES[:1])
                self._subtract(register, base)
            code.put(f"push    {{{', '.join(reversed(registers))}}}")

    def _subtract(self, register: str, base: int) -> None:
        code, name = self._code, "add" if base < 0 else "sub"
        if code.thumb1:
            code.move("r3", abs(base) >> GRID_BITS)
            code.put(f"lsls    r3, r3, #{GRID_BITS}")
            code.put(f"{name}s    {register}, r4, r3")
        else:
            code.put(f"{name}.w   {register}, r4, #{abs(base)}", 4)

    def _load(self, register: str, feature: int, bases: tuple[str, ...]) -> None:
        code, is_unsigned, place = self._code, self._reading.is_unsigned, feature * self._width
        name = f"{'ldr' if is_unsigned else 'ldrs'}{self._size}".ljust(7)
        if is_unsigned and feature < SHORT_REACH * len(bases):
            code.put(
                f"{name} {register}, [{bases[feature // SHORT_REACH]}, #{feature % SHORT_REACH * self._width}]"
            )
        elif not code.thumb1 and place < 4096:
            code.put(f"{name} {register}, [r0, #{place}]", 4)
        else:
            code.move(register, place)
            code.put(f"{name} {register}, [r0, {register}]")
