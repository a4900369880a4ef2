"""The work of a compiled layer. These terms are the most exact, since the kernels are known."""

from cyclebook.compiler.kernels import expected_cycles
from cyclebook.compiler.program import Program, constant_bytes
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.study.latency.borrowing import SOFT_FLOAT_SLOWDOWN
from cyclebook.study.latency.caches import SMALLEST_CACHE, Caches, Reuse, caches_for
from cyclebook.study.latency.calls import (
    constants_of,
    has_ragged_rows,
    kind_of,
    routines_of,
    sides_of,
    weight_bytes,
)
from cyclebook.study.latency.code import Code, Place, kernel_bytes
from cyclebook.study.latency.counts import window_sizes
from cyclebook.study.latency.loops import other_terms, window_terms
from cyclebook.study.latency.prices import WAITS, Piece, Terms
from cyclebook.study.latency.zeros import zeros_by_layer
from cyclebook.toolchain.layout import CODE_BYTES_PER_CALL

# Parameters that choose between different code in one kernel.
VARIANTS = "kind", "curve", "averages", "out_type"
# What else shares the cache with a routine is not known, so a few guesses at its bytes are priced.
MARGINS = 0, 24, 96
CROWDING = 0.5, 1, 2  # likewise, of the data that shares it with a scratch buffer, as multiples of that
SKIPS_ZEROS = "conv_float_m0"  # so its cycles depend on the data
SKIPPED = "skipped products"
OWN_PACE = "formula_fpu"  # it may run a fifth quicker than it was scheduled to, and other routines do not
ANY = "any kernel"  # the kind of the terms that cost the same everywhere, and so are measured best


def work_by_step(program: Program) -> list[list[Piece]]:
    code = Code(program)
    caches = caches_for(program.board, constant_bytes(program.calls), code.nbytes, program.plan.arena_bytes)
    pricing = _Pricing(Tuning.of(program.board, program.goal), caches, code)
    skips = any(call.kernel == SKIPS_ZEROS for call in program.calls)
    zeros = zeros_by_layer(program.graph) if skips else {}
    return [
        [
            piece
            for call, place in code.places(step)
            for piece in pricing.pieces(call, place, zeros.get(step.index, 0))
        ]
        for step in program.steps
    ]


class _Pricing:
    def __init__(self, tuning: Tuning, caches: Caches, code: Code) -> None:
        self.tuning, self.caches, self.parts_of = tuning, caches, code.parts_of
        self.code = Reuse(caches.code_bytes, caches.cold_code)
        self.data = Reuse(caches.data_bytes, caches.cold_weights)

    def pieces(self, call: Call, place: Place, zeros: float) -> tuple[Piece, Piece]:
        in_c = expected_cycles([call], self.tuning) - call.waits - call.code_waits - call.scheduled
        terms, sizes = _own_terms(call, in_c, self.caches)
        if call.kernel == SKIPS_ZEROS:
            terms = _less_zeros(terms, zeros)
        if self.tuning.goal == "size" and in_c:  # its loops are not unrolled, which adds to each turn's price
            terms |= {f"rolled {name}": n for name, n in terms.items() if not name.startswith(WAITS)}
        waits = self._fetching(call, place)
        far: Terms = {name: terms.pop(name, 0) for name in ("far inputs", "far outputs")}
        far |= _far_terms(call, self.caches)
        cold = self.code.fetched(place.kernel, kernel_bytes(call))
        # With a small cache or none, code is fetched all the time. A very short kernel has less of it.
        terms |= {"cold call": cold, "cold work": cold * in_c, "cold start": cold * min(in_c, 500)}
        terms |= {"call": 1, "unaligned": call.scheduled * has_ragged_rows(call)}
        common: Terms = {}
        (terms if call.kernel == OWN_PACE else common)["scheduled"] = call.scheduled
        if not (self.tuning.has_fpu or call.kernel.endswith("_m0")) and "float" in kind_of(call):
            in_c *= SOFT_FLOAT_SLOWDOWN  # a portable kernel counts a call of the library as one instruction
        nbytes = weight_bytes(call)
        memory = nbytes > 0, self.caches.far
        guess = in_c + round(terms.get("scheduled", 0))  # of all that the common piece does not price
        own = Piece(kind_of(call), terms | waits, sizes, guess, nbytes, *memory)
        return own, Piece(ANY, common | waits | far, {}, 0, 0, *memory)

    def _fetching(self, call: Call, place: Place) -> Terms:
        routines, cache_bytes = routines_of(call), self.caches.code_bytes
        parts = [part for routine in routines for part in self.parts_of(routine)]
        terms = {
            "cold weights": sum(
                a.nbytes * self.data.fetched(a.tobytes(), a.nbytes) for a in constants_of(call)
            ),
            "cold caller": self.code.fetched(place.caller, CODE_BYTES_PER_CALL),
            "missed jumps": call.scheduled * (cache_bytes < SMALLEST_CACHE),
            "missed often": call.waits,
            "missed partly": call.waits * self.caches.missed(weight_bytes(call)),
            "missed hot code": call.code_waits,
            "cold lines": sum(lines * self.code.fetched(name, 4 * lines) for name, lines in parts),
        }
        for main in routines[:1]:
            runs, lines = call.scheduled / main.cycles, len(main.lines)
            for margin in MARGINS:
                terms[f"missed lines {margin}"] = runs * lines * (4 * lines + 8 * margin > cache_bytes)
                terms[f"missed loops {margin}"] = runs * main.refetched(cache_bytes - margin)
        return terms


def _less_zeros(terms: Terms, zeros: float) -> Terms:
    """The compiler's guess is for no zeros, and so is left out."""
    terms = {name: count for name, count in terms.items() if not name.startswith("work")}
    live = {"products": terms["products"] * (1 - zeros), "live values": terms["values"] * (1 - zeros)}
    return terms | live | {SKIPPED: terms["products"] * zeros}


def _far_terms(call: Call, caches: Caches) -> Terms:
    """In a far arena, a routine's scratch and its weights push each other out of the cache."""
    scratch, far = sum(each.nbytes for each in call.scratch), caches.far * call.scheduled
    return {
        "far work": far,
        "far weights": far * caches.missed(weight_bytes(call) + scratch),
        **{f"far scratch {times}": far * caches.missed(times * scratch) for times in CROWDING},
    }


def _own_terms(call: Call, in_c: int, caches: Caches) -> tuple[Terms, dict[str, int]]:
    """What its C does, and its sizes."""
    p = call.params
    variant = "".join(f" {key}={int(p[key])}" for key in VARIANTS if key in p)
    terms: Terms = {"work": in_c, f"work{variant}": in_c}
    if "kernel_h" not in p:
        terms["far inputs"] = caches.far * call.instructions / 4  # about as many as it reads
        return terms | other_terms(call, caches), {"instructions": call.instructions}
    rows, columns = sides_of(p)
    depth, channels = (int(p.get(key) or p["channels"]) for key in ("in_channels", "out_channels"))
    once = window_terms(call, rows, columns, depth, channels, caches)
    counted = {name: count * p.get("batches", 1) for name, count in once.items()}
    # The compiler's guess takes no account of the taps that some kernels skip in the padding.
    terms = counted if "tested taps" in counted else terms | counted
    return terms, window_sizes(rows, columns, depth, channels)
