"""Where a walk asks whether the class is decided, and what that costs."""

from cyclebook.compiler.trees.thumb import Code
from cyclebook.model.call import Callback
from cyclebook.model.classical.forest import Walk
from cyclebook.model.classical.stages import Work

# How far the checks lie from the first tree that could decide to the last, which has one too. Most rows are
# decided early, and a check takes about as long as a tree or two.
PLACES = (0.08, 0.25, 0.5)
USUAL_PLACE = 0.35
CHECK_STACK_BYTES = 56


def callback(walk: Walk) -> Callback | None:
    return Callback(walk.check.call, ("first", "end")) if walk.check else None


def places(walk: Walk, shares: tuple[float, ...]) -> list[int]:
    """How many trees have been walked at each check."""
    if not (check := walk.check):
        return []
    possible = range(min(check.soonest, walk.trees), walk.trees + 1)
    return sorted({*(possible[int(share * len(possible))] for share in shares), walk.trees})


def checkpoints(walk: Walk, shares: tuple[float, ...] = PLACES) -> dict[int, int]:
    """Each of those, and the one before it."""
    ends = places(walk, shares)
    return dict(zip(ends, [0, *ends], strict=False))


def walked(walk: Walk) -> float:
    """The share of the trees that a usual row takes."""
    return USUAL_PLACE + (1 - USUAL_PLACE) * walk.check.soonest / walk.trees if walk.check else 1


def with_checks(walk: Walk, usual: Work, worst: Work, checks: int) -> tuple[Work, Work]:
    """The worst case walks every tree, and makes every check."""
    if not (check := walk.check):
        return usual, worst
    return (
        Work()
        .plus(usual.plus(check.call.usual), walked(walk))
        .plus(check.each, max(checks * USUAL_PLACE, 1)),
        worst.plus(check.call.worst).plus(check.each, checks),
    )


def write_asking(code: Code, stacked: int, leave: int) -> None:
    """Calls the routine's fifth argument, which lies past `stacked` bytes, with r2 and r3. Leaves if it says so."""
    kept = ["r0", "r1", *["r2"] * (stacked % 8 == 0)]  # C wants the stack aligned to 8 bytes
    pushed, undecided = 4 * (len(kept) + 1), code.label()
    code.put(f"push    {{{', '.join(kept)}, lr}}")
    code.put("mov     r7, r12")
    code.put("mov     r0, r2")
    code.put("mov     r1, r3")
    code.put(f"ldr     r2, [sp, #{stacked + pushed}]")
    code.put("blx     r2")
    code.put("cmp     r0, #0")
    code.jump(undecided, "eq")
    code.put(f"add     sp, #{pushed}")
    code.jump(leave)
    code.mark(undecided)
    code.put("mov     r12, r7")
    code.put(f"pop     {{{', '.join(kept)}, pc}}")
