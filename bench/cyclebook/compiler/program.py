"""A model compiled for one board: the kernel calls of each layer, and a place for each buffer."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from cyclebook.board.schema import Board
from cyclebook.compiler.hot_code import stage_code
from cyclebook.compiler.memory_plan import MemoryPlan
from cyclebook.compiler.passes import simplify
from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.patches import Patches, in_patches, with_bands
from cyclebook.compiler.planning import planned
from cyclebook.compiler.ring import HEADER_BYTES, Ring
from cyclebook.compiler.streaming import Stream, Values, stream
from cyclebook.compiler.tuning import Goal, Tuning
from cyclebook.model.call import Argument, Call, Routine
from cyclebook.model.graph import Graph, Layer, Operation, state_of
from cyclebook.model.operators.rearrange import Piece, Rearrange, Region
from cyclebook.model.tensor import Array, Tensor, constant


@dataclass(frozen=True, eq=False)
class Step:
    """A layer that has code of its own."""

    index: int  # of the layer in the graph
    layer: Layer
    calls: list[Call]
    function: str
    target: Tensor | None  # the last activation that it writes
    completes: bool  # or later layers write other channels of it

    @property
    def result(self) -> Tensor | None:
        """What it is checked by."""
        return self.target if self.completes else None

    @property
    def kernel(self) -> str:
        """The one that does most of the work."""
        busiest = max(self.calls, key=lambda call: call.instructions)
        return busiest.label or busiest.kernel

    @property
    def instructions(self) -> int:
        return sum(call.instructions for call in self.calls)


@dataclass(frozen=True, eq=False)
class Program:
    name: str  # the prefix of every symbol and file
    graph: Graph  # as read
    board: Board
    goal: Goal
    inputs: list[Tensor]
    outputs: list[Tensor]
    steps: list[Step]
    reset: list[Call]  # none, unless there is state
    plan: MemoryPlan
    stream: Stream | None
    patches: Patches | None

    @property
    def instructions(self) -> int:
        """A rough count for one inference."""
        return sum(step.instructions for step in self.steps)

    @property
    def calls(self) -> list[Call]:
        return [*self.reset, *(call for step in self.steps for call in step.calls)]

    @property
    def routines(self) -> list[Routine]:
        arguments = (argument for call in self.calls for argument in call.arguments.values())
        return list(dict.fromkeys(argument for argument in arguments if isinstance(argument, Routine)))

    @property
    def extra_stack_bytes(self) -> int:
        return max((routine.stack_bytes for routine in self.routines), default=0)


@dataclass(frozen=True)
class Streaming:
    hop: int
    run: Callable[[list[Array]], Values]  # the model as read, which tells what silence leaves in the rings


@dataclass(frozen=True)
class Options:
    name: str | None = None  # the prefix of every symbol and file, if not the model's
    goal: Goal = "speed"
    streaming: Streaming | None = None
    keep_channels: bool = False  # even those that no input can change
    arena_bytes: int | None = None  # to get under by running layers a patch at a time


def compile_graph(graph: Graph, board: Board, options: Options | None = None) -> Program:
    options = options or Options()
    name, flow, streamed = _prefix(options.name or graph.name), simplify(graph, options.keep_channels), None
    if options.streaming:
        flow, streamed = stream(graph, flow, options.streaming.hop, options.streaming.run)
    # Kernels are chosen one by one, so the frugal ones do not always make the smaller whole.
    goals: tuple[Goal, ...] = ("speed", "memory") if options.goal == "memory" else (options.goal,)
    ways = [(planned(flow, Tuning.of(board, goal)), None) for goal in goals]
    patched, patches = in_patches(flow, options.arena_bytes) if options.goal == "memory" else (flow, None)
    more = [(planned(patched, Tuning.of(board, "memory")), patches)] if patches else []
    (flow, calls, plan), patches = min([*ways, *more], key=lambda way: way[0].memory.arena_bytes)
    patches = with_bands(patches, flow) if options.goal == "memory" else None
    calls, plan = stage_code(calls, plan, Tuning.of(board, options.goal))
    steps = []
    for index, group in itertools.groupby(
        (each for each in flow.operations if calls[each]), lambda each: each.layer
    ):
        operations, layer = list(group), graph.layers[index]
        function = f"{name}_layer{index}_{_identifier(layer.name)}"
        steps.append(
            Step(
                index,
                layer,
                [c for each in operations for c in calls[each]],
                function,
                *_target(flow, operations),
            )
        )
    reset = [call for tensor in state_of(flow.operations) for call in _filling(tensor).lower()]
    return Program(
        name, graph, board, options.goal, flow.inputs, flow.outputs, steps, reset, plan, streamed, patches
    )


def constant_bytes(calls: Iterable[Call]) -> int:
    arrays = {
        id(array): array
        for call in calls
        for a in call.arguments.values()
        if (array := constant_of(a)) is not None
    }
    return sum(len(data) for data in {array.tobytes() for array in arrays.values()})


def constant_of(argument: Argument) -> Array | None:
    if isinstance(argument, Tensor):
        return argument.data
    return argument if isinstance(argument, np.ndarray) else None


def _target(flow: Flow, operations: list[Operation]) -> tuple[Tensor | None, bool]:
    """Only writes to state can follow it, and they leave the activations alone."""
    last = next((each for each in reversed(operations) if not each.output.is_state), None)
    return (last.output, flow.maker[last.output] is last) if last else (None, False)


def _filling(state: Tensor) -> Rearrange:
    assert state.initial is not None
    pattern = state.initial[:1] if len(np.unique(state.initial)) == 1 else state.initial
    header = HEADER_BYTES if isinstance(state, Ring) else 0
    shape = (state.size - header) // pattern.size, pattern.size
    pieces = [
        Piece(0, Region(shape, (0, 1)), Region.of(shape, header)),
        Piece(1, Region.of((header,)), Region.of((header,))),
    ]
    return Rearrange([constant(pattern), constant(np.zeros(header, state.dtype))], state, pieces)


def _identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[a-z0-9]+", plain.lower()))[:48]


def _prefix(text: str) -> str:
    name = _identifier(text)
    # Keeps clear of the kernels' and the harness's names, and of C's own headers.
    taken = re.fullmatch(
        r"(cb|harness|board)(_.*)?|std(int|bool|def|io|lib)|string|math|time|signal|float", name
    )
    return f"model_{name}".rstrip("_") if taken or not name[:1].isalpha() else name
