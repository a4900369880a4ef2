"""Opens a model file, and says what it is if it is not one that can be run."""

import os
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from cyclebook.errors import BadInput
from cyclebook.model.graph import Graph
from cyclebook.model.interface import USUAL, Interface
from cyclebook.model.tflite import read_tflite
from cyclebook.paths import MODELS
from cyclebook.text import printable


class Estimator(Protocol):
    """A fitted model of scikit-learn, XGBoost or LightGBM."""

    def predict(self, rows: Any, /) -> Any: ...


@runtime_checkable
class Described(Protocol):
    """A network from the builder."""

    name: str

    def tflite(self) -> bytes: ...


Model = str | Path | Estimator | Described
Models = Model | Iterable[Model]

LARGEST_FILE = 64 << 20  # thirty times the largest flash of any bundled board
MOST_COMPARED = 1000  # files, for one whose name may be misspelt
CALIBRATION_MARK = b"\nCyclebook calibration\n"

KERAS = """Convert it first:
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(path))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x[None].astype("float32")] for x in samples[:200])
    pathlib.Path("model.tflite").write_bytes(converter.convert())"""
PYTORCH = """Convert it first, with the litert-torch package:
    litert_torch.convert(model.eval(), (example_input,)).export("model.tflite")"""
ONNX = """Convert it first, with the onnx2tf package:
    onnx2tf -i model.onnx -o converted"""
NETWORKS = {
    **dict.fromkeys((".keras", ".h5", ".hdf5", ".pb"), f"is a Keras or TensorFlow model. {KERAS}"),
    **dict.fromkeys((".pt", ".pth", ".pt2", ".ckpt"), f"is a PyTorch model. {PYTORCH}"),
    ".onnx": f"is an ONNX model. {ONNX}",
}
UNKNOWN = (
    "is not a TensorFlow Lite model, nor one saved by joblib, pickle, skops, XGBoost or LightGBM. "
    "docs/models.md and docs/classical.md show how to make one."
)
LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model itself. Run `git lfs pull` to get it.",
    b"<": "is a web page, not a model. Download the raw file rather than the page that shows it.",
    b"\x89HDF": NETWORKS[".h5"],
}


def bundled_models() -> list[Path]:
    return [*sorted(MODELS.glob("*.tflite")), *sorted(MODELS.glob("*.joblib"))]


def model_paths(models: Models) -> list[Any]:
    """A path for each file, and each live estimator as it is."""
    # A pipeline or a forest can be iterated too.
    several = isinstance(models, Iterable) and not isinstance(models, str) and not hasattr(models, "fit")
    listed = list(models) if several and isinstance(models, Iterable) else [models]
    return [Path(each) if isinstance(each, str) else each for each in listed]


def named_network(path: Path) -> Described | None:
    """The architecture that it names, as in mobilenet_v2:width=0.5. A file of that name comes first."""
    if os.path.lexists(path):
        return None
    from cyclebook.model.builder.families import architecture, names_a_family

    return architecture(str(path)) if names_a_family(str(path)) else None


def load_trained(model: Model, interface: Interface = USUAL) -> Graph:
    """For where the weights matter."""
    if isinstance(model, str | Path) and named_network(Path(model)):
        raise BadInput(
            f"There is no file {model}, and the architecture of that name has random weights. Give a trained "
            f"model's file, or to try it out all the same, write one: cyclebook networks {model} --out FILE.tflite"
        )
    return load_model(model, interface)


def load_model(model: Model, interface: Interface = USUAL) -> Graph:
    if interface != USUAL:
        from cyclebook.model.rebuild import with_interface

        return with_interface(load_model(model), interface)
    if isinstance(model, Described):
        return replace(read_tflite(model.tflite(), Path(model.name)), name=printable(model.name))
    if not isinstance(model, str | os.PathLike):
        from cyclebook.model.classical.reading import read_live

        return read_live(model)
    path = Path(model)
    if network := named_network(path):
        return load_model(network)
    if (path / "saved_model.pb").exists():
        raise BadInput(f"{path} {NETWORKS['.pb']}")
    try:
        with path.open("rb") as file:
            source = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the model {path}: {error.strerror}. {_what_is_near(path)}") from None
    if len(source) > LARGEST_FILE:
        raise BadInput(
            f"{path} is over {LARGEST_FILE >> 20} MB, too large for any Cortex-M. Use a smaller model."
        )
    return read_model(source, path)


def _what_is_near(path: Path) -> str:
    from cyclebook.model.builder.families import FAMILIES

    names = [*FAMILIES, *map(str, islice(path.parent.glob("*.*"), MOST_COMPARED))]
    near = get_close_matches(str(path).partition(":")[0], set(names) - {str(path)}, n=1, cutoff=0.8)
    guess = f"Did you mean {near[0]}? " if near else ""
    return f"{guess}Give the path of a model file, or a name from `cyclebook networks`."


def read_model(source: bytes, path: Path) -> Graph:
    model, mark, calibration = source.rpartition(CALIBRATION_MARK)
    if not mark:
        return _read_plain(source, path)
    from cyclebook.model.calibrated import read_calibrated

    return read_calibrated(_read_plain(model, path), calibration, source, path)


def _read_plain(source: bytes, path: Path) -> Graph:
    if source[4:8] == b"TFL3":
        return read_tflite(source, path)
    from cyclebook.model.classical.reading import read_classical, reader_for

    if path.suffix.lower() in (*NETWORKS, ".tflite") or not (reader := reader_for(source)):
        raise BadInput(f"{path} {_what_it_is(source, path.suffix.lower())}")
    return read_classical(reader, source, path)


def _what_it_is(source: bytes, suffix: str) -> str:
    if not source:
        return "is empty. Export or download it again."
    start = source[:256].lstrip()
    known = (text for magic, text in LOOKALIKES.items() if start.startswith(magic))
    return next(known, NETWORKS.get(suffix, UNKNOWN))
