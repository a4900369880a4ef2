"""Trees on the chip: written out as comparisons for speed, or packed or indexed for size."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.trees.indexed import indexed
from cyclebook.compiler.trees.packed import packed
from cyclebook.compiler.trees.straight import straight
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.model.classical.forest import Walk
from cyclebook.model.classical.stages import PricedCall, Stage

STREAM_CODE_BYTES = 200  # that the loop over a stream takes more than the one over rows
WORTH_SPEED = 1.1  # rows take a fifth of a stream's time, so they may be this much larger


def calls_for(stage: Stage, tuning: Tuning) -> list[Call]:
    if isinstance(stage, Walk):
        if tuning.goal != "size":
            return [straight(stage, tuning)]
        check = stage.check and replace(stage.check, call=_smaller(stage.check.call))
        stage = replace(stage, check=check)
        stream, rows = packed(stage), indexed(stage)
        return [
            rows
            if rows and _table_bytes(rows) <= _table_bytes(stream) * WORTH_SPEED + STREAM_CODE_BYTES
            else stream
        ]
    if tuning.goal == "size":
        return [_smaller(stage.call)]
    return [stage.call if tuning.has_fpu else _with_shares_ready(stage.call)]


def _table_bytes(call: Call) -> int:
    return sum(each.nbytes for each in call.arguments.values() if isinstance(each, np.ndarray))


def _with_shares_ready(call: PricedCall) -> PricedCall:
    """With no mixed leaf there are few possible shares, and looking one up is quicker than making a float."""
    if call.kernel != "tree_votes" or call.on_doubt or call.arguments["entries"] is not None:
        return call
    shares = (np.arange(call.params["inputs"] + 1) * call.params["scale"] / 2**30).astype(np.float32)
    return call.given(ready=shares)


def _smaller(call: PricedCall) -> PricedCall:
    if call.kernel in ("tree_votes", "tree_lead"):
        return replace(call, params={**call.params, "small": 1})
    if call.kernel in ("tree_sums", "tree_margin") and call.arguments["values"] is not None:
        work = call.worst._replace(instructions=call.worst.instructions + 16 * call.params["inputs"])
        usual = call.usual if call.on_doubt else work
        return replace(call, arguments={**call.arguments, "amounts": None}, usual=usual, worst=work)
    return call
