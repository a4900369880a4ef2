"""Operations that go from pixel to pixel, and so can read or write some channels of wider pixels."""

from dataclasses import dataclass, field, replace
from typing import Self, cast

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
    before: "Strided | None" = field(default=None, kw_only=True)

    @property
    def original(self) -> Self:
        """As it was with tensors of its own. Wider ones need not have their shapes or scales."""
        return cast(Self, self.before or self)

    def goes_by(self, channels: int, reading: bool) -> bool:
        """Whether the pixels that it reads, or writes, have so many channels."""
        return channels == self.depths[not reading]

    def can_read(self, index: int, channels: int) -> bool:
        return self.goes_by(channels, reading=True)

    def can_write(self, channels: int) -> bool:
        return self.goes_by(channels, reading=False)

    def reading(self, index: int, home: Tensor, share: Share) -> Self:
        """With that input in a share of `home`."""
        inputs = [home if n == index else each for n, each in enumerate(self.inputs)]
        return replace(self, inputs=inputs, reads=share, before=self.original)

    def writing(self, home: Tensor, share: Share | None) -> Self:
        return replace(self, output=home, writes=share, before=self.original)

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

    @property
    def lead_by_pixels(self) -> int:
        """For a kernel that goes through them in order, and writes no value before it has last read that one."""
        return max(self.output.nbytes - self.input.nbytes, 0) + self.has_shares * self.pixel_bytes[1]


@dataclass(eq=False)
class ValueByValue(Strided):
    """Each output depends on the one input in its place."""

    @property
    def depths(self) -> Pair:
        """With no share, all of the tensor is one run."""
        run = share.count if (share := self.reads or self.writes) else self.output.size
        return run, run

    @property
    def count(self) -> int:
        return (
            self.output.size // self.target.pitch * self.target.count if self.has_shares else self.output.size
        )

    @property
    def leads(self) -> dict[Tensor, int]:
        return {self.input: self.lead_by_pixels}

    def goes_by(self, channels: int, reading: bool) -> bool:
        return self.output.shape[-1:] == (channels,)

    def run_params(self) -> dict[str, int]:
        """CB_RUN_FIELDS of types.h."""
        pitches = {"in_pitch": self.source.pitch, "out_pitch": self.target.pitch}
        return {"count": self.count, "run": self.target.count, **pitches}
