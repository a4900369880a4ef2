"""Files that are read, and files that must be refused with their cause."""

import subprocess
import sys
from pathlib import Path

import pytest

from cyclebook import BadInput
from cyclebook.model import files
from cyclebook.model.files import load_model
from networks import Network
from support import FIXTURES, WATCH, outside_model


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("refused/cut_short", "cut short"),
        ("refused/git_lfs_pointer", "git lfs pull"),
        ("refused/no_graph", "holds no graph"),
        ("refused/saved_web_page", "web page"),
        ("missing", "No such file"),
    ],
)
def test_each_bad_file_gets_its_own_cause(name, cause):
    with pytest.raises(BadInput, match=cause):
        load_model(FIXTURES / f"{name}.tflite")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"\x89HDF\r\n\x1a\n", "Keras"), (b"label,x\n1,2\n", "not a TensorFlow Lite model")],
)
def test_other_kinds_of_file(tmp_path, content, cause):
    (tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        load_model(tmp_path / "m.tflite")


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "m.tflite").open("wb") as file:
        file.truncate(files.LARGEST_FILE + 1)
    with pytest.raises(BadInput, match="over 64 MB"):
        load_model(tmp_path / "m.tflite")


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    network = Network()
    x = network.input((1, 4))
    for op in ("CUMSUM", "SOFTMAX", "RFFT2D", "CUMSUM"):
        x = network.operator(op, [x], network.tensor(x.shape, 1 / 256, -128))
    with pytest.raises(BadInput, match=r"CUMSUM \(2 x\)\n  RFFT2D \(1 x\)"):
        load_model(network.save(tmp_path / "m.tflite", x))


def test_flex_operators_are_named():
    with pytest.raises(BadInput, match=r"(?s)FlexTensorListReserve.*FlexTensorListStack.*SELECT_TF_OPS"):
        load_model(FIXTURES / "refused/lstm_flex_ops.tflite")


def test_a_model_for_an_accelerator_says_so():
    with pytest.raises(BadInput, match="Vela"):
        load_model(outside_model("refused/user_cnn_vela_ethosu"))


def test_an_open_batch_size_is_one_and_its_shape_arithmetic_folds():
    graph = load_model(FIXTURES / "cnn_int8.tflite")
    assert graph.inputs[0].shape == (1, 28, 28, 1)
    assert not {"SHAPE", "STRIDED_SLICE", "PACK"} & {layer.op for layer in graph.layers}


def test_any_other_open_size_is_refused(tmp_path):
    network = Network()
    x = network.input((1, 1, 1, 3))
    network.tensors[x.index].shapeSignature = [-1, -1, -1, 3]
    with pytest.raises(BadInput, match="fixed input shape"):
        load_model(network.save(tmp_path / "m.tflite", network.conv(x, 2)))


def test_layers_have_the_names_that_the_user_gave_them():
    names = [layer.name for layer in load_model(WATCH).layers]
    assert names == ["stem", "dw1", "pw1", "dw2", "pw2", "dw3", "pw3", "pool", "classify", "softmax"]


def test_a_damaged_file_is_refused_or_runs():
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzz.py"), "0", "600"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert min(map(int, done.stdout.split())) > 60


def test_int16_with_a_zero_point_is_refused_where_no_runtime_minds_it(tmp_path):
    network = Network(dtype="int16")
    network.inputs.append(x := network.tensor((1, 4, 4, 4), 0.001, 900))
    refused = [
        *(network.curve(op, x) for op in ("RELU", "LEAKY_RELU", "TANH")),
        *(network.add(x, x, op=op) for op in ("MUL", "PRELU")),
        network.conv(x, 3, (3, 3)),
        network.operator("BATCH_MATMUL", [x, x], network.scaled(x.shape, 300), "BatchMatMulOptions"),
    ]
    with pytest.raises(BadInput) as refusal:
        load_model(network.save(tmp_path / "m.tflite", *refused))
    assert str(refusal.value).count("on int16 with a zero point") == len(refused)
