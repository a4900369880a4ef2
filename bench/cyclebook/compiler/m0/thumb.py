"""Builds a Thumb-1 routine. The Cortex-M0+ runs one instruction at a time, so their order needs no thought."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from cyclebook.model.call import Call, Routine
from cyclebook.model.tensor import Array

JUMP_CYCLES = 5  # with the wait for the flash
BRANCH_REACH = 120  # instructions, of a conditional branch
JUMP_REACH = 1000
C_PACE = 1.5  # cycles an instruction, in the C around the routines
LOW, HIGH = ("r4", "r5", "r6", "r7"), ("r8", "r9", "r10", "r11")


@dataclass
class Cursor:
    """A register that points `position` bytes into its buffer."""

    register: str
    position: int = 0


class Thumb:
    def __init__(self, *slots: str) -> None:
        """`slots` name the words of its stack frame, from the lowest."""
        self._slots = slots
        self._lines: list[str] = []
        self._trips, self._executed, self._cycles = 1.0, 0.0, 0.0
        self._labels = 0
        self.emit("push {r4, r5, r6, r7, lr}")
        self.emit(*(f"mov {low}, {high}" for low, high in zip(LOW, HIGH, strict=True)))
        self.emit(f"push {listed(*LOW)}", *[f"sub sp, #{4 * len(slots)}"] * bool(slots))

    def emit(self, *lines: str) -> None:
        for line in lines:
            mnemonic, operands = line.split(" ", 1)
            self._lines.append(f"{mnemonic:7} {operands}")
            words = line[line.index("{") :].count(",") + 1 if "{" in line else mnemonic[:3] in ("ldr", "str")
            self._executed += self._trips
            self._cycles += self._trips * (1 + words)

    def constant(self, register: str, value: int) -> str:
        """Built a byte at a time, which is no slower than a load from the flash."""
        value &= 0xFFFFFFFF
        place = max(value.bit_length() - 8, 0)
        self.emit(f"movs {register}, #{value >> place}")
        while place:
            value &= (1 << place) - 1
            lower = max(value.bit_length() - 8, 0)
            self.emit(f"lsls {register}, #{place - lower}")
            self.emit(*[f"adds {register}, #{value >> lower}"] * bool(value))
            place = lower
        return register

    def add(self, register: str, amount: int, spare: str) -> None:
        mnemonic, size = "adds" if amount > 0 else "subs", abs(amount)
        if size > 3 * 255:
            self.emit(f"{mnemonic} {register}, {self.constant(spare, size)}")
        else:
            self.emit(*(f"{mnemonic} {register}, #{min(left, 255)}" for left in range(size, 0, -255)))

    def address(self, cursor: Cursor, position: int, size: int, spare: str) -> str:
        """An offset can be up to 31 times the size of what is moved."""
        if not 0 <= position - cursor.position < 32 * size:
            self.add(cursor.register, position - cursor.position, spare)
            cursor.position = position
        return f"[{cursor.register}, #{position - cursor.position}]"

    def offset(self, slot: str) -> int:
        return 4 * self._slots.index(slot)

    def save(self, register: str, slot: str) -> None:
        self.emit(f"str {register}, [sp, #{self.offset(slot)}]")

    def restore(self, register: str, slot: str) -> str:
        self.emit(f"ldr {register}, [sp, #{self.offset(slot)}]")
        return register

    def new_label(self) -> int:
        self._labels += 1
        return self._labels

    def mark(self, label: int) -> None:
        self._lines.append(f"{label}:")

    @contextmanager
    def loop(self, trips: float) -> Iterator[None]:
        """Repeats the body until it ends with the zero flag set. A very long one spoils r3."""
        self.mark(top := self.new_label())
        first, outside, self._trips = len(self._lines), self._trips, self._trips * trips
        yield
        if (length := len(self._lines) - first) < BRANCH_REACH:
            self.emit(f"bne {top}b")
        else:
            self.emit(f"beq {(done := self.new_label())}f")
            if length < JUMP_REACH:
                self.emit(f"b {top}b")
            else:  # only a call reaches, and lr may be in use
                self._lines[first - 1 : first] = ["mov     r3, lr", f"{top}:", "mov     lr, r3"]
                self.emit("mov r3, lr", f"bl {top}b")
            self.mark(done)
        self._cycles += self._trips * (JUMP_CYCLES - 1)
        self._trips = outside

    @contextmanager
    def steps(self, count: int, most: int, *test: str) -> Iterator[Iterator[int]]:
        """Unrolls `count` steps up to `most` times. Where they loop, `test` sets the zero flag after the last."""
        trips = -(-count // most)
        each, entry = -(-count // trips), self.new_label()
        skipped = each * trips - count  # on the first trip

        def unrolled() -> Iterator[int]:
            for step in range(each):
                if step == skipped > 0:
                    self.mark(entry)
                yield step

        self.emit(*[f"b {entry}f"] * bool(skipped))
        if trips == 1:
            yield unrolled()
            return
        with self.loop(count / each):
            yield unrolled()
            self.emit(*test)

    def finish(self, summary: str) -> Routine:
        self.emit(*[f"add sp, #{4 * len(self._slots)}"] * bool(self._slots), f"pop {listed(*LOW)}")
        self.emit(*(f"mov {high}, {low}" for low, high in zip(LOW, HIGH, strict=True)))
        self.emit("pop {r4, r5, r6, r7, pc}")
        cycles, nbytes = round(self._cycles) + 2 * JUMP_CYCLES, 2 * len(self._lines)
        return Routine(
            summary, tuple(self._lines), round(self._executed), cycles, nbytes, 4 * len(self._slots)
        )


def listed(*registers: str) -> str:
    return f"{{{', '.join(registers)}}}"


def signed_byte(target: str, word: str, index: int) -> list[str]:
    """Each in turn, of a word that `packed_bytes` made. The two at its ends take one instruction."""
    return [f"rev16 {word}, {word}"] * (index == 2) + [
        f"asrs {target}, {word}, #24" if index % 2 else f"sxtb {target}, {word}"
    ]


def packed_bytes(rows: Array) -> Array:
    """Each row as words."""
    fours = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))).astype(np.uint8).reshape(len(rows), -1, 4)
    return np.ascontiguousarray(fours[..., [0, 2, 3, 1]]).view("<u4")[..., 0]


def with_routine(call: Call, routine: Routine, calls: float) -> Call:
    """Adds the work of so many calls of its routine to a call that has counted its C alone."""
    scheduled = round(calls * routine.cycles)
    instructions = call.instructions + round(calls * routine.instructions)
    cycles = scheduled + round(C_PACE * call.instructions)
    return replace(call, instructions=instructions, cycles=cycles, scheduled=scheduled)
