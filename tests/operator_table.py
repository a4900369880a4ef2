"""Writes docs/operators.md from the operator table and from what the property tests draw."""

import tempfile
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from cyclebook.model.operators import OPERATORS
from cyclebook.model.operators.table import TRUTHS
from cyclebook.model.tflite import OPERATOR_NAMES
from definitions import FORMULAS
from drawn import random_layers

PAGE = Path(__file__).parents[1] / "docs/operators.md"
DTYPES = "int8", "int16", "uint8", "float32", "hybrid"
WEIGHTED = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"
OPENING = """# Operators

`python tests/operator_table.py` writes this page. A column is the type of the activations; `hybrid` is float32 with
int8 weights. Whatever the mark, the chip gives the same bits as Cyclebook's reference on the host, and every run
checks that. The mark says what the tests hold that reference against, on drawn shapes and scales:

- **exact**: TFLite Micro, bit for bit.
- **near**: LiteRT's reference kernels. Integers are within one step, floats within 0.002% of the largest output,
  and hybrid layers within 0.1%.
- **formula**: the operator's definition, worked out in float64. Integers are within one step.
- **runs**: accepted, but not drawn in the tests. Each run still reports its distance from LiteRT.
- **folds**: worked out when the model is read, so its inputs must be constants.

| Operator | int8 | int16 | uint8 | float32 | hybrid | Note |
|---|---|---|---|---|---|---|
"""


def drawn_operators(dtype, micro):
    """With the seeds and sizes of test_kernels.py."""
    with tempfile.TemporaryDirectory() as folder:
        paths = (random_layers(Path(folder, "m"), seed, 20, dtype, micro) for seed in range(20))
        models = (schema.ModelT.InitFromPackedBuf(path.read_bytes()) for path in paths)
        return {OPERATOR_NAMES[code.builtinCode] for model in models for code in model.operatorCodes}


def page():
    exact = {dtype: drawn_operators(dtype, True) for dtype in ("int8", "int16")}
    near = {dtype: drawn_operators(dtype, False) for dtype in DTYPES}

    def mark(name, dtype):
        dtypes = OPERATORS[name].dtypes
        if not dtypes:
            return "folds" * (dtype != "hybrid")
        if dtype not in dtypes and not (dtype == "hybrid" and name in WEIGHTED):
            return ""
        drawn = near["int8" if dtypes == TRUTHS else dtype]  # truths come from comparisons of another type
        judged = {"exact": exact.get(dtype, ()), "near": drawn, "formula": FORMULAS}
        return next((mark for mark, names in judged.items() if name in names), "runs")

    rows = (
        [name, *(mark(name, dtype) for dtype in DTYPES), OPERATORS[name].note] for name in sorted(OPERATORS)
    )
    return OPENING + "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(page())
