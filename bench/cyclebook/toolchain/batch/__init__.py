"""The reference's answers for many samples at once, to the bit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.passes.tables import tabulate_chains
from cyclebook.model.graph import Graph
from cyclebook.model.tensor import Array, Tensor
from cyclebook.toolchain.batch.block import Block, quantising
from cyclebook.toolchain.batch.tile import LANES

BETWEEN_REPORTS = 16 * LANES  # samples
LONGEST_MEMORY = 256  # samples, that a model has to forget within for its recording to run in stretches
SHORTEST_STRETCH = 8  # samples


def run_samples(
    graph: Graph,
    inputs: Sequence[Array],
    wanted: Sequence[Tensor],
    *,
    resets: Array | None = None,
    on_sample: Callable[[int], None] = lambda _: None,
) -> list[Array]:
    """The values of some tensors, a flat row for each sample. `inputs` has an array for each of the model's.

    State lasts from each sample to the next. It is reset before the first, and wherever `resets` is true.
    """
    count, flow = len(inputs[0]), Flow(graph.operations, graph.inputs, list(wanted))
    flow = flow.rewritten(tabulate_chains(flow))
    results = [np.empty((count, each.size), each.dtype) for each in wanted]
    resets = (np.arange(count) == 0) | (False if resets is None else resets)
    batch = _Batch([each.reshape(count, -1) for each in inputs], resets, results, on_sample)
    with np.errstate(all="ignore"):
        if not graph.state or resets.all():
            batch.run_in_order(Block(flow), 0, count)
        elif count < SHORTEST_STRETCH * LANES or not batch.run_in_stretches(Block(flow)):
            block = Block(flow, in_turn=True)
            for first, end in pairwise([*np.flatnonzero(resets), count]):
                block.reset(np.array([0]))
                batch.run_in_order(block, first, end)
    return results


@dataclass(frozen=True)
class _Batch:
    inputs: list[Array]
    resets: Array
    results: list[Array]
    on_sample: Callable[[int], None]

    def run_in_order(self, block: Block, first: int, end: int) -> None:
        for start in range(first, end, LANES):
            if start % BETWEEN_REPORTS < LANES:
                self.on_sample(start)
            self._run(block, slice(start, min(start + LANES, end)))

    def run_in_stretches(self, block: Block) -> bool:
        """Gives each lane a stretch of the samples, and the state that the lane before it ended with last time.

        Most models forget, so after a round or a few each lane ends with the very state that the next began with.
        The results are then exact. False if that does not come about.
        """
        length = -(-len(self.resets) // LANES)
        going_on = np.flatnonzero(~self.resets[::length])
        self._run_round(block, max(length - LONGEST_MEMORY, 0), length)
        for _ in range(-(-LONGEST_MEMORY // length)):
            block.hand_on_state()
            began = block.state(going_on)
            self._run_round(block, 0, length)
            if began == block.state(going_on - 1):
                return True
        return False

    def _run_round(self, block: Block, first: int, length: int) -> None:
        for step in range(first, length):
            if not step * LANES % BETWEEN_REPORTS:
                self.on_sample(step * LANES)
            block.reset(np.flatnonzero(self.resets[step::length]))
            self._run(block, slice(step, None, length))
            block.keep_state()

    def _run(self, block: Block, samples: slice) -> None:
        found = block.run([each[samples] for each in self.inputs])
        for result, rows in zip(self.results, found, strict=True):
            result[samples] = rows


def quantised(x: Array, tensor: Tensor) -> Array:
    """Real values in a tensor's own type, rounded and clipped as its QUANTIZE layer would."""
    output = np.empty(x.shape, tensor.dtype)
    quantising(np.ascontiguousarray(x, np.float32), tensor, output)()
    return output
