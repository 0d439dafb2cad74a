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
    repeats = len(firsts) < space.n
    if isinstance(space, MatrixSpace):  # A whole matrix is read faster than a subset of all its items.
        return Collapsed(space.subset(firsts) if repeats else space, counts, inverse)
    order = _order(space.subset(firsts) if repeats else space)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    if not repeats:
        return Collapsed(space.subset(order), counts, ranks)
    return Collapsed(space.subset(firsts[order]), counts[order], ranks[inverse])


def _order(space: Space) -> np.ndarray:
    """The order of distinct rows. A column is read only for those that are still tied."""
    backend, xp = space.backend, space.backend.xp
    order, starts = _rough_order(backend.to_host(xp.astype(space.rows[:, 0], xp.float64)))
    tied = np.arange(space.n)
    for column in range(space.rows.shape[1]):
        shared = np.flatnonzero(~(starts & np.append(starts[1:], True)))
        if not len(shared):
            break
        tied, starts = tied[shared], starts[shared]
        values = backend.to_host(xp.take(space.rows[:, column], backend.asarray(order[tied])))
        moves = np.lexsort((values, np.cumsum(starts)))
        order[tied] = order[tied[moves]]
        starts[1:] |= values[moves[1:]] != values[moves[:-1]]
    return order


def _rough_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of floats by their leading bits, and where in it those change.

    The other bits carry each value's place, since `sort` is several times faster than `argsort`.
    """
    spare = len(values).bit_length()
    keys = (values + 0.0).view(np.int64)  # Adding turns -0.0 into 0.0.
    np.bitwise_xor(keys, 2**63 - 1, out=keys, where=keys < 0)  # Now they rise as the floats do.
    keys &= -1 << spare
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << spare) - 1)
    keys >>= spare
    return order, np.append(True, keys[1:] != keys[:-1])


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
