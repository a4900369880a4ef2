"""A Cortex-M core in Unicorn, with a board's memories, that records what it executes.

Unicorn has no interrupt controller, so exceptions are entered and left here, as in the Armv7-M Architecture
Reference Manual, B1.5.6 and B1.5.8.
"""

import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import unicorn
from unicorn import arm_const as arm

from cyclebook.board.schema import Board
from cyclebook.errors import ToolFault
from cyclebook.target import hooks
from cyclebook.target.chip import PERIPHERAL_SPACES
from cyclebook.timing.trace import Trace

CPU_MODELS = {
    "m0plus": arm.UC_CPU_ARM_CORTEX_M0,
    "m4": arm.UC_CPU_ARM_CORTEX_M4,
    "m33": arm.UC_CPU_ARM_CORTEX_M33,
    "m7": arm.UC_CPU_ARM_CORTEX_M7,
}
FRAME = (
    *(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3),
    *(arm.UC_ARM_REG_R12, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_PC, arm.UC_ARM_REG_XPSR),
)
FP_FRAME = (*range(arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S0 + 16), arm.UC_ARM_REG_FPSCR)
FP_FRAME_BYTES = 72
EXC_RETURN = 0xFFFFFFE1
TO_PROCESS_STACK, TO_THREAD, BASIC_FRAME = 1 << 2, 1 << 3, 1 << 4  # bits of EXC_RETURN
SPSEL, FPCA = 1 << 1, 1 << 2  # bits of CONTROL
SVC_CALL = 11
# QEMU's numbers for what stops its core.
SUPERVISOR_CALL, BREAKPOINT = 2, 7
UNALIGNED = "it made an unaligned access"
CAUSES = {
    3: "no code can run from there",
    4: UNALIGNED,
    BREAKPOINT: "it reached a breakpoint",
    18: "it left Thumb state",
}
HINTS = (b"\x10\xbf", b"\x20\xbf", b"\x01\x80", b"\x02\x80")  # the last halfword of YIELD and WFE
THUMB = 1 << 24
VTOR = 0xE000ED08
NEVER = 0xFFFFFFFE


class Bus(Protocol):
    """Whatever answers at the peripheral addresses."""

    def read(self, address: int, size: int) -> int: ...

    def write(self, address: int, value: int, size: int) -> None: ...


class CoreFault(ToolFault):
    """The core met an instruction or an address that it cannot handle."""

    def __init__(self, cause: str, pc: int) -> None:
        super().__init__(f"The firmware faulted near 0x{pc:08x}: {cause}.")
        self.cause, self.pc = cause, pc


class Breakpoint(CoreFault):
    """The core is at a BKPT instruction."""


class Machine:
    def __init__(self, board: Board, bus: Bus, on_trace: Callable[[Trace], None]) -> None:
        self.board, self.bus, self.on_trace = board, bus, on_trace
        # UC_MODE_MCLASS would make it a Cortex-M33, whichever model is asked for.
        self.engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self.engine.ctl_set_cpu_model(CPU_MODELS[board.core])
        for memory in board.memories.values():
            self.engine.mem_map(memory.start, memory.size)
        for start, size in PERIPHERAL_SPACES:
            self.engine.mmio_map(start, size, self._on_read, start, self._on_write, start)
        self._shared = np.zeros(hooks.WORDS, np.uint32)
        self._failure: BaseException | None = None
        self._raised: int | None = None
        self._stray: int | None = None
        self.watch(None)
        hooks.attach(self.engine, self._shared)
        self.engine.hook_add(unicorn.UC_HOOK_INTR, self._on_raise)
        self.engine.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._on_stray)

    @property
    def pc(self) -> int:
        return int(self.engine.reg_read(arm.UC_ARM_REG_PC))

    @property
    def sp(self) -> int:
        return int(self.engine.reg_read(arm.UC_ARM_REG_SP))

    @property
    def exception(self) -> int:
        """The number of the exception being handled, or 0 in thread mode."""
        return int(self.engine.reg_read(arm.UC_ARM_REG_IPSR))

    @property
    def lowest_stack(self) -> int:
        """The lowest stack address in use at a recorded store, since this was set. Zero stops the tracking."""
        return int(self._shared[hooks.LOWEST_STACK])

    @lowest_stack.setter
    def lowest_stack(self, address: int) -> None:
        self._shared[hooks.LOWEST_STACK] = address

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self.engine.mem_read(address, size))

    def write_memory(self, address: int, data: bytes) -> None:
        self.engine.mem_write(address, data)

    def reset(self, vectors: int | None = None) -> None:
        """Starts from the vector table at that address, or else at the start of the flash."""
        vectors = self.board.flash.start if vectors is None else vectors
        self.bus.write(VTOR, vectors, 4)
        stack, entry = struct.unpack("<II", self.read_memory(vectors, 8))
        self.engine.reg_write(arm.UC_ARM_REG_SP, stack)
        self.engine.reg_write(arm.UC_ARM_REG_PC, entry)

    def record(self, on: bool) -> None:
        self._shared[hooks.RECORDING] = on

    def flush(self) -> None:
        """Hands over the events recorded so far."""
        count = int(self._shared[hooks.EVENTS])
        if count == hooks.CAPACITY:
            raise ToolFault(f"The firmware made over {count:,} memory accesses without taking a branch.")
        self._shared[hooks.EVENTS] = 0
        if count:
            self.on_trace(self._shared[hooks.HEADER : hooks.HEADER + 2 * count].reshape(-1, 2))

    def pause(self) -> None:
        """Makes `run` return at the next taken branch. For the bus to call."""
        self._shared[hooks.BLOCKS_LEFT] = 0

    def watch(self, address: int | None) -> None:
        """Makes `run` return whenever a branch lands at that address."""
        self._shared[hooks.WATCHED] = hooks.NOWHERE if address is None else address

    def run(self, blocks: int) -> bool:
        """Executes about that many blocks, and says whether the core is still awake.

        It returns sooner if the bus calls `pause`, at the watched address, and on entering or leaving a handler.
        """
        self._shared[hooks.BLOCKS_LEFT] = blocks
        while self._shared[hooks.BLOCKS_LEFT]:
            if not self._run_chunk():
                return False
            if self.pc == self._shared[hooks.WATCHED]:
                break
        return True

    def enter_exception(self, number: int) -> None:
        read, write = self.engine.reg_read, self.engine.reg_write
        control, stack, in_thread = read(arm.UC_ARM_REG_CONTROL), self.sp, not self.exception
        values = [read(register) for register in FRAME]
        values[-1] |= THUMB | (stack & 4) << 7  # bit 9 remembers the padding to eight bytes
        values += [*map(read, FP_FRAME), 0] if control & FPCA else []
        frame = (stack - 4 * len(values)) & ~7
        try:
            self.write_memory(frame, struct.pack(f"<{len(values)}I", *values))
            (handler,) = struct.unpack("<I", self.read_memory(self.bus.read(VTOR, 4) + 4 * number, 4))
        except unicorn.UcError:
            raise CoreFault("its stack or its vector table lies outside the memory", self.pc) from None
        link = EXC_RETURN | (0 if control & FPCA else BASIC_FRAME)
        if in_thread:
            link |= TO_THREAD | (TO_PROCESS_STACK if control & SPSEL else 0)
        write(arm.UC_ARM_REG_SP, frame)
        write(arm.UC_ARM_REG_XPSR, THUMB | number)  # this also switches to the main stack
        write(arm.UC_ARM_REG_LR, link)
        write(arm.UC_ARM_REG_PC, handler)

    def _leave_exception(self) -> None:
        link, write = self.pc, self.engine.reg_write
        if link & TO_THREAD:
            write(arm.UC_ARM_REG_IPSR, 0)
            control = self.engine.reg_read(arm.UC_ARM_REG_CONTROL) & ~(SPSEL | FPCA)
            control |= (SPSEL if link & TO_PROCESS_STACK else 0) | (0 if link & BASIC_FRAME else FPCA)
            write(arm.UC_ARM_REG_CONTROL, control)
        frame, size = self.sp, 32 if link & BASIC_FRAME else 32 + FP_FRAME_BYTES
        try:
            values = list(struct.unpack(f"<{size // 4}I", self.read_memory(frame, size)))
        except unicorn.UcError:
            raise CoreFault("its stack lies outside the memory", self.pc) from None
        values[6] |= 1
        for register, value in zip(FRAME + FP_FRAME, values, strict=False):
            write(register, value)
        write(arm.UC_ARM_REG_APSR_G, values[7])
        write(arm.UC_ARM_REG_SP, frame + size + (values[7] >> 7 & 4))

    def _run_chunk(self) -> bool:
        """Runs until the hooks pause or the mode changes; false if the core went to sleep instead."""
        self._shared[hooks.PAUSED], self._raised, self._stray = 0, None, None
        error = None
        try:
            self._emulate()
        except unicorn.UcError as raised:
            error = raised
        if self._failure:
            raise self._failure
        self.flush()
        if error is None and self._raised is None:
            return bool(self._shared[hooks.PAUSED])
        if self.pc >= 0xFFFFFF00 and self.exception:
            self._leave_exception()
        elif self._raised == SUPERVISOR_CALL:
            self.enter_exception(SVC_CALL)
        elif self._after_hint(error):
            return False
        else:
            raise self._fault(error)
        self.pause()
        return True

    def _emulate(self) -> None:
        """Python acts on Ctrl-C as it enters a callback, before any `try`, and would drop it with the access."""
        usual_hook = sys.unraisablehook

        def keep(dropped: Any) -> None:
            if issubclass(dropped.exc_type, KeyboardInterrupt | SystemExit):
                self._fail(dropped.exc_value)
            else:
                usual_hook(dropped)

        try:
            if threading.current_thread() is threading.main_thread():  # no other gets signals
                sys.unraisablehook = keep
            self.engine.emu_start(self.pc | 1, NEVER)
        finally:
            if sys.unraisablehook is keep:
                sys.unraisablehook = usual_hook

    def _after_hint(self, error: Any) -> bool:
        """Unicorn reports WFE and YIELD, once executed, as invalid instructions."""
        invalid = error is not None and error.errno == unicorn.UC_ERR_INSN_INVALID
        return (
            invalid
            and self.pc == self._shared[hooks.NEXT_ADDRESS]
            and self.read_memory(self.pc - 2, 2) in HINTS
        )

    def _fault(self, error: Any) -> CoreFault:
        if self._stray is not None:
            return CoreFault(
                f"it reached for 0x{self._stray:08x}, where {self.board.name} has no memory", self.pc
            )
        cause = CAUSES.get(self._raised or 0, f"the {self.board.chip} cannot execute the instruction there")
        return (Breakpoint if self._raised == BREAKPOINT else CoreFault)(cause, self.pc)

    def _on_raise(self, engine: Any, number: int, _: Any) -> None:
        self._raised = number
        engine.emu_stop()

    def _on_stray(self, _: Any, kind: int, address: int, *rest: Any) -> bool:
        self._stray = address
        return False

    def _on_read(self, _: Any, offset: int, size: int, start: int) -> int:
        return self._guarded(self.bus.read, start + offset, size) or 0

    def _on_write(self, _: Any, offset: int, size: int, value: int, start: int) -> None:
        self._guarded(self.bus.write, start + offset, value, size)

    def _guarded(self, access: Callable[..., int | None], *arguments: int) -> int | None:
        """An exception cannot cross Unicorn's C frames, so it waits for `run` to raise it."""
        try:
            return access(*arguments)
        except BaseException as failure:
            self._fail(failure)
            return None

    def _fail(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self.engine.emu_stop()
