"""The search for many features or centres: strips of like rows, with a bound for each strip and centre.

The rows are sorted by cluster, so those of a strip have the same few centres near them. Where memory is
short, a *band* of several strips shares its bounds. A step does this:

1. List the centres whose `slack` has run out. The rows' own centres have none, so they are always listed.
2. If the list is long and the rows have int8 codes, shorten it with a *coarse* screen on those.
3. Screen the rest with the *fine* int16 codes (see `screening`). Both screens give new slacks.
4. Decide in float64 each pair of a row and a centre that the fine screen leaves in doubt.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.codes import TERMS, Codebook, Codes, encode
from gpuclust_cpu.kernels.deciding import beats, nearest_of_all, repeats
from gpuclust_cpu.kernels.digits import note_move
from gpuclust_cpu.kernels.frame import DOWN, FAR, UP, Frame, stage
from gpuclust_cpu.kernels.pieces import Queue, take
from gpuclust_cpu.kernels.products import MULTIPLIES_BYTES
from gpuclust_cpu.kernels.screening import Sheet, screen, within_reach
from gpuclust_cpu.kernels.slack import MOST_TICKS, largest_drift, loosen
from gpuclust_cpu.simd import (
    LANES32,
    at,
    greatest,
    lanes_at_most,
    lanes_unequal,
    least,
    load,
    lowest_lane,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    store,
)

#: The coarse screen halves the work of a centre, but leaves a dozen to the fine one and has codes to read.
_LONG_LIST = 56


class Rows(NamedTuple):
    """What the rows keep between steps. They are in the strips' order, and the last one fills its strip."""

    order: np.ndarray  # uint32: the number of each row in X; empty for the order of X
    labels: np.ndarray  # int32
    reach: np.ndarray  # float32: as of the last screen; may be empty
    coarse: Codes  # With no words, there is no coarse screen.
    fine: Codes  # With one strip, both are a worker's space, and rows are encoded whenever they are screened.
    slack: np.ndarray  # uint16 (bands, k padded to whole vectors); may have no bands
    debts: np.ndarray  # uint16 (bands, 2): what each has yet to pay, and what it owes (see `slack`)
    band: int  # The strips in a band.
    tick: float  # The unit of slack, in the frame: a power of two.


class Centers(NamedTuple):
    exact: np.ndarray  # float64
    coarse: Codebook
    fine: Codebook
    drift: np.ndarray  # uint16, padded as the slack: their moves in ticks; empty if the slacks do not count


class Scratch(NamedTuple):
    """One worker's space. Lists have a vector to spare."""

    values: np.ndarray  # float32 (padded d, LANES32)
    numbers: np.ndarray  # int64 (LANES32): a strip's rows in X
    winners: np.ndarray  # int32 (LANES32)
    listed: np.ndarray  # int32: centres
    finalists: np.ndarray  # int32: what the coarse screen leaves of them
    ticks: np.ndarray  # int32, beside a list
    sheet: Sheet
    coarse_sheet: Sheet  # It has gaps of its own.
    scored: np.ndarray  # int64 (1): how many centres the strips have listed


@inline
def _row_at(order: np.ndarray, place: int, n: int) -> Any:
    place = min(place, n - 1)
    return np.intp(at(order, place)) if len(order) else place


@lean_helper
def _encode(
    X: np.ndarray, frame: Frame, rows: Rows, strip: int, into: int, values: np.ndarray, numbers: np.ndarray
) -> None:
    n, d = X.shape
    for i in range(LANES32):
        put(numbers, i, _row_at(rows.order, strip * LANES32 + i, n))
        ahead = _row_at(rows.order, (strip + 1) * LANES32 + i, n) * d
        for offset in range(0, min(d + 1, 256 // X.itemsize), 64 // X.itemsize):
            prefetch(X, ahead + offset)
    stage(X, numbers, 0, frame, values)
    encode(values, d, rows.fine.words[into], rows.fine.terms[into])
    if MULTIPLIES_BYTES and rows.coarse.words.shape[1]:
        encode(values, d, rows.coarse.words[into], rows.coarse.terms[into])


@inline
def _fetch(rows: Rows, strip: int) -> None:
    """Start fetching a strip's first codes and slacks. The processor sees by itself that the rest follow."""
    words, slacks = rows.fine.words.shape[1], rows.slack.shape[1]
    prefetch(rows.order, strip * LANES32)  # For the rows that will move.
    for word in range(min(words, 16)):
        prefetch(rows.fine.words, (strip * words + word) * LANES32)
    for offset in range(0, TERMS, LANES32):
        prefetch(rows.fine.terms, strip * TERMS + offset)
    for offset in range(0, min(slacks, 1024), 32):
        prefetch(rows.slack, (strip + 1) * slacks + offset)


@inline
def _keep_gaps(
    slack: np.ndarray,
    rows: Rows,
    listed: np.ndarray,
    count: int,
    gaps: np.ndarray,
    gain: np.float32,
    scratch: Scratch,
) -> None:
    """Make a screen's gaps, plus `gain`, the listed centres' slacks. A band of strips keeps the least."""
    for first in range(0, count, LANES32):
        ticks = (load(gaps, first) + splat(gain)) * splat(np.float32(DOWN / rows.tick))
        store(
            scratch.ticks, first, minimum(maximum(ticks, splat(np.float32(0))), splat(np.float32(MOST_TICKS)))
        )
    for place in range(count):
        label = at(listed, place)
        ticks = at(scratch.ticks, place)
        put(slack, label, ticks if rows.band == 1 else min(at(slack, label), ticks))


@inline
def _narrow(
    words: np.ndarray, terms: np.ndarray, book: Codebook, count: int, scratch: Scratch
) -> tuple[int, Any]:
    """Step 2. Returns the number of finalists, whose gaps it leaves to the fine screen, and the reach."""
    sheet = scratch.coarse_sheet
    _, reach, contested = screen(words, terms, book, scratch.listed, count, sheet)
    finalists = 0
    for i in range(contested):
        place = at(sheet.contested, i)
        if within_reach(place, reach, terms, sheet):
            put(scratch.finalists, finalists, at(scratch.listed, place))
            put(sheet.gaps, place, np.inf)
            finalists += 1
    return finalists, reach


@inline
def _decide(
    X: np.ndarray,
    order: np.ndarray,
    first: int,
    centers: np.ndarray,
    terms: np.ndarray,
    listed: np.ndarray,
    found: Any,
    scratch: Scratch,
) -> None:
    """Step 4, from what the fine screen has `found`. Leaves the labels in `scratch.winners`."""
    winners, reach, contested = found
    store(scratch.winners, 0, winners)
    wild = lanes_at_most(splat(FAR), reach)
    for i in range(contested):
        place = at(scratch.sheet.contested, i)
        label = at(listed, place)
        doubtful = (
            within_reach(place, reach, terms, scratch.sheet) & lanes_unequal(winners, splat(label)) & ~wild
        )
        while doubtful:
            lane = lowest_lane(doubtful)
            doubtful &= doubtful - 1
            row = _row_at(order, first + lane, len(X))
            if beats(X, row, centers, np.intp(label), np.intp(at(scratch.winners, lane))):
                put(scratch.winners, lane, label)
    last, nearest = -1, 0
    while wild:
        lane = lowest_lane(wild)
        wild &= wild - 1
        row = _row_at(order, first + lane, len(X))
        if not repeats(X, row, last):
            last, nearest = row, nearest_of_all(X, row, centers)[0]
        put(scratch.winners, lane, nearest)


@inline
def _label_strip(
    X: np.ndarray, rows: Rows, strip: int, coded: int, centers: Centers, count: int, scratch: Scratch
) -> np.float32:
    """Steps 2 to 4. The strip's codes are number `coded` of the rows'.

    Returns the most by which a row's reach has grown since its last screen.
    """
    first, coarse = strip * LANES32, rows.coarse
    narrowed = MULTIPLIES_BYTES and coarse.words.shape[1] > 0 and count > _LONG_LIST
    finalists, n_finalists, coarse_reach = scratch.listed, count, splat(FAR)
    if MULTIPLIES_BYTES and narrowed:
        n_finalists, coarse_reach = _narrow(
            coarse.words[coded], coarse.terms[coded], centers.coarse, count, scratch
        )
        finalists = scratch.finalists
    terms = rows.fine.terms[coded]
    found = screen(rows.fine.words[coded], terms, centers.fine, finalists, n_finalists, scratch.sheet)
    _decide(X, rows.order, first, centers.exact, terms, finalists, found, scratch)
    reach = minimum(found[1], splat(FAR))
    if len(rows.slack):
        slack = rows.slack[strip // rows.band]
        if narrowed:  # Its gaps count from its own reaches, and slacks from the fine screen's.
            gain = least(minimum(coarse_reach, splat(FAR)) * splat(DOWN) - reach)
            _keep_gaps(slack, rows, scratch.listed, count, scratch.coarse_sheet.gaps, gain, scratch)
        _keep_gaps(slack, rows, finalists, n_finalists, scratch.sheet.gaps, np.float32(0), scratch)
    if not len(rows.reach):
        return np.float32(0)
    growth = greatest(reach - load(rows.reach, first))
    store(rows.reach, first, reach)
    return growth if len(centers.drift) else np.float32(0)


@inline
def _relabel(rows: Rows, first: int, n: int, winners: np.ndarray, moves: np.ndarray, moved: int) -> int:
    """Give the strip's rows their winners. Returns the number of moves so far."""
    changed = lanes_unequal(load(winners, 0), load(rows.labels, first)) & ((1 << min(LANES32, n - first)) - 1)
    while changed:
        lane = lowest_lane(changed)
        changed &= changed - 1
        note_move(
            moves,
            moved,
            _row_at(rows.order, first + lane, n),
            at(rows.labels, first + lane),
            at(winners, lane),
        )
        moved += 1
    store(rows.labels, first, load(winners, 0))
    return moved


@inline
def _label_band(
    X: np.ndarray,
    frame: Frame,
    centers: Centers,
    encoded: bool,
    rows: Rows,
    first: int,
    scratch: Scratch,
    moves: np.ndarray,
    moved: int,
) -> int:
    """All steps, for the band that begins at this row. Returns the number of moves so far."""
    k = count = len(centers.exact)
    size, kept, bounded = rows.band * LANES32, len(rows.fine.words) > 1, len(rows.slack) > 0
    last = min(first + size, len(rows.labels))
    slack, debts = rows.slack[first // size], rows.debts[first // size]
    if len(centers.drift):
        owed = min(debts[1] + largest_drift(centers.drift, rows.labels, first, last), MOST_TICKS)
        count = loosen(slack, centers.drift, debts[0], owed, k, scratch.listed)
        debts[0], debts[1] = 0, owed
    if not count:
        return moved
    for place in range(count if rows.band > 1 and bounded else 0):
        put(slack, at(scratch.listed, place), MOST_TICKS)
    growth = np.float32(0)
    for strip in range(first // LANES32, last // LANES32):
        if not (kept and encoded):
            _encode(X, frame, rows, strip, strip * kept, scratch.values, scratch.numbers)
        _fetch(rows, strip + 1)
        growth = max(growth, _label_strip(X, rows, strip, strip * kept, centers, count, scratch))
        moved = _relabel(rows, strip * LANES32, len(X), scratch.winners, moves, moved)
        scratch.scored[0] += count
    if bounded:
        debts[0], debts[1] = math.ceil(min(float(growth * UP) / rows.tick, MOST_TICKS)), 0
    return moved


@lean_kernel
def assign(
    X: np.ndarray,
    frame: Frame,
    centers: Centers,
    encoded: bool,
    rows: Rows,
    scratch: Scratch,
    moves: np.ndarray,
    queue: Queue,
) -> int:
    """Label pieces of whole bands. Rows that keep codes are `encoded`, or else will be.

    Returns how many changed label, and notes them in `moves`.
    """
    moved = 0
    for label in range(len(centers.exact)):
        put(scratch.listed, label, label)
    for _ in range(queue.quota):
        start = take(queue.cursor, queue.size)
        if start >= len(X):
            break
        for first in range(start, min(start + queue.size, len(X)), rows.band * LANES32):
            moved = _label_band(X, frame, centers, encoded, rows, first, scratch, moves, moved)
    return moved
