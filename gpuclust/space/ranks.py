"""Distinct rows in the order of their values, so that nothing built on them depends on the input's order."""

from typing import NamedTuple

import numpy as np

from gpuclust.space.base import Space
from gpuclust.space.distinct import Distinct
from gpuclust.space.matrix import MatrixSpace


class Ranked(NamedTuple):
    """The distinct rows on the host, sorted by their first column, then by their second, and so on."""

    rows: np.ndarray
    counts: np.ndarray
    #: Which of them each row of the input is.
    inverse: np.ndarray


class Collapsed(NamedTuple):
    """As `Ranked`, with the rows left on the backend. The items of a matrix keep their order."""

    space: Space
    counts: np.ndarray
    inverse: np.ndarray

    def rows_by_rank(self) -> np.ndarray:
        """The numbers of the input's rows, in the order of their ranks."""
        if len(self.counts) < len(self.inverse):
            return np.argsort(self.inverse, kind="stable")
        rows = np.empty_like(self.inverse)
        rows[self.inverse] = np.arange(len(rows))
        return rows


def ranked(space: Space) -> Ranked:
    distinct, counts, inverse = collapse(space)
    return Ranked(distinct.backend.to_host(distinct.rows), counts, inverse)


def collapse(space: Space) -> Collapsed:
    firsts, counts, inverse = _equal_items(space) if isinstance(space, MatrixSpace) else space.distinct()
    order = _order(space, firsts)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    unchanged = isinstance(space, MatrixSpace) and len(firsts) == space.n  # A whole matrix is read faster.
    return Collapsed(space if unchanged else space.subset(firsts[order]), counts[order], ranks[inverse])


def _order(space: Space, rows: np.ndarray) -> np.ndarray:
    """The order of some distinct rows. A column is read only for those that the earlier ones left tied."""
    backend = space.backend
    order = tied = np.arange(len(rows))
    runs = None
    for column in range(space.rows.shape[1]):
        values = backend.to_host(backend.xp.take(space.rows[:, column], backend.asarray(rows[order[tied]])))
        if runs is None:
            order = moves = np.argsort(values)
        else:
            moves = np.lexsort((values, runs))
            order[tied] = order[tied[moves]]
        values = values[moves]
        starts = np.append(True, values[1:] != values[:-1])
        if runs is not None:
            starts[1:] |= runs[1:] != runs[:-1]
        shared = ~(starts & np.append(starts[1:], True))
        if not shared.any():
            break
        tied, runs = tied[shared], np.cumsum(starts)[shared]
    return order


def _equal_items(space: MatrixSpace) -> Distinct:
    """Items are equal if they lie at the same distance from every item."""
    backend, own = space.backend, np.arange(space.n)
    leaders = backend.to_host(space.nearest().indices)[:, 0].copy()  # The first at distance 0.
    followers = np.flatnonzero(leaders != own)
    for piece in backend.pieces(len(followers), space.n):
        some = followers[piece]
        differ = backend.to_host(backend.xp.any(space.block(some) != space.block(leaders[some]), axis=1))
        leaders[some[differ]] = some[differ]
    return Distinct.of(leaders)
