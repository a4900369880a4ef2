"""The work of a compiled layer. These terms are the most exact, since the kernels are known."""

from cyclebook.compiler.kernels import expected_cycles
from cyclebook.compiler.program import Program, constant_bytes
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Call
from cyclebook.study.latency.borrowing import SOFT_FLOAT_SLOWDOWN
from cyclebook.study.latency.caches import SMALLEST_CACHE, Caches, Reuse, caches_for
from cyclebook.study.latency.calls import code_key, constants_of, kind_of, routines_of, sides_of
from cyclebook.study.latency.counts import window_sizes
from cyclebook.study.latency.loops import other_terms, window_terms
from cyclebook.study.latency.prices import WAITS, Piece, Terms
from cyclebook.toolchain.layout import CODE_BYTES_PER_KERNEL, estimate_code_bytes

# Parameters that choose between different code in one kernel.
VARIANTS = "kind", "curve", "averages", "out_type"
# What else shares the cache with a routine is not known, so a few guesses at its bytes are priced.
MARGINS = 0, 24, 96
SKIPS_ZEROS = "conv_float_m0"  # so its cycles depend on the data
ANY = "any kernel"  # the kind of the terms that cost the same everywhere, and so are measured best


def work_by_step(program: Program) -> list[list[Piece]]:
    caches = caches_for(
        program.board, constant_bytes(program.calls), estimate_code_bytes(program), program.plan.arena_bytes
    )
    pricing = _Pricing(Tuning.of(program.board, program.goal), caches)
    return [[piece for call in step.calls for piece in pricing.pieces(call)] for step in program.steps]


class _Pricing:
    def __init__(self, tuning: Tuning, caches: Caches) -> None:
        self.tuning, self.caches = tuning, caches
        self.code = Reuse(caches.code_bytes, caches.cold_code)
        self.data = Reuse(caches.data_bytes, caches.cold_weights)
        self.follows_relu = False

    def pieces(self, call: Call) -> tuple[Piece, Piece]:
        guess = expected_cycles([call], self.tuning)
        in_c = guess - call.waits - call.code_waits - call.scheduled
        terms, sizes = _own_terms(call, in_c, self.caches)
        if call.kernel == SKIPS_ZEROS:
            del terms["work"]
            terms["products after ReLU" if self.follows_relu else "products"] = terms.pop("products")
        self.follows_relu = call.params.get("low") == 0
        if self.tuning.goal == "size":  # its loops are not unrolled, which adds to the price of each turn
            terms |= {f"rolled {name}": n for name, n in terms.items() if not name.startswith(WAITS)}
        fetching = {"missed often": call.waits, "missed hot code": call.code_waits} | self._fetching(call)
        far: Terms = {name: terms.pop(name, 0) for name in ("far inputs", "far outputs")}
        cold = self.code.fetched(code_key(call), CODE_BYTES_PER_KERNEL)
        # With a small cache or none, code is fetched all the time. A very short kernel has less of it.
        terms |= {"cold call": cold, "cold work": cold * in_c, "cold start": cold * min(in_c, 500)}
        if not (self.tuning.has_fpu or call.kernel.endswith("_m0")) and "float" in kind_of(call):
            guess *= SOFT_FLOAT_SLOWDOWN  # a portable kernel counts a call of the library as one instruction
        nbytes = sum(array.nbytes for array in constants_of(call))
        memory = nbytes > 0, self.caches.far
        own = Piece(kind_of(call), terms | fetching | {"call": 1}, sizes, guess, nbytes, *memory)
        return own, Piece(ANY, {"scheduled": call.scheduled} | fetching | far, {}, 0, 0, *memory)

    def _fetching(self, call: Call) -> Terms:
        routines, cache_bytes = routines_of(call), self.caches.code_bytes
        terms = {
            "cold weights": sum(
                a.nbytes * self.data.fetched(a.tobytes(), a.nbytes) for a in constants_of(call)
            ),
            "cold caller": self.caches.cold_code,
            "missed jumps": call.scheduled * (cache_bytes < SMALLEST_CACHE),
            "cold lines": sum(len(r.lines) * self.code.fetched(r, 4 * len(r.lines)) for r in routines),
        }
        for main in routines[:1]:
            runs, lines = call.scheduled / main.cycles, len(main.lines)
            for margin in MARGINS:
                terms[f"missed lines {margin}"] = runs * lines * (4 * lines + 8 * margin > cache_bytes)
                terms[f"missed loops {margin}"] = runs * main.refetched(cache_bytes - margin)
        return terms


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
