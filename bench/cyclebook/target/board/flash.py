"""Checks the chip, and puts an image in its flash, with pyOCD."""

import errno
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pyocd.core import exceptions
from pyocd.core.session import Session
from pyocd.core.soc_target import SoCTarget
from pyocd.flash.loader import MemoryLoader
from pyocd.probe.debug_probe import DebugProbe

from cyclebook.board.schema import Board, Hardware
from cyclebook.errors import BadInput, ToolFault
from cyclebook.target.board.discover import NO_PERMISSION

COMPARE_BYTES = 4096
DEBUG_IN_SLEEP = 0b111  # DBGMCU_CR: DBG_SLEEP, DBG_STOP and DBG_STANDBY
SESSION_OPTIONS = {
    "auto_unlock": False,  # by default pyOCD erases a protected chip as it connects
    "cache.enable_memory": False,  # a read-back must come from the chip
    "no_config": True,
    "user_script": os.devnull,  # by default pyOCD runs any pyocd_user.py in the working folder
    "hide_programming_progress": True,
    "resume_on_disconnect": True,
}


@dataclass(frozen=True)
class Identity:
    word: int  # the whole id register
    revision: str | None


def hardware_of(board: Board) -> Hardware:
    if board.hardware is None:
        raise BadInput(
            f"{board.folder / 'board.toml'} has no [hardware] section, so it cannot be flashed. "
            "docs/own-board.md shows how to write one."
        )
    return board.hardware


@contextmanager
def halted_at_reset(probe: DebugProbe, board: Board) -> Iterator[tuple[SoCTarget, Identity]]:
    """The right chip, stopped before its first instruction. Afterwards it runs, with the probe detached."""
    hardware = hardware_of(board)
    with _explained(board):
        session = _new_session(probe, board)
        try:
            _open(session, probe, board)
            chip = session.target
            assert chip is not None
            identity = _identify(chip, board)
            _check_supply(probe, board)
            chip.reset_and_halt()
            yield chip, identity
            chip.reset_and_halt()
            if address := hardware.debug_in_sleep:  # else the core draws more while it sleeps
                chip.write32(address, chip.read32(address) & ~DEBUG_IN_SLEEP)
            chip.flush()
        finally:
            session.close()


def program(chip: SoCTarget, start: int, image: bytes) -> bool:
    """Leaves the image in flash, verified. False if it was there already."""
    with suppress(exceptions.TransferFaultError):  # a half-written word fails its ECC check
        if _first_difference(chip, start, image) is None:
            return False
    # The H743's erase routine also clears the next sector, so no sector may be skipped as unchanged.
    loader = MemoryLoader(chip.session, chip_erase="sector", smart_flash=False, keep_unwritten=False)
    loader.add_data(start, image)
    loader.commit()
    chip.reset_and_halt()  # empties the flash's caches
    if (address := _first_difference(chip, start, image)) is not None:
        raise ToolFault(
            f"After flashing, the byte at 0x{address:08x} differs from the image, so nothing was run. Check the "
            "supply and write protection, or slow the probe with --set hardware.swd_khz=1000."
        )
    return True


def _first_difference(chip: SoCTarget, start: int, image: bytes) -> int | None:
    for offset in range(0, len(image), COMPARE_BYTES):
        wanted = image[offset : offset + COMPARE_BYTES]
        found = bytes(chip.read_memory_block8(start + offset, len(wanted)))
        if found != wanted:
            return start + offset + next(i for i in range(len(wanted)) if found[i] != wanted[i])
    return None


def _new_session(probe: DebugProbe, board: Board) -> Session:
    hardware = hardware_of(board)
    options = {
        "target_override": hardware.target,
        "connect_mode": hardware.connect,
        "frequency": hardware.swd_khz * 1000,
        "project_dir": str(Path.cwd()),  # pyOCD changes to it
    }
    try:
        return Session(probe, options=SESSION_OPTIONS | options)
    except exceptions.TargetSupportError:
        raise ToolFault(
            f"pyOCD needs a CMSIS pack to flash the {board.chip}. Install it with "
            f"`{_pyocd_command()} pack install {hardware.target}`, and run again."
        ) from None


def _pyocd_command() -> str:
    return shlex.join([sys.executable, "-m", "pyocd"])  # ours, which need not be on the PATH


def _open(session: Session, probe: DebugProbe, board: Board) -> None:
    try:
        session.open()
    except (AssertionError, exceptions.Error) as error:
        if not probe.is_open:  # once it is, an ST-LINK reports even a silent chip as its own error
            raise
        with suppress(exceptions.Error):
            probe.assert_reset(False)
        if isinstance(error, AssertionError):  # how pyOCD's own H7 targets refuse another chip
            raise _wrong_chip(board, f"pyOCD says: {error}") from None
        mode = hardware_of(board).connect
        raise ToolFault(
            f"The probe cannot reach the chip in connect mode '{mode}': {_text(error)}. Check that the chip has "
            "power (the IDD jumper, or the meter) and is not read-protected, or try "
            f"--set hardware.connect={'under-reset' if mode == 'attach' else 'attach'}."
        ) from None


def _identify(chip: SoCTarget, board: Board) -> Identity:
    hardware = hardware_of(board)
    try:
        word = chip.read32(hardware.id_address)
        if not word and hardware.id_clock:
            address, bit = hardware.id_clock
            chip.write32(address, chip.read32(address) | 1 << bit)
            word = chip.read32(hardware.id_address)
    except exceptions.TransferFaultError:
        raise _wrong_chip(board, f"it has no id register at 0x{hardware.id_address:08x}") from None
    if word & hardware.id_mask != hardware.id:
        raise _wrong_chip(board, f"its id is {word & hardware.id_mask:#x}, not {hardware.id:#x}")
    revision = next((name for name, number in hardware.revisions.items() if number == word >> 16), None)
    if hardware.revisions and not revision:
        raise ToolFault(
            f"This {board.chip} is of revision {word >> 16:#06x}, and its bring-up knows only "
            f"{' and '.join(hardware.revisions)}, so nothing was erased. If its errata allow the clock, add "
            f"--set hardware.revisions.mine={word >> 16:#06x}."
        )
    if hardware.dual_bank:
        address, bit = hardware.dual_bank
        if (banks := 1 + (chip.read32(address) >> bit & 1)) != board.flash.banks:
            raise ToolFault(f"This chip's flash is set to {banks} bank(s). Add --set flash.banks={banks}.")
    return Identity(word, revision)


def _check_supply(probe: DebugProbe, board: Board) -> None:
    """One chip id covers boards wired for the LDO and for the SMPS. Selecting the wrong one cuts the core's power."""
    hardware, found = hardware_of(board), probe.associated_board_info
    if (
        hardware.supplied_as
        and not hardware.same_supply
        and (not found or found.name not in hardware.supplied_as)
    ):
        raise ToolFault(
            f"The probe {f'is on a {found.name}' if found else 'does not say which board it is on'}, so nothing "
            f"was erased. The firmware selects the core supply of a {board.title}, and a board wired otherwise "
            "would lose power at every reset. If yours is wired the same, add --set hardware.same_supply=true."
        )


def _wrong_chip(board: Board, evidence: str) -> ToolFault:
    return ToolFault(
        f"The attached chip is not the {board.chip} of {board.name} ({evidence}), so nothing was erased. "
        "Check --board and --probe."
    )


@contextmanager
def _explained(board: Board) -> Iterator[None]:
    try:
        yield
    except (exceptions.Error, OSError) as error:  # libusb's errors are OSErrors
        numbers = {getattr(each, "errno", None) for each in (error, error.__cause__)}
        remedy = "Check its USB cable and the board's supply, and run again."
        if errno.EACCES in numbers:
            remedy = NO_PERMISSION
        elif errno.EBUSY in numbers:
            remedy = "Close the debugger or other program that is using it."
        raise ToolFault(f"The probe of {board.name} failed: {_text(error)}. {remedy}") from None


def _text(error: Exception) -> str:
    return str(error) or type(error).__name__
