"""Holds each load and store of a run on the `fast` target against the memory that its layer's calls were given."""

import re
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from cyclebook.compiler.emit import emit_library
from cyclebook.compiler.packing import aligned
from cyclebook.compiler.program import constant_of
from cyclebook.compiler.source import Source
from cyclebook.model.call import CodeCopy, Part, Scratch
from cyclebook.model.tensor import Tensor
from cyclebook.target.chip import Chip
from cyclebook.timing.trace import BLOCK_OF_INSTRUCTIONS, STORE
from cyclebook.toolchain import firmware

GAP = 16  # values after each constant, so that a read past it does not land in the next
MPU_CONTROL = range(0xE000ED94, 0xE000ED98)  # which stage_code.h asks


@contextmanager
def watching():
    """Gives a dict that fills with the first stray access of each layer, in any model built and run meanwhile."""
    strays, programs, watches, price = {}, [], {}, Chip.price

    def with_gaps(program):
        programs.append(program)
        files, name = emit_library(program), f"{program.name}_weights.c"
        if name in files:
            files[name] = re.sub(r"\[(\d+)\]", rf"[\1 + {GAP}]", files[name])
        return files

    def watched(chip, trace):
        if chip.firmware not in watches:
            watches[chip.firmware] = Watch(programs[-1], chip.firmware)
        for function, stray in watches[chip.firmware].strays(trace):
            strays.setdefault(function, stray)
        price(chip, trace)

    with patch.object(firmware, "emit_library", with_gaps), patch.object(Chip, "price", watched):
        yield strays


class Watch:
    def __init__(self, program, built):
        self.program, self.built, self.constants = program, built, Source(program).constants
        self.arena = built.symbols[f"{program.name}_arena"]
        self.steps = {built.symbols[step.function].start: step for step in program.steps}
        others = [built.symbols.get(f"{program.name}_{name}") for name in ("invoke", "reset")]
        self.entries = [*self.steps, *(each.start for each in others if each)]
        # Anyone may use the stack, and read the code and the tables and parameters that the compiler placed.
        self.theirs = [
            built.symbols[each.name] for each in self.constants.values() if each.name in built.symbols
        ]
        self.step, self.pc = None, 0

    def strays(self, trace):
        address, kind = trace[:, 0].astype(np.int64), trace[:, 1] & 3
        is_block = kind <= BLOCK_OF_INSTRUCTIONS
        pc = np.r_[self.pc, address[is_block]][np.cumsum(is_block)]
        ours = ~is_block & ~within(pc, 1, [self.built.sections[".harness"]])
        entries = np.flatnonzero(is_block & np.isin(address, self.entries))
        for start, stop in zip([0, *entries], [*entries, len(trace)], strict=True):
            if start in entries and start < stop:
                self.step = self.steps.get(address[start])
            at = start + np.flatnonzero(ours[start:stop])
            if self.step and len(at):
                size, stores = trace[at, 1] >> 2, kind[at] == STORE
                for n in np.flatnonzero(~self.allowed(address[at], size, stores))[:1]:
                    yield self.step.function, self.describe(address[at[n]], size[n], stores[n], pc[at[n]])
        self.pc = pc[-1] if len(pc) else self.pc

    def allowed(self, address, size, stores):
        sections, calls = self.built.sections, [c for call in self.step.calls for c in call.with_callbacks]
        writable, readable = [sections[".stack"]], [sections[".model_code"], MPU_CONTROL]
        for call in calls:
            for argument in call.arguments.values():
                readable += self.constant(argument) + self.buffers(argument, call.overread)
                writable += self.buffers(argument, 0)
        is_the_compilers = within(address, size, [sections[".model_weights"]]) & ~within(
            address, 1, self.theirs
        )
        return within(address, size, writable) | ~stores & (
            within(address, size, readable) | is_the_compilers
        )

    def constant(self, argument):
        if (array := constant_of(argument)) is None:
            return []
        extent = self.built.symbols.get(self.constants[array.dtype.str, array.tobytes()].name)
        return [extent[: array.nbytes]] if extent else []

    def buffers(self, argument, more):
        """Those that are alive where an argument points, since it may be a part of one, in whole words."""
        part = argument.place if isinstance(argument, CodeCopy) else argument
        part = Part(part, 0) if isinstance(part, Tensor | Scratch) else part
        if not isinstance(part, Part) or constant_of(part.buffer) is not None:
            return []
        plan = self.program.plan
        return [
            self.arena[plan.offsets[buffer] :][: aligned(life.nbytes) + more]
            for buffer, life in plan.lives.items()
            if 0 <= plan.offsets[part.buffer] - plan.offsets[buffer] < life.nbytes
            and (life.first <= self.step.index <= life.last or buffer is part.buffer)
        ]

    def describe(self, address, size, stores, pc):
        name, extent = max(
            (
                (name, extent)
                for name, extent in self.built.symbols.items()
                if extent and extent.start <= address
            ),
            key=lambda each: each[1].start,
        )
        return (
            f"{self.step.kernel} {'stores' if stores else 'loads'} {size} bytes at {name} + {address - extent.start},"
            f" in {self.built.names_at(pc)}"
        )


def within(address, size, extents):
    found = np.zeros(len(address), bool)
    for extent in set(extents):
        found |= (address >= extent.start) & (address + size <= extent.stop)
    return found
