"""Turns an emulator's events into steps: which run was executed, and which address each instruction touched.

Whatever differs between the emulators ends here.
"""

import numpy as np

from cyclebook.timing.native import Array, Int, Record, inline, loop, rare
from cyclebook.timing.program import HASH
from cyclebook.timing.trace import BLOCK_OF_BYTES, LOAD

# `rows` falls short of the run's where an exception cut in. `next` is the address executed afterwards.
STEP = np.dtype([("run", "u4"), ("rows", "u4"), ("next", "u4")])
SKIPPED = -1  # in place of an address

DONE, FULL, UNKNOWN_RUN, UNALIGNED = range(4)


@loop
def walk(
    trace: Array, index: Array, runs: Array, rows: Array, moves: Array, steps: Array, addresses: Array
) -> tuple[int, int, int]:
    """Fills `steps` and `addresses`. Gives the reason for stopping, the events used and the steps made."""
    event = made = placed = 0
    while event < len(trace) and trace[event, 1] & 3 >= LOAD:
        event += 1  # recording began in mid-block
    while event + 1 < len(trace):
        number = _find(index, runs, trace[event, 0])
        if number < 0:
            return UNKNOWN_RUN, event, made
        run = runs[number]
        if made == len(steps) or placed + run.moves > len(addresses):
            return FULL, event, made
        end, executed = _extent(trace, event, run, rows)
        if end == len(trace):
            break  # only the next block shows where the branch went
        placed = _match(trace, event, end, run, executed, moves, addresses, placed)
        if run.unaligned:
            return UNALIGNED, event, made
        step = steps[made]
        step.run, step.rows, step.next = number, executed, trace[end, 0]
        made += 1
        event = end
    return DONE, event, made


@inline
def _find(index: Array, runs: Array, address: Int) -> Int:
    slot = np.int64(address) * HASH >> 20
    while True:
        number = index[slot & (len(index) - 1)]
        if number < 0 or runs[number].start == address:
            return number
        slot += 1


@inline
def _extent(trace: Array, event: Int, run: Record, rows: Array) -> tuple[Int, Int]:
    """The event that begins the next run, and how many of this run's instructions the blocks cover."""
    covered = 0
    while event < len(trace):
        address, tag = trace[np.uint64(event), 0], trace[np.uint64(event), 1]
        if tag & 3 < LOAD:
            if covered >= run.rows or address != rows[run.first_row + covered].address:
                break
            if tag & 3 != BLOCK_OF_BYTES:
                covered += tag >> 2
            elif address + (tag >> 2) >= run.end:
                covered = run.rows
            else:
                while covered < run.rows and rows[run.first_row + covered].address < address + (tag >> 2):
                    covered += 1
        event += 1
    return event, min(covered, run.rows)


@inline
def _match(
    trace: Array,
    event: Int,
    end: Int,
    run: Record,
    executed: Int,
    moves: Array,
    addresses: Array,
    placed: Int,
) -> Int:
    """Gives each load and store its first address, by order, direction and bytes."""
    first = event
    spare_loads = spare_stores = 0
    counted = False
    last = np.int64(run.first_move + run.moves)
    for number in range(np.int64(run.first_move), last):
        move = moves[np.uint64(number)]
        if move.row >= executed:
            break
        happened = True
        if move.conditional:
            if not counted:
                spare_loads, spare_stores = _spare_bytes(trace, first, end, run)
                counted = True
            spare = spare_loads if move.direction == LOAD else spare_stores
            happened = spare >= move.bytes and _fits(trace, event, end, moves, number, last)
            if happened and move.direction == LOAD:
                spare_loads -= move.bytes
            elif happened:
                spare_stores -= move.bytes
        address, left = SKIPPED, np.int64(move.bytes if happened else 0)
        while left > 0 and event < end:
            tag = trace[np.uint64(event), 1]
            if tag & 3 == move.direction:
                address = trace[np.uint64(event), 0] if address == SKIPPED else address
                left -= tag >> 2
            event += 1
        if address & move.alignment and address != SKIPPED and not counted:  # else it may be another's
            run.unaligned = 1
        addresses[np.uint64(placed)] = address
        placed += 1
    return placed


@rare
def _spare_bytes(trace: Array, first: Int, end: Int, run: Record) -> tuple[Int, Int]:
    """The bytes that the run's conditional instructions loaded, and stored."""
    loaded = stored = 0
    for event in range(first, end):
        tag = trace[event, 1]
        if tag & 3 == LOAD:
            loaded += tag >> 2
        elif tag & 3 > LOAD:
            stored += tag >> 2
    return loaded - run.certain_bytes[0], stored - run.certain_bytes[1]


@rare
def _fits(trace: Array, event: Int, end: Int, moves: Array, first: Int, last: Int) -> bool:
    """Whether the next events suit a conditional move, and the moves up to the next conditional one."""
    for number in range(first, last):
        move = moves[number]
        if number > first and move.conditional:
            break
        left = np.int64(move.bytes)
        while left > 0:
            if event == end:
                return False
            kind, size = trace[event, 1] & 3, trace[event, 1] >> 2
            event += 1
            if kind >= LOAD:
                if kind != move.direction or min(size, 4) != min(move.bytes, 4):
                    return False
                left -= size
    return True
