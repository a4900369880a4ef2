"""Which code each call runs. Calls in a C loop, in a shared function or with a shared routine find theirs cached."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from cyclebook.compiler.program import Program, Step
from cyclebook.compiler.source import Source
from cyclebook.model.call import Call, Routine
from cyclebook.toolchain.layout import CODE_BYTES_PER_CALL, CODE_BYTES_PER_KERNEL, CODE_BYTES_PER_LINE


class Place(NamedTuple):
    """Calls with equal keys run the same C."""

    caller: Hashable
    kernel: Hashable


class Code:
    def __init__(self, program: Program) -> None:
        self._source = Source(program)
        places = [each for step in program.steps for each in self.places(step)]
        kernels = {place.kernel: kernel_bytes(call) for call, place in places}
        callers = {place.caller for _, place in places}
        lines = sum(len(each.lines) for each in self._source.assembly.values())
        self.nbytes = CODE_BYTES_PER_LINE * lines + sum(kernels.values()) + CODE_BYTES_PER_CALL * len(callers)

    def places(self, step: Step) -> Iterator[tuple[Call, Place]]:
        for block in self._source.blocks[step.function]:
            count = len(block.statements)
            for number in range(block.first, block.first + block.trips * count):
                caller = step.function, block.first + (number - block.first) % count
                shared, _ = self._source.shared.get(
                    self._source.bodies[step.function][number].pattern, ("", ())
                )
                yield step.calls[number], Place(caller, shared or (caller, "inlined"))

    def parts_of(self, routine: Routine) -> list[tuple[str, int]]:
        """The name and the lines of its own code, and of any tail that it shares."""
        assembly, names = self._source.assembly, [self._source.routines[routine]]
        if (target := assembly[names[0]].lines[-1].split()[-1]) in assembly:
            names.append(target)
        return [(name, len(assembly[name].lines)) for name in names]


def kernel_bytes(call: Call) -> int:
    """Of its C, roughly. One that only passes its arguments to a routine has next to none."""
    return CODE_BYTES_PER_KERNEL * (call.scheduled < 0.98 * (call.cycles or call.instructions))
