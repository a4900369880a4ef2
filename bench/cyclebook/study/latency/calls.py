"""What the table needs to know of a kernel call: its kind, its code and its constants."""

from cyclebook.compiler.program import constant_of
from cyclebook.model.call import Call, Params, Part, Routine, Type
from cyclebook.model.tensor import Array, Tensor
from cyclebook.study.latency.counts import Side

GROUPED = "conv", "conv_float", "conv_float_m0", "conv_dsp", "conv_fpu"  # which then loop differently


def kind_of(call: Call) -> str:
    p, name = call.params, "depthwise_sliding" if call.label == "depthwise_dsp" else call.label or call.kernel
    name = name.replace("conv_runs_", "conv_")  # they differ only in where they gather from
    if call.kernel in GROUPED and p["groups"] > 1:
        name += " in groups"
    dtype = p.get("in_type", p.get("type"))
    if dtype is None or routines_of(call):  # a routine's schedule already says what its type costs
        return name
    return f"{name} {Type(int(dtype)).name.lower().removeprefix('u')}"


def has_ragged_rows(call: Call) -> bool:
    """Whether some pixels of its inputs start within a word."""
    inputs = (each for role, each in call.arguments.items() if role != "output")
    buffers = (each.buffer if isinstance(each, Part) else each for each in inputs)
    tensors = (each for each in buffers if isinstance(each, Tensor) and each.shape)
    return any(each.shape[-1] < each.size and each.shape[-1] * each.dtype.itemsize % 4 for each in tensors)


def routines_of(call: Call) -> list[Routine]:
    return [each for each in call.arguments.values() if isinstance(each, Routine)]


def constants_of(call: Call) -> list[Array]:
    return [array for each in call.arguments.values() if (array := constant_of(each)) is not None]


def weight_bytes(call: Call) -> int:
    return sum(array.nbytes for array in constants_of(call))


def run_lengths(p: Params) -> list[int]:
    """Of the runs of channels that a kernel gathers from several tensors."""
    return [int(length) for name, length in p.items() if name.startswith("length") and length]


def sides_of(p: Params) -> tuple[Side, Side]:
    """The rows and the columns of a sliding kernel's window."""
    names = "in", "out", "kernel", "stride", "dilation", "pad"
    rows, columns = (Side(*(int(p[f"{name}_{side}"]) for name in names)) for side in "hw")
    return rows, columns
