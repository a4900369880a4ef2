"""The part of the chip that both emulators leave to Python: registers, and counters that read the timing model.

The counters follow the Armv7-M Architecture Reference Manual, B3.3 (SysTick) and C1.8 (DWT).
"""

import numpy as np

from cyclebook.board.registers import RegisterFile
from cyclebook.target import faults
from cyclebook.timing.timer import Timer, Unaligned
from cyclebook.timing.trace import BLOCK_OF_INSTRUCTIONS, Tally, Trace
from cyclebook.toolchain.firmware import Firmware

PERIPHERAL_SPACES = ((0x40000000, 0x20000000), (0xE0000000, 0x100000))
SYST_CSR, SYST_CVR = 0xE000E010, 0xE000E018
SYST_PERIOD = 1 << 24
COUNTFLAG = 1 << 16
DEMCR, TRCENA = 0xE000EDFC, 1 << 24
DWT_CTRL, DWT_CYCCNT, DWT_LAR = 0xE0001000, 0xE0001004, 0xE0001FB0
DWT_KEY = 0xC5ACCE55


class Chip:
    """Time passes only while the harness has SysTick running.

    The emulators spend different numbers of instructions waiting for the serial port, and that must not reach
    the model's caches and predictor, or the two would disagree.
    """

    def __init__(self, firmware: Firmware) -> None:
        self.firmware, self.board = firmware, firmware.subject.board
        self.registers = RegisterFile(self.board)
        self.timer = Timer(self.board, firmware.read_code)
        self.recording = False
        self._pricing = False
        self._started_at = Tally()
        self._readings: dict[int, Tally] = {}
        self._wraps_shown = 0

    def price(self, trace: Trace) -> None:
        if not self._pricing:
            # Recording begins in mid-block, and the emulators cut blocks differently. They agree on a call.
            entry = self.firmware.symbols["timed_part"].start
            starts = np.flatnonzero((trace[:, 0] == entry) & (trace[:, 1] & 3 <= BLOCK_OF_INSTRUCTIONS))
            if not len(starts):
                return
            trace, self._pricing = trace[starts[0] :], True
        try:
            self.timer.price(trace)
        except Unaligned as access:
            raise faults.unaligned(self.firmware, access.pc) from None

    def tally_at(self, count: int) -> Tally | None:
        return self._readings.get(count)

    def read(self, address: int, size: int) -> int:
        """The emulator must hand over its trace first."""
        value = self.registers.read(address, size)
        if address == DWT_CYCCNT and self._dwt_counts():
            return (value + self._take_reading()) % (1 << 32)
        if address == SYST_CVR:
            return -self._take_reading() % SYST_PERIOD
        if address == SYST_CSR and self._wraps_shown < self._elapsed().cycles // SYST_PERIOD:
            # No interrupt comes to count the wraps, so each is kept until the firmware has seen it.
            self._wraps_shown += 1
            return value | COUNTFLAG
        return value

    def write(self, address: int, value: int, size: int) -> None:
        if address in (DWT_CTRL, DWT_CYCCNT) and not self._dwt_takes_writes():
            return
        self.registers.write(address, value, size)
        if address == SYST_CSR:
            self.recording, self._pricing = bool(value & 1), False
            self.timer.interrupt()
            if self.recording:
                self.timer.configure(self.registers.configuration())
                self._started_at, self._readings, self._wraps_shown = self.timer.tally(), {}, 0

    def _elapsed(self) -> Tally:
        return self.timer.tally() - self._started_at

    def _take_reading(self) -> int:
        tally = self._elapsed()
        self._readings[tally.cycles] = tally
        return tally.cycles

    def _dwt_takes_writes(self) -> bool:
        unlocked = self.board.core != "m7" or self.registers.peek(DWT_LAR) == DWT_KEY
        return unlocked and bool(self.registers.peek(DEMCR) & TRCENA)

    def _dwt_counts(self) -> bool:
        return bool(self.registers.peek(DWT_CTRL) & 1 and self.registers.peek(DEMCR) & TRCENA)
