"""How often the C loops of each kernel turn. A kernel that is not named here goes by the compiler's guess alone."""

import math

from cyclebook.compiler.dsp.convolution import FORMS
from cyclebook.compiler.dsp.matrix import Packing
from cyclebook.model.call import Call, Type
from cyclebook.study.latency.caches import Caches
from cyclebook.study.latency.calls import constants_of, run_lengths, weight_bytes
from cyclebook.study.latency.counts import Side, float_terms, gathering_terms, looping_terms
from cyclebook.study.latency.prices import Terms

GATHERING = "conv_dsp", "conv_runs_dsp", "conv_winograd", "conv_winograd_bytes", "depthwise_dsp"


def window_terms(call: Call, rows: Side, columns: Side, depth: int, channels: int, caches: Caches) -> Terms:
    """For one image."""
    p, pixels, taps = call.params, rows.out * columns.out, rows.kernel * columns.kernel
    groups, inputs, outputs = int(p.get("groups", depth)), rows.size * columns.size * depth, pixels * channels
    weights = weight_bytes(call)
    terms: Terms = {"inputs": inputs, "outputs": outputs, "far inputs": caches.far * inputs}
    terms |= {
        "far outputs": caches.far * outputs,
        "stored": outputs / p.get("pooled_h", 1) / p.get("pooled_w", 1),
    }
    if call.kernel in ("conv_fpu", "dense_fpu", "conv_float_m0"):
        bounds = sum(math.isfinite(p[name]) for name in ("low", "high"))
        terms |= {"clamped": outputs * bounds, "normalised": outputs * (call.arguments["norm"] is not None)}
        return terms | float_terms(rows, columns, depth, channels, groups)
    if call.kernel in ("conv_m0", "conv_runs_m0", "dense_m0"):
        return terms | _m0_terms(call, rows, columns, depth, outputs)
    if call.kernel == "depthwise_m0":
        return terms | _plane_terms(rows, int(p["band"]), int(p["pitch"]), inputs, channels, caches)
    if call.kernel in GATHERING:
        terms["left over"] = pixels * sum(length % 4 for length in run_lengths(p))
        terms["tile steps"] = -(-pixels // 4) * -(-taps * depth // groups // 4) * channels
        terms |= gathering_terms(rows, columns, depth * (1 + (p["in_type"] == Type.INT16)), groups)
        if call.arguments.get("form") == FORMS[Packing.COMPACT]:  # which stores half as many words
            terms |= {
                f"compact {name}": terms.pop(name) for name in ("gathered", "edge values", "tile steps")
            }
        return terms
    if call.kernel == "depthwise_planes":
        band, pitch = call.arguments["band"], call.arguments["pitch"]
        assert isinstance(band, int) and isinstance(pitch, int)
        terms |= {"products": outputs * taps, "taps": -(-rows.out // band) * channels * taps}
        return terms | _plane_terms(rows, band, pitch, inputs, channels, caches)
    terms |= looping_terms(rows, columns, depth // groups, channels) | {"pixels": pixels}
    if "averages" not in p:
        return terms | {"missed weights": pixels * weights * caches.missed(weights)}
    # A window in the padding has a count of its own to divide by.
    terms["divisions"] = outputs * p["averages"] * (terms["tested taps"] > 0)
    terms["uneven divisions"] = outputs * p["averages"] * (taps.bit_count() > 1)
    return terms | {f"{name} averages={p['averages']}": terms[name] for name in ("outputs", "taps")}


def _m0_terms(call: Call, rows: Side, columns: Side, depth: int, outputs: int) -> Terms:
    """Its routine may read the inputs where they lie, and may scale the sums too."""
    p, pixels = call.params, rows.out * columns.out
    terms = gathering_terms(rows, columns, depth, int(p["groups"]))
    terms |= {"runs": pixels * rows.kernel, "taps": terms["windows"] * rows.kernel * columns.kernel}
    if call.kernel == "dense_m0" and call.arguments["patch"] is None:
        terms = {"pixels": pixels, "read": terms["gathered"]}
    scaled = outputs * (call.arguments.get("multipliers") is not None)
    return terms | {"scaled": scaled, "scaled wide": scaled * (p["in_type"] == Type.INT16)}


def _plane_terms(rows: Side, band: int, pitch: int, inputs: int, channels: int, caches: Caches) -> Terms:
    bands = -(-rows.out // band)
    copied = bands * channels * ((band - 1) * rows.stride + (rows.kernel - 1) * rows.dilation + 1)
    misses = caches.far * inputs * caches.missed(inputs / bands)
    cleared = copied * pitch // channels
    terms = {"bands": bands * channels, "rows": copied, "plane": copied * pitch, "cleared": cleared}
    return terms | {"far misses": misses}


def other_terms(call: Call, caches: Caches) -> Terms:
    p = call.params
    turns = math.prod(value for key, value in p.items() if key.startswith("count"))
    match call.label or call.kernel:
        case "copy":
            units = p["run"] // p["unit"]
            runs = {"outer": turns / p["count0"], "runs" if units > 1 else "single": turns}
            return runs | {"long": turns * units * (units > 16), f"units of {p['unit']}": turns * units}
        case "table":
            nbytes = 256 * p["channels"]
            terms = {"by channel": turns * (nbytes > 256), "runs": turns / p["run"]}
            return terms | {"missed entries": turns * caches.missed(nbytes) * bool(constants_of(call))}
        case "lines":
            values, steps = p["pixels"] * p["channels"], p["first_steps"] + p["last_steps"]
            terms = {"values": values, "stages": values * p["stages"], "steps": values * steps}
            return terms | {"tiles": p["channels"] * -(-p["pixels"] // p["tile"])}
        case "hybrid_in":
            return {
                "batches": p["batches"],
                "rows": p["batches"] * p["rows"],
                "padded": p["batches"] * p["size"],
            }
        case "hybrid_out":
            return {"channels": p["batches"] * p["channels"]}
        case name if name.startswith("matmul"):
            outputs, (fours, rest) = turns * p["rows"] * p["columns"], divmod(p["depth"], 4)
            sides = {name: turns * p[name] for name in ("rows", "columns")}
            sides |= {f"values in {name}": count * p["depth"] for name, count in sides.items()}
            sides["copied"] = sides["values in columns"] * bool(call.scratch)
            return sides | {"outputs": outputs, "fours": outputs * fours, "left over": outputs * rest}
        case "reduce" | "mean_dsp" | "mean_m0" | "mean_halves":
            outputs = p["outer"] * p["middle"]
            inputs = outputs * p["first"] * p["second"]
            misses = caches.far * inputs * caches.missed(2 * inputs)
            return {"outputs": outputs, "inputs": inputs, "far misses": misses}
        case name if name.startswith("softmax") and "classes" in p:
            return {"rows": p["rows"], "values": p["rows"] * p["classes"]}
        case "depthwise_dsp":  # it visits a band once for each channel
            band = p["from_step"] + p["to_step"]
            return {"far misses": caches.far * turns * band * caches.missed(band)}
    return {"turns": turns * p.get("rows", 1), "runs": turns / max(p.get("run", p.get("count0", turns)), 1)}
