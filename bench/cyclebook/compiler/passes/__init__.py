"""Rewrites that undo the converter's clutter. None changes a bit of any value that it keeps."""

from cyclebook.compiler.passes import channels, copies, fusion, lines, steps, tables, windows
from cyclebook.compiler.passes.flow import Flow
from cyclebook.model.graph import Graph

PASSES = (
    windows.dilate_sandwiches,
    windows.absorb_padding,
    lines.fit_lines,
    tables.tabulate_chains,
    fusion.absorb_ranges,
    fusion.absorb_normalisation,
    copies.forward_copies,
    copies.read_state_in_place,
    steps.skip_empty_state,
)


def simplify(graph: Graph, keep_channels: bool = False) -> Flow:
    flow = Flow(graph.operations, graph.inputs, graph.outputs)
    for rewrite in PASSES if keep_channels else (*PASSES, channels.drop_constant_channels):
        flow = flow.rewritten(rewrite(flow))
    return flow
