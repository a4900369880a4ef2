"""Networks that are built and never run. The C compiler's choices are erratic, and take many layers to learn.

Each is a bundle of unconnected layers, so that every one has sizes of its own.
"""

import math
from contextlib import suppress

from cyclebook.board.schema import Board, Placement
from cyclebook.compiler.program import Options, Program, compile_graph
from cyclebook.errors import BadInput
from cyclebook.model.builder import Network, Node, concat, start
from cyclebook.model.files import load_model
from cyclebook.study.latency.exported import Lstm
from cyclebook.study.latency.tours import Tour

PRECISIONS = "int8", "float32", "int8", "int8", "float32", "float_io", "hybrid", "int8", "float32", "int16"
FOR_SIZE_EVERY = 7
BRANCHES = 40
MOST_VALUES, MOST_PARAMS = 12_000, 3_000
ROOM_KB = 4096


def specimen(board: Board, number: int) -> Program:
    room, quickest = {"kb": ROOM_KB}, board.general_ram[0]
    ram = board.ram | {quickest: board.ram[quickest].model_copy(update=room)}
    flash = board.flash.model_copy(update=room)
    roomy = board.model_copy(update={"flash": flash, "ram": ram, "placement": Placement()})
    precision = PRECISIONS[number % len(PRECISIONS)]
    draws = _Specimen(f"specimen {number}", precision)
    ends = (draws.branch() for _ in range(BRANCHES))
    graph = load_model(Network(*ends, name=f"specimen{number}", precision=precision))
    return compile_graph(graph, roomy, Options(goal="size" if number % FOR_SIZE_EVERY == 1 else "speed"))


class _Specimen(Tour):
    def branch(self) -> Node:
        while True:
            with suppress(BadInput):
                end = self.one_of(
                    (8, self.on_image), (2, self.pointwise), (4, self.on_sequence), (4, self.on_vector)
                )
                network = Network(end)
                values = max(math.prod(node.shape) for node in network.nodes)
                if values <= MOST_VALUES and network.params <= MOST_PARAMS:
                    return end

    def on_image(self) -> Node:
        rows = self.size(2, 48)
        x = start(rows, rows if self.chance(0.6) else self.size(2, 40), self.depth())
        return self.layer(x, self.pick(1, 1, 3, 3, 3, 3, 5, 2))

    def pointwise(self) -> Node:
        """On the narrow, deep images at the end of a network."""
        return start(self.size(2, 25), self.random.randint(2, 8), 16 + self.channels(128)).conv(8)

    def on_sequence(self) -> Node:
        x = start(self.size(3, 250), self.depth())
        if self.chance(0.04):
            return Node(Lstm(self.channels(32)), start(self.size(2, 12), self.depth()))
        if self.chance(0.15):
            scores = x.matmul(start(*x.shape), transposed=True)
            return self.one_of((1, lambda: scores), (1, lambda: scores.softmax().matmul(x)))
        return self.layer(x, self.pick(1, 2, 3, 3, 5, 7))

    def on_vector(self) -> Node:
        x = start(self.pick(self.size(2, 200), self.channels(256)))
        return self.one_of(
            (3, lambda: x.dense(self.size(1, 64), activation=self.activation())),
            (3, lambda: start(self.pick(self.size(2, 40), self.random.randint(2, 12))).softmax()),
            (4, lambda: self.elementwise(x)),
        )

    def layer(self, x: Node, kernel: int) -> Node:
        stride, padding, activation = self.pick(1, 1, 2), self.padding(x, kernel), self.activation()

        def conv() -> Node:
            return x.conv(self.channels(32), kernel, stride, padding=padding, activation=activation)

        return self.one_of(
            (6, conv),
            (2, lambda: conv().pool(2)),
            (3, lambda: x.depthwise(max(kernel, 3), stride, padding=padding, activation=activation)),
            (4, lambda: x.pool(self.pick(2, 2, 2, 3), average=self.chance(0.35))),
            (1, lambda: x.pool(3, 2, average=self.chance(0.3), padding=padding)),
            (1, lambda: x.pool(x.shape[:2] if len(x.shape) == 3 else x.shape[0], average=self.chance(0.7))),
            (2, x.mean),
            (1, lambda: x * start(*x.shape).mean().reshape(*[1] * (len(x.shape) - 1), x.channels)),
            (1, lambda: self.one_of((1, x.shuffle), (1, lambda: x.split(2)[1]))),
            (3, lambda: self.elementwise(x)),
        )

    def elementwise(self, x: Node) -> Node:
        other = start(*x.shape)
        return self.one_of(
            (2, lambda: x.add(other, self.pick(None, "relu"))),
            (1, lambda: x * other),
            (1, lambda: concat(x, other)),
            (1, lambda: self.normalised(x)),
            (2, lambda: self.pick(*self.layers())(x)),
            (3, lambda: x.activate(self.pick("sigmoid", "tanh", "sigmoid", "tanh", "relu", "hard_swish"))),
        )

    def depth(self) -> int:
        return self.pick(1, 3) if self.chance(0.15) else self.channels(128)
