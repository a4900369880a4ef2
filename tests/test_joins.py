"""Joins, splits and shuffles give the right values in drawn networks, and copy nothing in well-known ones."""

import numpy as np
import pytest

from branching import (
    OneScale,
    at_any_price,
    by_split_heads,
    by_turned_heads,
    detecting,
    draw_branching,
    halves,
    joined,
    resized,
    right_on_the_host,
    shuffled,
)
from cyclebook import Network, blocks, concat, start
from cyclebook.board.catalog import load_board
from cyclebook.compiler import pitches, planning
from cyclebook.compiler.fuse import Fusing
from cyclebook.compiler.kernels import fastest
from cyclebook.compiler.program import compile_graph
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.files import load_model
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.strided import Share
from sequences import part, variable
from support import H743

L4R5, U575, G0B1 = "nucleo_l4r5", "nucleo_u575", "nucleo_g0b1"
DTYPES = "int8", "int8", "uint8", "int16", "float32", "hybrid"
GOALS = "speed", "speed", "memory", "size", "speed"


@pytest.mark.parametrize("seed", range(60))
def test_drawn_networks_on_the_host(seed, tmp_path):
    model = draw_branching(seed, DTYPES[seed % len(DTYPES)], tmp_path / "m.tflite")
    right_on_the_host(model, GOALS[seed % len(GOALS)], eager=seed % 7 < 3)


def mixed_kernels(x):
    parts = zip(x.conv(18).split(3), (3, 5, 2), strict=True)
    return concat(*(part.depthwise(kernel) for part, kernel in parts))


def reduction(x):
    pools = (x.pool(3, 2, average=average, padding="same") for average in (False, True))
    return concat(x.conv(6, 3, 2), x.depthwise(3, 2), *pools)


def ghost(x):
    return concat(x, x.depthwise(3).activate("tanh"))


def dense_block(x):
    for _ in range(4):
        scale, shift = np.linspace(-1, 2, x.channels), np.linspace(1, -1, x.channels)
        x = concat(x, x.batch_norm(scale, shift).conv(8, 3))
    return x


def two_shuffle_units(x):
    return blocks.shuffle_unit(blocks.shuffle_unit(x, 14), 14)


def cross_stage(x):
    kept, branch = x.conv(26).split(2)
    return concat(kept, branch + branch.conv(8).conv(13, 3))


def windows_on_halves(x):
    first, second = x.conv(24).split(2)
    return concat(first.conv(8, 3, 2), second.conv(6, 5, 2))


def grouped_unit(x):
    return x.conv(18).conv(27, groups=3).shuffle(3).depthwise(3).conv(12, groups=3)


def uneven_groups(x):
    """ShuffleNet V1's published widths: each group takes runs of 7, 7 and 6 channels."""
    return x.conv(60).shuffle(3).depthwise(3).conv(48, groups=3)


BLOCKS = (
    uneven_groups,
    grouped_unit,
    mixed_kernels,
    reduction,
    ghost,
    dense_block,
    two_shuffle_units,
    cross_stage,
    windows_on_halves,
)


def around(tmp_path, *blocks, precision="int8"):
    """The input sets the peak."""
    x = start(40, 36, 8).pool(4)
    for block in blocks:
        x = block(x.conv(14))
    Network(x.conv(4), precision=precision).save(tmp_path / "m.tflite")
    return tmp_path / "m.tflite"


def copies(model, board):
    steps = compile_graph(load_model(model), load_board(board)).steps
    return [step.layer.op for step in steps if step.kernel == "copy"]


@pytest.mark.parametrize("board", [H743, G0B1])
@pytest.mark.parametrize("block", BLOCKS)
def test_well_known_blocks_copy_nothing(block, board, tmp_path):
    assert copies(around(tmp_path, block), board) == []


@pytest.mark.parametrize(
    ("board", "toolchain", "precision"),
    [
        (H743, "zig", "int8"),
        (L4R5, "gcc", "int8"),
        (G0B1, "zig", "int8"),
        (U575, "zig", "int16"),
        (H743, "zig", "float32"),
    ],
)
def test_every_core_strides(fast, board, toolchain, precision, tmp_path):
    model = around(tmp_path, *BLOCKS, precision=precision)
    assert fast.run(model, board, toolchain=toolchain).verified == "exact"


@pytest.mark.parametrize(("block", "kernel"), [(7, "conv_winograd"), (14, "conv_winograd_bytes")])
def test_winograd_reads_a_part(fast, block, kernel, tmp_path):
    """The size of the input sets the room, and so the kernel."""
    first, second = start(13 * block, 13 * block, 2).pool(block).conv(30).split(2)
    Network(concat(first.conv(16, 3), second).conv(4)).save(model := tmp_path / "m.tflite")
    run = fast.run(model, L4R5)
    kernels = {layer.kernel for layer in run.layers}
    assert (run.verified, kernel in kernels, "copy" in kernels) == ("exact", True, False)


@pytest.mark.parametrize(
    ("board", "toolchain", "dtype", "half"),
    [
        (L4R5, "gcc", "int8", 28),
        (H743, "zig", "uint8", 59),
        (U575, "zig", "int8", 38),
        (G0B1, "gcc", "int8", 27),
    ],
)
def test_a_long_stage_of_shuffle_units_gathers_its_runs(
    fast, board, toolchain, dtype, half, tmp_path, monkeypatch
):
    monkeypatch.setattr(Fusing, "with_fewer_copies", lambda *_: ())  # its rivals, which can be quicker
    network = OneScale(half, dtype)
    network.dice = lambda first, *_: first
    x = network.conv(
        network.pool("MAX_POOL_2D", network.input((1, 70, 50, 12)), (10, 10), (10, 10)), 2 * half
    )
    for _ in range(6):
        kept, branch = halves(network, x)
        x = shuffled(network, joined(network, kept, network.conv(network.conv(branch, 9), half)))
    run = fast.run(network.save(tmp_path / "m.tflite", network.conv(x, 5)), board, toolchain=toolchain)
    kernels = [layer.kernel for layer in run.layers]
    assert run.verified == "exact"
    assert kernels.count("conv_runs_m0" if board == G0B1 else "conv_runs_dsp") >= 5


def each_on_a_half(network, x):
    """Arithmetic, a mean and resizes, with odd halves."""

    def half():
        return halves(network, network.conv(x, 18))[1]

    small = network.conv(x, 5, (2, 2), (2, 2))
    parts = [network.add(half(), half(), op=op) for op in ("ADD", "MUL")]
    parts += [
        network.add(half(), network.constant([9])),
        network.add(network.constant([1]), half(), op="SUB"),
    ]
    parts += [network.curve(op, half()) for op in ("LEAKY_RELU", "TANH" if x.scale is None else "RELU6")]
    parts += [network.add(half(), network.mean(half(), [1, 2], keep=True), op="MUL")]
    parts += [resized(network, small, x.shape[1:3], method) for method in ("NearestNeighbor", "Bilinear")]
    return joined(network, *parts, resized(network, network.conv(x, 3, (3, 3), (3, 3)), x.shape[1:3]))


@pytest.mark.parametrize(
    ("board", "dtype"), [(L4R5, "int8"), (H743, "int8"), (G0B1, "int8"), (U575, "float32"), (L4R5, "int16")]
)
def test_arithmetic_means_and_resizes_work_in_place(fast, board, dtype, tmp_path):
    network = OneScale(1, dtype)
    network.dice = lambda first, *_: first  # one zero point
    x = network.pool("MAX_POOL_2D", network.input((1, 80, 64, 4)), (8, 8), (8, 8))
    model = network.save(tmp_path / "m.tflite", network.conv(each_on_a_half(network, x), 4, (3, 3)))
    assert copies(model, board) == ["RESIZE_NEAREST_NEIGHBOR"]  # which is nothing but a copy
    assert fast.run(model, board).verified == "exact"


def small_image(dtype):
    """A network with one zero point, and an image in it whose input sets the peak."""
    network = OneScale(1, dtype)
    network.dice = lambda first, *_: first
    return network, network.pool("MAX_POOL_2D", network.input((1, 48, 80, 4)), (16, 16), (16, 16))


@pytest.mark.parametrize(
    ("board", "dtype"), [(L4R5, "int8"), (G0B1, "int8"), (H743, "int16"), (H743, "hybrid"), (G0B1, "hybrid")]
)
def test_heads_of_attention_and_of_detection_work_in_place(fast, board, dtype, tmp_path):
    network, x = small_image(dtype)
    x = network.conv(by_split_heads(network, by_turned_heads(network, x, 5), 6), 4, (3, 3))
    model = network.save(tmp_path / "m.tflite", detecting(network, x, 7))
    assert copies(model, board) == []
    assert fast.run(model, board).verified == "exact"


@pytest.mark.parametrize("board", [H743, G0B1])
def test_layers_that_keep_channels_apart_run_once_for_each_run(fast, board, tmp_path):
    network, x = small_image("int8")
    x = network.conv(x, 42)
    for _ in range(4):
        kept, branch = halves(network, x)
        x = shuffled(network, joined(network, kept, network.conv(branch, 21)))
    ends = (
        network.conv(x, 42, (3, 3), (2, 2), groups=None),
        network.pool("AVERAGE_POOL_2D", x, (2, 2), (1, 1)),
        network.mean(x, [1, 2], keep=True),
    )
    model = network.save(tmp_path / "m.tflite", *(network.conv(each, 3) for each in ends))
    with at_any_price():
        assert copies(model, board) == []
        assert fast.run(model, board).verified == "exact"


@pytest.mark.parametrize("axis", [0, 1])
def test_parts_that_lie_end_to_end_are_made_in_place(axis, tmp_path):
    network, x = small_image("int8")
    first, second = network.conv(x, 4), network.conv(x, 4, (3, 3))
    whole = joined(network, joined(network, first, second, axis=axis), network.conv(x, 4), axis=axis)
    last = network.conv(first, 2), network.conv(second, 2)
    packed = network.move(
        "PACK", [network.conv(each, 4) for each in last], (2, *x.shape), table="PackOptions", valuesCount=2
    )
    model = network.save(tmp_path / "m.tflite", whole, packed)
    assert "copy" not in {step.kernel for step in right_on_the_host(model).steps}


def test_inputs_are_given_inside_their_join(fast, tmp_path):
    network = OneScale(0, "int8")
    network.dice = lambda first, *_: first
    whole = joined(network, *(network.input((1, length)) for length in (12, 7, 5)))
    model = network.save(tmp_path / "m.tflite", network.dense(whole, 3))
    (copy,) = (call for call in right_on_the_host(model).calls if call.kernel == "copy")
    assert copy.params["run"] == 5  # which does not start on a word
    assert fast.run(model, G0B1).verified == "exact"


def test_a_model_that_only_joins_its_inputs_keeps_a_layer(fast, tmp_path):
    network = OneScale(0, "float32")
    model = network.save(tmp_path / "m.tflite", joined(network, network.input((1, 4)), network.input((1, 4))))
    assert (copies(model, L4R5), fast.run(model, L4R5).verified) == (["CONCATENATION"], "exact")


def test_int16_curves_work_in_place_with_no_dsp(fast, tmp_path):
    network, x = small_image("int16")
    parts = [network.curve("TANH", halves(network, network.conv(x, 18))[side]) for side in (0, 1)]
    model = network.save(tmp_path / "m.tflite", network.conv(joined(network, *parts), 4, (3, 3)))
    run = fast.run(model, G0B1)
    assert (run.verified, copies(model, G0B1)) == ("exact", [])
    assert [layer.kernel for layer in run.layers].count("curves_m0") == 2


@pytest.mark.parametrize(("dtype", "channels", "new"), [("int8", 16, 1), ("int8", 8, 9), ("float32", 6, 2)])
def test_a_history_slides_inside_its_variable(fast, dtype, channels, new, tmp_path):
    """As in a streaming model with mixed kernels, whose shorter one takes only the latest steps."""
    network = OneScale(0, dtype)
    network.dice = lambda first, *_: first
    x = network.input((1, new, 1, channels))
    handle, past = variable(network, x, (1, 30, 1, channels))

    def latest(x, steps):
        return part(network, x, 1, x.shape[1] - steps, steps)

    whole = joined(network, past, x, axis=1)
    network.operator("ASSIGN_VARIABLE", [handle, latest(whole, 30)], [])
    short, long = halves(network, whole)
    parts = (network.conv(each, channels // 2, (3, 1), groups=None) for each in (latest(short, 24), long))
    model = network.save(tmp_path / "m.tflite", *parts)
    assert copies(model, L4R5) == ["CONCATENATION"]
    assert fast.run(model, L4R5).verified == "exact"


def test_a_kernel_that_does_not_know_pitches_is_declined(tmp_path, monkeypatch):
    graph = load_model(around(tmp_path, windows_on_halves))
    conv = next(each for each in graph.operations if isinstance(each, Convolution))
    sliced = conv.writing(conv.output.like((1, 10, 9, 20)), Share(3, 14, 20))
    tuning = Tuning.of(load_board(L4R5), "speed")
    assert fastest(sliced, tuning, 0)
    monkeypatch.setattr(pitches, "KNOW_PITCHES", set())
    assert fastest(conv, tuning, 0)
    assert fastest(sliced, tuning, 0) is None


@pytest.mark.parametrize("seed", range(5))
def test_fewer_copies_never_take_more_memory(seed, tmp_path, monkeypatch):
    graph, board = load_model(draw_branching(seed, "int8", tmp_path / "m.tflite", 4)), load_board(L4R5)
    bold = compile_graph(graph, board)
    monkeypatch.setattr(Fusing, "with_fewer_copies", lambda *_: ())
    monkeypatch.setattr(Fusing, "with_runs_gathered", lambda *_: ())
    monkeypatch.setattr(planning, "joined_in_place", lambda *plan: plan)
    assert bold.plan.arena_bytes <= compile_graph(graph, board).plan.arena_bytes


def test_a_part_of_a_variable_is_taken_before_the_variable_changes(tmp_path):
    network = OneScale(0, "int8")
    x = network.input((1, 6, 6, 8))
    handle, last = variable(network, x, x.shape)
    old = halves(network, last)
    network.operator("ASSIGN_VARIABLE", [handle, x], [])
    outputs = network.conv(old[0], 4), joined(network, old[1], network.conv(x, 4))
    model = network.save(tmp_path / "m.tflite", *outputs, network.dense(network.input((1, 3000)), 1))
    right_on_the_host(model)
