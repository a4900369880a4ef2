"""Leaves a join unbuilt where only a 1 x 1 convolution reads it, whose kernel gathers each pixel anyway."""

from dataclasses import dataclass, replace

import numpy as np

from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.compiler.passes.lanes import Join
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call, Part, Scratch
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.window import Window

MOST_RUNS = 8  # as in conv_runs_dsp.h


@dataclass(eq=False)
class FromRuns(Operation):
    join: Join
    conv: Convolution

    def lower(self) -> list[Call]:
        return self.after_copying(self.conv.lower())

    def after_copying(self, calls: list[Call]) -> list[Call]:
        """For a kernel that needs the join to be built."""
        place = Part(Scratch(self.join.output.nbytes), 0)
        both = (*self.join.lower(), *calls)
        return [replace(call.redirected({self.join.output: place}), leads={}) for call in both]

    @property
    def as_gathered(self) -> Convolution:
        """With its inputs in the kernel's order: the whole fours of each run, and then what each left over."""
        runs, weights = self.join.runs, self.conv.weights
        is_left = np.concatenate([np.arange(run.length) >= run.length // 4 * 4 for run in runs])
        filters = weights.filters[..., np.argsort(is_left, kind="stable")]
        return replace(self.conv, weights=replace(weights, filters=filters))

    def gathering(self, call: Call, tuning: Tuning) -> Call:
        """From a call of conv_dsp for `as_gathered`."""
        runs, pixels = self.join.runs, self.conv.window.out_pixels
        params, sources = dict(call.params), dict[str, Part | None]()
        for n, run in enumerate([*runs, *[None] * (MOST_RUNS - len(runs))]):
            params |= {
                f"length{n}": run.length if run else 0,
                f"pitch{n}": run.source.size // pixels if run else 0,
            }
            sources[f"run{n}"] = Part(run.source, run.first) if run else None
        arguments = {
            role: each for role, each in call.arguments.items() if role not in ("input", "group_words")
        }
        more = pixels * sum(2 + 2 * (run.length % 4) for run in runs)
        call = replace(call, kernel="conv_runs_dsp", params=params, arguments=sources | arguments, leads={})
        return replace(
            call, instructions=call.instructions + more, cycles=(call.cycles or 0) + tuning.cycles(more)
        )


def gather_runs(flow: Flow) -> Changes:
    changes: dict[Operation, Operation | None] = {}
    for join in (each for each in flow.operations if isinstance(each, Join)):
        conv = flow.only_reader(join.output)
        if 1 < len(join.runs) <= MOST_RUNS and isinstance(conv, Convolution) and _suits(conv, join):
            pixels = join.output.size // join.channels, 1
            in_a_column = replace(conv, inputs=[join.output], window=Window(pixels, pixels))
            changes[conv] = FromRuns(
                list(dict.fromkeys(join.inputs)), conv.output, join, in_a_column, layer=conv.layer
            )
    return changes


def _suits(conv: Convolution, join: Join) -> bool:
    window, x = conv.window, conv.input
    each_pixel = window.taps == 1 and window.size == window.out and not window.is_padded and conv.is_plain
    is_alike = (x.dtype.itemsize, x.zero_point) == (1, join.output.zero_point)
    return each_pixel and is_alike and conv.groups == 1 and conv.in_channels == join.channels
