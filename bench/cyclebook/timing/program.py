"""The firmware's code as runs, decoded when first executed.

A run goes from wherever a branch lands, or falls through, to the next branch instruction. Emulators split their
blocks in different places, but they agree on runs.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from cyclebook.board.schema import Board, Memory
from cyclebook.errors import BadInput
from cyclebook.timing.decode import decode, guarded_by, size_of
from cyclebook.timing.instruction import Instruction
from cyclebook.timing.native import Array
from cyclebook.timing.rule import ROW, Rule
from cyclebook.timing.trace import LOAD, STORE

ReadCode = Callable[[int, int], bytes]

# The columns of a run's `spent`, in the order of Tally's fields.
INSTRUCTIONS, ISSUE, STALLS, BRANCHES, FLASH_WAITS, CACHE_MISSES = range(6)

RUN = np.dtype(
    [
        ("start", "u4"),
        ("end", "u4"),
        ("first_row", "u4"),
        ("rows", "u4"),
        ("first_move", "u4"),
        ("moves", "u4"),
        ("certain_bytes", "u4", 2),  # loaded and stored by instructions with no condition
        ("spent", "i8", 6),
        ("unaligned", "i8"),  # set once one of its moves has had an address on which the chip faults
    ]
)
# An instruction that loads or stores. The chip faults if its address has a bit of `alignment` set.
MOVE = np.dtype(
    [("row", "u4"), ("direction", "u1"), ("bytes", "u1"), ("conditional", "?"), ("alignment", "u1")],
    align=True,
)

HASH = 0x9E3779B1
READ_AHEAD = 256


class Growing:
    """A structured array that grows at its end."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self.array: Array = np.zeros(256, dtype)
        self.length = 0

    def extend(self, items: Array) -> None:
        end = self.length + len(items)
        if end > len(self.array):
            self.array = np.concatenate([self.array, np.zeros(end, self.array.dtype)])
        self.array[self.length : end] = items
        self.length = end


class Program:
    def __init__(self, board: Board, read_code: ReadCode, rule_for: Callable[[Instruction], Rule]) -> None:
        self.board, self.read_code, self.rule_for = board, read_code, rule_for
        self.runs, self.rows, self.moves = Growing(RUN), Growing(ROW), Growing(MOVE)
        self.index = np.full(1024, -1, np.int32)  # a hash table of run numbers, by address

    def add_run(self, start: int) -> None:
        instructions = list(self._instructions_from(start))
        rows = np.frombuffer(bytearray().join(_row(self.rule_for, each) for each in instructions), ROW)
        ends = start + np.cumsum(rows["size"], dtype=np.int64)
        rows["address"] = ends - rows["size"]
        positions = np.flatnonzero(rows["direction"])
        moves = np.zeros(len(positions), MOVE)
        moves["row"], moves["bytes"] = positions, rows["moved_bytes"][positions]
        moves["direction"], moves["conditional"] = (
            rows["direction"][positions],
            rows["conditional"][positions],
        )
        moves["alignment"] = [instructions[row].alignment(self.board.core) - 1 for row in positions]
        certain = np.bincount(moves["direction"], moves["bytes"] * ~moves["conditional"], STORE + 1)[LOAD:]
        run = (start, ends[-1], self.rows.length, len(rows), self.moves.length, len(moves), certain, 0, 0)
        self.rows.extend(rows)
        self.moves.extend(moves)
        self.runs.extend(np.array([run], RUN))
        self._index_last_run()

    def _index_last_run(self) -> None:
        first = self.runs.length - 1
        if 4 * self.runs.length > len(self.index):
            self.index, first = np.full(4 * len(self.index), -1, np.int32), 0
        for number in range(first, self.runs.length):
            slot = int(self.runs.array["start"][number]) * HASH >> 20
            while self.index[slot % len(self.index)] >= 0:
                slot += 1
            self.index[slot % len(self.index)] = number

    def _instructions_from(self, address: int) -> Iterator[Instruction]:
        halfwords = self._halfwords(address)
        guarded = 0
        for code in halfwords:
            first = int.from_bytes(code, "little")
            if size_of(first) == 4:
                code += next(halfwords, b"")
            instruction = decode(code, guarded > 0)
            if instruction is None or not self._executes(instruction):
                raise BadInput(
                    f"The timing model does not know the instruction at 0x{address:08x} (bytes {code.hex(' ')}). "
                    f"Check that the firmware was built for the {self.board.chip}."
                )
            yield instruction
            if instruction.branches:
                return
            guarded = guarded_by(first) or max(guarded - 1, 0)
            address += len(code)

    def _executes(self, instruction: Instruction) -> bool:
        """The emulated cores have the largest floating-point unit, whatever the chip has."""
        if instruction.double and instruction.name != "vmov":
            return self.board.fpu == "double"
        return not instruction.floating or self.board.fpu != "none"

    def _halfwords(self, start: int) -> Iterator[bytes]:
        """The code from there to the end of its memory, and of any memory that adjoins."""
        while True:
            memory = self._memory_at(start)
            code = self.read_code(start, min(READ_AHEAD, memory.start + memory.size - start))
            yield from (code[offset : offset + 2] for offset in range(0, len(code), 2))
            start += len(code)

    def _memory_at(self, address: int) -> Memory:
        for memory in self.board.memories.values():
            if memory.holds(address):
                return memory
        raise BadInput(f"The firmware runs code at 0x{address:08x}, where {self.board.name} has no memory.")


@lru_cache(maxsize=1 << 16)
def _row(rule_for: Callable[[Instruction], Rule], instruction: Instruction) -> bytes:
    return rule_for(instruction).row(instruction)
