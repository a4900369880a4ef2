"""Prices a trace on a board's core and memories."""

from importlib import import_module

import numpy as np

from cyclebook.board.registers import Configuration
from cyclebook.board.schema import Board
from cyclebook.errors import BadInput
from cyclebook.timing import chip
from cyclebook.timing.ledger import Ledger
from cyclebook.timing.program import Program, ReadCode
from cyclebook.timing.trace import BLOCK_OF_BYTES, Tally, Trace
from cyclebook.timing.walk import DONE, STEP, UNALIGNED, UNKNOWN_RUN, walk

BATCH = 1 << 14  # steps priced at a time; small enough to stay in the host's cache
NO_EVENTS: Trace = np.zeros((0, 2), np.uint32)


class Unaligned(BadInput):
    """An access on which the chip faults, though the emulators let it pass."""

    def __init__(self, pc: int) -> None:
        super().__init__(f"The firmware faults on an unaligned access near 0x{pc:08x}.")
        self.pc = pc


class Timer:
    """Starts with cold caches, which are off, and no wait states, until `configure` says otherwise.

    Two emulators get the same tally if both begin recording where a branch lands.
    """

    def __init__(self, board: Board, read_code: ReadCode) -> None:
        self._board = board
        self._core = import_module(f"cyclebook.timing.cores.{board.core}")
        self._program = Program(board, read_code, self._core.rule_for)
        self._chips = chip.new_chip(board)
        self._settings: tuple[Configuration, int | None] | None = None
        self._steps = np.zeros(BATCH, STEP)
        self._addresses = np.zeros(4 * BATCH, np.int64)
        self._unfinished = NO_EVENTS

    def configure(self, configuration: Configuration, bus_divider: int | None = None) -> None:
        """Takes the wait states and cache settings for whatever is priced from now on.

        The bus runs at the speed that board.toml gives, unless `bus_divider` says otherwise.
        """
        timing = self._board.timing
        if timing and (configuration, bus_divider) != self._settings:
            chip.configure(
                self._chips[0], self._board, timing, configuration, bus_divider or timing.bus_divider
            )
            self._settings = configuration, bus_divider

    def price(self, trace: Trace) -> None:
        """Takes the next events, cut anywhere. The caller may reuse the array afterwards."""
        trace, program = np.concatenate([self._unfinished, trace]), self._program
        while True:
            runs, rows = program.runs.array, program.rows.array
            reason, used, steps = walk(
                trace, program.index, runs, rows, program.moves.array, self._steps, self._addresses
            )
            self._core.price(self._chips, runs, rows, self._steps[:steps], self._addresses)
            trace = trace[used:]
            if reason == DONE:
                break
            if reason == UNALIGNED:
                raise Unaligned(int(trace[0, 0]))
            if reason == UNKNOWN_RUN:
                program.add_run(int(trace[0, 0]))
            elif not steps:
                self._addresses = np.zeros(2 * len(self._addresses), np.int64)
        self._unfinished = trace

    def interrupt(self) -> None:
        """Says that recording stopped here. The run under way is dropped."""
        self._unfinished = NO_EVENTS

    def tally(self) -> Tally:
        """The cost of every run so far that is complete, which it is once the next one has begun."""
        runs = self._program.runs
        return Tally(*runs.array["spent"][: runs.length].sum(axis=0).tolist())

    def arrive(self, address: int) -> None:
        """Says where execution has got to, which completes the run that led there."""
        self.price(np.array([[address, BLOCK_OF_BYTES]], np.uint32))

    def ledger(self) -> Ledger:
        """The tally, run by run."""
        runs = self._program.runs.array[: self._program.runs.length]
        return Ledger(runs["start"].copy(), runs["spent"].copy())
