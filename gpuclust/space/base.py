"""A space of prepared rows, and the questions that algorithms put to it."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self, TypeVar

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import EUCLIDEAN, Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.search import Cost, Index, Neighbors, Pairs
from gpuclust.data.source import ArraySource, Block
from gpuclust.space.distinct import Distinct, find_distinct

T = TypeVar("T")

#: Some rows: None for all, a slice with no step, their numbers (on the host or the backend), or another
#: `Space` under the same fitted metric.
Selection = slice | Array | None


class Space:
    """Rows under a metric, numbered from 0. A row is a vector, a padded series or the codes of words.

    Answers are arrays of the backend. Searches share one index, which is built when it is first needed.

    Parameters
    ----------
    backend : Backend
    rows : array of the backend, of shape (n, d)
        As `gpuclust.space.metrics.prepare` leaves them, which under most metrics is as they are.
    metric : Metric

    Examples
    --------
    >>> from gpuclust.space import as_space
    >>> space = as_space([[0.0], [1.0], [5.0]], backend="cpu")
    >>> space.nearest(skip_self=True).indices.tolist()
    [[1], [0], [1]]
    >>> space.count_within(None, 1.0).tolist()
    [2, 2, 1]
    """

    #: Whether the user's values were float32.
    float32 = False

    def __init__(self, backend: Backend, rows: Array, metric: Metric = EUCLIDEAN) -> None:
        self.backend = backend
        self.rows = rows
        self.metric = metric
        self._index: Index | None = None

    @property
    def n(self) -> int:
        return self.rows.shape[0]

    @cached_property
    def source(self) -> ArraySource:
        """The user's input, which `as_space` sets and a subset keeps. It knows of the masked rows."""
        return ArraySource(Block(self.backend, self.rows))

    @property
    def index(self) -> Index:
        if self._index is None:
            self._index = self.index_of(self.rows)
        return self._index

    def take(self, rows: Selection) -> Array:
        """The prepared rows."""
        return rows.rows if isinstance(rows, Space) else self._pick(self.rows, rows)

    def subset(self, rows: Selection) -> Self:
        """Some of the rows, numbered anew."""
        if isinstance(rows, type(self)):
            return rows
        some = copy.copy(self)
        some.rows = self.take(rows)
        some._index = None
        return some

    def block(self, rows: Selection = None, others: Selection = None) -> Array:
        """A new float64 block of the distance matrix. Neither side may be empty."""
        return self.backend.pairwise(self.take(rows), self.take(others), self.metric)

    def precise_block(self, rows: Selection = None, others: Selection = None, dtype: Any = None) -> Array:
        """The block as users get it: in the type asked for, and precise for nearly equal rows too."""
        return self.backend.pairwise(self.take(rows), self.take(others), self.metric, dtype)

    def sums(self, labels: Array, k: int, others: Selection = None) -> Array:
        """The (k, m) sums of the distances from the rows with each int32 label to m others."""
        return self.backend.distance_sums(self.rows, labels, k, self.take(others), self.metric)

    def nearest(self, queries: Selection = None, k: int = 1, *, skip_self: bool = False) -> Neighbors:
        """The k rows nearest to each query. With `skip_self`, queries are own rows and skip themselves."""
        groups = None
        if skip_self:
            numbers = self.backend.arange(self.n)
            groups = self._pick(numbers, queries), numbers
        return self.index.nearest(self.take(queries), k, groups)

    def count_within(self, queries: Selection, radius: float | Array) -> Array:
        """How many rows lie within the radius of each query, its boundary included. Each may have its own."""
        rows = self.take(queries)
        return self.index.count_within(rows, self._radii(rows, radius))

    def within(self, queries: Selection, radius: float | Array) -> Iterator[Pairs]:
        """The pairs that `count_within` counts, in bounded batches of whole queries, and in any order."""
        rows = self.take(queries)
        return self.index.within(rows, self._radii(rows, radius))

    def sum_within(
        self, queries: Selection, radius: float, values: Array, enough: int | None = None
    ) -> Array:
        """For each query, the sums of the (n, c) int64 values of the rows within the radius, modulo 2⁶⁴.

        With `enough` there is one column, none of it negative, and a sum stops at that.
        """
        return self.index.sum_within(self.take(queries), radius, self.backend.asarray(values), enough)

    def cheapest_other(
        self,
        groups: Array,
        cost: Cost | None = None,
        askers: Array | None = None,
        limits: Array | None = None,
    ) -> tuple[Array, Array]:
        """For each row, or each that `askers` names: the cheapest row of another group, and its cost.

        Without `cost`, that is the distance. The lowest index wins a tie. An asker gets -1 and inf if no row
        costs at most its limit. Arguments may be on the host.
        """
        backend = self.backend
        askers = backend.arange(self.n) if askers is None else backend.asarray(askers, backend.xp.int64)
        cost = None if cost is None else Cost(*map(backend.asarray, cost))
        limits = None if limits is None else backend.asarray(limits)
        return self.index.cheapest_other(askers, backend.asarray(groups, backend.xp.int64), cost, limits)

    def distinct(self) -> Distinct:
        """Which rows are equal, as prepared."""
        return find_distinct(self.backend, self.rows)

    def reduce(self, fn: "Callable[[Space, int], T]", combine: Callable[[T, T], T]) -> T:
        """Combine `fn(part, number of its first row)` over parts that cover the rows. Here there is one."""
        return fn(self, 0)

    def index_of(self, rows: Array) -> Index:
        """An index of some other prepared rows."""
        return self.backend.index(rows, self.metric)

    def _pick(self, values: Array, rows: Selection) -> Array:
        if rows is None:
            return values
        if isinstance(rows, slice):
            return values[slice(*rows.indices(self.n)), ...]
        return self.backend.take(values, self.backend.asarray(rows))

    def _radii(self, queries: Array, radius: float | Array) -> Array:
        if isinstance(radius, int | float):
            return self.backend.full(queries.shape[0], radius, self.backend.xp.float64)
        return self.backend.asarray(radius, self.backend.xp.float64)
