"""Histories, joins in place, formulas and hoisted products give the right values in one network."""

import pytest

from branching import at_any_price, right_on_the_host
from sequences import draw_sequence
from support import H743

DTYPES = "float32", "int8", "int16", "hybrid"


@pytest.mark.parametrize("seed", range(32))
def test_on_the_host(seed, tmp_path):
    model = draw_sequence(seed, DTYPES[seed % len(DTYPES)], tmp_path / "m.tflite")
    right_on_the_host(model, "speed" if seed % 5 else "memory", eager=seed % 3 > 0)


@pytest.mark.parametrize(("seed", "board"), [(0, H743), (1, "nucleo_l4r5"), (2, "nucleo_g0b1")])
def test_floats_on_each_core(fast, seed, board, tmp_path):
    with at_any_price():
        assert fast.run(draw_sequence(seed, "float32", tmp_path / "m.tflite", 10), board).verified == "exact"
