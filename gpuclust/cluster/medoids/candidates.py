"""The distance matrix as a search for swaps reads it: in blocks of columns, a candidate to a column."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.medoids import SwapScreen
from gpuclust.cluster.medoids.search import SWAP_TERMS, Search
from gpuclust.errors import Words
from gpuclust.measures.effort import require_time
from gpuclust.progress import task
from gpuclust.space import Space

#: A pass over a distance that is kept, in the terms of `require_time`: 0.1 to 0.25 ns.
_KEPT_TERMS = 1
#: A screen pays from this many rows, where the exact matrix outgrows the caches.
_SCREENED_ROWS = 2_000
#: Each swap after a screen measures its candidate again. With more features than this, that costs more than
#: the screen saves, unless clusters have so many rows that swaps are few beside the candidates.
_FEW_FEATURES = 32
_LARGE_CLUSTER = 100
#: The pairs that a screen reads between two chances for Ctrl-C.
_SCREENED_PAIRS = 1 << 24


class Swap(NamedTuple):
    """A helpful swap: its candidate's place among the candidates, its slot, and the candidate's distances."""

    place: int
    slot: int
    distances: Array


class Candidates:
    """Candidates in some order, and their exact distances. Blocks that fit in half the memory are kept."""

    def __init__(self, space: Space, order: np.ndarray) -> None:
        self.space = space
        self.order = order
        self._room = _room(space)
        self._kept: dict[int, Array] = {}

    def __iter__(self) -> Iterator[tuple[np.ndarray, Array]]:
        """Each block, after the items that are its columns."""
        return ((self.order[piece], block) for piece, block in self._blocks())

    def helpful(self, search: Search) -> Iterator[Swap | int]:
        """One pass. Gives each swap that helps when its turn comes, and now and then the place reached.

        The caller makes a swap before it asks for the next. The block is then scored again and read on from
        the next column, so the swaps are those of one item at a time, whatever the width of a block.
        """
        for piece, block in self._blocks():
            column = 0
            while swap := _first_helpful(search, block, column):
                yield swap._replace(place=piece.start + swap.place)
                column = swap.place + 1
            yield piece.stop

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        with task("Candidates", self.space.n) as advance:
            for piece in self.space.backend.column_pieces(self.space.n, self.space.n):
                block = self._kept.get(piece.start)
                if block is None:
                    block = self.space.block(None, self.order[piece])
                    if 8 * block.size <= self._room:
                        self._kept[piece.start] = block
                        self._room -= 8 * block.size
                yield piece, block
                advance(block.shape[1])


class ScreenedCandidates(Candidates):
    """The same swaps with no exact matrix: only the few candidates that a screen leaves are measured."""

    def __init__(self, space: Space, order: np.ndarray, screen: SwapScreen) -> None:
        super().__init__(space, order)
        self._screen = screen

    def helpful(self, search: Search) -> Iterator[Swap | int]:
        n = self.space.n
        start = 0
        with task("Candidates", n) as advance:
            while start < n:
                stop = min(start + _SCREENED_PAIRS // n + 1, n)
                places, end = self._screen(start, stop, search.ranks, len(search.medoids), search.scale)
                # The first most often helps. Where ties make many look as if they might, those go together.
                if swap := self._first_of(search, places[:1]) or self._first_of(search, places[1:]):
                    yield swap
                    end = swap.place + 1
                yield end
                advance(end - start)
                start = end

    def _first_of(self, search: Search, places: list[int]) -> Swap | None:
        swap = _first_helpful(search, self.space.block(None, self.order[places]), 0) if places else None
        return swap and swap._replace(place=places[swap.place])


def _first_helpful(search: Search, block: Array, start: int) -> Swap | None:
    """The best swap of the first column, from `start` on, that lowers the cost."""
    if start == block.shape[1]:
        return None
    gains = search.gains(block)
    helpful = start + np.flatnonzero(gains[:, start:].any(axis=0))
    if not len(helpful):
        return None
    column = int(helpful[0])
    return Swap(column, int(gains[:, column].argmax()), block[:, column])


def shuffled_candidates(space: Space, k: int, rng: np.random.Generator) -> Candidates:
    """The candidates for eager swaps, behind a screen where that is faster.

    Eager swaps need the shuffle: along sorted rows nearly every candidate is a little better than the last,
    and the medoids creep.
    """
    order = rng.permutation(space.n)
    if space.n >= _SCREENED_ROWS:
        room = _room(space)
        pays = space.rows.shape[1] <= _FEW_FEATURES or space.n >= _LARGE_CLUSTER * k or 8 * space.n**2 > room
        if pays and (screen := space.backend.swap_screen(space.rows, order, space.metric, room)):
            return ScreenedCandidates(space, order, screen)
    return Candidates(space, order)


def require_passes(space: Space, n: int, passes: int, what: str, advice: Words, matrices: int = 1) -> None:
    """Refuse so many passes over each of some matrices of n such items, if they would take too long."""
    if 2 * n * n > _room(space):  # Not even a screen fits, so each pass measures most pairs again.
        require_time(space, matrices * passes * n * n, what, advice, extra_terms=SWAP_TERMS)
    else:
        require_time(space, matrices * n * n, what, advice, extra_terms=passes * _KEPT_TERMS)


def _room(space: Space) -> int:
    return space.backend.free_memory() // 2
