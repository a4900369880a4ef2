"""Every kernel, portable or generated, against TFLite Micro on drawn shapes and quantisation."""

import itertools

import numpy as np
import pytest

import definitions
import operator_table
from cyclebook.model.files import load_model
from cyclebook.toolchain.host import Reference
from drawn import random_layers
from networks import RELU_N1_TO_1, Network
from oracles import litert_outputs
from support import FIXTURES, H743, assert_same_arrays, random_inputs, tflite_micro_outputs


def reference_outputs(model, inputs):
    graph = load_model(model)
    reference = Reference(graph)
    runs = [reference.run(sample) for sample in zip(*inputs, strict=True)]
    return [np.stack([run[t].reshape(t.sample_shape) for run in runs]) for t in graph.outputs]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("seed", range(20))
def test_portable_kernels_equal_tflite_micro(dtype, seed, tmp_path):
    model = random_layers(tmp_path / "drawn.tflite", seed, 20, dtype, micro=True)
    inputs = random_inputs(model, 8, seed)
    assert_same_arrays(reference_outputs(model, inputs), tflite_micro_outputs(model, inputs))


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint8", "float32", "hybrid"])
@pytest.mark.parametrize("seed", range(20))
def test_what_tflite_micro_cannot_judge_is_near_litert(dtype, seed, tmp_path):
    model = random_layers(tmp_path / "drawn.tflite", seed, 20, dtype, micro=False)
    inputs = random_inputs(model, 4, seed)
    for ours, theirs in zip(reference_outputs(model, inputs), litert_outputs(model, inputs), strict=True):
        reach = abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(
            ours, theirs, 0, 1 if "int" in dtype else reach * (2e-5 if dtype == "float32" else 1e-3)
        )


@pytest.mark.parametrize("op", definitions.FORMULAS)
def test_every_type_of_an_operator_is_within_a_step_of_its_formula(op, tmp_path):
    for dtype, seed in itertools.product(definitions.DTYPES, range(6)):
        if (op, dtype) != ("SQUARED_DIFFERENCE", "int16"):  # TFLite Micro's is coarser, and ours equals it
            model, inputs, steps = definitions.one_layer(tmp_path / "one.tflite", op, dtype, seed)
            within = 1e-6 * abs(steps).max() if dtype == "float32" else 0.8
            np.testing.assert_allclose(
                reference_outputs(model, inputs)[0][0], steps, 0, within, err_msg=dtype
            )


@pytest.mark.parametrize(
    ("board", "toolchain", "dtype", "optimize", "seed"),
    [
        *((H743, "zig", "int8", "speed", seed) for seed in range(3)),
        *((H743, "zig", dtype, "speed", 0) for dtype in ("uint8", "int16", "float32", "hybrid")),
        *(("nucleo_l4r5", "zig", "int8", goal, 3) for goal in ("speed", "size", "memory")),
        ("nucleo_u575", "zig", "int8", "speed", 4),
        *(("nucleo_g0b1", "zig", dtype, "speed", 5) for dtype in ("int8", "float32")),
        *((board, "gcc", "int8", "speed", 6) for board in (H743, "nucleo_u575", "nucleo_g0b1")),
        *(("nucleo_l4r5", "gcc", dtype, "speed", 7) for dtype in ("int16", "float32")),
    ],
)
def test_firmware_equals_the_portable_kernels(fast, board, toolchain, dtype, optimize, seed, tmp_path):
    model = random_layers(tmp_path / "drawn.tflite", seed, 36, dtype)
    inputs = random_inputs(model, 3, seed)
    result = fast.run(model, board, inputs=inputs, toolchain=toolchain, optimize=optimize)
    assert_same_arrays(result.outputs, reference_outputs(model, inputs))


def test_offsets_beyond_an_immediate_and_long_windows(fast, tmp_path):
    network = Network()
    outputs = [
        network.conv(network.input((1, 2, 3, 4)), 1501),
        network.conv(network.input((1, 3, 3, 260)), 5, (3, 3)),
        network.conv(network.input((1, 5, 70, 65)), 65, (2, 2), (1, 3), (2, 1), groups=None),
        network.dense(network.input((1, 9001)), 6),
    ]
    result = fast.run(network.save(tmp_path / "wide.tflite", *outputs), H743)
    assert [layer.kernel for layer in result.layers] == ["conv_dsp", "conv_dsp", "depthwise_dsp", "dense_dsp"]
    assert result.verified == "exact"


def test_dense_layer_with_one_scale_rounds_as_tflite_micro(tmp_path):
    """A multiplier wrong in its last bits changes about one output in a hundred thousand."""
    network = Network(1)
    x = network.input((1, 50, 16))
    model = network.save(tmp_path / "m.tflite", *(network.dense(x, 100, per_channel=False) for _ in range(8)))
    inputs = random_inputs(model, 60)
    assert_same_arrays(reference_outputs(model, inputs), tflite_micro_outputs(model, inputs))


def test_softmax_over_many_equal_classes_does_not_overflow(tmp_path):
    network = Network()
    model = network.save(tmp_path / "m.tflite", network.softmax(network.input((1, 9000))))
    assert (reference_outputs(model, [np.zeros((1, 9000), np.int8)])[0] == -128).all()


def test_an_int16_softmax_behind_a_mask_is_right_where_litert_overflows(fast, tmp_path):
    network = Network(dtype="int16")
    network.inputs.append(x := network.tensor((1, 4), 1e9 / 32767))
    model = network.save(tmp_path / "m.tflite", network.softmax(x))
    result = fast.run(model, H743, inputs=[np.array([[0, -32767, 0, -32767]], np.int16)])
    np.testing.assert_allclose(result.outputs[0], [[16384, 0, 16384, 0]], atol=2)


@pytest.mark.parametrize("board", [H743, "nucleo_g0b1"])
def test_waves_and_rounding_hold_at_every_size_of_float(fast, board, tmp_path):
    network, ops = Network(dtype="float32"), ("SIN", "COS", "FLOOR", "CEIL", "ROUND", "SIGN")
    values = network.random.integers(1 << 32, size=1000, dtype=np.uint32).view(np.float32)
    values = np.r_[values[np.isfinite(values)], np.arange(-8, 8) / 2, -0.0, -0.3, 8388607.5, 3.4e38].astype(
        np.float32
    )
    x = network.input((1, len(values)))
    model = network.save(tmp_path / "m.tflite", *(network.curve(op, x) for op in ops))
    for op, (found,) in zip(ops, fast.run(model, board, inputs=[values[None]]).outputs, strict=True):
        np.testing.assert_allclose(found, definitions.FORMULAS[op](values.astype(float)), 0, 2e-7, err_msg=op)


@pytest.mark.parametrize("board", [H743, "nucleo_g0b1"])
def test_a_nan_of_the_other_sign_is_no_wrong_output(fast, board, tmp_path):
    network = Network(dtype="float32")
    x = network.input((1, 3))
    model = network.save(tmp_path / "m.tflite", network.add(network.add(x, x, op="SUB"), x))
    result = fast.run(model, board, inputs=[np.array([[np.inf, 2, -np.inf]], np.float32)])
    np.testing.assert_array_equal(result.outputs[0], [[np.nan, 2, np.nan]])


def test_quantize_rounds_halves_away_from_zero_and_saturates(tmp_path):
    network = Network()
    x = network.input((1, 8), "float32")
    model = network.save(
        tmp_path / "m.tflite", network.operator("QUANTIZE", [x], network.tensor(x.shape, 1.0))
    )
    values = np.array([[0.5, -0.5, 0.49999997, 2.5, 1e30, -1e30, np.inf, np.nan]], np.float32)
    assert reference_outputs(model, [values])[0].tolist() == [[1, -1, 0, 3, 127, -128, 127, -128]]


@pytest.mark.parametrize(
    "name",
    [
        "cnn_int8",
        "cnn_floatio",
        "cnn_uint8io",
        "conv1d_int8",
        "mobilenet_v2_int8",
        "mobilenet_v3_se_int8",
        "swish_int8",
        "attention_int8",
        "cnn_int16x8",
        "two_in_two_out_int8",
    ],
)
def test_models_from_the_real_converter(fast, name):
    model = FIXTURES / f"{name}.tflite"
    inputs = random_inputs(model, 3)
    result = fast.run(model, H743, inputs=inputs)
    assert result.verified == "exact"
    assert result.litert_steps <= 1
    assert_same_arrays(result.outputs, tflite_micro_outputs(model, inputs))


def test_the_operator_page_is_current():
    assert operator_table.PAGE.read_text() == operator_table.page(), "run python tests/operator_table.py"


@pytest.mark.parametrize(
    "name",
    [
        "tcn_int8",
        "decoder_int8",
        "cnn_float16",
        "cnn_dynamic_range",
        "lstm_float32",
        "stacked_rnn_float32",
        "causal_attention_float32",
    ],
)
def test_converted_models_that_only_litert_can_judge(fast, name):
    model = FIXTURES / f"{name}.tflite"
    inputs = random_inputs(model, 2)
    ours, theirs = fast.run(model, H743, inputs=inputs).outputs, litert_outputs(model, inputs)
    np.testing.assert_allclose(ours[0], theirs[0], 0, 1e-5)


def test_logits_too_faint_for_litert_still_run(fast, tmp_path):
    network = Network()
    x = network.tensor((1, 4), 1e-9)
    network.inputs.append(x)
    result = fast.run(network.save(tmp_path / "m.tflite", network.softmax(x)), H743)
    assert (result.litert_steps, result.outputs[0].tolist()) == (None, [[-64] * 4])


@pytest.mark.parametrize("scale", [7.9, 8, 15, 40])
@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
def test_a_curve_of_logits_in_the_thousands_is_centred_on_zero(op, scale, tmp_path):
    network = Network()
    network.inputs.append(x := network.tensor((1, 5), scale, 3))
    model = network.save(tmp_path / "m.tflite", network.curve(op, x))
    (outputs,) = reference_outputs(model, [np.int8([[-128, 2, 3, 4, 127]])])
    assert outputs.tolist() == [[-128, -128, 0, 127, 127]]


def test_an_embedding_counts_negative_indices_from_the_end(fast):
    model, words = FIXTURES / "embedding_float32.tflite", [np.arange(-9, 9, dtype=np.int32).reshape(2, 9)]
    np.testing.assert_allclose(
        fast.run(model, H743, inputs=words).outputs, litert_outputs(model, words), 1e-5
    )


def test_a_core_with_no_fpu_rounds_any_float_as_the_host_does(fast, tmp_path):
    network = Network(dtype="int16")
    x = network.input((1, 512), "float32")
    path = network.save(
        tmp_path / "m.tflite", network.operator("QUANTIZE", [x], network.tensor(x.shape, 1.0))
    )
    random, halves = np.random.default_rng(0), np.float32([0.5, 1.5, 2.5, 32766.5, 1e6, 3e9, np.inf, 0])
    edges = np.concatenate([np.nextafter(halves, np.float32(towards)) for towards in (0, np.inf)] + [halves])
    any_bits = random.integers(0, 1 << 32, 464, np.uint32).view(np.float32)
    rows = np.float32([[*edges, *-edges, *np.nan_to_num(any_bits)], random.normal(0, 4000, 512)])
    expected = (np.sign(rows) * np.floor(abs(rows.astype(float)) + 0.5)).clip(-32768, 32767)
    np.testing.assert_array_equal(fast.run(path, "nucleo_g0b1", inputs=[rows]).outputs[0], expected)


def test_an_infinity_in_a_dynamic_range_layer_is_not_held_against_litert(fast, tmp_path):
    network = Network(dtype="hybrid")
    model = network.save(
        tmp_path / "m.tflite", network.dense(network.input((1, 7, 31)), 5, activation=RELU_N1_TO_1)
    )
    inputs = random_inputs(model, 1)
    inputs[0][0, :, :3] = np.nan, -np.inf, np.inf
    assert fast.run(model, H743, inputs=inputs).verified == "exact"
