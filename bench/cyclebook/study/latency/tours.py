"""Networks of the kernels that a chain of usual blocks seldom has, or has only as a sliver of its cycles."""

from collections.abc import Callable

from cyclebook.model.builder import Network, Node, blocks, start
from cyclebook.model.builder.quantise import PRECISIONS
from cyclebook.study.latency.draws import Draws
from cyclebook.study.latency.exported import Exp, InFloat, Leaky, Lstm, Prelu

# They take turns. A cell is that of a recurrent layer; with none, the layers are light ones.
TOURS = (
    *(("int16", None), ("int8", "fused"), ("float32", None), ("int8", "gru")),
    *(("int16", None), ("float32", "fused"), ("int8", None), ("float32", "gru")),
    *(("int16", None), ("int16", "fused"), ("float32", None), ("int8", "lstm")),
)


def tour(number: int, has_fpu: bool) -> Network:
    precision, cell = TOURS[number % len(TOURS)]
    draws = Tour(f"tour {number}", precision)
    thrift = 1 if has_fpu or precision == "int8" else 2
    end = draws.recurrent(cell, thrift) if cell else draws.light_layers(thrift)
    return Network(end, name=f"tour{number}", seed=number, precision=precision)


class Tour(Draws):
    def __init__(self, seed: str, precision: str) -> None:
        super().__init__(seed)
        self.dtype = PRECISIONS[precision]

    def recurrent(self, cell: str, thrift: int) -> Node:
        """Two layers, so that one is narrow and one is wide."""
        x = start(self.size(5, 16 // thrift), self.pick(3, 6, 10, 16, 40))
        for units in self.channels(24), 16 + self.channels(64 // thrift**2):
            x = Node(Lstm(units), x) if cell == "fused" else blocks.recurrent(x, units, cell, sequences=True)
        return x.mean().dense(self.size(2, 12)).softmax()

    def light_layers(self, thrift: int) -> Node:
        """Each is on a tensor of its own size, and apart from the others, with which it would be fused."""
        x = start(self.size(8, 24 // thrift), self.size(6, 20 // thrift), 4)
        for layer in self.random.sample(layers := self.layers(), len(layers)):
            x = layer(x.conv(self.channels(40 // thrift), activation=None)).conv(4, activation=None)
        x = x.conv(self.channels(32)).pool(2, average=self.chance(0.5))
        return x.mean() + blocks.attention(x.reshape(x.shape[0] * x.shape[1], x.channels)).mean()

    def layers(self) -> list[Callable[[Node], Node]]:
        return [
            lambda x: Node(InFloat() if self.dtype == "int16" else Prelu(), x),
            lambda x: Node(Leaky(), x),
            lambda x: Node(Exp() if self.dtype == "float32" else InFloat(), x),
            lambda x: x.activate("sigmoid"),
            lambda x: x.activate("tanh"),
            lambda x: x.activate("relu"),
            lambda x: x.activate("hard_swish"),
            lambda x: x.softmax(),
            lambda x: x * x.mean(),
            lambda x: x.pool(3, 1, padding="same"),
            lambda x: x.pool(self.pick(2, 3), 1, average=True, padding="same"),
        ]
