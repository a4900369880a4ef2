"""A second opinion on the reference itself, from LiteRT's reference kernels.

LiteRT rounds some layers differently, and one-step differences grow with depth. So each layer is compared on
its own, starting from LiteRT's inputs to it.
"""

import faulthandler
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Callable

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from cyclebook.errors import WrongOutput
from cyclebook.model.graph import Graph, Layer
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.tensor import Array, Tensor
from cyclebook.study.samples import Sample
from cyclebook.toolchain.host import Reference

Arrays = dict[int | None, Array]  # by the tensor's index in the file

MOST_SECONDS = 120
FLOAT_STEPS = 10_000  # a step of a float tensor is this share of its largest value


def steps_from_litert(reference: Reference, sample: Sample) -> int | None:
    """The largest difference in any layer, in quantisation steps. None if LiteRT cannot run the model."""
    graph = reference.graph
    if (theirs := _in_a_child(lambda: _run_litert(graph, sample))) is None:
        return None
    reference.reset()
    inputs = {tensor: array.reshape(tensor.shape) for tensor, array in zip(graph.inputs, sample, strict=True)}
    values, worst = reference.state | inputs, 0
    for index, layer in enumerate(graph.layers):
        reference.run_layer(layer, values)
        for tensor in (each for each in layer.outputs if each.index in theirs):
            expected = theirs[tensor.index].reshape(tensor.shape).astype(tensor.dtype)
            steps = 0 if _overflows(layer, values) else _steps_apart(tensor, values[tensor], expected)
            if steps > _allowance(layer):
                raise WrongOutput(
                    f"{graph.name}: at layer {index}, '{layer.name}' ({layer.op}), Cyclebook's reference is "
                    f"{steps} steps from LiteRT's, so it cannot be trusted. Please report this with the model."
                )
            values[tensor], worst = expected, max(worst, steps)
    return worst


def _overflows(layer: Layer, values: dict[Tensor, Array]) -> bool:
    """LiteRT converts to 32 bits before it saturates, so a huge float can come out at the wrong end.

    Its int16 softmax wraps round too, on the huge steps that an attention mask brings. And a dynamic-range layer
    has no range to quantise by if an input is infinite or NaN.
    """
    if _is_hybrid(layer) and layer.input in values:
        return not np.isfinite(values[layer.input]).all()
    if isinstance(softmax := layer.operations[0], Softmax) and softmax.input.dtype == np.int16:
        return bool(np.ptp(values[layer.input].astype(np.int64)) * softmax.int16_factor >= 2**30)
    quantises = layer.op == "QUANTIZE" and layer.input.is_float
    return quantises and not (abs(values[layer.input]) < np.float64(2**30 * layer.output.scale)).all()


def _is_hybrid(layer: Layer) -> bool:
    return layer.output.is_float and any(not tensor.is_float for tensor in layer.parameters)


def _steps_apart(tensor: Tensor, ours: Array, theirs: Array) -> int:
    finite = np.isfinite(theirs) & np.isfinite(ours)
    step = max(float(abs(theirs[finite]).max(initial=0)), 1e-2) / FLOAT_STEPS if tensor.is_float else 1
    return round(float(abs(ours[finite].astype(np.float64) - theirs[finite]).max(initial=0)) / step)


def _allowance(layer: Layer) -> float:
    if layer.op in ("WHILE", "UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF") and not all(
        t.is_float for t in layer.parameters
    ):
        return np.inf  # many roundings in a row, where LiteRT and TFLite Micro are themselves far apart
    if _is_hybrid(layer):
        return FLOAT_STEPS / 100  # an input may round to the next of its 256 levels
    # LiteRT multiplies by 31 bits where TFLite Micro keeps 15, and some of its int16 curves are other tables.
    return 16 if layer.output.dtype == np.int16 else 1


def _in_a_child(work: Callable[[], Arrays]) -> Arrays | None:
    """LiteRT aborts its process on some scales, and writes to the terminal on others."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(
        action="ignore"
    ):  # about forking with threads; the child shares no lock with them
        if not (child := os.fork()):
            try:
                signal.alarm(MOST_SECONDS)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                faulthandler.disable()
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                with os.fdopen(writing, "wb") as pipe:
                    pickle.dump(work(), pipe)
                os._exit(0)
            finally:
                os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as source:
        answer = source.read()
    return None if os.waitpid(child, 0)[1] else pickle.loads(answer)


def _run_litert(graph: Graph, sample: Sample) -> Arrays:
    interpreter = Interpreter(
        model_content=graph.source,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for tensor, array in zip(graph.inputs, sample, strict=True):
        interpreter.set_tensor(tensor.index, array.reshape(tensor.shape))
    interpreter.invoke()
    # What a loop gives and nothing reads holds no meaningful value.
    wanted = {*graph.outputs, *(tensor for layer in graph.layers for tensor in layer.activations)}
    computed = (t for layer in graph.layers for t in layer.outputs if t in wanted and t.index is not None)
    return {t.index: interpreter.get_tensor(t.index).reshape(t.shape) for t in computed if t.data is None}
