"""The CPU's index that prunes: a k-d tree where the metric allows one, and a fused scan elsewhere."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric, finish, greatest_within
from gpuclust.backend.portable.search import Cost, Groups, Index, Neighbors, Pairs
from gpuclust_cpu import threads
from gpuclust_cpu.kernels import neighbors, tree_links, tree_search, tree_sums
from gpuclust_cpu.kernels.pairwise import doubles
from gpuclust_cpu.metric_tiles import TERMS, Rule
from gpuclust_cpu.sequential import boxtree
from gpuclust_cpu.sequential.boxsearch import Question, scratch, stack

#: With fewer rows a scan is as fast as a walk, and with fewer queries it is done before the tree is built.
_TREE_ROWS = 512
_TREE_QUERIES = 256
#: Up to so many neighbours, a scan beats sorting all distances however few the rows are.
_SCANNED_K = 512
#: The pairs of a query that a search by radius is ready for. Near-duplicates seldom have more.
_FEW_PAIRS = 16
#: The values of the records that one thread makes at a time.
_PIECE_VALUES = 1 << 19
#: What a walk costs at the least, in the operations of `threads.grain_for`.
_WALK_COST = 4000


def rule_of(metric: Metric) -> Rule:
    """A metric as the kernels take it."""
    weights = np.empty(0) if metric.weights is None else doubles(metric.weights)
    over = TERMS.index(metric.over) if metric.over else -1
    return Rule(
        TERMS.index(metric.term), weights, float(metric.p), float(metric.divisor), bool(metric.root), over
    )


class TreeIndex(Index):
    """The tree is built for the first question that repays it. One thread at a time may ask."""

    #: The last values that were summed, and their sums in the tree.
    _summed: tuple[np.ndarray, tree_sums.Summed] | None = None

    @cached_property
    def tree(self) -> boxtree.BoxTree:
        return boxtree.of_rows(doubles(self.rows))

    def suits(self, queries: Array) -> bool:
        """Whether these queries, or rows by their numbers, should walk the tree."""
        if not self.metric.prunable or len(self.rows) < _TREE_ROWS:
            return False
        return len(queries) >= _TREE_QUERIES or "tree" in vars(self)

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        # A scan needs queries to fill its lanes. It inserts in about k² steps; a sort takes 32 a row.
        scannable = len(queries) >= 4 and (k <= _SCANNED_K or k * k <= 32 * len(self.rows))
        if not scannable and not self.suits(queries):
            return super().nearest(queries, k, groups)
        floats = None if groups is None else _as_floats(*groups)
        if not self.suits(queries):
            return Neighbors(*neighbors.nearest(queries, self.rows, rule_of(self.metric), k, floats))
        if floats is not None:
            boxtree.mark(self.tree, boxtree.GROUP, floats[1])

        def records(some: np.ndarray) -> np.ndarray:
            return boxtree.records_of(
                np.take(queries, some, axis=0), groups=floats[0][some] if floats else 0.0
            )

        question = Question(rule_of(self.metric), costed=False, grouped=floats is not None)
        return self._nearest(question, records, self._homes(queries), k, None)

    def cheapest_other(
        self, askers: Array, groups: Array, cost: Cost | None = None, limits: Array | None = None
    ) -> tuple[Array, Array]:
        if cost is None and not self.suits(askers):
            return super().cheapest_other(askers, groups, cost, limits)
        marks = {boxtree.GROUP: _as_floats(groups)[0]}
        if cost is not None:
            marks |= {boxtree.SOFTNESS: doubles(cost.softness), boxtree.SPREAD: doubles(cost.spreads)}
        for column, values in marks.items():
            boxtree.mark(self.tree, column, values)

        places = self.tree.places.take(askers)

        def records(some: np.ndarray) -> np.ndarray:
            return boxtree.records_at(self.tree, places[some])

        question = Question(rule_of(self.metric), costed=cost is not None, grouped=True)
        found = self._nearest(question, records, places // boxtree.LEAF, 1, limits)
        return found.indices[:, 0], found.distances[:, 0]

    def count_within(self, queries: Array, radii: Array) -> Array:
        if not self.suits(queries):
            return super().count_within(queries, radii)
        order = self._order(self._homes(queries))
        counts = np.empty(len(queries), np.int64)
        counts[order] = self._collect(queries, radii, order, np.zeros(len(order), np.int64))[0]
        return counts

    def within(self, queries: Array, radii: Array) -> Iterator[Pairs]:
        """A first walk has room for a few pairs of each query, and counts all. Those with more walk again."""
        if not self.suits(queries):
            yield from super().within(queries, radii)
            return
        order = self._order(self._homes(queries))
        for piece in self.backend.pieces(len(order), _FEW_PAIRS):
            some = order[piece]
            counts, members, distances = self._collect(queries, radii, some, np.full(len(some), _FEW_PAIRS))
            crowded = counts > _FEW_PAIRS
            complete = np.where(crowded, 0, counts)
            filled = (np.arange(_FEW_PAIRS) < complete[:, None]).ravel()
            yield Pairs(np.repeat(some, complete), members[filled], distances[filled])
            yield from self._counted_pairs(queries, radii, some[crowded], counts[crowded])

    def sum_within(self, queries: Array, radius: float, values: Array, enough: int | None = None) -> Array:
        if not self.suits(queries):
            return super().sum_within(queries, radius, values, enough)
        tree = self.tree
        if self._summed is None or self._summed[0] is not values:  # Mean shift asks again and again.
            self._summed = values, tree_sums.summed(tree, values)
        ball = tree_sums.Ball(self._plain_question, self._reach(radius), enough or 0)
        given = tree, self._summed[1], ball
        sums = np.empty((len(queries), values.shape[1]), np.int64)

        def work() -> tree_sums.Work:
            record = np.zeros(tree.leaves.shape[1])
            return tree_sums.Work(scratch(), stack(), record, np.empty(values.shape[1], np.int64))

        if queries is self.rows:
            self._spread_leaves(lambda start, stop: tree_sums.around_own(*given, start, stop, sums, work()))
        else:
            homes = self._homes(queries)
            order = self._order(homes)

            def walk(piece: slice) -> None:
                some = order[piece]
                records = boxtree.records_of(np.take(queries, some, axis=0))
                tree_sums.around_queries(*given, records, homes[some], some, sums, work())

            self._spread(walk, len(order))
        return sums if enough is None else np.minimum(sums, enough, out=sums)

    def components_within(self, radius: float, among: np.ndarray) -> np.ndarray | None:
        if not self.suits(self.rows):
            return None
        tree, links = self.tree, tree_links.Links.of(self.tree, among)
        given = tree, self._plain_question, self._reach(radius), links

        def for_all_leaves(kernel: Callable[..., None], *more: int) -> None:
            def link(start: int, stop: int) -> None:
                work = tree_links.Work(scratch(), stack(), np.zeros(tree.leaves.shape[1]))
                kernel(*given, *more, start, stop, work)

            self._spread_leaves(link)

        for_all_leaves(tree_links.link_inside_leaves)
        height = 0
        while boxtree.FAN**height < len(tree.leaves):
            height += 1
            tree_links.find_solid(tree, links)
            for_all_leaves(tree_links.link_across, height)
        components = np.empty(len(self.rows), np.int64)
        tree_links.name_components(tree, links, components)
        return components[among]

    @property
    def _plain_question(self) -> Question:
        return Question(rule_of(self.metric), costed=False, grouped=False)

    @property
    def _longest_walk(self) -> float:
        """The most that a query can cost. In d dimensions a ball's surface cuts n^(1 − 1/d) of the boxes."""
        n, d = self.rows.shape
        return max(min(n, 16 * n ** (1 - 1 / d)) * d, _WALK_COST)

    def _reach(self, radius: float) -> float:
        """The greatest total whose distance is within the radius."""
        return float(greatest_within(partial(finish, np, metric=self.metric), np.array([radius]))[0])

    def _counted_pairs(
        self, queries: np.ndarray, radii: np.ndarray, some: np.ndarray, counts: np.ndarray
    ) -> Iterator[Pairs]:
        offsets = np.append(0, np.cumsum(counts))
        start = 0
        while start < len(some):
            fitting = np.searchsorted(offsets, offsets[start] + self.backend.block_elements, "right") - 1
            batch = slice(start, max(int(fitting), start + 1))
            _, members, distances = self._collect(queries, radii, some[batch], counts[batch])
            yield Pairs(np.repeat(some[batch], counts[batch]), members, distances)
            start = batch.stop

    def _nearest(
        self,
        question: Question,
        records: Callable[[np.ndarray], np.ndarray],
        homes: np.ndarray,
        k: int,
        limits: np.ndarray | None,
    ) -> Neighbors:
        tree, order = self.tree, self._order(homes)
        starts = tree_search.subtrees(tree)
        found = np.empty((len(order), k), np.int64), np.empty((len(order), k))

        def walk(piece: slice) -> None:
            some = order[piece]
            most = np.full(len(some), np.inf) if limits is None else limits[some]
            queries = tree_search.Queries(doubles(records(some)), homes[some], most, some)
            heaps = np.empty((min(tree_search.BATCH, len(some)), 2 * k))
            tree_search.nearest(tree, starts, question, queries, found, heaps, scratch())

        self._spread(walk, len(order))
        return Neighbors(*found)

    def _collect(
        self, queries: np.ndarray, radii: np.ndarray, some: np.ndarray, rooms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The counts of some queries; and their members and distances, in rooms of these sizes end to end."""
        tree = self.tree
        question = self._plain_question
        starts = tree_search.subtrees(tree)
        offsets = np.append(0, np.cumsum(rooms))
        found = np.empty(offsets[-1], np.int64), np.empty(offsets[-1])
        counts = np.zeros(len(some), np.int64)

        def walk(piece: slice) -> None:
            records = boxtree.records_of(np.take(queries, some[piece], axis=0))
            given = records, radii[some[piece]], offsets[piece.start :]
            tree_search.within(tree, starts, question, *given, found, counts[piece], scratch())

        self._spread(walk, len(some))
        return counts, *found

    def _homes(self, queries: np.ndarray) -> np.ndarray:
        """The leaf at which each query's walk begins."""
        tree = self.tree
        if queries is self.rows:
            return tree.places // boxtree.LEAF
        homes = np.zeros(len(queries), np.int64)
        if tree.leaves.nbytes > tree_search.CACHED_BYTES:  # In a smaller tree, any order will do.
            question = self._plain_question

            def locate(piece: slice) -> None:
                tree_search.home_leaves(
                    tree, question, boxtree.records_of(queries[piece]), homes[piece], scratch()
                )

            self._spread(locate, len(queries))
        return homes

    def _order(self, homes: np.ndarray) -> np.ndarray:
        """The queries by their homes. Sorting plain numbers is several times faster than `argsort`."""
        bits = len(homes).bit_length()
        return np.sort(homes << bits | np.arange(len(homes))) & ((1 << bits) - 1)

    def _spread(self, work: Callable[[slice], None], n: int) -> None:
        """Share n queries among the threads, in pieces that let Ctrl-C through."""
        columns = self.tree.leaves.shape[1]
        grain = threads.grain_for(n, self._longest_walk, tree_search.BATCH)
        grain = min(grain, max(_PIECE_VALUES // columns, tree_search.BATCH))
        threads.run(lambda _worker, start, stop: work(slice(start, stop)), n, grain)

    def _spread_leaves(self, work: Callable[[int, int], None]) -> None:
        """Share the leaves among the threads, when their own rows are the queries."""
        n_leaves = len(self.tree.leaves)
        grain = threads.grain_for(n_leaves, boxtree.LEAF * self._longest_walk)
        threads.run(lambda _worker, start, stop: work(start, stop), n_leaves, grain)


def _as_floats(*groups: np.ndarray) -> list[np.ndarray]:
    """Groups as float64, to ride in vectors. Those too large for that are numbered anew."""
    if all(each.min() >= -(2**53) and each.max() <= 2**53 for each in groups):
        return [each.astype(np.float64) for each in groups]
    names = np.unique(np.concatenate(groups))
    return [np.searchsorted(names, each).astype(np.float64) for each in groups]
