"""Models with state, and streaming."""

import numpy as np
import pytest

import cyclebook
from cyclebook import BadInput
from cyclebook.model.files import load_model
from networks import RELU, Network
from support import (
    FIXTURES,
    H743,
    WATCH,
    assert_same_arrays,
    outside_model,
    random_inputs,
    tflite_micro_outputs,
)


def windows(model, hop, count):
    """Windows of one recording, a hop apart."""
    (x,) = load_model(model).inputs
    length = next(size for size in x.shape if size > 1)
    recording = np.concatenate(random_inputs(model, 2 + count * hop // length)[0]).ravel()
    step = hop * x.size // length
    return np.stack([recording[n * step : n * step + x.size].reshape(x.sample_shape) for n in range(count)])


def tcn(path, same=False, dtype="int8"):
    network = Network(dtype=dtype)
    x = network.input((1, 1, 70, 3))
    for dilation in (1, 2, 4):
        y = network.conv(x, 6, (1, 3), dilation=(1, dilation), same=same, activation=RELU)
        skipped = x.shape[2] - y.shape[2]
        kept = (
            network.move("SLICE", [x], (*y.shape[:3], x.shape[3]), [0, 0, skipped, 0], [-1] * 4)
            if skipped
            else x
        )
        x = network.add(y, kept) if kept.shape == y.shape else y
    x = network.pool("MAX_POOL_2D", x, (1, 2), (1, 2))
    return network.save(path, network.dense(network.reshape(x, (1, np.prod(x.shape))), 4, name="head"))


def test_state_lasts_from_sample_to_sample_and_counts_as_sram(fast, tmp_path):
    network = Network()
    model = network.save(tmp_path / "m.tflite", network.lstm(network.input((1, 2, 4)), 30))
    inputs = [np.repeat(random_inputs(model, 1)[0], 4, axis=0)]
    result = fast.run(model, H743, inputs=inputs, repeats=2)
    assert len({row.tobytes() for row in result.outputs[0]}) == 4
    assert 90 <= result.memory.state_bytes < result.peak_sram_bytes
    assert_same_arrays(result.outputs, tflite_micro_outputs(model, inputs))


def test_resource_variables_over_many_frames(fast):
    model = outside_model("field/esphome_okay_nabu_v2")
    inputs = random_inputs(model, 40)
    result = fast.run(model, H743, inputs=inputs)
    assert result.memory.state_bytes > 3400
    assert_same_arrays(result.outputs, tflite_micro_outputs(model, inputs))


@pytest.mark.parametrize(
    ("same", "dtype", "hop"),
    [(False, "int8", 2), (True, "int8", 6), (False, "float32", 4), (True, "int8", 3)],
)
def test_a_stream_gives_exactly_the_windowed_outputs(fast, same, dtype, hop, tmp_path):
    model = tcn(tmp_path / "m.tflite", same, dtype)
    inputs = windows(model, hop, 40)
    streamed = fast.run(model, H743, inputs=inputs, stream=hop, sample_rate=1000)
    assert_same_arrays(streamed.outputs, fast.run(model, H743, inputs=inputs).outputs)
    assert streamed.stream.saving > 2
    assert streamed.stream.load == pytest.approx(streamed.latency_us / 1000 / hop)
    assert (streamed.stream.stopped_at == "head") == (hop % 2 == 0)  # the pool's stride is 2
    assert streamed.stream.hop_to_go_on == (2 if hop % 2 else None)


@pytest.mark.parametrize(
    ("model", "hop", "stop"),
    [
        (FIXTURES / "tcn_int8.tflite", 4, "MEAN"),
        (WATCH, 16, "MEAN"),
        (FIXTURES / "conv1d_int8.tflite", 2, "FULLY_CONNECTED"),
    ],
)
def test_real_models_stream_up_to_their_global_layer(fast, model, hop, stop):
    result = fast.run(model, "nucleo_l4r5", stream=hop)
    assert {layer.name: layer.op for layer in result.layers}[result.stream.stopped_at] == stop
    assert result.verified == "exact"


@pytest.mark.parametrize(
    ("op", "same", "dtype", "hop", "kernel"),
    [
        ("MEAN", False, "int8", 1, "reduce"),
        ("MEAN", True, "uint8", 7, "reduce"),
        ("SUM", True, "int16", 3, "reduce"),
        ("MEAN", True, "int8", 30, "mean_dsp"),
        ("REDUCE_MAX", True, "int8", 4, "pool_dsp"),
    ],
)
def test_a_reduction_over_time_never_copies_its_window(fast, op, same, dtype, hop, kernel, tmp_path):
    network = Network(dtype=dtype)
    x = network.conv(network.input((1, 60, 3, 2)), 10, (3, 3), same=same)
    model = network.save(tmp_path / "m.tflite", network.mean(x, [1, 2], op=op))
    inputs = windows(model, hop, 70)
    streamed = fast.run(model, H743, inputs=inputs, stream=hop)
    assert_same_arrays(streamed.outputs, fast.run(model, H743, inputs=inputs).outputs)
    assert streamed.layers[1].kernel == kernel
    assert streamed.layers[1].cycles < np.prod(x.shape) * (
        0.5 if kernel == "reduce" else 2
    )  # from running sums


@pytest.mark.parametrize(("channels", "hop", "last"), [(8, 1, 1), (7, 5, 1), (8, 2, 3)])
def test_a_causal_network_keeps_only_what_its_last_step_needs(fast, channels, hop, last, tmp_path):
    x = cyclebook.start(200, 4).conv(channels)
    for dilation in (1, 2, 4):
        x = cyclebook.blocks.tcn(x, channels, dilation=dilation)
    cyclebook.Network(x.steps(200 - last, 200).flatten().dense(3)).save(model := tmp_path / "m.tflite")
    inputs = windows(model, hop, 50)
    streamed = fast.run(model, H743, inputs=inputs, stream=hop)
    assert_same_arrays(streamed.outputs, fast.run(model, H743, inputs=inputs).outputs)
    assert streamed.stream.state_bytes < 80 * channels
    assert streamed.stream.saving > 60 / (hop + 1)


def test_a_stream_takes_hops_as_its_samples(fast, tmp_path):
    model, hops = tcn(tmp_path / "m.tflite"), np.zeros((5, 1, 2, 3), np.int8)
    assert fast.run(model, H743, inputs=hops, stream=2).outputs[0].shape == (5, 4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stream": 200}, "from 1 to 199"),
        ({"stream": 3}, "stride that does not divide the hop. Try --stream 2, or"),
        ({"stream": 16, "inputs": random_inputs(WATCH, 2)}, "Sample 1 is not the one before it"),
        ({"sample_rate": 50}, "goes with --stream"),
    ],
)
def test_what_cannot_be_streamed_says_why(fast, options, cause):
    with pytest.raises(BadInput, match=cause):
        fast.run(WATCH, H743, **options)


@pytest.mark.parametrize(
    ("dtype", "advice"), [("int8", "Try --stream 20, or"), ("hybrid", "Leave out --stream")]
)
def test_a_flat_spectrogram_is_told_the_hop_that_it_needs(fast, dtype, advice, tmp_path):
    network = Network(dtype=dtype)
    frames = network.reshape(network.input((1, 490)), (1, 49, 10, 1))
    model = network.save(tmp_path / "m.tflite", network.conv(frames, 4, (3, 3), (2, 1)))
    with pytest.raises(BadInput, match=advice):
        fast.run(model, H743, stream=3)
