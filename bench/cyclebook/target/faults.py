"""Says why firmware stopped. In the user's own code that is bad input; in ours it is a fault of the tool."""

from cyclebook.errors import BadInput, CyclebookError, ToolFault
from cyclebook.toolchain.firmware import Firmware
from cyclebook.toolchain.subject import Subject

UNALIGNED = 1 << 24
# The bits of the CFSR that name a cause: Armv7-M Architecture Reference Manual, B3.2.15.
FAULT_CAUSES = {
    0x0000003B: "a protected address",
    0x00003F00: "a bus error",
    0x00010000: "an undefined instruction",
    0x00060000: "a jump to an invalid address",
    0x00080000: "an instruction for a missing FPU",
    UNALIGNED: "an unaligned access",
    0x02000000: "a division by zero",
}
# The harness's own reasons to stop, which lie in the CFSR's reserved bits: `enum stop` of harness.h.
STOP_SHIFT, STOP_STACK = 26, 1
STOPS = {
    2: "cyclebook_setup returned {detail}, and 0 means success.",
    3: "cyclebook_input({detail}) returned a null pointer.",
    4: "cyclebook_output({detail}) returned a null pointer.",
    5: "it called abort or exit {place}.",
    6: "the assertion on line {detail} failed {place}.",
    7: "the heap has no room for {detail:,} more bytes. Free what is no longer needed, "
    "or choose a larger RAM with --set placement.arena=NAME.",
    8: "it called cyclebook_layer({detail}) {place}, but `layers` in its manifest has no such entry.",
    9: "one inference passed {detail:,} marks, which is the limit. Call cyclebook_layer less often.",
}
RED_ZONE = 1 << 20  # an access so far below the stack is taken for its overflow


def fault(firmware: Firmware, pc: int, lr: int, status: int, layer: int) -> CyclebookError:
    """From the body of a FAULT reply. With a reason to stop, a detail stands in place of `lr`."""
    subject, stop = firmware.subject, status >> STOP_SHIFT
    if stop == STOP_STACK:
        return overran(subject)
    if stop in STOPS:
        detail = lr - (lr >> 31 << 32)
        text = STOPS[stop].format(detail=detail, place=_place(firmware, pc - 2))  # pc is a return address
        return BadInput(f"{subject.name} stopped: {text}")
    cause = next((text for bits, text in FAULT_CAUSES.items() if status & bits), "a hard fault")
    if subject.is_users:
        return BadInput(f"{subject.name} faulted: {cause} {_place(firmware, pc, lr)}.")
    parts = subject.parts
    part = parts[layer] if layer < len(parts) else firmware.part_at(pc) or firmware.part_at(lr)
    where = f"in layer {part.index}, '{part.name}' ({part.op})" if part else "outside the model"
    return ToolFault(f"{subject.name} faulted {where}: {cause} near 0x{pc:08x} of {firmware.elf}.")


def unaligned(firmware: Firmware, pc: int) -> CyclebookError:
    return fault(firmware, pc, 0, UNALIGNED, len(firmware.subject.parts))


def strayed(firmware: Firmware, address: int, pc: int) -> CyclebookError:
    subject = firmware.subject
    if 0 < firmware.sections[".stack"].start - address < RED_ZONE:
        return overran(subject)
    return BadInput(
        f"{subject.name} faulted: a bus error {_place(firmware, pc)}. "
        f"It reached for 0x{address:08x}, where {subject.board.name} has no memory."
    )


def overran(subject: Subject) -> CyclebookError:
    if subject.is_users:
        return BadInput(
            f"{subject.name} overran its stack of {subject.stack_bytes:,} bytes. "
            "Raise stack_bytes in its manifest."
        )
    return ToolFault(f"{subject.name} overran the harness's stack of {subject.stack_bytes:,} bytes.")


def hung(subject: Subject, function: str) -> BadInput:
    return BadInput(
        f"{subject.name} hangs: {function} did not return within {subject.timeout_seconds:g} s. "
        "If it is only slow, raise timeout_seconds in its manifest."
    )


def _place(firmware: Firmware, pc: int, lr: int = 0) -> str:
    here, caller = firmware.names_at(pc), firmware.names_at(lr & ~1)
    function = f"in {here[0]}, " if here else f"after a call from {caller[0]}, " if caller else ""
    return f"{function}near 0x{pc:08x} of {firmware.elf}"
