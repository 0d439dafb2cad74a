"""The search for few features and centres: a float32 screen of a strip of rows against every centre.

The *score* of a row x and a centre c, in the frame, is

    (1 - E)|c|² - 2 x·c + (1 - E)|x|² - TINY,    E = exp((2d + 32) u) - 1,  u = 2⁻²⁴.

Its d multiply-adds err by at most d·u·(|c|² + 2|x||c|) ≤ d·u·(|x|² + 2|c|²). The computed |x|² errs by
d·u·|x|², and the roundings of x, of c and of the remaining operations by under 32u·(|x|² + |c|²). So, since
|c|² ≤ 2|x|² + 2D², the true distance D obeys

    score ≤ D² ≤ (score + 6E|x|² + 2·TINY) / (1 - 4E).

A row whose second score is not above that bound for its best is decided in float64.

Between steps a row keeps one number (Hamerly, 2010). A *clock* adds up the two largest moves of the centres
in each step, which is the most by which any row's second centre can gain on its first. A row's *deadline* is
the time at which its lead may be used up, and until then the row is not even read.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.kernels.deciding import nearest_of_all, repeats
from gpuclust_cpu.kernels.digits import note_move
from gpuclust_cpu.kernels.frame import DISTANT, DOWN, FAR, TINY, UP, WILD, Frame, stage
from gpuclust_cpu.kernels.pieces import Queue, take
from gpuclust_cpu.kernels.products import TILE, tile
from gpuclust_cpu.simd import (
    LANES32,
    LANES64,
    append_lanes,
    at,
    count_lanes,
    fma,
    lanes_at_most,
    lanes_unequal,
    load,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    spread_lanes,
    sqrt,
    store,
    where_less,
)

#: Rows whose deadlines are read at a time: enough that the few which are due fill some strips.
RUN = 8192
#: Rows that are staged at a time, while as many more are fetched.
BATCH = 8 * LANES32
SPACE = RUN + 2 * BATCH


class Scratch(NamedTuple):
    """One worker's space. Arrays by row are as long as `SPACE`."""

    strips: np.ndarray  # float32 (BATCH / LANES32, padded d, LANES32)
    due: np.ndarray  # int32: the rows to screen, counted from the run's first
    winner: np.ndarray  # int32, beside `due`
    lead: np.ndarray  # float32, beside `due`: how much further the second centre is, at least
    listed: np.ndarray  # int32: rows in doubt, and then rows that move
    before: np.ndarray  # int32 by row of the run: its last label


@inline
def _error(d: int) -> np.float32:
    return np.float32(np.expm1((2 * d + 32) * 2.0**-24))


@lean_kernel
def pack(centers: np.ndarray, frame: Frame, table: np.ndarray) -> None:
    """Give each centre a row of -2c and then (1 - E)|c|². The table's other rows can never win."""
    k, d = centers.shape
    for label in range(len(table)):
        norm = 0.0 if label < k else np.inf
        for feature in range(d if label < k else 0):
            value = (centers[label, feature] - frame.shift[feature]) * frame.scale
            table[label, feature] = -2 * value
            norm += value * value
        table[label, d] = (1 - _error(d)) * norm
        if not norm < DISTANT:
            for feature in range(d):
                table[label, feature] = 0
            table[label, d] = FAR


@inline
def _screen(strip: np.ndarray, table: np.ndarray, error: np.float32) -> tuple[Any, Any]:
    """The best centre of each row of the strip, and by how much it leads all others at least."""
    zero = splat(np.float32(0))
    norms = zero
    for feature in range(table.shape[1] - 1):
        values = load(strip, feature * LANES32)
        norms = fma(values, values, norms)
    best = second = splat(FAR)
    winner = splat(np.int32(0))
    for first in range(0, len(table), TILE):
        scores = tile(strip, 0, table, None, first)
        for i in range(TILE):
            winner = where_less(scores[i], best, splat(np.int32(first + i)), winner)
            second = minimum(second, maximum(best, scores[i]))
            best = minimum(best, scores[i])
    own = norms - splat(error) * norms - splat(TINY)
    widen = np.float32(1 / max(1 - 5 * np.float64(error), 1e-9))
    upper = (best + own + splat(np.float32(7 * error)) * norms + splat(np.float32(3 * TINY))) * splat(widen)
    lead = sqrt(maximum(second + own, zero)) * splat(DOWN) - sqrt(maximum(upper, zero)) * splat(UP)
    return winner, where_less(norms, splat(WILD), lead, zero)


@inline
def _search(
    run: np.ndarray, count: int, frame: Frame, centers: np.ndarray, table: np.ndarray, scratch: Scratch
) -> None:
    """Find the winners and the leads of the `count` rows that are due."""
    d, error = run.shape[1], _error(run.shape[1])
    for place in range(count, count + 2 * BATCH, LANES32):
        store(scratch.due, place, splat(at(scratch.due, 0)))
    doubts = 0
    for batch in range(0, count, BATCH):
        n_strips = -(-min(count - batch, BATCH) // LANES32)
        for strip in range(n_strips):
            stage(run, scratch.due, batch + strip * LANES32, frame, scratch.strips[strip])
        for strip in range(n_strips):
            first = batch + strip * LANES32
            for place in range(first + BATCH, first + BATCH + LANES32):
                prefetch(run, at(scratch.due, place) * d + LANES64 - 1)
            winner, lead = _screen(scratch.strips[strip], table, error)
            store(scratch.winner, first, winner)
            store(scratch.lead, first, lead)
    for first in range(0, count, LANES32):
        doubtful = lanes_at_most(load(scratch.lead, first), splat(np.float32(0)))
        doubts = append_lanes(scratch.listed, doubts, doubtful, first)
    last, label, exact_lead = np.intp(-1), 0, 0.0
    for place in scratch.listed[:doubts]:
        row = np.intp(at(scratch.due, place))
        if not repeats(run, row, last):
            last = row
            label, best, second = nearest_of_all(run, row, centers)
            exact_lead = (np.sqrt(second) * DOWN - np.sqrt(best) * UP) * frame.scale - np.sqrt(TINY)
        put(scratch.winner, place, label)
        put(scratch.lead, place, min(exact_lead, np.sqrt(FAR)))


@inline
def _keep(labels: np.ndarray, deadlines: np.ndarray, clock: Any, scratch: Scratch) -> int:
    """Give the rows of a run that were due their winners and new deadlines. Lists those that change label."""
    place = changed = 0
    for row in range(0, len(labels), LANES32):
        before, deadline = load(labels, row), load(deadlines, row)
        due = lanes_at_most(deadline, clock)
        after = spread_lanes(load(scratch.winner, place), due, before)
        renewed = (load(scratch.lead, place) + clock) * splat(DOWN)
        if due:  # Or memory would be written for nothing, late in a fit.
            store(labels, row, after)
            store(deadlines, row, spread_lanes(renewed, due, deadline))
        store(scratch.before, row, before)
        changed = append_lanes(scratch.listed, changed, lanes_unequal(before, after), row)
        place += count_lanes(due)
    return changed


@lean_kernel
def assign(
    X: np.ndarray,
    frame: Frame,
    centers: np.ndarray,
    table: np.ndarray,
    labels: np.ndarray,
    deadlines: np.ndarray,
    clock: np.float32,
    scratch: Scratch,
    moves: np.ndarray,
    queue: Queue,
) -> int:
    """Label the rows that are due, or all if there are no deadlines. A piece is whole strips, up to a RUN.

    Returns how many changed label, and notes them in `moves`. Labels and deadlines are padded to whole
    vectors, the deadlines with NaN.
    """
    moved, kept, now = 0, len(deadlines) > 0, splat(clock)
    for _ in range(queue.quota):
        first = take(queue.cursor, queue.size)
        if first >= len(X):
            break
        run = X[first : first + queue.size]
        count = 0
        for row in range(0, len(run), LANES32):
            due = lanes_at_most(load(deadlines, first + row), now) if kept else -1
            count = append_lanes(scratch.due, count, due, row)
            prefetch(deadlines, first + row + 512)
        _search(run, min(count, len(run)), frame, centers, table, scratch)
        if not kept:
            for row in range(0, len(run), LANES32):
                store(labels, first + row, load(scratch.winner, row))
            continue
        changed = _keep(labels[first : first + len(run)], deadlines[first:], now, scratch)
        for row in scratch.listed[:changed]:
            note_move(moves, moved, first + row, at(scratch.before, row), at(labels, first + row))
            moved += 1
    return moved
