"""Which rows are equal. The rows stay on the backend; one number for each is sorted on the host."""

from typing import NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend


class Distinct(NamedTuple):
    """The sets of equal rows, in the order of their first rows. The arrays are on the host."""

    firsts: np.ndarray
    counts: np.ndarray
    #: The set that each row is in.
    inverse: np.ndarray

    @classmethod
    def of(cls, leaders: np.ndarray) -> "Distinct":
        """From the first row that each row equals."""
        is_first = leaders == np.arange(len(leaders))
        if is_first.all():
            return cls(leaders, np.ones(len(leaders), np.int64), leaders)
        inverse = (np.cumsum(is_first) - 1)[leaders]
        return cls(np.flatnonzero(is_first), np.bincount(inverse), inverse)


def find_distinct(backend: Backend, rows: Array) -> Distinct:
    """Equal rows have equal projections on a random direction, and other rows seldom do."""
    n, d = rows.shape
    if rows.dtype == backend.xp.int64:  # The numbers of a matrix's items, in a type that kernels do not read.
        rows = backend.xp.astype(rows, backend.xp.float64)
    direction = np.random.default_rng(0).uniform(1, 2, (d, 1))
    keys = backend.to_host(
        backend.project(rows, backend.zeros(d, backend.xp.float64), backend.asarray(direction))
    )
    leaders = _first_with_key(keys[:, 0])
    followers = np.flatnonzero(leaders != np.arange(n))
    mistaken = followers[_differ(backend, rows, followers, leaders[followers])]
    if len(mistaken):  # As beside a fill value, which leaves nothing of the other features in a key.
        values = backend.to_host(backend.xp.take(rows, backend.asarray(mistaken), axis=0))
        values = np.add(values, 0, order="C")  # This turns -0.0 into 0.0, so equal rows have equal bytes.
        _, firsts, sets = np.unique(values.view(f"V{values[0].nbytes}")[:, 0], True, True)
        leaders[mistaken] = mistaken[firsts[sets]]
    return Distinct.of(leaders)


def _first_with_key(keys: np.ndarray) -> np.ndarray:
    """For each key, the first place that holds it."""
    ordered = np.sort(keys)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(starts) == len(keys):
        return np.arange(len(keys))
    order = np.argsort(keys)
    leaders = np.empty(len(keys), np.int64)
    leaders[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return leaders


def _differ(backend: Backend, rows: Array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    xp = backend.xp
    differ = np.empty(len(left), bool)
    for piece in backend.pieces(len(left), rows.shape[1]):
        ours, theirs = (xp.take(rows, backend.asarray(side[piece]), axis=0) for side in (left, right))
        differ[piece] = backend.to_host(xp.any(ours != theirs, axis=1))
    return differ
