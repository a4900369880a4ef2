"""Rules about peak SRAM."""

from collections.abc import Iterator

from cyclebook.model.builder import Node, start
from cyclebook.results.validation import Claim
from cyclebook.study.validate.lab import Lab
from cyclebook.study.validate.rules.blocks import with_and_without_skips
from cyclebook.study.validate.rules.claims import Values, at_least, at_most, between, ratios, rule
from cyclebook.study.validate.rules.costs import neural


@rule(
    "kernels", "We let a layer overwrite its input as it goes, and add scratch and stack.", on_the_models=True
)
def largest_pair(lab: Lab) -> Iterator[Claim]:
    """Peak SRAM is the largest pair of consecutive activations."""
    rows = [row for row in neural(lab.rows) if row.group != "layers"]
    shares = {row.model: row.figures["peak_sram"] / row.figures["largest_pair"] for row in rows}
    yield between(0.9, 1.1, "peak SRAM over the largest pair", shares)


@rule("kernels", "A skip keeps its input alive, where our planner would have overwritten it.")
def residual_memory(lab: Lab) -> Iterator[Claim]:
    """A skip connection raises peak SRAM."""
    pairs = lab.pairs(with_and_without_skips())
    yield at_least(1.05, "peak SRAM with the skip over that without", ratios(pairs, "peak_sram_bytes"))


@rule("kernels", "The activations' sizes set it, and how far our planner lets them overlap.")
def strided_stem(lab: Lab) -> Iterator[Claim]:
    """Downsampling early, with few channels, is what cuts peak SRAM."""

    def cnn(shape: tuple[int, ...], stride: int = 1, early: int = 8, late: int = 32) -> Node:
        return start(*shape).conv(early, 3, stride).depthwise(3, 2 // stride).conv(8).pool().conv(late).mean()

    def peaks(ours: dict[str, int], theirs: dict[str, int]) -> Values:
        inputs = {"32x32x3 image": (32, 32, 3), "40x40x1 image": (40, 40, 1), "256x6 signal": (256, 6)}
        pairs = {name: (cnn(shape, **ours), cnn(shape, **theirs)) for name, shape in inputs.items()}
        return ratios(lab.pairs(pairs), "peak_sram_bytes")

    strided = {"stride": 2}
    yield at_most(0.6, "peak SRAM with the stride in the stem, over one layer later", peaks(strided, {}))
    yield at_most(0.6, "with 8 channels in that stem, over 32", peaks(strided, strided | {"early": 32}))
    yield at_least(0.9, "with a quarter of the late channels instead", peaks({"late": 8}, {}))
