"""int16 pools with small windows and no padding, where the loops of a C kernel would cost as much as the work."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from cyclebook.compiler.assembly import INSTRUCTION_BYTES, Pointer
from cyclebook.compiler.dsp.convolution import routine_call
from cyclebook.compiler.dsp.halves import Half, HalfCode
from cyclebook.compiler.dsp.scaling import emit_store
from cyclebook.compiler.tuning import SMALLEST_LOOP, Tuning
from cyclebook.model.call import Arguments, Call, Routine
from cyclebook.model.operators.pooling import Pool

MOST_TAPS = 9
FEWEST_VALUES = 64  # below this, fetching the code takes as long as it saves
GROUP = 4  # channels

Loops = tuple[
    tuple[int, int, int], ...
]  # outermost first: a count, and its bytes in the input and the output


def pool_on_halves(pool: Pool, tuning: Tuning) -> Call | None:
    (portable,), window, (pixel, out_pixel) = pool.lower(), pool.window, pool.pixel_bytes
    is_small = window.taps <= MOST_TAPS and pool.batches * window.out_pixels * pool.channels >= FEWEST_VALUES
    if window.is_padded or not is_small or pool.clamp != pool.output.limits:
        return None
    row = window.size[1] * pixel
    taps = tuple(y * row + x * pixel for y in range(window.kernel[0]) for x in range(window.kernel[1]))
    loops = (
        (pool.batches, window.size[0] * row, window.out_pixels * out_pixel),
        (window.out[0], window.stride[0] * row, window.out[1] * out_pixel),
        (window.out[1], window.stride[1] * pixel, out_pixel),
    )
    arguments: Arguments = {role: portable.arguments.get(role) for role in ("input", "weights", "output")}
    routine = _routine(loops, pool.channels, taps, pool.averages, tuning)
    return replace(routine_call("small_pool_halves", routine, arguments), leads=portable.leads)


@cache
def _routine(loops: Loops, channels: int, taps: tuple[int, ...], averages: bool, tuning: Tuning) -> Routine:
    return _Generator(taps, averages and len(taps) > 1, tuning).generate(loops, channels)


class _Generator:
    def __init__(self, taps: tuple[int, ...], averages: bool, tuning: Tuning) -> None:
        self.taps, self.averages, self.tuning = taps, averages, tuning
        self.code, self.input, self.output = (
            HalfCode(tuning.core, "r1", "r3"),
            Pointer("r0", in_order=True),
            Pointer("r2"),
        )
        if averages:
            # Sums are four times as large. The reciprocal is a little too, which sends halves away from zero.
            self.four, self.reciprocal = self.code.kept(4), self.code.kept((1 << 30) // len(taps) + 1)

    def generate(self, loops: Loops, channels: int) -> Routine:
        code, group_bytes = self.code, INSTRUCTION_BYTES * (6 * len(self.taps) + 8)
        trip = min(max(SMALLEST_LOOP // 2 // group_bytes, 1) * GROUP, channels)
        with ExitStack() as stack:
            for count, step, out_step in loops:
                stack.enter_context(code.loop(count, {self.output: out_step, self.input: step}))
            with code.loop(channels // trip, dict.fromkeys((self.output, self.input), 2 * trip)):
                self._run(range(trip))
            self._run(range(channels - channels % trip, channels))
        return code.finish(f"Pools {len(self.taps)} taps of {channels} channels")

    def _run(self, channels: range) -> None:
        for first in channels[::GROUP]:
            (self._average if self.averages else self._largest)(
                range(first, min(first + GROUP, channels.stop))
            )

    def _halves(self, tap: int, channels: range) -> list[Half]:
        return self.code.load_halves(self.input, range(tap // 2 + channels.start, tap // 2 + channels.stop))

    def _largest(self, channels: range) -> None:
        code, largest = self.code, [each.register for each in self._halves(self.taps[0], channels)[::2]]
        for tap in self.taps[1:]:
            for so_far, each in zip(largest, self._halves(tap, channels)[::2], strict=True):
                code.choose("ssub16", so_far, (so_far, each.register), larger=True)
                code.release(each.register)
        for channel, word in zip(channels[::2], largest, strict=True):
            code.store(word, self.output, 2 * channel, 4 if channel + 1 in channels else 2)
        code.release(*largest)

    def _average(self, channels: range) -> None:
        code, halves = self.code, self._halves(self.taps[0], channels)
        sums = [code.emit(f"smul{x.letter}b", to, x.register, self.four) for to, x in code.spend(halves)]
        for tap in self.taps[1:]:
            for total, x in zip(sums, halves := self._halves(tap, channels), strict=True):
                code.emit(f"smla{x.letter}b", total, x.register, self.four, total)
            code.release(*(x.register for x in halves[::2]))
        for total in sums:
            code.emit("smmulr", total, total, self.reciprocal)
        emit_store(code, sums, self.output, 2 * channels.start, 2, self.tuning.whole_words)
        code.release(*sums)
