"""Reads from a firmware image what each of the model's functions takes, and what it draws from the library."""

import itertools
from typing import NamedTuple

import capstone
import numpy as np

from cyclebook.study.latency.footprint.counted import WORD, registers_in
from cyclebook.toolchain.firmware import Firmware

PROLOGUE_BYTES = 128


class Linked(NamedTuple):
    nbytes: int  # with its padding
    frame: int
    uses: tuple[str, ...]  # the library's functions and tables, however indirectly
    depth: int  # of the stack, with those


def linked_in(firmware: Firmware, own: set[str]) -> dict[str, Linked]:
    """Each function and table of the model, by name. Those that are not its `own` are the library's."""
    extents = _extents(firmware, own)
    library = {extent.start: name for name, extent in extents.items() if name not in own}
    found: dict[str, Linked] = {}

    def follow(name: str) -> Linked:
        if name not in found:
            extent = extents[name]
            is_code = extent.start in firmware.sections[".model_code"]
            code = firmware.read_code(extent.start, len(extent)) if is_code else b""
            frame = _frame(code)
            found[name] = Linked(len(extent), frame, (), frame)  # in case it calls itself
            direct = {library[at] for at in _references(code, extent.start) & library.keys()} - {name}
            uses = direct.union(*(follow(each).uses for each in direct))
            depth = frame + max((found[each].depth for each in direct), default=0)
            found[name] = Linked(len(extent), frame, tuple(sorted(uses)), depth)
        return found[name]

    return {name: follow(name) for name in extents}


def _extents(firmware: Firmware, own: set[str]) -> dict[str, range]:
    """Each reaches to the next, since the library's assembly states no sizes."""
    extents: dict[str, range] = {}
    for section in (firmware.sections.get(name, range(0)) for name in (".model_code", ".model_weights")):
        inside = ((extent, name) for name, extent in firmware.symbols.items() if extent.start in section)
        ranked = sorted((extent.start, name in own, len(extent), name) for extent, name in inside)
        names = {start: name for start, is_own, _, name in ranked if is_own or not name.startswith("model_")}
        extents |= {names[a]: range(a, b) for a, b in itertools.pairwise([*names, section.stop])}
    return extents


def _frame(code: bytes) -> int:
    decoder, nbytes = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS), 0
    for _, _, mnemonic, operands in decoder.disasm_lite(code[:PROLOGUE_BYTES], 0):
        if mnemonic.startswith(("push", "vpush")):
            nbytes += WORD * registers_in(operands) * (1 + ("{d" in operands))
        elif mnemonic.startswith("sub") and operands.startswith("sp,") and "#" in operands:
            nbytes += int(operands.partition("#")[2], 0)
        elif mnemonic.startswith("str") and operands.endswith("[sp, #-0x4]!"):
            nbytes += WORD
        elif mnemonic.startswith("pop"):
            break
    return nbytes


def _references(code: bytes, start: int) -> set[int]:
    """The targets of all that looks like BL or B.W (ARMv7-M manual, A7.7.18), and all that may be an address."""
    halves = np.frombuffer(code[: len(code) & ~1], "<u2").astype(np.int64)
    first, second = halves[:-1], halves[1:]
    (at,) = np.nonzero((first >> 11 == 0b11110) & (second & 0xB800 == 0xB800))  # within 4 MB
    offsets = ((first[at] & 0x7FF ^ 0x400) - 0x400) << 12 | (second[at] & 0x7FF) << 1
    return {*(start + 2 * at + 4 + offsets).tolist(), *((first | second << 16) & ~1).tolist()}
