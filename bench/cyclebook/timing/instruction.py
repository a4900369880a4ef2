"""What the cores' rules need to know of a Thumb instruction."""

from dataclasses import dataclass
from enum import Enum, auto

# Registers are numbered r0 to r15, then s0 to s31, then the flags.
SP, LR, PC, S0, FLAGS, FP_FLAGS = 13, 14, 15, 16, 48, 49

Registers = tuple[int, ...]


class Kind(Enum):
    ALU = auto()
    SHIFT = auto()
    EXTEND = auto()
    EXTEND_ADD = auto()
    PACK = auto()
    EXTRACT = auto()
    INSERT = auto()
    REVERSE = auto()
    COUNT_ZEROS = auto()
    SIMD = auto()
    SATURATING = auto()
    CLAMP = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    SINGLE = auto()  # a load or store of one register
    PAIR = auto()
    MULTIPLE = auto()
    PRELOAD = auto()
    BRANCH = auto()
    TABLE_BRANCH = auto()
    IF_THEN = auto()
    NOP = auto()
    SYSTEM = auto()
    BARRIER = auto()
    TRAP = auto()
    FP_MOVE = auto()
    FP_ADD = auto()
    FP_CONVERT = auto()
    FP_MULTIPLY = auto()
    FP_FUSED = auto()
    FP_CHAINED = auto()  # multiplies, rounds, then adds
    FP_DIVIDE = auto()
    FP_ROOT = auto()


@dataclass(frozen=True)
class Instruction:
    name: str  # the mnemonic, without a condition or suffix
    kind: Kind
    size: int
    conditional: bool = False
    results: Registers = ()
    operands: Registers = ()  # those that play none of the parts below
    shifted: Registers = ()  # passes through the shifter first
    accumulators: Registers = ()
    address: Registers = ()  # base, then index
    stored: Registers = ()
    writes_back: bool = False
    sets_flags: bool = False
    shifted_constant: bool = False
    direction: int = 0  # LOAD, STORE or neither
    moved_bytes: int = 0
    double: bool = False  # works on 64-bit floating-point registers
    backward: bool = False  # a direct branch to an earlier address

    @property
    def branches(self) -> bool:
        return self.kind in (Kind.BRANCH, Kind.TABLE_BRANCH, Kind.TRAP) or PC in self.results

    @property
    def direct(self) -> bool:
        """Whether it is a branch with its target in the instruction."""
        return self.name in ("b", "bl", "cbz", "cbnz")

    @property
    def floating(self) -> bool:
        return self.name.startswith("v")

    @property
    def words(self) -> int:
        return -(-self.moved_bytes // 4)

    def alignment(self, core: str) -> int:
        """The bytes to which its address must be aligned: Armv7-M Architecture Reference Manual, A3.2.1."""
        strict = core == "m0plus" or self.floating or self.kind in (Kind.PAIR, Kind.MULTIPLE)
        return min(self.moved_bytes, 4) if strict else 1

    @property
    def uses_shifter(self) -> bool:
        return bool(self.shifted) or self.shifted_constant
