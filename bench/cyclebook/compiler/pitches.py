"""Which kernels can read and write some channels of wider pixels. Any other is declined for a layer that does."""

from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.strided import Strided

# By label, or else by name. Add one only once a test in test_joins.py has run it on a part of a tensor.
KNOW_PITCHES = {
    *("conv_dsp", "conv_winograd", "conv_winograd_bytes", "conv_fpu", "conv_m0", "dense_m0", "conv_float_m0"),
    *("depthwise_dsp", "depthwise_planes", "depthwise_m0"),
    *("add_dsp", "binary_dsp", "lines_dsp", "binary_fpu", "binary_m0", "add_linear", "arithmetic_m0"),
    *(
        "table",
        "lines",
        "curves_fpu",
        "ramps_fpu",
        "curves_m0",
        "quantize_fpu",
        "convert_m0",
        "swish_guessed",
    ),
    *("pool_dsp", "pool_fpu", "pool_m0", "mean_dsp", "mean_m0"),
    *(
        "binary_halves",
        "rescale_halves",
        "curve_halves",
        "pool_halves",
        "mean_halves",
        "small_pool_halves",
        "dequantize_fpu",
    ),
    *("hybrid_in", "hybrid_out"),
    *("softmax", "softmax_int16", "softmax_fpu", "softmax_m0", "softmax_int16_m0", "softmax_halves"),
    *("matmul_dsp", "matmul_tiled", "matmul_fpu", "matmul_halves"),
    *("matmul_m0", "matmul_wide_m0", "matmul_float_m0"),
}


def can_serve(calls: list[Call], operation: Operation) -> bool:
    if not isinstance(operation, Strided) or not operation.has_shares:
        return True
    return all((call.label or call.kernel) in KNOW_PITCHES for call in calls)
