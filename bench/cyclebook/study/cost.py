"""What a model costs, with no build and no emulator."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from cyclebook.cost.advice import advise
from cyclebook.cost.analytic import analyse
from cyclebook.errors import BadInput
from cyclebook.model.files import Models, load_model, model_paths
from cyclebook.model.graph import Graph
from cyclebook.model.interface import Interface, interface_keys
from cyclebook.results.base import Results
from cyclebook.results.records import Advice, BoardCostResult, CostResult

if TYPE_CHECKING:
    from cyclebook.board.catalog import BoardLike, Settings


def cost_of(
    models: Models,
    board: "BoardLike | None" = None,
    *,
    settings: "Settings | None" = None,
    optimize: str = "speed",
    class_only: bool = False,
    features: str = "float32",
    event: int | None = None,
) -> Results[CostResult | BoardCostResult]:
    """The analytic costs of one model or several, and advice. With a board, also estimates for it.

    `event` is the length of what the model should detect, in steps of its input.
    """
    if settings and board is None:
        raise BadInput("Settings change a board, and none was given. Add --board.")
    graphs = (load_model(model, Interface(class_only, features)) for model in model_paths(models))
    if board is None:
        return Results(_analytic(graph, event) for graph in graphs)
    from cyclebook.board.catalog import load_board
    from cyclebook.study.estimate import estimate_for  # with the compiler, which is slow to import

    chosen = load_board(board, settings)
    return Results(estimate_for(graph, chosen, optimize, event) for graph in graphs)


def _analytic(graph: Graph, event: int | None) -> CostResult:
    analytic = analyse(graph)
    advice = [Advice(**asdict(each)) for each in advise(graph, analytic, None, True, event)]
    return CostResult(model=graph.name, **asdict(analytic), advice=advice, **interface_keys(graph))
