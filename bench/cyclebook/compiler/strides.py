"""Chooses kernels for operations that read or write some channels of wider pixels, which not every kernel can."""

from collections.abc import Iterator

from cyclebook.compiler.dsp.depthwise import depthwise
from cyclebook.compiler.dsp.plane_routine import Plane, plane_routine
from cyclebook.compiler.dsp.scaling import Channels
from cyclebook.compiler.dsp.sliding import sliding
from cyclebook.compiler.dsp.winograd import ALWAYS_SPARE_BYTES
from cyclebook.compiler.kernels import expected_cycles, fastest
from cyclebook.compiler.planes import planes_on_dsp
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.strided import Strided

# The kernels that go by the pitch of their pixels. Those that gather windows do so only in what they write.
STRIDING = {
    *("conv", "conv_float", "pool", "table", "lines"),
    *("conv_fpu", "depthwise_dsp", "depthwise_planes", "pool_dsp"),
    *("conv_m0", "conv_float_m0", "dense_m0", "depthwise_m0", "pool_m0"),
}
GATHERING = {"conv_dsp", "conv_winograd"}
SOME_ROOM = 2048


def can_stride(tuning: Tuning, operation: Strided, reading: bool) -> bool:
    """Whether it can do so with the kernel that it would have anyway."""
    if isinstance(operation, Convolution) and mixes_channels(operation):
        return not operation.is_hybrid and (not reading or _is_pointwise(operation))
    return _goes_by_pitch(operation, quickest(operation, tuning, SOME_ROOM), reading)


def mixes_channels(operation: Operation) -> bool:
    """Every kernel for such a layer can write a share, and read one through a 1 x 1 window."""
    return isinstance(operation, Convolution) and operation.mixes_channels


def quickest(
    operation: Operation, tuning: Tuning, room: int, shared: bool = False, overlaps: bool = True
) -> list[Call]:
    """`overlaps` says whether its output may lie over its input."""
    chosen = fastest(operation, tuning, room, shared) or operation.lower()
    if not isinstance(operation, Strided) or not operation.has_shares:
        return chosen
    variants = [chosen, *_depthwise_on_dsp(operation, tuning, room)]
    if not overlaps and tuning.goal == "speed":
        # Kernels count their lead against the room, and with wide pixels it is long. Here it costs nothing.
        ample, most = room + ALWAYS_SPARE_BYTES + operation.output.nbytes, max(room, ALWAYS_SPARE_BYTES)
        more = (
            fastest(operation, tuning, ample, shared) or chosen,
            *_depthwise_on_dsp(operation, tuning, ample),
        )
        variants += [calls for calls in more if sum(each.nbytes for each in calls[0].scratch) <= most]
    right = (calls for calls in variants if _goes_by_pitch(operation, calls, bool(operation.reads)))
    ends = {"input": operation.source.of(operation.input), "output": operation.target.of(operation.output)}
    best = min(right, key=lambda calls: expected_cycles(calls, tuning), default=None)
    return [call.given(**ends) for call in best] if best else operation.lower()


def _is_depthwise(conv: Convolution) -> bool:
    return conv.groups == conv.in_channels


def _is_pointwise(operation: Operation) -> bool:
    return (
        isinstance(operation, Convolution) and operation.window.taps == 1 and not operation.window.is_padded
    )


def _goes_by_pitch(operation: Operation, calls: list[Call], reading: bool) -> bool:
    known = STRIDING if reading and not _is_pointwise(operation) else STRIDING | GATHERING
    return mixes_channels(operation) or all((call.label or call.kernel) in known for call in calls)


def _depthwise_on_dsp(conv: Operation, tuning: Tuning, room: int) -> Iterator[list[Call]]:
    if not isinstance(conv, Convolution) or tuning.core == "m0plus" or conv.input.is_float:
        return
    if _is_depthwise(conv) and conv.pool_taps == 1 and (channels := Channels.of(conv)):
        yield from sliding(conv, channels, tuning, room)
        yield from depthwise(conv, channels, tuning)
        for (call,) in planes_on_dsp(conv, channels, tuning, room):
            pitch = call.arguments["pitch"]
            assert isinstance(pitch, int)
            plane = Plane(conv.window.lengthways(), pitch, conv.pixel_bytes[1], channels.scaling)
            yield [call.given(routine=plane_routine(plane, tuning))]
