"""Thumb code with many branches and constants: it picks each branch's form, and finds the constants a place."""

from dataclasses import dataclass

import numpy as np

CONDITIONAL_REACH, JUMP_REACH = 250, 2040  # bytes, for 16-bit branches
WIDE_REACH = 1 << 19  # for a 32-bit conditional one: half of it, since code built without the FPU is longer
POOL_SOON, POOL_NOW = 760, 930  # bytes from a load to its constant, which must stay under 1,024
SHORT_REACH = 32  # elements that a 16-bit load or store can address
OPPOSITE = {"le": "gt", "ge": "lt", "hs": "lo", "hi": "ls", "eq": "ne", "pl": "mi"}
OPPOSITE |= {other: one for one, other in OPPOSITE.items()}


@dataclass
class _Branch:
    line: int
    condition: str
    target: int
    stepping_stone: int | None  # a nearer label that leads to the target


class Code:
    """Labels are numbers. Sizes are the most that a line can take."""

    def __init__(self, thumb1: bool) -> None:
        self.thumb1 = thumb1
        self.position = 0  # as if every branch were short
        self._furthest = 0  # as if every branch were long
        self._lines: list[str] = []
        self._sizes: list[int] = []
        self._branches: list[_Branch] = []
        self._calls: list[int] = []
        self._marks: dict[int, int] = {}
        self._labels = 1
        self._pool: dict[int, int] = {}
        self._pool_opened = 0
        self._runs_on = True

    def label(self) -> int:
        self._labels += 1
        return self._labels

    def mark(self, label: int | None = None) -> int:
        label = label or self.label()
        self._marks[label] = len(self._lines)
        self._runs_on = True
        return label

    def put(self, text: str, size: int = 2) -> None:
        self._lines.append(text)
        self._sizes.append(size)
        self.position += size
        self._furthest += size

    def jump(self, target: int, condition: str = "", stepping_stone: int | None = None) -> None:
        self._branches.append(_Branch(len(self._lines), condition, target, stepping_stone))
        self.put("")
        self._furthest += 4 if self.thumb1 and condition else 2
        self._runs_on = bool(condition)

    def call(self, target: int) -> None:
        self._calls.append(target)
        self.put(f"bl      {target}f", 4)

    def address(self, register: str, target: int) -> None:
        """Of a routine, for `blx`."""
        self._calls.append(target)
        self.put(f"adr.w   {register}, {target}f + 1", 4)

    def align(self) -> None:
        """A branch to the start of a word of flash gets the most from its first read."""
        if not self.thumb1:  # the Cortex-M0+ waits too little to gain by it
            self.put(".balign 8", 6)

    def move(self, register: str, value: int) -> None:
        if value <= 255:
            self.put(f"movs    {register}, #{value}")
        elif value.bit_count() == 1 and self.thumb1:
            self.move(register, 1)
            self.put(f"lsls    {register}, {register}, #{value.bit_length() - 1}")
        elif value.bit_count() == 1:
            self.put(f"mov.w   {register}, #0x{value:x}", 4)
        elif self.thumb1:
            self.move(register, value >> 8)
            self.put(f"lsls    {register}, {register}, #8")
            if value & 255:
                self.put(f"adds    {register}, #{value & 255}")
        else:
            self.put(f"movw    {register}, #0x{value & 0xFFFF:04x}", 4)
            if value > 0xFFFF:
                self.put(f"movt    {register}, #0x{value >> 16:04x}", 4)

    def load(self, register: str, value: int) -> None:
        """From the next pool of constants."""
        if not self._pool:
            self._pool_opened = self._furthest
        label = self._pool.get(value) or self._pool.setdefault(value, self.label())
        self.put(f"ldr     {register}, {label}f")

    def make_room(self) -> None:
        """Call it at least every 80 bytes. A pool goes after a jump if it can, and is else jumped over."""
        if not self._pool or self._furthest - self._pool_opened < (POOL_NOW if self._runs_on else POOL_SOON):
            return
        past = self.label() if self._runs_on else None
        if past:
            self.jump(past)
        self.put_pool()
        if past:
            self.mark(past)

    def put_pool(self) -> None:
        if self._pool:
            self.put(".balign 4")
        for value, label in self._pool.items():
            self.put(f"{label}:", 0)
            self.put(f".word   0x{value:08x}", 4)
        self._pool = {}

    def finish(self) -> tuple[tuple[str, ...], int]:
        """The lines, and their likely bytes: an alignment takes half its most."""
        starts = self._lengthen_branches()
        labels: dict[int, dict[int, None]] = {}
        for target in (*(branch.target for branch in self._branches), *self._calls):
            labels.setdefault(self._marks[target], {})[target] = None
        branches = {branch.line: branch for branch in self._branches}
        lines: list[str] = []
        for index, line in enumerate(self._lines):
            lines += [f"{label}:" for label in labels.get(index, ())]
            lines += self._written(branches[index]) if index in branches else [line]
        return tuple(lines), starts[-1] - 3 * lines.count(".balign 8")

    def _lengthen_branches(self) -> list[int]:
        """Lengthening one can put another out of reach, so it goes on until none grows."""
        growing = True
        while growing:
            growing, starts = False, [0, *np.cumsum(self._sizes).tolist()]
            for branch in self._branches:
                distance = abs(starts[self._marks[branch.target]] - starts[branch.line])
                if distance < (CONDITIONAL_REACH if branch.condition else JUMP_REACH):
                    continue
                if branch.stepping_stone:
                    branch.target, branch.stepping_stone, growing = branch.stepping_stone, None, True
                    continue
                size = (
                    6 if branch.condition and distance >= (JUMP_REACH if self.thumb1 else WIDE_REACH) else 4
                )
                if size > self._sizes[branch.line]:
                    self._sizes[branch.line], growing = size, True
        return starts

    def _written(self, branch: _Branch) -> list[str]:
        name = f"{branch.target}{'f' if self._marks[branch.target] > branch.line else 'b'}"
        size = self._sizes[branch.line]
        if size == 2 or (size == 4 and not self.thumb1):
            return [f"{'b' + branch.condition:7} {name}"]
        if not branch.condition:
            return [f"bl      {name}"]
        jump = "bl" if size == 6 and self.thumb1 else "b"
        return [f"b{OPPOSITE[branch.condition]}     1f", f"{jump:7} {name}", "1:"]
