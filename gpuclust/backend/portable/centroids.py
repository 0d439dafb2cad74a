"""The primitives of K-means and ISODATA, in plain array-API code. They define the answers of all backends.

The *reference distance* of a row and a centre is the float64 sum of their squared float64 differences,
added in the order of the features, each product and each addition rounded on its own. A tuned backend
may skip any work that it can prove idle, but what it returns has the same bits as what is here.

Rows are C-contiguous, of a type in `STORED_TYPES`, and there is at least one. Centres and weights are
float64; labels are int32.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust.backend.arrays import Array, Arrays, is_half
from gpuclust.backend.sums import DIGIT_BITS, ONES, Extent, Grid, Sums

#: The most candidates that one round of greedy k-means++ tries.
MAX_TRIALS = 8

#: `allocate(shape, dtype)` gives a host array of zeros, which may be a map of a temporary file.
Allocate = Callable[[tuple[int, ...], Any], Any]


class Tally(NamedTuple):
    """One assignment of the rows."""

    #: Per cluster, the sums of weight × feature and, in one more column, of the weights.
    sums: Sums
    #: How many rows have another label than at the last step; a 0-d array or an int. It has no meaning at
    #: the first step, or when the number of centres has changed.
    moved: Any


class Assigner(Protocol):
    """Assigns the same rows again and again, and may keep bounds from one step to the next."""

    def step(self, centers: Array) -> Tally:
        """Give each row its nearest centre. The centres may be any, and any number, at each step.

        The next step may write over the tally's digits.
        """

    def labels(self) -> Array:
        """The labels of the last step. Later steps leave the returned array alone."""


class Centroids(Arrays):
    """Nearest centres and exact sums."""

    def extent(self, values: Array) -> Extent:
        """The range of a 2-d array of a stored type."""
        xp = self.xp
        if is_half(values):
            return extent_of_halves(self, values)
        if xp.isdtype(values.dtype, "integral"):
            return Extent(float(2 ** xp.iinfo(values.dtype).bits - 1), 1.0)
        peaks, floors = [], []
        for piece in self.pieces(*values.shape):
            size = xp.abs(values[piece, :])
            peaks.append(xp.max(size))
            floors.append(xp.min(xp.where(size > 0, size, xp.full_like(size, math.inf))))
        peak, floor = self.to_host(xp.stack([xp.max(xp.stack(peaks)), xp.min(xp.stack(floors))]))
        return Extent.of(float(peak), float(floor), 24 if values.dtype == xp.float32 else 53)

    def squared_distances(self, X: Array, centers: Array) -> Array:
        """The (n, k) matrix of reference distances."""
        xp = self.xp
        total = self.zeros((X.shape[0], centers.shape[0]), xp.float64)
        for feature in range(X.shape[1]):
            gap = xp.astype(X[:, feature : feature + 1], xp.float64) - centers[:, feature]
            total += gap * gap
        return total

    def nearest_center(self, X: Array, centers: Array) -> Array:
        """The label of each row: least reference distance, and the lowest index in a tie."""
        xp = self.xp
        pieces = self.pieces(X.shape[0], centers.shape[0])
        labels = [xp.argmin(self.squared_distances(X[piece, :], centers), axis=1) for piece in pieces]
        return xp.astype(xp.concat(labels), xp.int32)

    def squared_errors(self, X: Array, centers: Array, labels: Array) -> Array:
        """The reference distance from each row to the centre that its label names."""
        xp = self.xp
        total = self.zeros(X.shape[0], xp.float64)
        for feature in range(X.shape[1]):
            gap = xp.astype(X[:, feature], xp.float64) - xp.take(centers[:, feature], labels)
            total += gap * gap
        return total

    def keep_nearer(self, kept: tuple[Array, Array], labels: Array, errors: Array, offset: int) -> None:
        """In place: where `errors` are less than the `kept` ones, keep them, and `labels` + `offset`."""
        # By arithmetic, which is faster than a choice that cannot be predicted.
        kept[0][...] += (labels + offset - kept[0]) * self.xp.astype(errors < kept[1], self.xp.int32)
        kept[1][...] = self.xp.minimum(errors, kept[1])

    def sum_by_label(self, X: Array, labels: Array, n_labels: int, weights: Array | None, grid: Grid) -> Sums:
        """Per label, the sums of weight × feature (a float64 product) and, last, of the weights.

        No weights means weights of 1. The grid must reach as high as every term; digits below it are dropped.
        """
        xp = self.xp
        digits = self.zeros((n_labels, grid.places, X.shape[1] + 1), xp.int64)
        for piece in self.pieces(*X.shape):
            rows = xp.astype(X[piece, :], xp.float64)
            terms = xp.concat([rows, xp.ones_like(rows[:, :1])], axis=1)
            if weights is not None:
                terms = terms * weights[piece][:, None]
            digits += self._sum_digits(terms, labels[piece], n_labels, grid)
        return Sums(grid, digits)

    def assigner(
        self, X: Array, weights: Array | None, grid: Grid, allocate: Allocate | None = None
    ) -> Assigner:
        """An `Assigner` of these rows. One that keeps per-row state on the host gets it from `allocate`."""
        return PlainAssigner(self, X, weights, grid)

    def nearest_in_batch(self, X: Array, centers: Array) -> Array:
        """For (p, n, d) rows and (p, k, d) centres: the p × n labels, counted through all centres."""
        p, k, _ = centers.shape
        return self.xp.concat([self.nearest_center(X[i, ...], centers[i, ...]) + i * k for i in range(p)])

    def assign_many(self, X: Array, weights: Array | None, grid: Grid, centers: Array) -> tuple[Sums, Array]:
        """Assign a small table to each of r sets of centres, given as (r, k, d), for r restarts at once.

        Returns the sums, with digits of shape (r, k, places, d + 1), and the (r, n) reference distances of
        the rows to their nearest centres.
        """
        xp, (r, k, d), n = self.xp, centers.shape, X.shape[0]
        distances = xp.reshape(self.squared_distances(X, xp.reshape(centers, (r * k, d))), (n, r, k))
        labels = xp.astype(xp.argmin(distances, axis=2), xp.int64) + self.arange(r) * k
        rows = self.arange(n * r) // r
        sums = self.sum_by_label(
            xp.take(X, rows, axis=0),
            xp.astype(xp.reshape(labels, (-1,)), xp.int32),
            r * k,
            None if weights is None else xp.take(weights, rows),
            grid,
        )
        digits = xp.reshape(sums.digits, (r, k, grid.places, d + 1))
        return Sums(grid, digits), self.asarray(xp.min(distances, axis=2).T)

    def move_centers(self, sums: Sums, centers: Array, unit: bool = False) -> tuple[Array, Array]:
        """The second half of Lloyd's step, from the sums of the first.

        Returns the means (see `divided`), scaled to length 1 if `unit`, and one (2, k) array to read back:
        each cluster's weight, and the reference distance from its centre to its mean.
        """
        totals = sums.values(self)
        means = divided(self, totals[:, :-1], totals[:, -1:], centers)
        if unit:
            lengths = self.xp.sqrt(squared_lengths(self, means))
            means = divided(self, means, lengths[:, None], centers)
        own = self.xp.astype(self.arange(centers.shape[0]), self.xp.int32)
        return means, self.xp.stack([totals[:, -1], self.squared_errors(means, centers, own)])

    def plus_plus(self, X: Array, weights: Array, uniforms: Array) -> Array:
        """Greedy k-means++ (Arthur and Vassilvitskii, 2007): the (r, k) int64 rows that r restarts choose.

        The largest of the `weights` is 1. `uniforms` (r, k, t ≤ MAX_TRIALS) lie in [0, 1), and draw t trials
        for each centre; the first centre is its first trial. Chances and costs are whole numbers, up to 2³⁰
        for the likeliest row, so that every backend draws the same rows.
        """
        xp = self.xp
        closest = self.full((uniforms.shape[0], X.shape[0]), 1.0, xp.float64)
        chosen = []
        for center in range(uniforms.shape[1]):
            likeliest = xp.max(closest * weights, axis=1, keepdims=True)
            worth = weights * (2.0**30 / (likeliest + 1e-290))
            trials = self._draw(xp.astype(closest * worth, xp.int64), uniforms[:, center, :])
            if center == 0:  # Nothing to be greedy about yet.
                trials = self.asarray(trials[:, :1])
                closest = closest * math.inf
                worth = worth * 0.0
            best, closest = self._best_trial(X, trials, closest, worth)
            chosen.append(best)
        return xp.stack(chosen, axis=1)

    def _draw(self, chances: Array, uniforms: Array) -> Array:
        """For each of the (r, t) uniforms, the first row at which its restart's running sum of the (r, n)
        chances exceeds trunc(uniform × their total). If that total is 0 the row is 0.
        """
        xp = self.xp
        r, n = chances.shape
        totals = xp.sum(chances, axis=1, keepdims=True)
        running = xp.cumulative_sum(xp.reshape(chances, (-1,)))
        earlier = running[n - 1 :: n][:, None] - totals
        targets = earlier + xp.astype(uniforms * xp.astype(totals, xp.float64), xp.int64)
        places = xp.searchsorted(running, xp.reshape(targets, (-1,)), side="right")
        return xp.reshape(places, (r, -1)) % n

    def _best_trial(self, X: Array, trials: Array, closest: Array, worth: Array) -> tuple[Array, Array]:
        """One round of greedy k-means++, for r restarts at once.

        `trials` (r, t ≤ MAX_TRIALS) are int64 row numbers, and `closest` (r, n) is each row's reference
        distance to its nearest centre so far. With a trial added, a row costs
        trunc(min(closest, its distance to the trial) × worth), an integer under 2³¹, so totals are exact.
        Returns the (r,) row numbers of the first trials of least total, and `closest` with them added.
        """
        xp, (r, t), n = self.xp, trials.shape, X.shape[0]
        flat = xp.reshape(trials, (-1,))
        distances = self._to_own_rows(X, flat)
        after = xp.minimum(xp.reshape(distances.T, (r, t, n)), closest[:, None, :])
        totals = xp.sum(xp.astype(after * worth[:, None, :], xp.int64), axis=2)
        best = xp.argmin(totals, axis=1) + self.arange(r) * t
        return xp.take(flat, best), xp.take(xp.reshape(after, (r * t, n)), best, axis=0)

    def _to_own_rows(self, X: Array, rows: Array) -> Array:
        return self.squared_distances(X, self.xp.astype(self.take(X, rows), self.xp.float64))

    def lottery(self, stakes: Array, first_row: int, seed: int, count: int) -> tuple[Array, Array]:
        """Draw rows with chances that grow with their float64 stakes (priority sampling).

        A row's key is its stake over a uniform number in (0, 1] that depends only on `seed` and on its
        number, `first_row` + its index. Returns the indices of the `count` largest keys (the lowest index
        first in a tie), and those keys.
        """
        xp = self.xp
        rows = xp.astype(self.arange(first_row, first_row + stakes.shape[0]), xp.uint64)
        bits = rows * 0x9E3779B97F4A7C15 + seed  # Steele, Lea and Flood's SplitMix64.
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
        keys = stakes / (xp.astype((bits >> 40) + 1, xp.float64) * 2.0**-24)
        return self.largest(keys, count)

    def largest(self, keys: Array, count: int) -> tuple[Array, Array]:
        """The indices of the `count` largest keys, the lowest index first in a tie, and those keys."""
        xp, count = self.xp, min(count, keys.shape[0])
        # The winners of a sample set a bar that only a few other rows pass.
        sample = keys[:: max(1, min(64, keys.shape[0] // (4 * count)))]
        bar = xp.sort(sample)[-count]
        rivals = xp.nonzero(keys > bar)[0]
        if rivals.shape[0] < count:
            rivals = xp.concat([rivals, xp.nonzero(keys == bar)[0][: count - rivals.shape[0]]])
        winners = xp.take(rivals, xp.argsort(-xp.take(keys, rivals), stable=True)[:count])
        return winners, xp.take(keys, winners)

    def sum_exactly(self, X: Array, labels: Array, n_labels: int, weights: Array | None = None) -> Sums:
        """`sum_by_label` on a grid that loses no digit of these values."""
        extent = self.extent(X).union(ONES).times(ONES if weights is None else self.extent(weights[:, None]))
        return self.sum_by_label(X, labels, n_labels, weights, Grid.covering(extent))

    def _sum_digits(self, terms: Array, labels: Array, n_labels: int, grid: Grid) -> Array:
        xp = self.xp
        order = xp.argsort(labels)
        edges = xp.searchsorted(xp.take(labels, order), xp.astype(self.arange(n_labels + 1), labels.dtype))
        rest = xp.take(terms, order, axis=0) * grid.scale
        places = []
        for _ in range(grid.places):
            digit = xp.trunc(rest)
            rest = (rest - digit) * 2.0**DIGIT_BITS
            running = xp.cumulative_sum(xp.astype(digit, xp.int64), axis=0, include_initial=True)
            at_edges = xp.take(running, edges, axis=0)
            places.append(at_edges[1:, :] - at_edges[:-1, :])
        return xp.stack(places, axis=1)


def extent_of_halves(backend: Arrays, values: Array) -> Extent:
    """That which they would have as float32.

    Their bits are ordered as their sizes are, and NaN comes last.
    """
    xp, ends = backend.xp, []
    for piece in backend.pieces(*values.shape):
        sizes = values[piece, :].view(xp.int16) & 0x7FFF
        ends.append(xp.stack([xp.max(sizes), xp.min((sizes - 1) & 0x7FFF)]))  # That puts 0 after all others.
    peaks, floors = backend.to_host(xp.stack(ends)).T
    bits = np.array([peaks.max(), (int(floors.min()) + 1) & 0x7FFF], np.int16)
    peak, floor = bits.view(values.dtype).astype(np.float64).tolist()
    return Extent.of(peak, floor or math.inf, 24)


def divided(backend: Arrays, values: Array, by: Array, otherwise: Array) -> Array:
    """The quotients; `otherwise` where `by` is not positive, or a quotient is within its rounding of it.

    So a centre stays exactly on equal values. At a fill value of -3.4e38 one rounding outweighs all real
    errors, and between parallel rows it would swing for ever.
    """
    xp = backend.xp
    some = by > 0
    quotients = values / xp.where(some, by, xp.ones_like(by))
    # A fifth of the move is lost in rounding if the move is two last digits.
    nudged = (quotients - otherwise) * 0.2 + otherwise
    return backend.asarray(xp.where(some & (nudged != otherwise), quotients, otherwise))


def squared_lengths(backend: Centroids, X: Array) -> Array:
    """The reference distance of each row from the origin."""
    origin = backend.zeros((1, X.shape[1]), backend.xp.float64)
    return backend.squared_errors(X, origin, backend.zeros(X.shape[0], backend.xp.int32))


class PlainAssigner:
    """Lloyd's step as the book has it: every distance and every sum, each time."""

    def __init__(self, backend: Centroids, X: Array, weights: Array | None, grid: Grid) -> None:
        self._backend, self._X, self._weights, self._grid = backend, X, weights, grid
        self._labels = backend.full(X.shape[0], -1, backend.xp.int32)

    def step(self, centers: Array) -> Tally:
        before, self._labels = self._labels, self._backend.nearest_center(self._X, centers)
        sums = self._backend.sum_by_label(self._X, self._labels, centers.shape[0], self._weights, self._grid)
        return Tally(sums, self._backend.xp.count_nonzero(before != self._labels))

    def labels(self) -> Array:
        return self._labels
