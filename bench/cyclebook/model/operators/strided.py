"""Operations that go from pixel to pixel, and so can read or write some channels of wider pixels."""

from dataclasses import dataclass, field

from cyclebook.model.call import Part
from cyclebook.model.graph import Operation
from cyclebook.model.tensor import Tensor
from cyclebook.model.window import Pair


@dataclass(frozen=True)
class Share:
    """Where some neighbouring channels lie in a tensor that may have more."""

    first: int
    count: int
    pitch: int  # the channels of the whole

    @property
    def gap(self) -> int:
        return self.pitch - self.count

    def of(self, tensor: Tensor) -> Tensor | Part:
        return Part(tensor, self.first * tensor.dtype.itemsize) if self.first else tensor


@dataclass(eq=False)
class Strided(Operation):
    # Only the compiler sets these.
    reads: Share | None = field(default=None, kw_only=True)
    writes: Share | None = field(default=None, kw_only=True)

    @property
    def depths(self) -> Pair:
        """The channels that it reads of each pixel, and those that it writes."""
        raise NotImplementedError

    @property
    def source(self) -> Share:
        return self.reads or Share(0, self.depths[0], self.depths[0])

    @property
    def target(self) -> Share:
        return self.writes or Share(0, self.depths[1], self.depths[1])

    @property
    def has_shares(self) -> bool:
        return bool(self.reads or self.writes)

    @property
    def pixel_bytes(self) -> Pair:
        """From one pixel to the next, in the input and in the output."""
        return self.source.pitch * self.input.dtype.itemsize, self.target.pitch * self.output.dtype.itemsize
