"""The card's screens for searches: the launch code of shortlists.cu, sweep_codes.cu and sweep_floats.cu.

A search for k rows sweeps the columns in *rounds*, each as long as all before it, and lowers the ceilings in
between. The columns are shuffled, so a round offers about as many as a list already holds.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.catalog import kernels
from gpuclust.backend.cuda.frames import frames_of, padded
from gpuclust.backend.cuda.margins import code_margin
from gpuclust.backend.cuda.tensor import SLAB_BYTES, SLAB_FEATURES, TILE
from gpuclust.backend.cuda.tiles import tile_threads
from gpuclust.backend.portable.search import Cost, Index, Neighbors, Pairs
from gpuclust.backend.screening import HIGHEST_CEILING, Question, Screen, ScreenedIndex

if TYPE_CHECKING:
    from gpuclust.backend.cuda.distances import CudaDistances

#: With fewer features, most of a slab of codes would be padding, and int8 is too coarse for near neighbours.
_CODED_FEATURES = 32
#: A list for crowds has room for this share of the rows. Most cards run float64 at 1/64 of float32's rate.
_CROWD = 1 / 32

#: `sweep(start, stop, lists)` offers those columns to the shortlists.
Sweep = Callable[[int, int, "Shortlists"], None]


class Shortlists(NamedTuple):
    """The arguments of `Shortlists` in kernels/shortlists.cuh."""

    ceilings: Array
    counts: Array
    #: (queries, room) float64: the exact costs, once they are measured.
    entries: Array
    members: Array
    room: int


class Framed(NamedTuple):
    """Rows in a frame, as float32."""

    rows: Array
    squared_lengths: Array


class CudaScreenedIndex(ScreenedIndex):
    """It keeps 4 bytes a feature for float32 rows, or 1 for codes."""

    backend: "CudaDistances"

    def repays(self, n_queries: int) -> bool:
        return n_queries * self.rows.size >= self.backend.screened_work

    def kept_screens(self, question: Question) -> Iterator[Screen]:
        if question.cost is None and self.rows.shape[1] >= _CODED_FEATURES:
            yield self._codes
        yield self._floats

    def screen_amid(self, queries: Array) -> Screen:
        return FloatScreen(self, queries)

    @cached_property
    def _codes(self) -> Screen:
        return CodeScreen(self, self.rows)

    @cached_property
    def _floats(self) -> Screen:
        return FloatScreen(self, self.rows)


class CudaScreen(Screen):
    """What both screens do around their sweeps."""

    backend: "CudaDistances"
    #: The members that a list must have room for, and so many more for each neighbour.
    least_room: int
    room_per_neighbor: int

    def __init__(self, index: Index, amid: Array) -> None:
        super().__init__(index)
        m, weights = self.rows.shape[0], self.metric.weights
        self._frame = frames_of(self.backend, amid).wide
        heaviest = 1.0 if weights is None else float(weights.max())
        self._weights = None if weights is None else self.backend.asarray(weights, self.backend.xp.float64)
        self._roots = (
            None if weights is None else self.backend.asarray(np.sqrt(weights) / math.sqrt(heaviest))
        )
        self.scale = self._frame[0, 0] / math.sqrt(heaviest)
        # Steps of the golden ratio spread every run of columns evenly over the rows.
        stride = next(each for each in range(math.ceil(0.618 * m), 2 * m + 1) if math.gcd(each, m) == 1)
        self._order = self.backend.arange(m) * stride % m

    def batch(self, question: Question) -> int:
        return max(1, self.backend.block_elements // max(self._room(1, crowded=True), self.rows.shape[1]))

    def nearest(self, question: Question, crowded: bool) -> tuple[Neighbors, Array]:
        card, xp, k = self.backend, self.backend.xp, question.k
        n, m, room = question.queries.shape[0], self.rows.shape[0], self._room(k, crowded)
        found = Neighbors(card.full((n, k), -1, xp.int64), card.full((n, k), math.inf, xp.float64))
        ceilings = card.full(n, HIGHEST_CEILING, xp.float32)
        for piece in card.pieces(n, max(room, self.rows.shape[1])):
            some, count = question.of(piece), piece.stop - piece.start
            lists, sweep = self._shortlists(ceilings[piece], room), self._sweep(some)
            start, stop = 0, padded(2 * k, TILE)
            while start < m:
                sweep(start, min(stop, m), lists)
                card.run("lower_ceilings", 32 * count, count, k, *lists)
                start, stop = stop, 2 * stop
            self._measure(some, lists)
            card.run("rank_members", 32 * count, count, k, *lists[1:], *(each[piece] for each in found))
        return found, self.is_under(found.distances[:, -1], ceilings)

    def within(self, question: Question, crowded: bool) -> tuple[Pairs, Array]:
        xp, radii = self.backend.xp, self.backend.asarray(question.radii)
        lists = self._shortlists(self.ceilings_for(radii), self._room(1, crowded=True))
        self._sweep(question)(0, self.rows.shape[0], lists)
        certain = lists.counts <= lists.room
        lists.counts[...] *= certain
        self._measure(question, lists)
        near = (self.backend.arange(lists.room) < lists.counts[:, None]) & (lists.entries <= radii[:, None])
        askers, slots = xp.nonzero(near)
        return Pairs(
            askers, xp.astype(lists.members[askers, slots], xp.int64), lists.entries[askers, slots]
        ), certain

    @abstractmethod
    def _sweep(self, question: Question) -> Sweep:
        """Prepare these queries."""

    def _room(self, k: int, crowded: bool) -> int:
        m = self.rows.shape[0]
        return min(self.least_room + self.room_per_neighbor * k + crowded * int(_CROWD * m), m)

    def _shortlists(self, ceilings: Array, room: int) -> Shortlists:
        card, xp, n = self.backend, self.backend.xp, ceilings.shape[0]
        entries, members = card.empty((n, room), xp.float64), card.empty((n, room), xp.int32)
        return Shortlists(ceilings, card.zeros(n, xp.uint32), entries, members, room)

    def _in_frame(self, rows: Array, order: Array = None) -> Framed:
        card, xp, (n, d) = self.backend, self.backend.xp, rows.shape
        framed = Framed(card.empty((n, d), xp.float32), card.empty(n, xp.float32))
        card.run("frame_rows", 32 * n, rows, order, n, d, self._frame, self._roots, *framed)
        return framed

    def _groups(self, question: Question) -> tuple[Array, Array]:
        return (
            (None, None) if question.groups is None else (question.groups[0], question.groups[1][self._order])
        )

    def _measure(self, question: Question, lists: Shortlists) -> None:
        (n, d), metric = question.queries.shape, self.metric
        costs = (*(question.marks(of_queries=True)[1] or (None, None)), *(question.cost or (None, None)))
        given = question.queries, n, self.rows, d, self._order, self._weights, metric.divisor, metric.root
        self.backend.run("measure_members", n * lists.room, *given, *costs, *lists[1:])


class FloatScreen(CudaScreen):
    """Differences in float32. It serves any number of features, and the costs of merges."""

    worthwhile = 1 / 8
    least_room = TILE
    room_per_neighbor = 4

    def __init__(self, index: Index, amid: Array) -> None:
        super().__init__(index, amid)
        self._columns = self._in_frame(self.rows, self._order).rows

    def _sweep(self, question: Question) -> Sweep:
        (n, d), groups = question.queries.shape, self._groups(question)
        rows = *self._in_frame(question.queries), self._costs(question.cost, question.askers), n
        columns = self._columns, self._costs(question.cost, self._order)

        def sweep(start: int, stop: int, lists: Shortlists) -> None:
            threads = tile_threads(n, stop - start)
            self.backend.run("sweep_floats", threads, *rows, *columns, start, stop, d, *groups, *lists)

        return sweep

    def _costs(self, cost: Cost | None, some: Array) -> Array:
        if cost is None:
            return None
        xp = self.backend.xp
        return xp.astype(xp.stack([cost.softness[some], self.framed(cost.spreads[some])], axis=1), xp.float32)


class CodeScreen(CudaScreen):
    """Products of int8 codes, on the tensor cores."""

    worthwhile = 1 / 4
    least_room = 512
    room_per_neighbor = 12

    def __init__(self, index: Index, amid: Array) -> None:
        super().__init__(index, amid)
        (m, d), xp = self.rows.shape, self.backend.xp
        # A sweep asks for one slab more than it takes.
        self._slabs = self.backend.zeros((-(-m // TILE) * -(-d // SLAB_FEATURES) + 1, SLAB_BYTES), xp.uint8)
        self._notes = self._code(self._in_frame(self.rows, self._order), None, self._slabs)

    def _sweep(self, question: Question) -> Sweep:
        card, (n, d), groups = self.backend, question.queries.shape, self._groups(question)
        # A sweep reads whole slabs, and so past the last row's end.
        codes = card.empty(n * padded(d, 16) + SLAB_FEATURES, card.xp.uint8)
        sides = codes, self._code(self._in_frame(question.queries), codes, None), n, self._slabs, self._notes
        block_threads = kernels()["sweep_codes"].threads
        batches = -(-n // block_threads)
        # A bound lies both margins under the coded distance. What coding takes points anywhere, so the true
        # distance differs from that by about 1/√d of the margins.
        caution = 1 + min(1, 4 / math.sqrt(d))

        def sweep(start: int, stop: int, lists: Shortlists) -> None:
            tiles = -(-(stop - start) // TILE)
            run_tiles = max(1, min(tiles, tiles * batches // (8 * card.card.multiprocessors)))
            threads = block_threads * batches * -(-tiles // run_tiles)
            card.run("sweep_codes", threads, *sides, start, stop, run_tiles, d, caution, *groups, *lists)

        return sweep

    def _code(self, framed: Framed, codes: Array, slabs: Array) -> Array:
        n, d = framed.rows.shape
        notes = self.backend.empty((n, 4), self.backend.xp.float32)
        self.backend.run("code_framed", 32 * n, *framed, n, d, *code_margin(d), codes, slabs, notes)
        return notes
