"""Orders straight-line code for one core's pipeline, so that each kernel is written once for all cores."""

from dataclasses import dataclass
from enum import Enum, auto

from cyclebook.board.schema import Core


class Unit(Enum):
    ALU = auto()
    LOAD = auto()
    STORE = auto()
    MULTIPLY = auto()
    SIMD = auto()  # packing and extending
    SATURATE = auto()
    FLOAT = auto()


@dataclass(frozen=True, eq=False)
class Instruction:
    text: str
    unit: Unit
    writes: tuple[str, ...]
    reads: tuple[str, ...]
    shifted: tuple[str, ...] = ()  # what it takes through the shifter
    accumulator: str | None = None
    narrow: bool = False  # a load of less than a word
    from_flash: bool = False
    floating: bool = False  # it names a register of the FPU
    words: int = 1  # that it moves, which only a Cortex-M4 is given more of


def schedule(block: list[Instruction], core: Core) -> tuple[list[Instruction], int]:
    """List scheduling: each cycle, issue what is ready and has the longest chain of work behind it.

    Also gives the cycles that this simple picture of the pipeline expects.
    """
    followers = _dependencies(block, core)
    chain: dict[Instruction, int] = {}
    waiting_on = dict.fromkeys(block, 0)
    for instruction in reversed(block):
        chain[instruction] = max((delay + chain[later] for later, delay in followers[instruction]), default=0)
        for later, _ in followers[instruction]:
            waiting_on[later] += 1

    earliest = dict.fromkeys(block, 0)
    unblocked = [instruction for instruction in block if not waiting_on[instruction]]
    ordered: list[Instruction] = []
    cycle, partner = 0, None
    while unblocked:
        ready = [
            each for each in unblocked if earliest[each] <= cycle and (not partner or _pairs(partner, each))
        ]
        if not ready:
            cycle, partner = cycle + 1, None
            continue
        previous = ordered[-1] if ordered else None
        chosen = ready[0]
        if len(ready) > 1:
            chosen = max(ready, key=lambda each: (_suits(each, previous, core), chain[each]))
        unblocked.remove(chosen)
        ordered.append(chosen)
        for later, delay in followers[chosen]:
            earliest[later] = max(earliest[later], cycle + delay)
            waiting_on[later] -= 1
            if not waiting_on[later]:
                unblocked.append(later)
        if core == "m7" and not partner:
            partner = chosen
        else:
            cycle, partner = cycle + (_cycles_on_m4(previous, chosen) if core == "m4" else 1), None
    return ordered, cycle + bool(partner)


def _dependencies(block: list[Instruction], core: Core) -> dict[Instruction, list[tuple[Instruction, int]]]:
    """For each instruction, those that must follow it, and by how many cycles."""
    followers: dict[Instruction, list[tuple[Instruction, int]]] = {instruction: [] for instruction in block}
    writer: dict[str, Instruction] = {}
    users: dict[str, list[Instruction]] = {}
    for instruction in block:
        for register in instruction.reads:
            if source := writer.get(register):
                followers[source].append((instruction, _latency(source, instruction, register, core)))
        gap = 2 * (core == "m4" and instruction.unit == Unit.LOAD)  # after a store, which would make it wait
        for register in instruction.writes:
            for user in users.pop(register, ()):
                followers[user].append((instruction, gap if gap and user.unit == Unit.STORE else 0))
            writer[register] = instruction
        for register in dict.fromkeys((*instruction.reads, *instruction.writes)):
            users.setdefault(register, []).append(instruction)
    return followers


def _latency(source: Instruction, user: Instruction, register: str, core: Core) -> int:
    is_address = user.unit in (Unit.LOAD, Unit.STORE) and register == user.reads[-1]
    if source.unit == Unit.FLOAT:
        return 2 if core != "m7" else 4 if register == user.accumulator or not source.accumulator else 6
    if source.floating:
        return 1 + (core == "m7")
    if source.unit == Unit.LOAD and register in source.reads and register != source.writes[0]:
        return 1  # a base that was written back
    if core == "m4":
        return 1 + is_address
    if not is_address and (
        user.unit == Unit.STORE or (register == user.accumulator and user.reads.count(register) == 1)
    ):
        return int(core == "m33" or user.unit != Unit.STORE)
    slow = source.unit in (Unit.MULTIPLY, Unit.SATURATE)
    if core == "m33":
        return 2 if slow or source.shifted or source.unit == Unit.LOAD else 1
    early = is_address or register in user.shifted or user.unit == Unit.SATURATE
    half_late = source.unit == Unit.LOAD and not source.narrow and user.unit == Unit.MULTIPLY
    return 1 + (slow or source.narrow) + (early or half_late)


def _pairs(older: Instruction, younger: Instruction) -> bool:
    """Whether the Cortex-M7 issues the two in one cycle."""
    units = {older.unit, younger.unit}
    clash = units in ({Unit.MULTIPLY}, {Unit.STORE}, {Unit.MULTIPLY, Unit.STORE})
    clash |= older.floating and younger.floating
    both_shift = (older.shifted or older.unit == Unit.SATURATE) and younger.shifted
    return not (clash or younger.unit in (Unit.SIMD, Unit.SATURATE) or both_shift)


def _overlaps(previous: Instruction | None, load: Instruction) -> bool:
    """On the Cortex-M4 a load is a cycle cheaper after another from the same memory."""
    if previous is None or previous.unit != Unit.LOAD:
        return False
    return previous.from_flash == load.from_flash and previous.words == load.words == 1


def _cycles_on_m4(previous: Instruction | None, instruction: Instruction) -> int:
    if instruction.unit != Unit.LOAD:
        return instruction.words + (instruction.words > 1)
    after_store = previous is not None and previous.unit == Unit.STORE
    return instruction.words + (not _overlaps(previous, instruction)) + after_store


def _suits(instruction: Instruction, previous: Instruction | None, core: Core) -> int:
    if core == "m7":
        return instruction.unit in (Unit.SIMD, Unit.SATURATE)  # these can only open a cycle
    if core != "m4":
        return 0
    # Save loads up and then do them all. A store is free after a load, and makes the next load wait.
    after_load = previous is not None and previous.unit == Unit.LOAD and previous.words == 1
    if instruction.unit == Unit.LOAD:
        return 3 if _overlaps(previous, instruction) else -1
    return 2 if instruction.unit == Unit.STORE and after_load else 1 if instruction.unit == Unit.STORE else 0
