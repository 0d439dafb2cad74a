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
from gpuclust_cpu.kernels.deciding import nearest_of_all
from gpuclust_cpu.kernels.digits import note_move
from gpuclust_cpu.kernels.frame import DISTANT, DOWN, FAR, TINY, UP, WILD, Frame, stage
from gpuclust_cpu.kernels.products import TILE, tile
from gpuclust_cpu.simd import (
    LANES32,
    append_at_most,
    at,
    fma,
    load,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    sqrt,
    store,
    where_less,
)

#: Rows whose deadlines are read at a time: enough that the few which are due fill some strips.
RUN = 2048
#: How many bytes ahead of the rows in hand to fetch.
_AHEAD = 2048


class Scratch(NamedTuple):
    """One worker's space. Arrays by row are as long as a run and two vectors."""

    strip: np.ndarray  # float32 (padded d, LANES32)
    every: np.ndarray  # int32: 0, 1, 2, … for each row of the table
    due: np.ndarray  # int32: the rows to screen, counted from the run's first
    doubtful: np.ndarray  # int32: places in `due`
    winner: np.ndarray  # int32, beside `due`
    deadline: np.ndarray  # float32, beside `due`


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
def _screen(table: np.ndarray, error: np.float32, scratch: Scratch) -> tuple[Any, Any]:
    """The best centre of each row of the strip, and by how much it leads all others at least."""
    zero = splat(np.float32(0))
    norms = zero
    for feature in range(table.shape[1] - 1):
        values = load(scratch.strip, feature * LANES32)
        norms = fma(values, values, norms)
    best = second = splat(FAR)
    winner = splat(np.int32(0))
    for first in range(0, len(table), TILE):
        scores = tile(scratch.strip, 0, table, scratch.every, first)
        for i in range(TILE):
            winner = where_less(scores[i], best, splat(at(scratch.every, first + i)), winner)
            second = minimum(second, maximum(best, scores[i]))
            best = minimum(best, scores[i])
    own = norms - splat(error) * norms - splat(TINY)
    widen = np.float32(1 / max(1 - 5 * np.float64(error), 1e-9))
    upper = (best + own + splat(np.float32(7 * error)) * norms + splat(np.float32(3 * TINY))) * splat(widen)
    lead = sqrt(maximum(second + own, zero)) * splat(DOWN) - sqrt(maximum(upper, zero)) * splat(UP)
    return winner, where_less(norms, splat(WILD), lead, zero)


@inline
def _search(
    run: np.ndarray,
    count: int,
    frame: Frame,
    centers: np.ndarray,
    table: np.ndarray,
    clock: np.float32,
    scratch: Scratch,
) -> None:
    """Find the winners and the next deadlines of the `count` rows that are due."""
    d, error = run.shape[1], _error(run.shape[1])
    store(scratch.due, count, splat(at(scratch.due, 0)))
    store(scratch.due, count + LANES32, splat(at(scratch.due, 0)))
    doubts = 0
    for first in range(0, count, LANES32):
        for place in range(first + LANES32, first + 2 * LANES32):
            prefetch(run, at(scratch.due, place) * d + _AHEAD // run.itemsize)
        stage(run, scratch.due, first, frame, scratch.strip)
        winner, lead = _screen(table, error, scratch)
        store(scratch.winner, first, winner)
        store(scratch.deadline, first, (lead + splat(clock)) * splat(DOWN))
        doubts = append_at_most(scratch.doubtful, doubts, lead, splat(np.float32(0)), first)
    for place in scratch.doubtful[:doubts]:
        label, best, second = nearest_of_all(run, np.intp(at(scratch.due, place)), centers)
        exact_lead = (np.sqrt(second) * DOWN - np.sqrt(best) * UP) * frame.scale - np.sqrt(TINY)
        put(scratch.winner, place, label)
        put(scratch.deadline, place, (min(exact_lead, np.sqrt(FAR)) + clock) * DOWN)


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
    start: int,
    stop: int,
) -> int:
    """Label the rows that are due, or all if there are no deadlines. `start` is a multiple of LANES32.

    Returns how many changed label, and notes them in `moves`. Deadlines past the last row are NaN.
    """
    moved, kept = 0, len(deadlines) > 0
    for first in range(start, stop, RUN):
        run = X[first : min(first + RUN, stop)]
        count = 0 if kept else len(run)
        for row in range(count):
            put(scratch.due, row, row)
        for row in range(0, len(run) if kept else 0, LANES32):
            count = append_at_most(scratch.due, count, load(deadlines, first + row), splat(clock), row)
            prefetch(labels, first + row)
        _search(run, count, frame, centers, table, clock, scratch)
        if not kept:
            for row in range(count):
                put(labels, first + row, at(scratch.winner, row))
            continue
        changed = 0
        for place in range(count):
            row = first + at(scratch.due, place)
            put(deadlines, row, at(scratch.deadline, place))
            put(scratch.doubtful, changed, place)
            changed += at(labels, row) != at(scratch.winner, place)
        for place in scratch.doubtful[:changed]:
            row = first + at(scratch.due, place)
            note_move(moves, moved, row, at(labels, row), at(scratch.winner, place))
            put(labels, row, at(scratch.winner, place))
            moved += 1
    return moved
