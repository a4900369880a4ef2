"""Operators as their formulas, in float64: the judge where neither TFLite Micro nor LiteRT has a kernel."""

import numpy as np
from scipy.special import erf, log_softmax

from networks import Network

DTYPES = "int8", "int16", "uint8", "float32"
SHAPE = 3, 5, 20
OF_ONE = {
    "ABS": abs,
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": lambda x: x / 2 * (1 + erf(x / np.sqrt(2))),
    "HARD_SWISH": lambda x: x * (x + 3).clip(0, 6) / 6,
    "L2_NORMALIZATION": lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    "LOG": np.log,
    "LOG_SOFTMAX": lambda x: log_softmax(x, axis=-1),
    "NEG": np.negative,
    "RELU_N1_TO_1": lambda x: x.clip(-1, 1),
    "ROUND": np.rint,
    "RSQRT": lambda x: x**-0.5,
    "SIGN": np.sign,
    "SIN": np.sin,
    "SQRT": np.sqrt,
    "SQUARE": np.square,
}
OF_TWO = {
    "ADD_N": np.add,
    "DIV": np.divide,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "NOT_EQUAL": np.not_equal,
    "PRELU": lambda x, slope: np.where(x < 0, slope * x, x),
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
}
FORMULAS = OF_ONE | OF_TWO
POSITIVE = "DIV", "LOG", "RSQRT", "SQRT"  # their last input
SAME_SCALE = "MAXIMUM", "MINIMUM"  # the converter gives their inputs and output one
TABLES = {"GELU": "GeluOptions", "DIV": "DivOptions", "L2_NORMALIZATION": "L2NormOptions"}


def covering(network, reals):
    """A tensor with the scale that the converter would choose for these values."""
    if reals.dtype == bool or network.dtype == "float32":
        return network.tensor(reals.shape, dtype="bool" if reals.dtype == bool else None)
    if network.dtype == "int16":
        return network.tensor(reals.shape, float(np.float32(abs(reals).max() / 32767)), 0)
    low, high = min(reals.min(), 0), max(reals.max(), 0)
    scale = float(np.float32((high - low) / 255))
    return network.tensor(reals.shape, scale, int(np.iinfo(network.dtype).min - round(low / scale)))


def steps_of(reals, tensor):
    return reals / tensor.scale + tensor.zero if tensor.scale else reals


def one_layer(path, op, dtype, seed):
    """The file, an input for it, and the output that the formula gives, in steps."""
    network = Network(seed, dtype)
    random, inputs, arrays, reals = network.random, [], [], []
    shapes = [SHAPE, SHAPE[seed % 3 * (op != "ADD_N") :]][: 1 + (op in OF_TWO)]
    for number, shape in enumerate(shapes, 1):
        high = random.uniform(1, 5)
        low = high / 10 if op in POSITIVE and number == len(shapes) else -random.uniform(1, 5)
        wanted = random.uniform(low, high, shape)
        alike = inputs and (op in SAME_SCALE or ("EQUAL" in op and seed % 2))
        inputs.append(tensor := network.like(inputs[0], shape) if alike else covering(network, wanted))
        steps = steps_of(wanted, tensor)
        if tensor.scale:
            steps = steps.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        arrays.append(steps.astype(dtype))
        reals.append((steps - tensor.zero) * tensor.scale if tensor.scale else arrays[-1].astype(float))
    result = FORMULAS[op](*reals)
    output = network.like(inputs[0], SHAPE) if op in SAME_SCALE else covering(network, result)
    network.inputs += inputs
    model = network.save(path, network.operator(op, inputs, output, TABLES.get(op)))
    return model, [each[None] for each in arrays], steps_of(result, output)
