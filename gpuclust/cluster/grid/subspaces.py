"""CLIQUE's search: dense units from one feature up, their connected sets, and the boxes that cover those.

An *item* is one interval of one feature, and a *unit* some items of different features, in rising order.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.errors import InputError, Parameter
from gpuclust.graph.components import components
from gpuclust.progress import task

Unit = tuple[int, ...]

#: More dense units than this take minutes, and make more clusters than anyone reads.
MOST_UNITS = 100_000


class Items(NamedTuple):
    """The dense intervals, by feature and then by interval."""

    features: np.ndarray
    intervals: np.ndarray
    #: (items, words) uint32: the rows in each, as bits.
    bits: np.ndarray

    def rows_in(self, units: np.ndarray) -> np.ndarray:
        """The bits of (u, q) units."""
        found = self.bits[units[:, 0]]
        for column in units.T[1:]:
            found &= self.bits[column]
        return found


def dense_units(backend: Backend, items: Items, least: int) -> Iterator[np.ndarray]:
    """For q = 1, 2 and so on, the (u, q) units with at least so many rows. Only a dense unit can grow one."""
    _refuse_deep_units(items, least)
    units = np.arange(len(items.bits))[:, None]
    total = 0
    bits = backend.asarray(items.bits)
    with task("Subspaces") as advance:
        while len(units):
            yield units
            total += len(units)
            grown = []
            for piece in backend.pieces(len(units), max(items.bits.shape)):
                some = units[piece]
                counts = backend.to_host(backend.overlaps(backend.asarray(items.rows_in(some)), bits))
                is_later = items.features > items.features[some[:, -1:]]
                lines, added = np.nonzero((counts >= least) & is_later)
                grown.append(np.column_stack([some[lines], added]))
                if total + sum(map(len, grown)) > MOST_UNITS:
                    raise _too_many()
            units = np.concatenate(grown)
            advance()


def _refuse_deep_units(items: Items, least: int) -> None:
    """Every part of a dense unit is dense, so one deep unit, grown greedily, shows too many."""
    rows = np.full(items.bits.shape[1], 2**32 - 1, np.uint32)
    free = np.ones(len(items.bits), bool)
    for _ in range(MOST_UNITS.bit_length()):
        counts = np.bitwise_count(items.bits & rows).sum(axis=1) * free
        if counts.max(initial=0) < least:
            return
        rows &= items.bits[counts.argmax()]
        free &= items.features != items.features[counts.argmax()]
    raise _too_many()


def _too_many() -> InputError:
    return InputError(
        f"Over {MOST_UNITS:,} units of the grid are dense, as when many features go together. Raise ",
        Parameter("density"),
        " or ",
        Parameter("intervals"),
        ", or choose fewer features.",
    )


def connected_sets(items: Items, units: np.ndarray) -> list[np.ndarray]:
    """The sets of units that share faces. Items of neighbouring intervals have consecutive numbers."""
    numbers = {unit: number for number, unit in enumerate(map(tuple, units.tolist()))}
    has_next = np.append((np.diff(items.features) == 0) & (np.diff(items.intervals) == 1), False)
    edges = []
    for number, column in zip(*np.nonzero(has_next[units]), strict=True):
        beside = units[number].tolist()
        beside[column] += 1
        if tuple(beside) in numbers:
            edges.append((number, numbers[tuple(beside)]))
    sets = defaultdict(list)
    for number, part in enumerate(components(np.array(edges, int).reshape(-1, 2), len(units)).tolist()):
        sets[part].append(number)
    return [units[members] for members in sets.values()]


def covering_boxes(cells: np.ndarray) -> np.ndarray:
    """The (b, q, 2) first and last intervals of boxes that together are just these (u, q) cells.

    Each grows from a cell that is not yet covered, as far as it can. One that others cover is dropped.
    """
    inside = set(map(tuple, cells.tolist()))
    boxes = []
    covers = defaultdict[Unit, int](int)
    for cell in sorted(inside):
        if covers[cell]:
            continue
        box = [range(interval, interval + 1) for interval in cell]
        for column, step in product(range(len(box)), (1, -1)):
            while True:
                beyond = box[column].stop if step > 0 else box[column].start - 1
                if not inside.issuperset(product(*box[:column], [beyond], *box[column + 1 :])):
                    break
                box[column] = range(min(box[column].start, beyond), max(box[column].stop, beyond + 1))
        boxes.append(box)
        for member in product(*box):
            covers[member] += 1
    kept = []
    for box in boxes:
        if all(covers[member] > 1 for member in product(*box)):
            for member in product(*box):
                covers[member] -= 1
        else:
            kept.append([(side.start, side.stop - 1) for side in box])
    return np.array(kept)
