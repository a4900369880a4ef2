"""A NUCLEO-H743ZI that real pyOCD can flash and real pyserial can talk to.

The debug port and access port follow the Arm Debug Interface v5, the debug registers the Armv7-M Architecture
Reference Manual (C1.6), and the flash controller ST's stm32h743xx.h. The board keeps its own time, from the cycles
that it runs, and logs its power and its marker pin against that.
"""

import os
import select
import threading
import tty

import numpy as np
from pyocd.board.board_ids import BOARD_ID_TO_INFO
from pyocd.core.exceptions import ProbeError, TransferFaultError
from pyocd.probe.debug_probe import DebugProbe
from unicorn import UcError
from unicorn import arm_const as arm

from cyclebook.board.catalog import load_board
from cyclebook.board.registers import RegisterFile
from cyclebook.target.chip import SYST_CSR, SYST_PERIOD, Chip
from cyclebook.target.fast import FastTarget
from cyclebook.target.machine import Breakpoint, Machine

FLASH, FLASH_BYTES, SECTOR, PAGE = 0x08000000, 2 << 20, 128 << 10, 1024
FLASH_CR = {0x5200200C: 0, 0x5200210C: 8}  # and each bank's first sector
PG, SER, START = 1 << 1, 1 << 2, 1 << 7
IDCODE, DBGMCU_CR, GPIOG_BSRR, MARKER = 0x5C001000, 0x5C001004, 0x58021818, 12
SYST_RVR, AIRCR, DHCSR, DCRSR, DCRDR, DEMCR = 0xE000E014, 0xE000ED0C, *range(0xE000EDF0, 0xE000EE00, 4)
ROM, SCS = 0xE00FF000, 0xE000E000
CORE_REGISTERS = {n: arm.UC_ARM_REG_R0 + n for n in range(13)} | {
    13: arm.UC_ARM_REG_SP,
    14: arm.UC_ARM_REG_LR,
    15: arm.UC_ARM_REG_PC,
}
RUN_WATTS, SERIAL_WATTS, SLEEP_WATTS = 0.06, 0.09, 0.02
BYTE_SECONDS = 10 / 115200


def component(base, kind, part):
    """The id registers of one of Arm's CoreSight components."""
    ids = [4, 0, 0, 0, part & 0xFF, 0xB0 | part >> 8, 0x0B, 0, 0x0D, kind << 4, 0x05, 0xB1]
    return {base + 0xFD0 + 4 * index: value for index, value in enumerate(ids)}


CORESIGHT = (
    {ROM: (SCS - ROM) % (1 << 32) | 3, ROM + 4: 0} | component(ROM, 1, 0x4C7) | component(SCS, 14, 0x00C)
)


class Pty:
    """The device's end of a serial port, served by a thread that calls `step`."""

    def __init__(self):
        self.master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.device = os.ttyname(self._slave)
        self.plugged = True
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def plug_in(self):
        self._thread.start()
        return self

    def unplug(self):
        self.plugged = False
        if threading.current_thread() is not self._thread:
            self._thread.join(10)

    def transmit(self, data):
        while data and self.plugged:
            if select.select([], [self.master], [], 0.01)[1]:
                data = data[os.write(self.master, data[:1024]) :]

    def _serve(self):
        try:
            while self.plugged:
                ready = select.select([self.master], [], [], 0.002)[0]
                self.step(os.read(self.master, 4096) if ready else b"")
        finally:
            os.close(self.master)
            os.close(self._slave)


class Core(FastTarget):
    """The chip from one reset to the next."""

    def __init__(self, board):
        self.board, self._idle, self._cycles = board, 0, 0
        firmware = board.firmware()
        self.chip = Chip(firmware)
        self.registers = self.chip.registers = RegisterFile(load_board("nucleo_h743", board.settings))
        self.registers.write(IDCODE, board.idcode)
        self.machine = Machine(self.registers.board, self, self.chip.price)
        self._polls = {self.registers.named["USART_ISR"].address}
        self.machine.write_memory(FLASH, board.flash.tobytes())
        self.machine.reset()

    def run_until_idle(self):
        self._idle = 0
        while self._idle <= 2 and self.board.plugged:
            self.machine.run(200_000)

    def write(self, address, value, size):
        super().write(address, value, size)
        board = self.board
        if address in FLASH_CR:
            board.on_flash_command(FLASH_CR[address], value)
            self.registers.write(address, value & ~START)
        elif address in (SYST_CSR, GPIOG_BSRR):
            hz = self.registers.configuration().clock_hz * board.clock_error
            cycles = self.chip.timer.tally().cycles
            board.spend((cycles - self._cycles) / hz, RUN_WATTS)
            self._cycles = cycles
            if address == GPIOG_BSRR:
                board.on_marker(bool(value >> MARKER & 1))
            elif value & 1 and (reload := self.registers.peek(SYST_RVR)) < SYST_PERIOD - 1:
                board.spend(reload / hz, SLEEP_WATTS)


class EmulatedBoard(Pty):
    """`firmware` gives the latest build, whose symbols the timing model needs. What runs is what was flashed."""

    def __init__(self, firmware):
        super().__init__()
        self.firmware, self.settings = firmware, {}
        self.flash = np.full(FLASH_BYTES, 0xFF, np.uint8)
        self.idcode, self.stuck_byte, self.clock_error = 0x20036450, None, 1.0
        self.spoil = lambda data: data
        self.on_request = lambda data: None
        self.erased, self.heard_in_window = [], 0
        self.seconds, self.marked, self.log = 0.0, False, []  # the log holds (end, watts, marked)
        self.seconds_running = 0.0
        self.core, self.halted, self.lock = None, True, threading.RLock()
        self._programming = False

    def reset(self, halt=False):
        with self.lock:
            self.core, self.halted = Core(self), halt

    def spend(self, seconds, watts):
        self.seconds_running += seconds * (watts == RUN_WATTS)
        if seconds:
            self.seconds += seconds
            self.log.append((self.seconds, watts, self.marked))

    def on_marker(self, high):
        if self.marked and select.select([self.master], [], [], 0)[0]:
            self.heard_in_window += 1
        self.marked = high

    def step(self, data):
        with self.lock:
            if self.halted or not data:
                return
            self.on_request(data)
            self.spend(len(data) * BYTE_SECONDS, SERIAL_WATTS)
            self.core.send(self.spoil(data))
            self.core.run_until_idle()
            reply = bytes(self.core.registers.from_chip)
            self.core.registers.from_chip.clear()
            self.spend(len(reply) * BYTE_SECONDS, SERIAL_WATTS)
        self.transmit(self.spoil(reply))

    def on_flash_command(self, first_sector, value):
        self._programming |= bool(value & PG)
        if value & SER and value & START:
            start = (first_sector + (value >> 8 & 7)) * SECTOR
            self.erased.append(start // SECTOR)
            self.flash[start : start + SECTOR] = 0xFF
            self.core.machine.write_memory(FLASH + start, b"\xff" * SECTOR)

    def resume(self):
        """A routine of the flash algorithm runs at once, to its breakpoint. The firmware runs on the thread."""
        machine = self.core.machine
        if machine.pc >> 24 != 0x20:
            self.halted = machine.pc >> 24 != FLASH >> 24  # a blank chip locks up
            return
        page, self._programming = machine.engine.reg_read(arm.UC_ARM_REG_R0) - FLASH, False
        try:
            machine.run(1_000_000)
        except Breakpoint:
            if self._programming:  # which can only clear bits
                self.flash[page : page + PAGE] &= np.frombuffer(
                    machine.read_memory(FLASH + page, PAGE), np.uint8
                )
                if self.stuck_byte in range(page, page + PAGE):
                    self.flash[self.stuck_byte] ^= 0x10
                machine.write_memory(FLASH + page, self.flash[page : page + PAGE].tobytes())
        else:
            raise AssertionError("The flash algorithm never returned.")


class EmulatedProbe(DebugProbe):
    vendor_name, product_name = "Emulated", "probe"
    supported_wire_protocols = (DebugProbe.Protocol.DEFAULT, DebugProbe.Protocol.SWD)
    capabilities = frozenset(
        {DebugProbe.Capability.MANAGED_AP_SELECTION, DebugProbe.Capability.MANAGED_DPBANKSEL}
    )
    unique_id = wire_protocol = is_open = None
    associated_board_info = BOARD_ID_TO_INFO["0836"]

    def __init__(self, board, unique_id):
        super().__init__()
        self.board, self.unique_id = board, unique_id
        self.open_error, self.fails_under_reset, self.transfers_left = None, False, float("inf")
        self._in_reset = self._was_reset = False
        self._control = self._csw = self._tar = 0
        self._debug = {DHCSR: 0, DCRDR: 0, DEMCR: 0, DBGMCU_CR: 0}

    @property
    def keeps_clocks_in_sleep(self):
        return bool(self._debug[DBGMCU_CR] & 7)

    def open(self):
        if self.open_error:
            raise self.open_error
        self.is_open = True
        if not self.board.core:
            self.board.reset(halt=True)

    def close(self):
        self.is_open = False

    def connect(self, protocol=None):
        self.wire_protocol = DebugProbe.Protocol.SWD

    def disconnect(self):
        self.wire_protocol = None

    def set_clock(self, frequency):
        pass

    def assert_reset(self, asserted):
        if self._in_reset and not asserted:
            self._reset()
        self._in_reset = bool(asserted)

    def is_reset_asserted(self):
        return self._in_reset

    def read_dp(self, addr, now=True):
        acknowledged = self._control | (self._control & 0x50000000) << 1
        return self._result({0: 0x6BA02477, 4: acknowledged}.get(addr, 0), now)

    def write_dp(self, addr, data):
        if addr == 4:
            self._control = data

    def read_ap(self, addr, now=True):
        self._transfer()
        fixed = {0: self._csw | 0x40, 4: self._tar, 0xF8: ROM | 3, 0xFC: 0x84770001}
        return self._result(self._access(None) if addr == 0xC else fixed.get(addr, 0), now)

    def write_ap(self, addr, data):
        self._transfer()
        if addr == 0:
            self._csw = data
        elif addr == 4:
            self._tar = data
        elif addr == 0xC:
            self._access(data)

    def read_ap_multiple(self, addr, count=1, now=True):
        return self._result([self.read_ap(addr) for _ in range(count)], now)

    def write_ap_multiple(self, addr, values):
        for value in values:
            self.write_ap(addr, value)

    def _result(self, value, now):
        return value if now else lambda: value

    def _transfer(self):
        self.transfers_left -= 1
        if self.transfers_left < 0:
            raise ProbeError("USB Error: [Errno 19] No such device")
        if self._in_reset and self.fails_under_reset:
            raise TransferFaultError()

    def _access(self, value):
        address, size, lane = self._tar, 1 << (self._csw & 3), 8 * (self._tar & 3)
        self._tar += size * (self._csw >> 4 & 1)
        with self.board.lock:
            try:
                if value is None:
                    return self._read(address, size) << lane
                return self._write(address, value >> lane & (1 << 8 * size) - 1, size)
            except UcError:
                raise TransferFaultError(fault_address=address) from None

    def _read(self, address, size):
        if address == DHCSR:
            was_reset, self._was_reset = self._was_reset, False
            return self._debug[DHCSR] & 0xF | 1 << 16 | self.board.halted << 17 | was_reset << 25
        if address in CORESIGHT or address in self._debug:
            return (self._debug if address in self._debug else CORESIGHT)[address]
        if address >= 0x40000000:
            return self.board.core.registers.read(address, size)
        return int.from_bytes(self.board.core.machine.read_memory(address, size), "little")

    def _write(self, address, value, size):
        board, engine = self.board, self.board.core.machine.engine
        if address in self._debug:
            self._debug[address] = value
        if address == DHCSR and value & 3 == 3:
            board.halted = True
        elif address == DHCSR and board.halted:
            board.resume()
        elif address == DCRSR and (register := CORE_REGISTERS.get(value & 0x7F)):
            if value >> 16:
                engine.reg_write(register, self._debug[DCRDR] | (register == arm.UC_ARM_REG_PC))
            else:
                self._debug[DCRDR] = engine.reg_read(register)
        elif address == DCRSR and not value >> 16:
            self._debug[DCRDR] = 1 << 24 if value == 16 else 0  # xPSR, in Thumb state
        elif address == AIRCR and value & 4:
            self._reset()
        elif address in FLASH_CR:
            board.core.write(address, value, size)
        elif address < 0x40000000:
            board.core.machine.write_memory(address, value.to_bytes(size, "little"))

    def _reset(self):
        self._was_reset = True
        self.board.reset(halt=bool(self._debug[DHCSR] & self._debug[DEMCR] & 1))
