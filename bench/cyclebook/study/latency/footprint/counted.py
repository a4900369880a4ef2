"""The bytes that can be known with no build: those of the constants, and of the generated routines."""

import re
from functools import lru_cache

from cyclebook.compiler.source import Source
from cyclebook.model.call import Routine

Lines = tuple[str, ...]

ROUTINE_ALIGNMENT, WORD = 16, 4
SHORT_BRANCH = 256  # bytes back
LOW, ANY = r"r[0-7]", r"(?:r\d+|lr|sp)"
# What the assembler gives 16 bits in Thumb-2, with the largest immediate and its step (ARMv7-M manual, A5.2).
NARROW = {
    rf"it[te]* \w+|b(?:eq|ne|lt|le|gt|ge|hi|hs|lo|ls|mi|pl)? \w+|cbn?z .*|(?:bl?x|(?:mov\w*|cmp) {ANY},) {ANY}": (
        0,
        1,
    ),
    rf"add ({ANY}), (?:\1, {ANY}|{ANY}, \1)|[su]xt[bh] {LOW}, {LOW}|(?:add|sub)s {LOW}, {LOW}, {LOW}": (0, 1),
    rf"(?:ldr|str)s?[bh]? {LOW}, \[{LOW}, {LOW}\]": (0, 1),
    rf"(?:(?:cmp|movs|mov(?:lt|gt|le|ge)) {LOW}|(?:add|sub)s ({LOW}), \1), #(?P<number>\d+)": (255, 1),
    rf"(?:ldr|str) {LOW}, \[{LOW}, #(?P<number>\d+)\]": (124, 4),
    rf"(?:ldr|str)h {LOW}, \[{LOW}, #(?P<number>\d+)\]": (62, 2),
    rf"(?:ldr|str)b {LOW}, \[{LOW}, #(?P<number>\d+)\]": (31, 1),
    rf"(?:(?:ldr|str) {LOW}, \[sp|add {LOW}, sp), #(?P<number>\d+)\]?": (1020, 4),
    r"(?:add|sub) sp, sp, #(?P<number>\d+)": (508, 4),
}
_NARROW = [(re.compile(pattern), *limits) for pattern, limits in NARROW.items()]


def weight_bytes(source: Source) -> int:
    return sum(_padded(each.array.nbytes, WORD) for each in source.constants.values())


def routine_bytes(routine: Routine, has_thumb2: bool) -> int:
    """With its padding."""
    count = _thumb2_bytes if has_thumb2 else _thumb1_bytes
    return _padded(count(routine.lines), ROUTINE_ALIGNMENT)


def routine_stack_bytes(routine: Routine) -> int:
    pushes = (line for line in routine.lines[:12] if line.startswith("push"))
    return routine.stack_bytes + WORD * sum(map(registers_in, pushes))


def registers_in(text: str) -> int:
    """Of a list such as {r4-r11, lr}."""
    return 1 + text.count(",") + sum(int(b) - int(a) for a, b in re.findall(r"(\d+)-[a-z](\d+)", text))


def _padded(nbytes: int, alignment: int) -> int:
    return nbytes + -nbytes % alignment


def _thumb1_bytes(lines: Lines) -> int:
    instructions = [line for line in lines if not line.startswith("/*") and not line.endswith(":")]
    return sum(4 if line.startswith(("bl ", ".word")) else 2 for line in instructions)


def _thumb2_bytes(lines: Lines) -> int:
    nbytes, labels = 0, dict[str, int]()
    for line in lines:
        if line.endswith(":"):
            labels[f"{line[:-1]}b"] = nbytes
        elif not line.startswith("/*"):
            is_far = line[0] == "b" and nbytes + 4 - labels.get(line.split()[-1], nbytes) > SHORT_BRANCH
            nbytes += 4 if is_far else _width(line)
    return nbytes


@lru_cache(1 << 16)
def _width(line: str) -> int:
    text = " ".join(line.split())
    for pattern, largest, step in _NARROW:
        if found := pattern.fullmatch(text):
            number = int(found.groupdict().get("number", 0))
            return 2 if number <= largest and number % step == 0 else 4
    return 4
