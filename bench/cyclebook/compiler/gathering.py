"""A 1 x 1 convolution whose channels lie in several runs, from which its kernel gathers each pixel."""

from dataclasses import dataclass, replace

import numpy as np

from cyclebook.compiler.kernels import expected_cycles, fastest
from cyclebook.compiler.packing import aligned
from cyclebook.compiler.passes.lanes import MOST_RUNS, Join
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Argument, Call, Part, Scratch
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.strided import Strided
from cyclebook.model.window import Pair, Window

KERNELS = {"conv_dsp": "conv_runs_dsp", "conv_m0": "conv_runs_m0"}
PER_RUN, PER_LEFT_OVER, PER_RUN_ON_M0 = 2, 2, 4  # instructions for each pixel


def can_gather(conv: Convolution) -> bool:
    window = conv.window
    each_pixel = window.taps == 1 and window.size == window.out and not window.is_padded
    return each_pixel and conv.is_plain and conv.groups == conv.input.dtype.itemsize == 1


@dataclass(eq=False)
class FromRuns(Strided):
    join: Join
    conv: Convolution

    @property
    def depths(self) -> Pair:
        return self.conv.depths

    @property
    def pixels(self) -> int:
        return self.join.output.size // self.join.channels

    @property
    def spared_bytes(self) -> int:
        """Those of the join, which only the portable kernel has to build."""
        return self.join.output.nbytes

    @property
    def patch_bytes(self) -> int:
        """What a kernel that gathers takes instead: four pixels, in two bytes a value."""
        return 8 * aligned(self.join.channels)

    def lower(self) -> list[Call]:
        return self._after_copying(self._in_a_column().lower())

    def quickest(self, tuning: Tuning, room: int, shared: bool) -> list[Call]:
        conv = self._in_a_column()
        gathered = conv if tuning.core == "m0plus" else self._by_fours(conv)
        calls = fastest(gathered, tuning, room + self.spared_bytes, shared) or []
        if len(calls) == 1 and calls[0].kernel in KERNELS:
            return [self._gathering(calls[0], tuning)]
        return self._after_copying(fastest(conv, tuning, room, shared) or conv.lower())

    def _in_a_column(self) -> Convolution:
        column = self.pixels, 1
        conv = replace(self.conv, inputs=[self.join.output], window=Window(column, column))
        return conv.writing(self.output, self.writes)

    def _after_copying(self, calls: list[Call]) -> list[Call]:
        """For a kernel that needs the join to be built."""
        place = Part(Scratch(self.join.output.nbytes), 0)
        both = (*self.join.lower(), *calls)
        return [replace(call.redirected({self.join.output: place}), leads={}) for call in both]

    def _by_fours(self, conv: Convolution) -> Convolution:
        """With its inputs in conv_runs_dsp's order: the whole fours of each run, and then what each left over."""
        is_left = np.concatenate([np.arange(run.length) >= run.length // 4 * 4 for run in self.join.runs])
        filters = conv.weights.filters[..., np.argsort(is_left, kind="stable")]
        return replace(conv, weights=replace(conv.weights, filters=filters))

    def _gathering(self, call: Call, tuning: Tuning) -> Call:
        """From a call that would read the join."""
        runs, arguments = self.join.runs, dict[str, Argument]()
        for n, run in enumerate([*runs, *[None] * (MOST_RUNS - len(runs))]):
            arguments[f"run{n}"] = Part(run.source, run.first) if run else None
            arguments[f"length{n}"] = run.length if run else 0
            arguments[f"pitch{n}"] = run.source.size // self.pixels if run else 0
        unwanted = "input", "group_words", "padding"
        arguments |= {role: each for role, each in call.arguments.items() if role not in unwanted}
        on_m0 = tuning.core == "m0plus"
        each = (PER_RUN_ON_M0 if on_m0 else PER_RUN + PER_LEFT_OVER * (run.length % 4) for run in runs)
        more = self.pixels * sum(each)
        cycles = expected_cycles([call], tuning) - call.waits + tuning.cycles(more)
        call = replace(call, kernel=KERNELS[call.kernel], arguments=arguments, leads={})
        return replace(call, instructions=call.instructions + more, cycles=cycles)
