"""Native Unicorn hooks that fill a trace buffer. Python hooks would be ten times slower."""

import ctypes
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import unicorn
from unicorn.unicorn_py3.unicorn import uclib

from cyclebook.machine_code import callback
from cyclebook.timing.trace import BLOCK_OF_BYTES, LOAD, STORE

# The hooks share one array of 32-bit words with Python: these fields, then the events.
EVENTS, RECORDING, BLOCKS_LEFT, NEXT_ADDRESS, ECHOES, PAUSED, WATCHED, LOWEST_STACK, STACK_POINTER = range(9)
HEADER = 16
NOWHERE = 1  # no block starts at an odd address

CHUNK = 1 << 16  # events that make the hooks ask for a pause; small enough to stay in the host's cache
CAPACITY = 1 << 22  # a pause must wait for a taken branch, and straight-line code can fill a whole flash
WORDS = HEADER + 2 * CAPACITY
PAGE = 1024
LARGEST_PUSH = 128
UC_MEM_WRITE = unicorn.UC_MEM_WRITE
UC_ARM_REG_SP = unicorn.arm_const.UC_ARM_REG_SP

# Linked by name, so that numba can cache the hooks.
for _name in ("uc_emu_stop", "uc_reg_read"):
    llvmlite.binding.add_symbol(_name, ctypes.cast(getattr(uclib, _name), ctypes.c_void_p).value)
_reg_read = numba.types.ExternalFunction(
    "uc_reg_read", numba.int32(numba.types.voidptr, numba.int32, numba.uintp)
)
_emu_stop = numba.types.ExternalFunction("uc_emu_stop", numba.int32(numba.types.voidptr))


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _append(shared: Any, address: int, tag: int) -> None:
    count = shared[EVENTS]
    if count < CAPACITY:
        shared[HEADER + 2 * count] = address
        shared[HEADER + 2 * count + 1] = tag
        shared[EVENTS] = count + 1


@callback("void(voidptr, uint64, uint32, voidptr)")
def _on_block(engine: Any, address: int, size: int, data: Any) -> None:
    shared = numba.carray(data, WORDS, np.uint32)
    # Pause only where a branch lands: anywhere else could be inside an IT block.
    due = shared[BLOCKS_LEFT] == 0 or shared[EVENTS] >= CHUNK
    if (due and address != shared[NEXT_ADDRESS]) or address == shared[WATCHED]:
        shared[PAUSED] = 1
        _emu_stop(engine)
        return
    if shared[BLOCKS_LEFT]:
        shared[BLOCKS_LEFT] -= 1
    shared[NEXT_ADDRESS] = address + size
    if shared[RECORDING]:
        _append(shared, address, size << 2 | BLOCK_OF_BYTES)


@callback("void(voidptr, int32, int64, int32, int64, voidptr)")
def _on_access(engine: Any, kind: int, address: int, size: int, value: int, data: Any) -> None:
    shared = numba.carray(data, WORDS, np.uint32)
    if shared[ECHOES]:
        shared[ECHOES] -= 1
        return
    # Unicorn reports a load that straddles two pages again as two aligned loads.
    if kind != UC_MEM_WRITE and address % PAGE + size > PAGE:
        shared[ECHOES] = 2
    if shared[RECORDING]:
        _append(shared, address, size << 2 | (STORE if kind == UC_MEM_WRITE else LOAD))
        if kind == UC_MEM_WRITE and shared[LOWEST_STACK]:
            _reg_read(engine, UC_ARM_REG_SP, shared.ctypes.data + 4 * STACK_POINTER)
            stack = np.int64(shared[STACK_POINTER])
            # A push stores first, and moves the stack pointer afterwards.
            shared[LOWEST_STACK] = min(
                shared[LOWEST_STACK], address if 0 < stack - address <= LARGEST_PUSH else stack
            )


def attach(engine: Any, shared: Any) -> None:
    """Adds the hooks through the C interface, since the Python binding only takes Python callbacks."""
    accesses = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
    for kind, hook in ((unicorn.UC_HOOK_BLOCK, _on_block), (accesses, _on_access)):
        everywhere = ctypes.c_uint64(1), ctypes.c_uint64(0)
        callback, data = ctypes.c_void_p(hook.address), ctypes.c_void_p(shared.ctypes.data)
        uclib.uc_hook_add(engine._uch, ctypes.byref(ctypes.c_size_t()), kind, callback, data, *everywhere)
