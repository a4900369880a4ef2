"""Many samples at once give what the reference gives for each alone."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cyclebook.model.files import load_model
from cyclebook.toolchain import batch
from cyclebook.toolchain.batch import run_samples
from cyclebook.toolchain.batch.tile import LANES
from cyclebook.toolchain.host import Reference
from drawn import random_layers
from estimators import FAMILIES, fitted
from networks import Network
from support import FIXTURES, WATCH, assert_same_arrays, random_inputs, tflite_micro_outputs


def assert_as_the_reference(graph, inputs, rows=slice(None), resets=None):
    reference, runs = Reference(graph), []
    for row in np.arange(len(inputs[0]))[rows]:
        if resets is not None and resets[row]:
            reference.reset()
        runs.append(reference.run([each[row] for each in inputs]))
    expected = [np.stack([run[tensor].ravel() for run in runs]) for tensor in graph.outputs]
    found = run_samples(graph, inputs, graph.outputs, resets=resets)
    assert_same_arrays([each[rows] for each in found], expected)


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint8", "float32", "hybrid"])
@pytest.mark.parametrize("seed", range(6))
def test_drawn_layers(dtype, seed, tmp_path):
    model = random_layers(tmp_path / "drawn.tflite", seed, 30, dtype)
    graph, inputs = load_model(model), random_inputs(model, LANES + 2, seed)
    assert_as_the_reference(graph, inputs, [0, 17, LANES - 1, LANES + 1], np.ones(LANES + 2, bool))
    if graph.state:
        assert_as_the_reference(graph, inputs, resets=np.arange(LANES + 2) == 1)


@pytest.mark.parametrize(
    "name",
    [
        *("mobilenet_v3_se_int8", "cnn_floatio", "cnn_dynamic_range", "cnn_uint8io", "cnn_int16x8"),
        *("tcn_int8", "lstm_float32", "causal_attention_float32", "two_in_two_out_int8", "swish_int8"),
    ],
)
def test_whole_networks(name):
    model = FIXTURES / f"{name}.tflite"
    assert_as_the_reference(load_model(model), random_inputs(model, 5))


@pytest.mark.parametrize(
    ("memory", "recording", "exact"), [(5, 600, True), (60, 600, True), (400, 600, False), (400, 95, True)]
)
def test_recordings_run_in_stretches_only_if_that_is_exact(memory, recording, exact, tmp_path, monkeypatch):
    network, verdicts = Network(0, "int8"), []
    model = network.save(tmp_path / "svdf.tflite", network.svdf(network.input((1, 3)), 2, 1, memory))

    def watched(*arguments, run=batch._Batch.run_in_stretches):
        verdicts.append(run(*arguments))
        return verdicts[-1]

    monkeypatch.setattr(batch._Batch, "run_in_stretches", watched)
    resets = np.arange(625) % recording == 0
    assert_as_the_reference(load_model(model), random_inputs(model, 625), resets=resets)
    assert verdicts == [exact]


def test_classical_models():
    for family in list(FAMILIES)[::3]:
        estimator, x = fitted(family, count=70)
        assert_as_the_reference(load_model(estimator), [x.astype(np.float32)], slice(None, None, 5))


def test_it_equals_tflite_micro():
    graph, inputs = load_model(WATCH), random_inputs(WATCH, 2 * LANES)
    assert_same_arrays(run_samples(graph, inputs, graph.outputs), tflite_micro_outputs(WATCH, inputs))


def test_a_computer_without_dot_products_gives_the_same():
    check = "assert_as_the_reference(load_model(WATCH), random_inputs(WATCH, 40))"
    program = f"from test_batch import *; {check}"
    plain = {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | plain, check=True, timeout=600)


def test_int16_hard_swish(tmp_path):
    network = Network(dtype="int16")
    model = network.save(tmp_path / "m.tflite", network.curve("HARD_SWISH", network.input((1, 300))))
    assert_as_the_reference(load_model(model), random_inputs(model, 3))
