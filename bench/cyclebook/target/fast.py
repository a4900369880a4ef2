"""The `fast` target: the firmware runs in Unicorn, inside this process."""

import time
from collections.abc import Mapping
from types import MappingProxyType

from cyclebook.target import faults
from cyclebook.target.chip import Chip
from cyclebook.target.machine import UNALIGNED, CoreFault, Machine
from cyclebook.timing.trace import Tally
from cyclebook.toolchain.firmware import Firmware

SLICE_BLOCKS = 200_000
HARD_FAULT = 3
CFSR, BUS_ERROR, UNDEFINED_INSTRUCTION = 0xE000ED28, 1 << 9, 1 << 16
IDLE_POLLS = 2
LARGEST_FRAME = 108  # bytes that the core stacks at an exception


class FastTarget:
    chip: Chip
    machine: Machine

    # Registers that start at other values than board.toml gives, such as a real chip's revision.
    presets: Mapping[int, int] = MappingProxyType({})

    def boot(self, firmware: Firmware) -> None:
        self.chip = Chip(firmware)
        for address, value in self.presets.items():
            self.chip.registers.write(address, value)
        self.machine = Machine(self.chip.board, self, self.chip.price)
        self._polls = {r.address for r in self.chip.board.registers.values() if r.input_waiting}
        self._idle = 0
        self.machine.write_memory(self.chip.board.flash.start, firmware.image)
        self.machine.reset()

    def send(self, data: bytes) -> None:
        self.chip.registers.to_chip.extend(data)

    def receive(self, seconds: float) -> bytes:
        deadline, sent = time.monotonic() + seconds, self.chip.registers.from_chip
        while not sent and time.monotonic() < deadline:
            try:
                self.machine.run(SLICE_BLOCKS)
            except CoreFault as fault:
                self._take_fault(fault)
        data = bytes(sent)
        sent.clear()
        return data

    def write_memory(self, address: int, data: bytes) -> bool:
        self.machine.write_memory(address, data)
        return True

    def tally_at(self, count: int) -> Tally | None:
        return self.chip.tally_at(count)

    def close(self) -> None:
        pass

    def read(self, address: int, size: int) -> int:
        if self.chip.recording:
            self.machine.flush()
        elif address in self._polls and not self.chip.registers.to_chip:
            self._idle += 1
            if self._idle > IDLE_POLLS:  # the firmware waits for us, so there is no point in running on
                self.machine.pause()
        return self.chip.read(address, size)

    def write(self, address: int, value: int, size: int) -> None:
        self._idle = 0
        self.machine.flush()
        self.chip.write(address, value, size)
        self.machine.record(self.chip.recording)

    def _take_fault(self, fault: CoreFault) -> None:
        """Runs the firmware's own fault handler, as a real core would."""
        self.machine.record(False)
        if self.machine.sp < self.chip.firmware.sections[".stack"].start + LARGEST_FRAME:
            raise faults.overran(self.chip.firmware.subject)
        if fault.cause == UNALIGNED:  # a Cortex-M0+ has no register that could say so
            raise faults.unaligned(self.chip.firmware, fault.pc)
        self.chip.registers.write(CFSR, BUS_ERROR if "memory" in fault.cause else UNDEFINED_INSTRUCTION)
        self.machine.enter_exception(HARD_FAULT)
