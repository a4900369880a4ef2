"""How often the loops of a sliding kernel turn, from its geometry alone."""

from functools import cache
from typing import NamedTuple

from cyclebook.study.latency.prices import Terms


class Side(NamedTuple):
    """A window's rows, or its columns."""

    size: int
    out: int
    kernel: int
    stride: int
    dilation: int
    before: int


@cache
def coverage(side: Side) -> tuple[int, int]:
    """How many windows touch no padding, and how many taps of all the windows lie on the image."""
    size, out, kernel, stride, dilation, before = side
    # For each tap, the first window in which it is on the image, and the one after the last.
    firsts = [max(-((tap * dilation - before) // stride), 0) for tap in range(kernel)]
    ends = [min((size - 1 + before - tap * dilation) // stride + 1, out) for tap in range(kernel)]
    return max(ends[-1] - firsts[0], 0), sum(
        max(end - first, 0) for first, end in zip(firsts, ends, strict=True)
    )


@cache
def trimmed(side: Side) -> Side:
    """Without the taps at either end that only ever lie on padding."""
    size, out, kernel, stride, dilation, before = side
    first = max(-(((out - 1) * stride - before) // dilation), 0)
    last = min((size - 1 + before) // dilation, kernel - 1)
    return side._replace(kernel=max(last - first + 1, 1), before=before - first * dilation)


def window_sizes(rows: Side, columns: Side, depth: int, channels: int) -> dict[str, int]:
    return {
        "taps": rows.kernel * columns.kernel,
        "input channels": depth,
        "output channels": channels,
        "pixels": rows.out * columns.out,
    }


def gathering_terms(rows: Side, columns: Side, depth: int, groups: int) -> Terms:
    """For a kernel that copies each window out, and one at an edge twice."""
    pixels, taps = rows.out * columns.out, rows.kernel * columns.kernel
    edge = (pixels - coverage(rows)[0] * coverage(columns)[0]) * taps
    is_odd = depth // groups % 4 != 0
    return {
        "pixels": pixels,
        "windows": pixels * groups,
        "gathered": pixels * taps * depth,
        "gathered odd": pixels * rows.kernel * groups * is_odd,
        "edge taps": edge * (groups if groups < depth else 1),
        "edge values": edge * depth,
        "edge values odd": edge * depth * is_odd,
    }


def looping_terms(rows: Side, columns: Side, depth: int, channels: int) -> Terms:
    """For a kernel that loops over each output's taps, and skips those in the padding. `depth` is a group's."""
    outputs, taps = rows.out * columns.out * channels, rows.kernel * columns.kernel
    used = coverage(rows)[1] * coverage(columns)[1] * channels
    is_padded = used < outputs * taps
    return {
        "outputs": outputs,
        "taps": used,
        "tested taps": outputs * taps * is_padded,
        "tap rows": outputs * rows.kernel * (taps > 1),
        "products in fours": used * (depth // 4),
        "products left over": used * (depth % 4),
        "long runs": used * (depth > 16),
    }


def float_terms(rows: Side, columns: Side, depth: int, channels: int, groups: int) -> Terms:
    """The FPU takes tiles of pixels, padding and all. Without one, each input on the image meets a row of weights."""
    pixels, taps = rows.out * columns.out, rows.kernel * columns.kernel
    used, edge = coverage(rows)[1] * coverage(columns)[1], pixels - coverage(rows)[0] * coverage(columns)[0]
    return {
        "pixels": pixels,
        "outputs": pixels * channels,
        "tap rows": pixels * rows.kernel,
        "padded taps": pixels * taps * (edge > 0),
        "edge taps": edge * taps,
        "group taps": used * groups * (1 < groups < channels),
        "values": used * depth,
        "products": used * depth // groups * channels,
    }
