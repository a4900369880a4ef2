"""Routines that differ only in how they start, as when each sets constants of its own, share the rest."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, OPENING
from cyclebook.model.call import Routine

LEAST_SAVING = 256  # bytes, to be worth a branch in each
FORWARD = re.compile(r"\b\d+f$")


def with_shared_tails(symbols: Mapping[Routine, str]) -> dict[str, Routine]:
    """The code of each symbol, and of some more at which the shared parts begin."""
    users: dict[tuple[str, ...], list[Routine]] = defaultdict(list)
    for routine in symbols:
        users[_tail(routine)].append(routine)
    texts = {symbol: routine for routine, symbol in symbols.items()}
    for tail, routines in users.items():
        if (len(routines) - 1) * INSTRUCTION_BYTES * len(tail) >= LEAST_SAVING:
            name = f"{symbols[routines[0]]}_tail"
            texts[name] = replace(routines[0], summary=f"The rest of {len(routines)} routines", lines=tail)
            for each in routines:
                texts[symbols[each]] = replace(each, lines=(*each.lines[: -len(tail)], f"b.w     {name}"))
    return texts


def _tail(routine: Routine) -> tuple[str, ...]:
    """From its first loop on, in Thumb-2 that has no other way there."""
    lines = routine.lines
    first = next((number for number, line in enumerate(lines) if line.endswith(":")), len(lines))
    is_plain = lines[0] == OPENING and routine.nbytes is None and not any(map(FORWARD.search, lines[:first]))
    return lines[first:] if is_plain else ()
