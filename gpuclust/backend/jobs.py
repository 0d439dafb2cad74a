"""What each kind of job asks of a machine, from the shape of its input. `choice.py` turns that into time.

The counts are rough. Those that the algorithm does not fix come from the CPU's times in docs/benchmarks.md.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

_STORING_LINKAGES = ("complete", "average", "weighted")
_SCREENED_METRICS = ("euclidean", "sqeuclidean", "cosine", "correlation", "mahalanobis")
_CODED_FEATURES = 32  # From about here, both backends' searches screen with integer codes.
_SEARCH_WAITS = 50
#: A tree of boxes is taken to visit the rows within this many times the distance to the k-th nearest. That is
#: about 3^d rows of even data, and no more than a row's own cluster where clusters lie far apart.
TREE_REACH = 3
_TRIANGLE_BYTES = 10  # A float64 for each entry, and a quarter more for the blocks at work.


class Rows(NamedTuple):
    """The shape of a job's input."""

    n: int
    d: int
    item_bytes: int = 8

    @classmethod
    def of(cls, X: Any) -> "Rows":
        """From anything that may be given as X, before it is checked. A series counts as one long row."""
        if isinstance(X, list | tuple) and X:
            return cls(len(X), len(X[0]) if isinstance(X[0], list | tuple) else getattr(X[0], "size", 1))
        n, *others = getattr(X, "shape", None) or (0,)
        if hasattr(type(X), "tocsr"):  # A sparse row counts as its entries.
            return cls(n, X.nnz // max(n, 1) + 1, 12)
        return cls(n, math.prod(others), getattr(getattr(X, "dtype", None), "itemsize", 8))

    @property
    def nbytes(self) -> int:
        return self.n * self.d * self.item_bytes


class Work(NamedTuple):
    """Counts of the four kinds of step whose speeds differ. A *term* is one feature of one pair of rows."""

    #: Values that pass through memory, with a few operations on each.
    values: float = 0.0
    #: Terms in the integer screens for the nearest centre.
    screened_terms: float = 0.0
    float32_terms: float = 0.0
    float64_terms: float = 0.0


class Job(NamedTuple):
    """One call of a user's, such as a fit."""

    on_cpu: Work
    on_card: Work
    #: The bytes of the input and of the result, which cross the bus.
    copied_bytes: float
    #: The bytes that the card must hold at once.
    card_bytes: float
    #: How often the host waits for the card.
    waits: float = 1.0
    #: How often the rows are read.
    passes: float = 1.0


def one_pass(rows: Rows) -> Job:
    """A few operations on each value, or a job whose time goes to steps that only the host can take."""
    work = Work(values=rows.n * rows.d)
    return Job(work, work, rows.nbytes, rows.n * _prepared_bytes(rows))


def nearest_centers(rows: Rows, k: int, passes: int = 1) -> Job:
    """Lloyd's iterations, or one labelling of the rows."""
    values = passes * rows.n * rows.d
    work = Work(values=values, screened_terms=values * k)
    state_bytes = rows.n * (2 * rows.d + 64)  # The screens' copy of a row, its bounds, and temporaries.
    centers_bytes = 256 * k * rows.d  # A start has five times the centres, each with exact sums.
    held_bytes = rows.nbytes + state_bytes + centers_bytes
    return Job(work, work, rows.nbytes + 4 * rows.n, held_bytes, passes, passes)


def distances(rows: Rows, columns: float, metric: Any = "euclidean", returned: bool = False) -> Job:
    """The distance from each row to each of `columns` others. With `returned`, they are all the result."""
    if metric == "precomputed" or callable(metric):
        return one_pass(rows)
    pairs = rows.n * columns
    terms_per_pair = rows.d**2 if metric == "dtw" else rows.d
    work = Work(values=pairs, float64_terms=pairs * terms_per_pair)
    result_bytes = 8 * (pairs if returned else rows.n)
    held_bytes = (rows.n + columns) * _prepared_bytes(rows)
    return Job(work, work, rows.nbytes + result_bytes, held_bytes)


def likelihoods(rows: Rows, k: int, passes: int = 1) -> Job:
    """Each row's Mahalanobis distance to k classes, which takes a product with a d × d matrix for each."""
    work = Work(values=passes * rows.n * k, float64_terms=passes * rows.n * k * rows.d**2)
    held_bytes = rows.n * _prepared_bytes(rows) + 64 * k * rows.d**2  # With each class's matrices and sums.
    return Job(work, work, rows.nbytes + 4 * rows.n, held_bytes, passes, passes)


def memberships(rows: Rows, k: int, full: bool, passes: int) -> Job:
    """Steps of a mixture. With `full` covariances, each half of one takes a triangle of products."""
    terms = passes * rows.n * k * rows.d * (rows.d if full else 2)
    work = Work(values=passes * rows.n * k, float64_terms=terms)
    return Job(work, work, rows.nbytes + 4 * rows.n, rows.nbytes + 16 * rows.n + (1 << 28), passes, passes)


def medoid_swaps(rows: Rows, k: int, metric: Any) -> Job:
    """PAM: the whole matrix, of which each entry is then read about four times, and a wait for each swap."""
    matrix = distances(rows, rows.n, metric)
    work = matrix.on_cpu._replace(values=4 * rows.n**2)
    return Job(work, work, matrix.copied_bytes, matrix.card_bytes + 16 * k * rows.n, waits=50 * k)


def neighbor_searches(rows: Rows, metric: Any = "euclidean", method: str | None = None) -> Job:
    """Each row's nearest rows: once, or in the rounds of the linkage that `method` names.

    With few features the CPU has a tree, and the card looks at every pair. With many, both screen them.
    """
    brute_force = distances(rows, rows.n, metric)
    if metric in ("dtw", "precomputed", "gower") or callable(metric):
        return brute_force
    # A tree of boxes visits about 2^(d + 1) rows for each query: single linkage of 200,000 × 16 takes as long
    # as 140,000 distances a row.
    on_cpu = distances(rows, min(rows.n, 2 ** min(rows.d + 1, 64))).on_cpu
    if metric not in _SCREENED_METRICS:
        return brute_force._replace(on_cpu=on_cpu, waits=_SEARCH_WAITS * math.log2(rows.n + 1) / 2)
    # Borůvka's rounds each leave about a quarter of the clusters.
    rounds = 1 if method is None else math.log2(rows.n + 1) / 2
    terms = rounds * brute_force.on_card.float64_terms
    on_card = Work(float32_terms=terms)
    if rows.d >= _CODED_FEATURES:
        # Besides its products, a pair takes the CPU about as long as a quarter of a value in memory.
        on_cpu = Work(values=rounds * rows.n**2 / 4, screened_terms=terms)
        on_card = Work(screened_terms=terms) if method in (None, "single") else on_card
    return brute_force._replace(on_cpu=on_cpu, on_card=on_card, waits=_SEARCH_WAITS * rounds)


def mode_seeking(rows: Rows, steps: int) -> Job:
    """Mean shift: so many times, the sum of the rows near each. No screen helps, but the CPU has its tree."""
    on_card = distances(rows, steps * rows.n)
    on_cpu = distances(rows, steps * min(rows.n, math.sqrt(rows.n) * 2 ** min(rows.d, 64))).on_cpu
    held_bytes = distances(rows, rows.n).card_bytes
    return on_card._replace(on_cpu=on_cpu, card_bytes=held_bytes, waits=_SEARCH_WAITS * steps)


def share_visited(probes: Iterable[np.ndarray], k: int = 1) -> float:
    """The share of the rows that a tree measures for a typical query, from some rows' distances to all."""
    shares = []
    for to_all in probes:
        apart = to_all[to_all > 0]
        reach = TREE_REACH * np.partition(apart, k - 1)[k - 1] if len(apart) >= k else np.inf
        shares.append(np.count_nonzero(apart <= reach) / len(to_all))
    return float(np.median(shares))


def linkage(rows: Rows, method: str, metric: Any) -> Job:
    """A tree of merges: by searches where the linkage allows it, and else in the stored triangle."""
    euclidean = metric in ("euclidean", "mahalanobis")
    if (method == "single" and metric != "dtw") or (euclidean and method not in _STORING_LINKAGES):
        return neighbor_searches(rows, metric, method)
    entries = rows.n**2 / 2
    matrix = distances(rows, rows.n / 2, metric)
    work = matrix.on_cpu._replace(values=20 * entries)  # Each round reads and rewrites what is left.
    return Job(work, work, matrix.copied_bytes, matrix.card_bytes + _TRIANGLE_BYTES * entries, waits=1000)


def _prepared_bytes(rows: Rows) -> int:
    """For one row: itself, a float64 copy with two temporaries as large, and a few numbers."""
    return rows.d * (rows.item_bytes + 24) + 256
