"""Screened searches, as the CPU and the card share them. They serve the metrics whose term is "square".

A *screen* bounds every pair's cost from below in low precision. Each query keeps a *shortlist* of rows and a
*ceiling*, and **no row that is off the list has a bound under the ceiling**. The list is then measured
exactly. If the query's radius, or its k-th cost, is under the ceiling, its answer is *certain*.

Queries that are not certain go on to a finer screen, then to screens whose origin lies amid them, and last to
a search with no screen. So far clumps, fill values and masses of equal rows cost time for their own queries.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import finish
from gpuclust.backend.portable.search import Cost, Groups, Index, Neighbors, Pairs

#: The ceiling at the start of a search, in the frame. Bounds far above it may have overflowed.
HIGHEST_CEILING = 2.0**100
#: Covers the last few float32 roundings of a bound, and the float64 ones of an exact cost.
_ROUNDING = 2.0**-19
#: More than underflow can add to a bound, and more than it can take from an exact cost under any weights.
_UNDERFLOW_32, _UNDERFLOW_64 = 2.0**-100, 1e-270
#: So many evenly spaced queries try a screen, before it is given `_TRIED_FROM` or more.
_TRIAL, _TRIED_FROM = 64, 2048
#: So few queries are searched with no screen in the time that it takes to prepare the rows for another.
_FEW_QUERIES = 32
#: With more than this share of the rows on every shortlist, it is quicker to measure all.
_MOST_NEIGHBORS = 1 / 8
#: So many neighbours of every row take 2 kB a row, which is as much as the shortlists may.
_FEW_ROWS = 128


class Question(NamedTuple):
    """A search for each query's k rows of least cost, or for those within its radius."""

    queries: Array
    k: int = 1
    groups: Groups | None = None
    radii: Array | None = None
    #: With a cost, the queries are these of the index's own rows.
    askers: Array | None = None
    cost: Cost | None = None

    def of(self, some: Array | slice) -> "Question":
        """The same, for some of the queries."""
        return self._replace(
            queries=self.queries[some],
            groups=None if self.groups is None else (self.groups[0][some], self.groups[1]),
            radii=None if self.radii is None else self.radii[some],
            askers=None if self.askers is None else self.askers[some],
        )

    def marks(self, of_queries: bool) -> tuple[Array | None, Cost | None]:
        """The groups and the terms of the cost, of the queries or else of the rows."""
        groups = None if self.groups is None else self.groups[not of_queries]
        if self.cost is None or not of_queries:
            return groups, self.cost
        return groups, Cost(*(each[self.askers] for each in self.cost))


class Screen(ABC):
    """An index's rows in low precision, in a frame where squared distances are `scale`² times the totals.

    Each search also returns which queries are certain. With `crowded`, the queries are those that another
    screen has left, and shortlists should have room for crowds of near ties.
    """

    #: The share of the queries that it must settle, to take less time than the next screen would.
    worthwhile: float
    scale: Any

    def __init__(self, index: Index) -> None:
        self.backend = index.backend
        self.rows = index.rows
        self.metric = index.metric

    @abstractmethod
    def nearest(self, question: Question, crowded: bool) -> tuple[Neighbors, Array]:
        """The k best of each shortlist."""

    @abstractmethod
    def within(self, question: Question, crowded: bool) -> tuple[Pairs, Array]:
        """The pairs of the certain queries, which ascend."""

    @abstractmethod
    def batch(self, question: Question) -> int:
        """How many of these queries `within` can take at once, in bounded memory."""

    def framed(self, totals: Array) -> Array:
        """Float64 totals or spreads in the frame, cut off at the highest ceiling."""
        with np.errstate(over="ignore"):
            return self.backend.xp.minimum(totals * self.scale * self.scale, HIGHEST_CEILING)

    def ceilings_for(self, radii: Array) -> Array:
        """For each radius, a float32 ceiling that is above the bound of every pair within it."""
        xp = self.backend.xp
        with np.errstate(over="ignore"):
            totals = (radii * radii if self.metric.root else xp.abs(radii)) * self.metric.divisor
        ceilings = self.framed(totals + _UNDERFLOW_64) * (1 + _ROUNDING) + _UNDERFLOW_32
        return xp.astype(xp.where(ceilings < HIGHEST_CEILING, ceilings, math.inf), xp.float32)

    def is_under(self, costs: Array, ceilings: Array) -> Array:
        """Whether each exact cost is less than that of any pair whose bound is not under the ceiling."""
        xp = self.backend.xp
        framed = xp.astype(ceilings, xp.float64) * (1 - _ROUNDING) - _UNDERFLOW_32
        with np.errstate(over="ignore"):
            totals = framed / self.scale / self.scale - _UNDERFLOW_64
        return costs < finish(xp, xp.maximum(totals, 0.0), self.metric)


class ScreenedIndex(Index, ABC):
    """Puts each question to one screen after another. `unscreened` is another index of the same rows."""

    def __init__(self, unscreened: Index) -> None:
        super().__init__(unscreened.backend, unscreened.rows, unscreened.metric)
        self.unscreened = unscreened

    @abstractmethod
    def repays(self, n_queries: int) -> bool:
        """Whether so many queries are worth screening."""

    def repays_radius(self, n_queries: int, radius: float) -> bool:
        """The same for a search that may stop once it has found enough rows within this radius."""
        return self.repays(n_queries)

    @abstractmethod
    def kept_screens(self, question: Question) -> Iterator[Screen]:
        """Those whose origin lies amid the rows, the quickest first."""

    @abstractmethod
    def screen_amid(self, queries: Array) -> Screen:
        """A new one of the finest kind."""

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        if not self.repays(queries.shape[0]) or _MOST_NEIGHBORS * self.rows.shape[0] < k:
            return self.unscreened.nearest(queries, k, groups)
        return self._neighbors(Question(queries, k, groups))

    def cheapest_other(
        self, askers: Array, groups: Array, cost: Cost | None = None, limits: Array | None = None
    ) -> tuple[Array, Array]:
        search = super().cheapest_other if self.repays(askers.shape[0]) else self.unscreened.cheapest_other
        return search(askers, groups, cost, limits)

    def cheapest_merges(self, askers: Array, groups: Array, cost: Cost) -> tuple[Array, Array]:
        found = self._neighbors(Question(self.rows[askers], 1, (groups[askers], groups), None, askers, cost))
        return found.indices[:, 0], found.distances[:, 0]

    def count_within(self, queries: Array, radii: Array) -> Array:
        if not self.repays(queries.shape[0]):
            return self.unscreened.count_within(queries, radii)
        counts = self.backend.zeros(queries.shape[0], self.backend.xp.int64)
        for some, pairs in self._answers(Question(queries, radii=radii)):
            if pairs is None:
                counts[some] = self.unscreened.count_within(queries[some], radii[some])
            elif pairs.queries.shape[0]:
                counts[some] = self.backend.xp.bincount(pairs.queries, minlength=some.shape[0])
        return counts

    def within(self, queries: Array, radii: Array) -> Iterator[Pairs]:
        if not self.repays(queries.shape[0]):
            yield from self.unscreened.within(queries, radii)
            return
        for some, pairs in self._answers(Question(queries, radii=radii)):
            if pairs is None:
                batches = self.unscreened.within(queries[some], radii[some])
            else:
                batches = _halved(pairs, self.backend.block_elements)
            yield from (batch._replace(queries=some[batch.queries]) for batch in batches)

    def sum_within(self, queries: Array, radius: float, values: Array, enough: int | None = None) -> Array:
        """Where a few rows are enough, the nearest few tell. No screen helps with adding up more."""
        xp = self.backend.xp
        least = 0 if enough is None else int(xp.min(values))
        if not (enough and enough <= least * _FEW_ROWS and self.repays_radius(queries.shape[0], radius)):
            return self.unscreened.sum_within(queries, radius, values, enough)
        indices, distances = self.nearest(queries, min(-(-enough // least), self.rows.shape[0]))
        sums = xp.sum(xp.where(distances <= radius, values[:, 0][indices], 0), axis=1, keepdims=True)
        return xp.minimum(sums, enough)

    def components_within(self, radius: float, among: np.ndarray) -> np.ndarray | None:
        screened = self.repays_radius(self.rows.shape[0], radius)
        return None if screened else self.unscreened.components_within(radius, among)

    def _neighbors(self, question: Question) -> Neighbors:
        xp, shape = self.backend.xp, (question.queries.shape[0], question.k)
        answer = Neighbors(self.backend.zeros(shape, xp.int64), self.backend.zeros(shape, xp.float64))
        for some, found in self._answers(question):
            answer.indices[some], answer.distances[some] = found or self._without_screen(question.of(some))
        return answer

    def _without_screen(self, question: Question) -> Neighbors:
        if question.cost is None or question.groups is None:
            return self.unscreened.nearest(question.queries, question.k, question.groups)
        found = self.unscreened.cheapest_other(question.askers, question.groups[1], question.cost)
        return Neighbors(*(each[:, None] for each in found))

    def _answers(self, question: Question) -> Iterator[tuple[Array, Any]]:
        """The numbers of some queries, and what a screen found for them; at the end None, for those left.

        A query that was not certain comes again.
        """
        left = self.backend.arange(question.queries.shape[0])
        for rank, screen in enumerate(self.kept_screens(question)):
            left = yield from self._put(screen, question, left, crowded=rank > 0)
            if left.shape[0] <= _FEW_QUERIES:
                break
        while (before := left.shape[0]) > _FEW_QUERIES:
            left = yield from self._put(
                self.screen_amid(question.queries[left]), question, left, crowded=True
            )
            if 8 * left.shape[0] > 7 * before:
                break
        if left.shape[0]:
            yield left, None

    def _put(
        self, screen: Screen, question: Question, numbers: Array, crowded: bool
    ) -> Generator[tuple[Array, Any], None, Array]:
        """Put some queries to a screen, unless it fails a trial. Returns those that are still not certain."""
        xp, n = self.backend.xp, numbers.shape[0]
        search = screen.nearest if question.radii is None else screen.within
        if n >= _TRIED_FROM:
            _, certain = search(question.of(numbers[:: n // _TRIAL][:_TRIAL]), crowded)
            if int(xp.count_nonzero(certain)) < screen.worthwhile * _TRIAL:
                return numbers
        if n < question.queries.shape[0]:
            question = question.of(numbers)
        batch = n if question.radii is None else screen.batch(question)
        doubtful = []
        for start in range(0, n, batch):
            piece = slice(start, start + batch)
            found, certain = search(question if batch >= n else question.of(piece), crowded)
            yield numbers[piece], found
            doubtful.append(numbers[piece][~certain])
        return xp.concat(doubtful)


def _halved(pairs: Pairs, most: int) -> Iterator[Pairs]:
    """Halve the queries, which ascend, until each part has at most so many pairs, or one query."""
    if pairs.queries.shape[0] <= most or pairs.queries[0] == pairs.queries[-1]:
        yield pairs
        return
    cut = int((pairs.queries <= (pairs.queries[0] + pairs.queries[-1]) // 2).sum())
    for half in (slice(cut), slice(cut, None)):
        yield from _halved(Pairs(*(each[half] for each in pairs)), most)
