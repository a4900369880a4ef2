"""The operations of a model in order, with who makes and who reads each tensor."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from cyclebook.model.graph import Operation, View
from cyclebook.model.tensor import Tensor

# What takes the place of some operations. Whatever is then no longer needed goes by itself.
Changes = Mapping[Operation, Operation | None]


class Flow:
    def __init__(self, operations: list[Operation], inputs: list[Tensor], outputs: list[Tensor]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.operations = _needed(operations, outputs)
        self.maker = {each.output: each for each in self.operations if not each.output.is_state}
        self.readers: dict[Tensor, list[Operation]] = defaultdict(list)
        for operation in self.operations:
            for tensor in dict.fromkeys(operation.activations):
                self.readers[tensor].append(operation)

    @cached_property
    def times(self) -> dict[Operation, int]:
        """Each operation's place in the order."""
        return {operation: time for time, operation in enumerate(self.operations)}

    @cached_property
    def written_again(self) -> set[Tensor]:
        """The tensors that have several writers, and so do not hold one value."""
        return {each.output for each in self.operations if self.maker.get(each.output) is not each}

    def rewritten(self, changes: Changes) -> "Flow":
        operations = (changes.get(operation, operation) for operation in self.operations)
        return Flow([each for each in operations if each], self.inputs, self.outputs) if changes else self

    def spliced(self, changes: Mapping[Operation, Sequence[Operation]]) -> "Flow":
        """With any number of operations in place of each."""
        operations = [new for old in self.operations for new in changes.get(old, [old])]
        return Flow(operations, self.inputs, self.outputs) if changes else self

    def root(self, tensor: Tensor) -> Tensor:
        """A tensor as it was before any reshapes."""
        while (maker := self.maker.get(tensor)) and is_reshape(maker):
            tensor = maker.input
        return tensor

    def source(self, tensor: Tensor) -> Operation | None:
        """The operation that computes a tensor, looking back through reshapes."""
        return self.maker.get(self.root(tensor))

    def owner(self, tensor: Tensor) -> Tensor:
        """The tensor whose bytes it uses."""
        return self.place(tensor)[0]

    def place(self, tensor: Tensor) -> tuple[Tensor, int]:
        """Its owner, and the byte of that at which it starts."""
        offset = 0
        while isinstance(view := self.maker.get(tensor), View):
            tensor, offset = view.input, offset + view.offset
        return tensor, offset

    def names(self, tensor: Tensor) -> list[Tensor]:
        """The tensor, and its reshapes."""
        reshapes = filter(is_reshape, self.readers[tensor])
        return [tensor, *(name for reshape in reshapes for name in self.names(reshape.output))]

    def readers_of_any_shape(self, tensor: Tensor) -> list[Operation]:
        readers = (reader for name in self.names(tensor) for reader in self.readers[name])
        return list(dict.fromkeys(each for each in readers if not is_reshape(each)))

    def is_output(self, tensor: Tensor) -> bool:
        """In any shape."""
        return not set(self.names(tensor)).isdisjoint(self.outputs)

    def only_reader(self, tensor: Tensor) -> Operation | None:
        """The one operation that needs a tensor, looking ahead through reshapes."""
        while len(self.readers[tensor]) == 1 and tensor not in self.outputs:
            (reader,) = self.readers[tensor]
            if not is_reshape(reader):
                return reader
            tensor = reader.output
        return None

    def in_between(self, tensor: Tensor, reader: Operation) -> dict[Operation, None]:
        """The changes that remove a tensor's only reader, and the reshapes that lead to it."""
        passed = [self.readers[tensor][0]]
        while passed[-1] is not reader:
            passed.append(self.readers[passed[-1].output][0])
        return dict.fromkeys(passed)


def is_reshape(operation: Operation) -> bool:
    return isinstance(operation, View) and operation.output.size == operation.input.size


def _needed(operations: list[Operation], outputs: list[Tensor]) -> list[Operation]:
    wanted, kept = set(outputs), []
    for operation in reversed(operations):
        if operation.output in wanted or operation.output.is_state:
            wanted.update(operation.inputs)
            kept.append(operation)
    return kept[::-1]
