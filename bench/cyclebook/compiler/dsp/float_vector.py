"""A float dense layer on one vector. Each weight is used once, so they are loaded several at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from cyclebook.board.schema import Core
from cyclebook.compiler.assembly import INSTRUCTION_BYTES
from cyclebook.compiler.dsp.float_code import CALLERS, REGISTERS, listed
from cyclebook.model.call import Routine

DRAINING = 3  # cycles for which the Cortex-M7 holds a load of several words behind a VMLA


@dataclass(frozen=True)
class Vector:
    depth: int
    channels: int  # that are summed together
    unroll: int  # inputs in a trip of the loop
    has_bias: bool


@cache
def vector_routine(vector: Vector, core: Core) -> Routine:
    """Its instructions and cycles are those of one group. It goes on until the output gets to r3."""
    return _Writer(vector, core).routine()


class _Writer:
    """The sums come first among the FPU's registers, then the weights and the value. r12 goes along the input."""

    def __init__(self, vector: Vector, core: Core) -> None:
        self.vector, self.core = vector, core
        self.at_once = vector.channels if 2 * vector.channels < REGISTERS else vector.channels // 2
        self.value = vector.channels + self.at_once
        self.lines: list[str] = []
        self.instructions = self.cycles = 0
        self.trips = 1

    def routine(self) -> Routine:
        vector, (trips, rest) = self.vector, divmod(self.vector.depth, self.vector.unroll)
        self.lines.append("1:")
        self._add("mov.w   r12, #0")
        for first in range(0, vector.channels - 1, 2):
            self._add(f"vmov    s{first}, s{first + 1}, r12, r12", 2)
        if vector.channels % 2:
            self._add(f"vmov    s{vector.channels - 1}, r12")
        self._add("mov.w   r12, r0")
        self.lines.append("2:")
        self.trips, before = trips, (len(self.lines), self.instructions)
        self._steps(vector.unroll)
        if trips > 1:
            self._add("cmp.w   r12, lr")
            self._add("bne.w   2b", 2)
        inner = INSTRUCTION_BYTES * (len(self.lines) - before[0]), self.instructions - before[1]
        self.trips = 1
        self._steps(rest)
        for pairs in self._loaded() if vector.has_bias else ():
            self._adding(pairs)
        self._transfer("vstmia  r2!", 0, vector.channels)
        self._add("cmp.w   r2, r3")
        self._add("bne.w   1b", 2 + 8 * (self.core == "m7" and trips > 1))
        return self._framed(4 * trips * vector.unroll, inner)

    def _framed(self, looped_bytes: int, inner: tuple[int, int]) -> Routine:
        vector, saved = self.vector, max(self.value + 1 - CALLERS, 0)
        push, pop = ([f"{name:7} {listed(CALLERS, saved)}"] * (saved > 0) for name in ("vpush", "vpop"))
        high = [f"movt    lr, #{looped_bytes >> 16}"] * (looped_bytes > 0xFFFF)
        end = f"movw    lr, #{looped_bytes & 0xFFFF}", *high, "add.w   lr, lr, r0"
        return Routine(
            f"{vector.depth} floats by groups of {vector.channels} channels",
            ("push.w  {r4, lr}", *push, *end, *self.lines, *pop, "pop.w   {r4, pc}"),
            self.instructions,
            self.cycles,
            stack_bytes=4 * saved,
            loops=(inner,),
        )

    def _steps(self, count: int) -> None:
        for _ in range(count):
            self._transfer("vldmia  r12!", self.value, 1)
            for pairs in self._loaded():
                if self.core == "m7":  # only there is VMLA as quick as its two halves
                    for total, weight in pairs:
                        self._add(f"vmla.f32 s{total}, s{self.value}, s{weight}")
                    self.cycles += self.trips * DRAINING
                    continue
                for _, weight in pairs:
                    self._add(f"vmul.f32 s{weight}, s{self.value}, s{weight}")
                self._adding(pairs)

    def _loaded(self) -> Iterator[list[tuple[int, int]]]:
        """Loads the next word for each channel, some at a time. Gives the registers of their sums and words."""
        channels = self.vector.channels
        for first in range(0, channels, self.at_once):
            count = min(self.at_once, channels - first)
            self._transfer("vldmia  r1!", channels, count)
            yield [(first + n, channels + n) for n in range(count)]

    def _adding(self, pairs: list[tuple[int, int]]) -> None:
        for total, term in pairs:
            self._add(f"vadd.f32 s{total}, s{total}, s{term}", 1 + (len(pairs) == 1))

    def _transfer(self, start: str, first: int, count: int) -> None:
        self._add(f"{start}, {listed(first, count)}", 1 + (count // 2 if self.core == "m7" else count))

    def _add(self, line: str, cycles: int = 1) -> None:
        self.lines.append(line)
        self.instructions += self.trips
        self.cycles += self.trips * cycles
