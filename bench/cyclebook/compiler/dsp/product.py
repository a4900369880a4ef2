"""A product of two int8 matrices, as a dense layer whose weights are laid out while it runs."""

from dataclasses import replace

import numpy as np

from cyclebook.compiler.dsp.matrix import Packing, Tile, tile_routine
from cyclebook.compiler.dsp.scaling import Form, Saturation, Scaling, two_roundings
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Arguments, Call, Part, Scratch
from cyclebook.model.fixed_point import split_multipliers
from cyclebook.model.operators.matmul import MatrixProduct

PIXELS, GROUP = 4, 2
LARGEST_PRODUCT = 255 * 255


def product_on_dsp(product: MatrixProduct, tuning: Tuning, room: int) -> Call | None:
    (call,), output = product.lower(), product.output
    rows, columns, depth = (int(call.params[key]) for key in ("rows", "columns", "depth"))
    multipliers, shifts = split_multipliers(np.array([product.factor]))
    fits = multipliers[0] and LARGEST_PRODUCT * depth * 2.0 ** max(shifts[0], 0) < 1 << 29
    if output.dtype != np.int8 or product.turn_a or not fits:
        return None
    zero, saturation = output.zero_point, Saturation.of(output, output.limits)
    scaling = Scaling(Form.TWO_ROUNDINGS, saturation, zero, zero > output.limits[0])
    constants, scaling = two_roundings(multipliers, shifts, scaling)
    pixels, steps = min(rows, PIXELS), -(-depth // 4)
    out_row = int(call.params["out_row"])
    tile = Tile(pixels, min(columns, GROUP), pixels, steps, columns, out_row, Packing.HALVES, scaling)
    tile = replace(tile, ends_early=depth % 4 in (1, 2), from_flash=False)
    weight_bytes = columns * tile.group_bytes // tile.channels
    scratch = Scratch(weight_bytes + steps * tile.step_bytes)
    if scratch.nbytes > room:
        return None
    (tiles, rest), matrices = divmod(rows, pixels), product.count // (rows * columns)
    whole, last = (
        tile_routine(tile, tuning),
        tile_routine(replace(tile, pixels=rest), tuning) if rest else None,
    )
    arguments: Arguments = {
        **call.arguments,
        **{"group": tile.channels, "scaling": constants.ravel().astype(np.uint32)},
        **{"weights": Part(scratch, 0), "patches": Part(scratch, weight_bytes)},
        **{"tile_pixels": pixels, "whole_tile": whole, "last_tile": last},
    }
    around = matrices * (columns * (16 + 18 * steps) + rows * (10 + 5 * steps))
    instructions = around + matrices * (tiles * whole.instructions + (last.instructions if last else 0))
    scheduled = matrices * (tiles * whole.cycles + (last.cycles if last else 0))
    cycles = scheduled + tuning.cycles(around)
    return Call("matmul_tiled", call.params, arguments, instructions, cycles=cycles, scheduled=scheduled)
