"""The CPU's screens for many features: products of int8 or int16 codes. See `gpuclust.backend.screening`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cpu.coding import Coding
from gpuclust.backend.cpu.search import padded
from gpuclust.backend.cpu.tree import rule_of
from gpuclust.backend.jobs import TREE_REACH, share_visited
from gpuclust.backend.portable.search import Cost, Index, Neighbors, Pairs
from gpuclust.backend.screening import HIGHEST_CEILING, Question, Screen, ScreenedIndex
from gpuclust_cpu import threads
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels.frame import WILD
from gpuclust_cpu.kernels.products import MULTIPLIES_BYTES
from gpuclust_cpu.kernels.settling import Batch, Exact, measure_pairs, settle
from gpuclust_cpu.kernels.shortlists import Shortlists, select
from gpuclust_cpu.kernels.sweep import BAND, CLOSED, RUN, Hits, Side
from gpuclust_cpu.simd import LANES32, LANES64, aligned

#: With fewer features, int8 codes save less than their longer shortlists cost.
_BYTE_FEATURES = 96
#: The queries and the rows, and their product with the features, from which a search repays its set-up.
_LEAST, _LEAST_WORK = 64, 1 << 23
#: Rows that lie near a low-dimensional surface, or in many far clusters, are better left to the tree. On
#: 12,000 rows of 32 and 64 features it was as quick as a screen where it visited about a 30th of them.
_MOST_VISITED = 1 / 32
#: So many rows are probed for that, once the queries are enough to dwarf them.
_PROBES, _PROBED_FROM = 8, 2048
#: The queries that pass over the rows together. They share each read of the codes from memory.
_QUERIES = 256
#: The products of a run of queries that take about 5 ms.
_LEAST_RUN_WORK = 1 << 28
#: The most bytes of shortlists that are held at once, unless the rows themselves take half as much.
_LIST_BYTES = 1 << 26
#: A list for crowds has room for this share of the rows: measuring them takes a third of the time of all.
_CROWD = 1 / 8
#: The bits of the float32 1.0. Adding any number under 2³⁰ to them gives another finite float32.
_ONE = 0x3F800000

#: `finish(start, question, order, lists)` takes the filled lists of the queries from `start` on. `order` has
#: the query of each list, counted from there.
Finish = Callable[[int, Question, np.ndarray, Shortlists], None]


class CodedIndex(ScreenedIndex):
    """It keeps 2 bytes a feature for int8 codes, and 4 for int16 ones once it has needed those."""

    def __init__(self, unscreened: Index) -> None:
        super().__init__(unscreened)
        self._kept: dict[int, Screen] = {}
        self._tree_prunes: bool | None = None

    def repays(self, n_queries: int) -> bool:
        if min(n_queries, len(self.rows)) < _LEAST or n_queries * self.rows.size < _LEAST_WORK:
            return False
        if self._tree_prunes is None and n_queries >= _PROBED_FROM:
            self._tree_prunes = share_visited(self._probes()) < _MOST_VISITED
        return not self._tree_prunes

    def repays_radius(self, n_queries: int, radius: float) -> bool:
        """Rows within the radius end the tree's search, and far ones are pruned. Those between cost time."""
        if not self.repays(n_queries):
            return False
        length, distances = radius if self.metric.root else math.sqrt(radius), self._probes()
        return bool(np.mean((distances > length) & (distances <= TREE_REACH * length)) > _MOST_VISITED)

    def _probes(self) -> np.ndarray:
        """From a few rows to all, as lengths."""
        probes = self.rows[np.linspace(0, len(self.rows) - 1, _PROBES).astype(np.int64)]
        return self.backend.pairwise(probes, self.rows, replace(self.metric, root=True))

    def kept_screens(self, question: Question) -> Iterator[Screen]:
        for bits in (8, 16) if MULTIPLIES_BYTES and self.rows.shape[1] >= _BYTE_FEATURES else (16,):
            if bits not in self._kept:
                self._kept[bits] = CodeScreen(self, bits, self.rows)
            yield self._kept[bits]

    def screen_amid(self, queries: Array) -> Screen:
        return CodeScreen(self, 16, queries)


class CodeScreen(Screen):
    """The host side of `gpuclust_cpu.kernels.shortlists`."""

    def __init__(self, index: Index, bits: int, amid: np.ndarray) -> None:
        super().__init__(index)
        self._rule = rule_of(self.metric)
        self._bits = bits
        self._coding = Coding(amid, self.metric.weights, bits)
        self._targets = self._coding.side(self.rows, hubs_first=True)
        self.scale = self._coding.scale
        # int8 takes half the time of int16, and that an eighth of float64's.
        self.worthwhile = 1 / 2 if bits == 8 else 1 / 8

    def batch(self, question: Question) -> int:
        return (
            len(question.queries) if self._is_symmetric(question) else _QUERIES * 2 * threads.thread_count()
        )

    def nearest(self, question: Question, crowded: bool) -> tuple[Neighbors, Array]:
        n, k = len(question.queries), question.k
        # On real token tables, 99% of the rows end with fewer int8 members than this for k = 10.
        room = 192 + 6 * k if self._bits == 8 else 16 + 2 * k
        if crowded:
            room = max(room, int(_CROWD * len(self.rows)))
        found = Neighbors(np.empty((n, k), np.int64), np.empty((n, k)))
        certain = np.empty(n, bool)

        def finish(start: int, some: Question, order: np.ndarray, lists: Shortlists) -> None:
            given = self._exact(some), order, self._targets.order, lists
            self._share(lambda first, last: settle(*given, _batch(), first, last), len(order), 4 * k, some)
            found.indices[start + order], found.distances[start + order] = lists.indices, lists.costs
            certain[start + order] = self.is_under(lists.costs[:, -1], lists.ceilings[: len(order)])

        mirrored = room <= self._room_for_all() and self._is_symmetric(question)
        self._select(_with_small_groups(question), room, mirrored, finish)
        return found, certain

    def within(self, question: Question, crowded: bool) -> tuple[Pairs, Array]:
        # Measuring a 32nd of the pairs takes longer than sweeping all of them in int8.
        room = 64 + int(len(self.rows) * (1 / 32 if self._bits == 8 else _CROWD))
        parts: dict[int, Pairs] = {}
        certain = np.empty(len(question.queries), bool)

        def finish(start: int, some: Question, order: np.ndarray, lists: Shortlists) -> None:
            radii, places = np.asarray(some.radii), np.argsort(order)
            unlowered = lists.ceilings[places] == self.ceilings_for(radii)
            certain[start : start + len(order)] = unlowered
            counts = lists.counts[places] * unlowered
            askers = np.repeat(np.arange(len(order)), counts)
            slots = np.arange(len(askers)) - (np.cumsum(counts) - counts)[askers]
            indices = self._targets.order[lists.members[places[askers], slots]]
            exact, distances = self._exact(some), np.empty(len(askers))

            def measure(first: int, last: int) -> None:
                measure_pairs(exact, askers[first:last], indices[first:last], _batch(), distances[first:last])

            self._share(measure, len(askers), 1, some)
            near = distances <= radii[askers]
            parts[start] = Pairs(start + askers[near], indices[near], distances[near])

        mirrored = self._is_symmetric(question)
        self._select(question, min(room, self._room_for_all()) if mirrored else room, mirrored, finish)
        return Pairs(*map(np.concatenate, zip(*map(parts.get, sorted(parts)), strict=True))), certain

    def _select(self, question: Question, room: int, mirrored: bool, finish: Finish) -> None:
        """Fill the shortlists: all at once if `mirrored`, or else for a run of queries at a time."""
        n, workers = len(question.queries), threads.thread_count()
        targets = self._marked(self._targets, *question.marks(of_queries=False))
        if mirrored:
            lists = self._shortlists(targets, question, room)
            _select_mirrored(targets, n, lists)
            finish(0, question._replace(queries=self.rows), targets.order[:n], lists)
            return

        def work(_worker: int, start: int, stop: int) -> None:
            some = question.of(slice(start, stop))
            queries = self._coding.side(some.queries, hubs_first=False)
            queries = self._marked(queries, *some.marks(of_queries=True))
            lists = self._shortlists(queries, some, room)
            select(queries, (0, stop - start), targets, (0, len(self.rows)), False, lists, _hits())
            finish(start, some, queries.order[: stop - start], lists)

        # Against few rows, longer runs repay the Python around them.
        step = max(_QUERIES, _LEAST_RUN_WORK // self.rows.size)
        step = min(step, _LIST_BYTES // (8 * (room + self.rows.shape[1]) * workers), -(-n // workers))
        threads.run(work, n, padded(max(step, 1), BAND))

    def _share(self, work: Callable[[int, int], None], n: int, pairs_each: int, some: Question) -> None:
        """Do n items of exact work. Only a mirrored search has threads idle for it."""
        grain = threads.grain_for(n, pairs_each * self.rows.shape[1]) if some.queries is self.rows else n + 1
        threads.run(lambda _worker, start, stop: work(start, stop), n, grain)

    def _room_for_all(self) -> int:
        """The longest lists that all rows can have at once."""
        return max(max(_LIST_BYTES, 2 * self.rows.nbytes) // (8 * len(self.rows)), 16)

    def _is_symmetric(self, question: Question) -> bool:
        """Whether every row asks, in order, so that a pair's bound serves both of its rows."""
        if question.askers is not None:
            return np.array_equal(question.askers, np.arange(len(self.rows)))
        same_rows = question.queries is self.rows or np.array_equal(question.queries, self.rows)
        return same_rows and (question.groups is None or np.array_equal(*question.groups))

    def _marked(self, side: Side, groups: np.ndarray | None, cost: Cost | None) -> Side:
        if groups is not None:
            side = side._replace(groups=(groups[side.order] + _ONE).astype(np.int32).view(np.float32))
        if cost is not None:
            spreads = self.framed(cost.spreads[side.order]).astype(np.float32)
            side = side._replace(softness=cost.softness[side.order].astype(np.float32), spreads=spreads)
        return side

    def _shortlists(self, queries: Side, question: Question, room: int) -> Shortlists:
        """Empty ones. The bounds of a wild query are not true, so its list is closed."""
        (n, d), k = question.queries.shape, question.k
        ceilings = np.full(len(queries.order), CLOSED)
        ceilings[:n] = HIGHEST_CEILING if question.radii is None else self.ceilings_for(question.radii)
        ceilings[queries.norms >= WILD] = CLOSED
        return Shortlists(
            ceilings,
            counts=np.zeros(n, np.int32),
            members=np.empty((n, room), np.int32),
            bounds=np.empty((n, room), np.float32),
            costs=np.full((n, k), np.inf if question.radii is None else -np.inf),
            indices=np.full((n, k), -1, np.int64),
            # What coding takes points anywhere, so about 1/√d of it lies along a pair's difference.
            caution=np.float32(min(1, 4 / math.sqrt(d)) if self._bits == 8 else 1),
        )

    def _exact(self, question: Question) -> Exact:
        costs = (question.marks(side)[1] or Cost(np.empty(0), np.empty(0)) for side in (True, False))
        softness, spreads = zip(*(map(read_only, each) for each in costs), strict=True)
        return Exact(self._rule, read_only(question.queries), read_only(self.rows), softness, spreads)


def _select_mirrored(side: Side, n: int, lists: Shortlists) -> None:
    """Sweep each pair once. In turn t, block a meets block t − a, so no two threads share a list."""
    size = min(2 * _QUERIES, math.ceil(n / (8 * threads.thread_count()) / RUN) * RUN)
    blocks = [(start, min(start + size, n)) for start in range(0, n, size)]

    def take(turn: int) -> None:
        earlier = range(max(turn + 1 - len(blocks), 0), turn // 2 + 1)

        def meet(_worker: int, start: int, stop: int) -> None:
            hits = _hits()
            for a in earlier[start:stop]:
                select(side, blocks[a], side, blocks[turn - a], 2 * a != turn, lists, hits)

        threads.run(
            meet, len(earlier), threads.grain_for(len(earlier), size * size * side.table.shape[1] / 4)
        )

    for turn in range(2 * len(blocks) - 1):
        take(turn)


def _with_small_groups(question: Question) -> Question:
    """The same groups, numbered from 0 to under 2³⁰."""
    if question.groups is None:
        return question
    both, n = np.concatenate(question.groups), len(question.queries)
    if both.min() < 0 or both.max() >= 2**30:
        both = np.unique(both, return_inverse=True)[1]
    return question._replace(groups=(both[:n], both[n:]))


def _hits() -> Hits:
    scores, bounds = aligned((2, RUN * BAND), np.float32)
    return Hits(scores, bounds, np.empty(RUN * BAND + LANES32, np.int32))


def _batch() -> Batch:
    return Batch(np.empty(LANES64, np.int64), np.empty(LANES64, np.int64), aligned(LANES64**2, np.float64))
