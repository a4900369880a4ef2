"""A program's C functions, and the traits of each statement that decide how much code the compiler makes of it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from cyclebook.compiler.program import Program
from cyclebook.compiler.source import Source, Statement
from cyclebook.model.call import Call, Params
from cyclebook.study.latency.calls import routines_of, run_lengths, sides_of
from cyclebook.study.latency.counts import coverage
from cyclebook.study.latency.footprint.counted import routine_stack_bytes

Traits = dict[str, int]

# Parameters whose value changes the code only by being zero or not.
VALUES = "multiplier", "shift", "zero", "scale", "factor", "offset", "from", "to", "_pitch", "pivot"
LOOPS = (
    *("count", "classes", "rows", "columns", "depth", "first", "middle", "second"),
    *("channels", "pixels", "tile", "row_values", "batches"),
)
PLACE_TRAITS = "statements", "farthest", "apart", "shared"
# The compiler unrolls a loop whole if that stays within some size. These are in words that are loaded and stored.
UNROLL_LIMITS, LOOP_SIZE, LONGEST_RUN = (18, 26, 40, 80), 2, 8
CALLER_BYTES, CALL_BYTES, ADDRESS_BYTES, CONSTANT_BYTES = 8, 4, 3, 9


class Stretch(NamedTuple):
    """The code of a kernel that is inlined."""

    kernel: str
    traits: Traits
    routine_stack: int  # of the deepest routine that it calls

    @property
    def form(self) -> Hashable:
        """Stretches of one form differ only in where they lie, and so come out alike."""
        return self.kernel, *(value for name, value in self.traits.items() if name not in PLACE_TRAITS)


@dataclass
class Function:
    stretches: list[Stretch] = field(default_factory=list)
    callees: list[str] = field(default_factory=list)  # others of the model's functions
    addresses: int = 0  # that it passes to them
    constants: int = 0  # those of them that are not in the arena, and so take longer code
    ends_in_call: bool = False

    @property
    def calling_bytes(self) -> int:
        calls = len(self.callees)
        passing = ADDRESS_BYTES * self.addresses + CONSTANT_BYTES * self.constants
        return calls and CALLER_BYTES + CALL_BYTES * calls + passing

    def calling_frame(self, has_thumb2: bool) -> int:
        """A long run of calls keeps addresses on the stack, the sooner with Thumb-1's few registers."""
        return 8 * bool(self.callees) + 8 * (min(self.addresses, 88) // (22 if has_thumb2 else 8))


Functions = dict[str, Function]


def functions_of(program: Program, source: Source) -> Functions:
    """By name, each after those that it calls. The last runs an inference."""
    functions, setting = Functions(), {"for size": int(program.goal == "size")}
    bodies = {f"{program.name}_reset": (program.reset, source.reset)} if program.reset else {}
    bodies |= {step.function: (step.calls, source.bodies[step.function]) for step in program.steps}
    for name, (calls, statements) in bodies.items():
        function = Function()
        written = (block.first + n for block in source.blocks[name] for n in range(len(block.statements)))
        for call, statement in ((calls[n], statements[n]) for n in written):
            shared, places = source.shared.get(statement.pattern, (None, []))
            traits = setting | ({"shared": 1} if shared else _place_traits(statement, len(calls)))
            function.ends_in_call = bool(shared)
            if not shared:
                function.stretches.append(_inlined(call, traits))
                continue
            if shared not in functions:
                functions[shared] = Function([_inlined(call, traits)])
            function.callees.append(shared)
            function.addresses += len(places)
            function.constants += len(places) - len(statement.places)
        functions[name] = function
    return functions | {f"{program.name}_invoke": Function(callees=list(bodies), ends_in_call=True)}


def _place_traits(statement: Statement, statements: int) -> Traits:
    """An address near the arena's start, or near another, takes fewer instructions."""
    offsets = statement.offsets or [0]
    return {"statements": statements, "farthest": max(offsets), "apart": abs(offsets[-1] - offsets[0])}


def _inlined(call: Call, traits: Traits) -> Stretch:
    stack = max(map(routine_stack_bytes, routines_of(call)), default=0)
    return Stretch(call.kernel, traits | _traits(call), stack)


def _traits(call: Call) -> Traits:
    p = call.params
    traits = {role: a if isinstance(a, int) else int(a is not None) for role, a in call.arguments.items()}
    for name, value in p.items():
        if isinstance(value, float):  # a limit that is its type's own takes no code
            traits[name] = int(0 < abs(value) < 127) + 2 * (value == 0)
        else:
            traits[name] = int(value != 0 if name.endswith(VALUES) or "step" in name else value)
    loops = {name: int(value) for name, value in p.items() if name.rstrip("01234") in LOOPS}
    if "kernel_h" in p:
        more, loops = _window_traits(p)
        traits |= more
        loops |= {"pitch": int(p["pitch"])} if "pitch" in p else {}
    elif "run" in p:
        loops = {"units": int(p["run"] // p.get("unit", 1))} | loops
    for name, trips in loops.items():
        traits |= _loop_traits(name, trips)
    turns = [trips for trips in loops.values() if trips > 1]
    traits |= _unrolled("turns", 1, 1, *turns)
    return traits | {"loops": len(turns)} | {f"inner {n}": math.prod(turns[:n]) for n in (1, 2, 3)}


def _unrolled(name: str, body: int, seen: int, *loops: int) -> Traits:
    """A body's size, times the copies of it that the compiler makes. It goes by a size that it has `seen`."""
    traits = Traits()
    for most in UNROLL_LIMITS:
        size, copies = seen + LOOP_SIZE, 1
        for trips in (each for each in loops if each > 1):  # from the innermost
            size, copies = (size * trips, copies * trips) if size * trips <= most else (size + 1, copies)
        traits[f"{name} within {most}"] = body * copies
    return traits


def _loop_traits(name: str, trips: int) -> Traits:
    """The compiler unrolls a short loop whole, and a longer one by a number that divides it."""
    divisors = [n for n in range(1, 33) if trips % n == 0]
    traits = {f"{name} by {most}": max(n for n in divisors if n <= most) for most in (4, 8, 32)}
    return traits | {name: trips, f"{name} % 4": trips % 4, f"{name} % 8": trips % 8}


def _window_traits(p: Params) -> tuple[Traits, Traits]:
    """Those of its shape, and the trips of its loops."""
    rows, columns = sides_of(p)
    inputs, channels = (int(p.get(key) or p["channels"]) for key in ("in_channels", "out_channels"))
    depth, taps = inputs // int(p.get("groups", inputs)), rows.kernel * columns.kernel
    pixels, inside = rows.out * columns.out, coverage(rows)[0] * coverage(columns)[0]
    run = depth * (columns.kernel if columns.dilation == 1 else 1)
    words = run // 4 if run < 64 else 8 + run // 4 % 8  # that are gathered in straight code
    paths = (inside > 0) + (inside < pixels)
    # The float kernel has code for three pixels and for one, and each again for the channels left over.
    lanes = (8 * (channels >= 8) + channels % 8) * (1 + 3 * (coverage(columns)[0] > 2))
    shape = {
        "taps": taps,
        "window": taps * depth,
        "pixels": pixels,
        "inside": inside,
        "edge": pixels - inside,
    }
    shape |= {"pixel work": taps * depth * channels, "row work": taps * depth * channels * columns.out}
    shape |= {"gathered": words * min(rows.kernel, 3) * paths, "lanes": lanes, "lane taps": lanes * taps}
    blocks = columns.out // int(p.get("pooled_w", 1))
    shape["left over"] = sum(length % 4 for length in run_lengths(p))
    loops = blocks, rows.out, int(p.get("batches", 1))
    seen = (run // 4 if run // 4 <= LONGEST_RUN else LOOP_SIZE) + 2 * (run % 4)
    shape |= _unrolled("gathered", shape["gathered"] + 3, seen * min(rows.kernel, 3) * paths, *loops)
    shape |= _unrolled("taps", taps * paths, taps * paths, *loops)
    return shape, {"depth": depth, "run": run, "outputs": channels, "blocks": blocks, "down": rows.out}
