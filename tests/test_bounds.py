"""No kernel reads or writes outside its own buffers and constants, which a right answer does not show."""

import pytest

from bounds import watching
from branching import draw_branching
from cyclebook.compiler import kernels
from drawn import random_layers
from networks import Network
from support import H743, random_inputs

L4R5, G0B1 = "nucleo_l4r5", "nucleo_g0b1"


def strays_of(fast, model, board):
    with watching() as strays:
        assert fast.run(model, board, inputs=random_inputs(model, 1)).verified == "exact"
    return list(strays.values())


@pytest.mark.parametrize(
    ("board", "dtype"),
    [(H743, "int8"), (H743, "float32"), (L4R5, "int16"), (G0B1, "int8"), (G0B1, "int16")],
)
def test_drawn_layers(fast, board, dtype, tmp_path):
    assert strays_of(fast, random_layers(tmp_path / "m.tflite", 0, 30, dtype), board) == []


@pytest.mark.parametrize(("board", "dtype"), [(L4R5, "int8"), (G0B1, "float32")])
def test_layers_on_parts_of_joined_tensors(fast, board, dtype, tmp_path):
    assert strays_of(fast, draw_branching(2, dtype, tmp_path / "m.tflite"), board) == []


def on_constants(path):
    """Both kernels read whole words."""
    network = Network()
    x = network.input((1, 67))
    product = network.dense(network.constant((1, 67)), 67)
    return network.save(path, network.add(network.add(x, network.constant(x.shape)), product))


def test_constant_inputs_of_an_odd_length(fast, tmp_path):
    assert strays_of(fast, on_constants(tmp_path / "m.tflite"), L4R5) == []


def test_a_read_past_a_constant_is_seen(fast, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "_with_constants_padded", lambda call: call)
    strays = strays_of(fast, on_constants(tmp_path / "m.tflite"), L4R5)
    assert sorted(each.split()[0] for each in strays) == ["add_dsp", "dense_dsp"]


def test_a_deep_sum_in_runs_of_one_length_stays_in_the_arena(fast, tmp_path):
    network = Network(dtype="int16")
    model = network.save(tmp_path / "m.tflite", network.dense(network.input((1, 6302)), 1))
    assert strays_of(fast, model, G0B1) == []
