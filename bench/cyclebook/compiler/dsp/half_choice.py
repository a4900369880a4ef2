"""Chooses the kernel of an operation on int16, other than convolution, pooling and arithmetic on two tensors."""

import numpy as np

from cyclebook.compiler.dsp.half_curves import curve_on_halves
from cyclebook.compiler.dsp.half_gates import gates_on_halves
from cyclebook.compiler.dsp.half_product import product_on_halves
from cyclebook.compiler.dsp.half_rows import rescaled_on_halves
from cyclebook.compiler.dsp.half_softmax import softmax_on_halves
from cyclebook.compiler.dsp.rows import FEWEST_VALUES
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.recurrent import Gates
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Curve, Function


def on_halves(operation: Operation, tuning: Tuning) -> Call | None:
    if all(each.dtype != np.int16 for each in (*operation.inputs, operation.output)):
        return None
    match operation:
        case Convert() | Function(curve=Curve.LEAKY_RELU):
            return rescaled_on_halves(operation, tuning)
        case _ if tuning.goal == "size":  # the rest are larger than the portable kernels
            return None
        case MatrixProduct():
            return product_on_halves(operation, tuning)
        case Gates():
            return gates_on_halves(operation, tuning)
        case Function():
            return curve_on_halves(operation, tuning)
        case Softmax() if operation.input.dtype == np.int16 and operation.input.size >= FEWEST_VALUES:
            return softmax_on_halves(operation, tuning)
    return None
