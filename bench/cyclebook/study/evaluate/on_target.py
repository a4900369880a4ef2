"""Measures a candidate on rows of the data, and holds the chip's answers against the host's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cyclebook.board.schema import Board
from cyclebook.errors import WrongOutput
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.tensor import Array
from cyclebook.results.records import RunResult
from cyclebook.study.compile import compile_to_fit, options_for
from cyclebook.study.evaluate.candidate import Candidate, Rows, same_values
from cyclebook.study.job import Given
from cyclebook.study.run import Bench
from cyclebook.toolchain.compilers import Toolchain

Check = int | Literal["all"]


@dataclass(frozen=True)
class Rig:
    bench: Bench
    board: Board
    compiler: Toolchain
    optimize: str
    check: Check  # how many rows run on it

    def measure(self, candidate: Candidate, rows: Rows, outputs: list[Array]) -> RunResult:
        """`outputs` are the host's, for all the rows."""
        graph, chosen = candidate.graph, np.arange(len(rows.data))[rows.schedule.order]
        count = len(chosen) if self.check == "all" else min(self.check, len(chosen))
        # A row of a recording needs all those before it.
        places = np.linspace(0, (count if candidate.state == "kept" else len(chosen)) - 1, count).astype(int)
        chosen, resets = chosen[places], rows.schedule.resets
        given = Given(
            [[x[row] for x in rows.inputs] for row in chosen],
            resets=frozenset(() if resets is None else np.flatnonzero(resets[places]).tolist()),
        )
        program = compile_to_fit(graph, self.board, options_for(graph, self.optimize))
        result = self.bench.measure(program, self.compiler, given)
        if isinstance(graph, ClassicalGraph) and graph.labels is not None:
            outputs = [graph.labels[outputs[0]], *outputs[1:]]
        for sample, row in enumerate(chosen):
            pairs = zip(outputs, result.outputs, strict=True)
            if not all(same_values(ours[row], theirs[sample]) for ours, theirs in pairs):
                raise WrongOutput(
                    f"{graph.name}: the target and this computer differ on row {row} of {rows.data.name}, so its "
                    "accuracy cannot be trusted. Please report this with the model."
                )
        return result
