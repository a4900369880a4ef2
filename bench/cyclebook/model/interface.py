"""What a classical model's code takes and gives, where the user has a choice."""

from dataclasses import asdict, dataclass
from typing import Any

from cyclebook.errors import BadInput
from cyclebook.model.graph import Graph

FEATURE_TYPES = "float32", "int16", "int8", "uint8"


@dataclass(frozen=True)
class Interface:
    """Each field is an option of `run`, `cost` and `export`, and a key of their records."""

    class_only: bool = False
    features: str = "float32"

    def __post_init__(self) -> None:
        if self.features not in FEATURE_TYPES:
            raise BadInput(f"--features takes one of {', '.join(FEATURE_TYPES)}, not {self.features!r}.")

    @property
    def option(self) -> str | None:
        """The first that is not at its default."""
        return "--class-only" if self.class_only else "--features" if self != USUAL else None


USUAL = Interface()


def interface_keys(graph: Graph) -> dict[str, Any]:
    """For a record. A network has none, since its file settles what it takes and gives."""
    interface = getattr(graph, "interface", None)
    return asdict(interface) if interface else {}
