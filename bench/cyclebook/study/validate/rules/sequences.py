"""Rules about models that slide over a signal, or run in patches."""

from collections.abc import Iterator

from cyclebook.errors import BadInput
from cyclebook.model.builder import Node, blocks, start
from cyclebook.results.records import RunResult, StreamCost
from cyclebook.results.validation import Claim
from cyclebook.study.validate.lab import Lab
from cyclebook.study.validate.rules.claims import at_least, at_most, for_comparison, ratios, rule

CHANNELS = 4  # of the signal


def _tcn(window: int, padding: str = "valid", squeeze: bool = False) -> Node:
    x = start(window, CHANNELS).conv(16)
    x = blocks.squeeze_excite(x) if squeeze else x
    for dilation in (1, 2, 4):
        x = x.conv(16, 3, dilation=dilation, padding=padding)
    return x


def _stream(result: RunResult) -> StreamCost:
    assert result.stream
    return result.stream


def _saving(result: RunResult) -> float:
    if (saving := _stream(result).saving) is None:
        raise BadInput(f"A whole window does not fit {result.board}, so there is nothing to compare with.")
    return saving


@rule("model", "Its mean needs the whole of its input before anything after it can start.")
def squeeze_excite(lab: Lab) -> Iterator[Claim]:
    """A squeeze-and-excitation block is cheap in MACs, but stops streaming and patch-wise execution."""

    def block(squeeze: bool) -> Node:
        return blocks.inverted_residual(start(24, 24, 4), 8, expansion=8, squeeze=squeeze)

    pair = {"inverted residual": (block(True), block(False))}
    whole, patched = lab.pairs(pair), lab.pairs(pair, optimize="memory")
    streamed = lab.pairs({"TCN, hop 8": (_tcn(128, squeeze=True).conv(4), _tcn(128).conv(4))}, stream=8)
    savings = {name: _saving(a) / _saving(b) for name, (a, b) in streamed.items()}
    yield at_most(1.05, "MACs with it over those without", ratios(whole, "macs"))
    yield at_most(0.5, "what streaming saves with it, over what it saves without", savings)
    yield at_least(1.25, "least peak SRAM with it over that without", ratios(patched, "peak_sram_bytes"))
    yield for_comparison("cycles with it over those without", ratios(whole))


@rule("kernels", "A short hop reuses no weight, and we compute again whatever padding or a mean reaches.")
def streaming(lab: Lab) -> Iterator[Claim]:
    """Ring buffers cut a sliding-window model's work by about the overlap factor."""
    models = {
        "unpadded TCN": _tcn(128).conv(4),
        "padded TCN with a mean": _tcn(128, "causal").mean().dense(4),
    }
    found = {hop: lab.measure(models, stream=hop) for hop in (1, 8, 32)}
    shares = {
        f"{name}, hop {hop}": _saving(each[name]) * hop / _stream(each[name]).window
        for name in models
        for hop, each in found.items()
    }
    yield at_least(0.7, "the saving over the overlap factor", shares)


@rule("kernels", "It depends on the stream keeping only the columns that a later layer reads.")
def bounded_state(lab: Lab) -> Iterator[Claim]:
    """Recurrent and causal convolutional models stream in fixed memory; attention's grows with the window."""

    def rnn(window: int) -> Node:
        signal = start(window, CHANNELS)
        state = fresh = signal.steps(0, 1).flatten().dense(48)
        for step in range(1, window):
            carried = state.dense(48, name="state")
            state = fresh.again(signal.steps(step, step + 1).flatten()).add(carried, "tanh")
        return state

    def latest(x: Node) -> Node:
        return x.steps(x.shape[0] - 1, x.shape[0]).dense(4)

    def attention(window: int) -> Node:
        return latest(blocks.attention(start(window, CHANNELS).conv(8)))

    # An unrolled network is handed its whole window, which a product that steps it would not keep.
    short, long = lab.pairs({"": (rnn(3), rnn(12))})[""]
    recurrent = (long.peak_sram_bytes - 12 * CHANNELS) / (short.peak_sram_bytes - 3 * CHANNELS)
    causal = lab.pairs({"causal convolutions": (latest(_tcn(128)), latest(_tcn(32)))}, stream=4)
    attending = lab.pairs({"attention": (attention(64), attention(16))}, stream=4)
    figure = "peak SRAM at four times the window, over that at one"
    yield at_most(
        1.1, figure, {"recurrent, but for its input": recurrent, **ratios(causal, "peak_sram_bytes")}
    )
    yield at_least(2, "the same for attention", ratios(attending, "peak_sram_bytes"))
    growth = {
        name: (a.peak_sram_bytes - b.peak_sram_bytes) / (_stream(a).window - _stream(b).window)
        for name, (a, b) in (causal | attending).items()
    }
    yield for_comparison("bytes that each further step of the window adds", growth)
