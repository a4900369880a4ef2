"""The host's side of a streamed model: the windowed model as its reference, and windows cut into hops."""

from collections.abc import Sequence

import numpy as np

from cyclebook.compiler.program import Program
from cyclebook.errors import BadInput
from cyclebook.model.tensor import Array
from cyclebook.results.records import RunResult, StreamCost
from cyclebook.study.samples import Sample
from cyclebook.toolchain.host import Reference, Values


class SlidingReference(Reference):
    """Takes a hop at a time, and runs the model as read on the whole of the latest window."""

    def reset(self) -> None:
        super().reset()
        (x,) = self.graph.inputs
        self._window = np.full(x.size, x.zero_point, x.dtype)

    def run(self, inputs: Sequence[Array]) -> Values:
        (hop,) = inputs
        self._window = np.concatenate([self._window[hop.size :], hop.ravel()])
        return super().run([self._window])


def hops_of(program: Program, windows: list[Sample]) -> list[Sample]:
    """The hops that give these windows, each one hop on from the last, after those that fill the first."""
    (hop,), rows = program.inputs, np.stack([window.ravel() for (window,) in windows])
    slid = (rows[1:, : -hop.size] == rows[:-1, hop.size :]).all(axis=1)
    if not slid.all():
        raise BadInput(
            f"Sample {slid.argmin() + 1} is not the one before it moved on by a hop. Give windows of one "
            f"recording, a hop apart, or give just the hops, each of shape {hop.sample_shape}."
        )
    silence = np.full(-rows.shape[1] % hop.size, hop.zero_point, hop.dtype)
    recording = np.concatenate([silence, rows[0], rows[1:, -hop.size :].ravel()])
    return [[each] for each in recording.reshape(-1, *hop.sample_shape)]


def stream_cost(
    program: Program, result: RunResult, window_cycles: int | None, sample_rate: float | None
) -> StreamCost:
    stream = program.stream
    assert stream
    return StreamCost(
        hop=stream.hop,
        window=stream.window,
        state_bytes=program.plan.state_bytes,
        stopped_at=None if stream.stopped_at is None else program.graph.layers[stream.stopped_at].name,
        hop_to_go_on=stream.hop_to_go_on,
        window_cycles=window_cycles,
        saving=window_cycles and window_cycles / result.cycles,
        load=sample_rate and result.latency_us / 1e6 * sample_rate / stream.hop,
    )
