"""The serial loops of HDBSCAN and OPTICS over each row's list of nearest rows."""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, kernel, lean_kernel


class Lists(NamedTuple):
    """Each row's nearest rows, the nearest first, and its core distance."""

    indices: np.ndarray
    distances: np.ndarray
    cores: np.ndarray


@lean_kernel
def lightest_listed(
    lists: Lists, groups: np.ndarray, askers: np.ndarray, near: np.ndarray, weights: np.ndarray
) -> None:
    """Each asker's listed row of another group at the least mutual reachability; or else -1 and inf."""
    for line, row in enumerate(askers):
        best, least = -1, np.inf
        for place in range(lists.indices.shape[1]):
            other, floor = lists.indices[row, place], max(lists.distances[row, place], lists.cores[row])
            if floor >= least:
                break
            if groups[other] != groups[row] and lists.cores[other] < least:
                best, least = other, max(floor, lists.cores[other])
        near[line], weights[line] = best, least


class Walk(NamedTuple):
    """OPTICS under way, over m distinct rows that have n copies in all."""

    #: By row: its copies that are still waiting, how near they have been reached, and from which step.
    waiting: np.ndarray
    reachabilities: np.ndarray
    sources: np.ndarray
    #: By row: whether a copy has been put out.
    begun: np.ndarray
    #: (2m,): a tournament of the waiting rows. Row i plays at m + i, place 1 has the winner; -1 is no row.
    tournament: np.ndarray
    #: By step: the row that was put out, its reachability then, and the step that gave it that.
    out_rows: np.ndarray
    out_reachabilities: np.ndarray
    out_sources: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> "Walk":
        m, n = len(counts), int(counts.sum())
        by_row = counts.copy(), np.full(m, np.inf), np.full(m, -1), np.zeros(m, bool)
        return cls(
            *by_row, np.empty(2 * m, np.int64), np.empty(n, np.int64), np.empty(n), np.empty(n, np.int64)
        )


@kernel
def advance(walk: Walk, lists: Lists, longest: float, step: int, stop: int) -> int:
    """Put out the most reachable rows from `step` on, and let each reach those on its list.

    Returns the step at which a row that is on no list might be as reachable as the next, or else `stop`.
    Nothing is reached over more than `longest`.
    """
    m, horizon = len(walk.waiting), np.inf
    for row in range(m):
        walk.tournament[m + row] = row if walk.waiting[row] else -1
    for place in range(m - 1, 0, -1):
        _play(walk, place)
    while step < stop:
        row = walk.tournament[1]
        if horizon < np.inf and horizon <= min(walk.reachabilities[row], longest):
            break
        walk.out_rows[step] = row
        walk.out_reachabilities[step] = walk.reachabilities[row]
        walk.out_sources[step] = walk.sources[row]
        walk.waiting[row] -= 1
        if not walk.waiting[row]:
            walk.tournament[m + row] = -1
            _replay(walk, row)
        if not walk.begun[row] and lists.cores[row] <= longest:
            _reach_listed(walk, lists, row, step, longest)
            if lists.indices.shape[1] < m:
                horizon = min(horizon, max(lists.distances[row, -1], lists.cores[row]))
        walk.begun[row] = True
        step += 1
    return step


@inline
def _reach_listed(walk: Walk, lists: Lists, row: int, step: int, longest: float) -> None:
    for place in range(lists.indices.shape[1]):
        other, reachability = lists.indices[row, place], max(lists.distances[row, place], lists.cores[row])
        if walk.waiting[other] and reachability < walk.reachabilities[other] and reachability <= longest:
            walk.reachabilities[other], walk.sources[other] = reachability, step
            _replay(walk, other)


@inline
def _replay(walk: Walk, row: int) -> None:
    """Play the matches on a row's way to the top again, as far as it makes a difference."""
    place = (len(walk.waiting) + row) // 2
    while place:
        before = walk.tournament[place]
        _play(walk, place)
        if before == walk.tournament[place] != row:
            return
        place //= 2


@inline
def _play(walk: Walk, place: int) -> None:
    a, b = walk.tournament[2 * place], walk.tournament[2 * place + 1]
    if a < 0 or (b >= 0 and (walk.reachabilities[b], b) < (walk.reachabilities[a], a)):
        a = b
    walk.tournament[place] = a
