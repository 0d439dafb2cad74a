"""CLIQUE (Agrawal, Gehrke, Gunopulos and Raghavan, 1998): clusters that show in only some of the features."""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.arrays import Array, free_host_memory, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.cells import Axis
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.grid.axes import closer_look, edges, feature_ends, plain_axes
from gpuclust.cluster.grid.subspaces import Items, connected_sets, covering_boxes, dense_units
from gpuclust.data.checks import check_count, check_number
from gpuclust.data.source import ArraySource, Block
from gpuclust.progress import showing

#: By default a unit has this many times the rows that one interval has of evenly spread rows.
_ABOVE_EVEN = 1.2
_MOST_INTERVALS = 10_000


def dense_items(source: ArraySource, intervals: int, least: int) -> tuple[list[Axis], Items]:
    """Each feature's axis, and the intervals that hold at least so many rows. A constant feature has none."""
    backend = source.backend
    words = -(-source.n_rows // 32)
    axes = []
    features: list[int] = []
    found: list[int] = []
    bits = [np.empty((0, words), np.uint32)]
    free_bytes = free_host_memory()
    for plain in plain_axes(feature_ends(source), [intervals] * source.n_features):
        keys = backend.cell_keys(source.rows, [plain])
        axis = closer_look(source, plain, backend.histogram(keys, plain.size), apart=1, snap=False)
        keys = keys if axis is plain else backend.cell_keys(source.rows, [axis])
        axes.append(axis)
        dense = np.flatnonzero(backend.histogram(keys, axis.size) >= least).tolist() if axis.size > 1 else []
        cells = backend.to_host(keys) if dense else np.empty(0)
        features += [axis.feature] * len(dense)
        found += dense
        what = f"Marking {source.n_rows:,} rows in {len(found):,} dense intervals"
        require_memory(8 * words * len(found), free_bytes, what, "Use fewer intervals, or raise density.")
        bits += [_packed(cells == interval)[None] for interval in dense]
    return axes, Items(np.array(features, int), np.array(found, int), np.concatenate(bits))


def _packed(marks: np.ndarray) -> np.ndarray:
    return np.packbits(np.pad(marks, (0, -len(marks) % 32)), bitorder="little").view(np.uint32)


def _unpacked(bits: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(bits.view(np.uint8), count=count, bitorder="little").view(bool)


class CLIQUE(Clusterer):
    """Clusters in subspaces: crowded boxes in a few features, whatever the others hold.

    Each feature is cut into intervals. A *unit*, one interval of each of some features, is dense if its share
    of the rows is above `density`. Dense units of one subspace that share a face make a cluster. Clusters
    overlap: each also shows in every part of its subspace.

    Parameters
    ----------
    intervals : int, default=10
    density : float, optional
        By default 1.2 / `intervals`, a fifth more than an interval has of evenly spread rows. It is the same
        in every subspace, so lower it for clusters that are small or span several intervals.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Of the clusters that hold a row, the one with the most features, then with the most rows; -1 if there
        is none, and for a masked row. The clusters that are no row's label come last.
    n_clusters_ : int
    subspaces_ : list of tuples
        The features of each cluster.
    boxes_ : list of arrays of shape (boxes, features, 2)
        For each cluster, the ranges of those features that it is made of. `describe` puts them in words.
    sizes_ : array
        The rows in each cluster, whatever their labels.
    density_ : float

    Examples
    --------
    >>> from gpuclust import CLIQUE
    >>> model = CLIQUE(4, density=0.5).fit([[0, 0], [5, 3], [5, 6], [5, 8], [8, 5]])
    >>> model.subspaces_, model.describe(["age", "income"]), model.labels_.tolist()
    ([(0,)], ['4 ≤ age < 6'], [-1, 0, 0, 0, -1])
    """

    _by_feature = True

    def __init__(
        self,
        intervals: int = 10,
        *,
        density: float | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.intervals = intervals
        self.density = density
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of X in all subspaces. `y` is ignored."""
        intervals = check_count("intervals", self.intervals, 2)
        check_number("intervals", intervals, 2, _MOST_INTERVALS)
        self.density_ = (
            _ABOVE_EVEN / intervals if self.density is None else check_number("density", self.density, 0, 1)
        )
        source = self._in_memory(X, fitting=True)
        least = math.floor(self.density_ * source.n_rows * (1 + 1e-12)) + 1
        axes, items = dense_items(source, intervals, least)
        with showing(self.verbose):
            clusters = [
                each
                for units in dense_units(source.backend, items, least)
                for each in connected_sets(items, units)
            ]
        clusters, self.sizes_ = _by_precedence(items, clusters)
        self.stretches_ = [axis.stretches for axis in axes]
        self.subspaces_ = [tuple(items.features[units[0]].tolist()) for units in clusters]
        self.cell_boxes_ = [covering_boxes(items.intervals[units]) for units in clusters]
        self.n_clusters_ = len(clusters)
        self.labels_ = source.map(self._labels)
        if not clusters:
            hint = f"No interval holds over {self.density_:.3g} of the rows. Lower density."
            warnings.warn(f"Every row is noise. {hint}", ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Any:
        """The first cluster that holds each row; -1 if there is none, and for a masked row."""
        return self._source(X, fitting=False).map(self._labels)

    def memberships(self, X: Any) -> Any:
        """The `(n, n_clusters_)` booleans that say which clusters hold each row."""
        source = self._source(X, fitting=False)
        what = f"A table of {source.n_given:,} rows by {self.n_clusters_:,} clusters"
        require_memory(2 * source.n_given * self.n_clusters_, free_host_memory(), what, "Ask for fewer rows.")

        def of_block(block: Block) -> Array:
            held = np.zeros((block.rows.shape[0], self.n_clusters_), bool)
            for label, bits in enumerate(self._rows_held(block)):
                held[:, label] = _unpacked(bits, len(held))
            return block.backend.asarray(held)

        return source.map(of_block, False)

    @property
    def boxes_(self) -> list[np.ndarray]:
        axes = self._axes()
        found = []
        for subspace, boxes in zip(self.subspaces_, self.cell_boxes_, strict=True):
            ranges = np.empty(boxes.shape)
            for box, side in np.ndindex(boxes.shape[:2]):
                ranges[box, side] = edges(axes[subspace[side]], *boxes[box, side])
            found.append(ranges)
        return found

    def describe(self, names: Sequence[str] | None = None) -> list[str]:
        """Each cluster as ranges of named features."""
        check_is_fitted(self)
        if names is None:
            names = getattr(
                self, "feature_names_in_", [f"x{feature}" for feature in range(self.n_features_in_)]
            )
        if len(names) != self.n_features_in_:
            raise ValueError(f"names must have one entry for each of the {self.n_features_in_} features.")
        texts = []
        for subspace, cells, ranges in zip(self.subspaces_, self.cell_boxes_, self.boxes_, strict=True):
            parts = [self._box_in_words(names, subspace, *box) for box in zip(cells, ranges, strict=True)]
            texts.append(parts[0] if len(parts) == 1 else " or ".join(f"({part})" for part in parts))
        return texts

    def _box_in_words(
        self, names: Sequence[str], subspace: tuple[int, ...], cells: np.ndarray, ranges: np.ndarray
    ) -> str:
        sides = []
        for feature, last, (low, high) in zip(subspace, cells[:, 1], ranges.tolist(), strict=True):
            ends_a_stretch = last in self.stretches_[feature][:, 4]
            sides.append(_in_words(names[feature], low, high, closed=ends_a_stretch))
        return " and ".join(sides)

    def _axes(self) -> list[Axis]:
        return [Axis(*each) for each in enumerate(self.stretches_)]

    def _rows_held(self, block: Block) -> Iterator[np.ndarray]:
        """The block's rows in each cluster, as bits."""
        axes = self._axes()
        backend = block.backend

        @cache
        def cells(feature: int) -> np.ndarray:
            return backend.to_host(backend.cell_keys(block.rows, [axes[feature]])).astype(np.int16)

        @cache
        def between(feature: int, first: int, last: int) -> np.ndarray:
            return _packed((first <= cells(feature)) & (cells(feature) <= last))

        for subspace, boxes in zip(self.subspaces_, self.cell_boxes_, strict=True):
            sides = (
                [between(feature, *ends) for feature, ends in zip(subspace, box, strict=True)]
                for box in boxes.tolist()
            )
            yield np.bitwise_or.reduce([np.bitwise_and.reduce(each) for each in sides])

    def _labels(self, block: Block) -> Array:
        labels = np.full(block.rows.shape[0], -1, np.int32)
        free = _packed(labels < 0)
        for label, bits in enumerate(self._rows_held(block)):
            if (won := bits & free).any():
                labels[_unpacked(won, len(labels))] = label
                free ^= won
        return block.backend.asarray(labels)


def _by_precedence(items: Items, clusters: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """The clusters in the order of their labels, and their sizes."""

    def rows_in(units: np.ndarray) -> np.ndarray:
        return reduce(np.bitwise_or, (items.rows_in(unit[None])[0] for unit in units))

    sizes = np.array([np.bitwise_count(rows_in(units)).sum() for units in clusters], np.int64)
    order = sorted(range(len(clusters)), key=lambda number: (-clusters[number].shape[1], -sizes[number]))
    taken = np.zeros(items.bits.shape[1], np.uint32)
    is_idle = {}
    for number in order:
        rows = rows_in(clusters[number])
        is_idle[number] = not (rows & ~taken).any()
        taken |= rows
    order.sort(key=is_idle.__getitem__)
    return [clusters[number] for number in order], sizes[order]


def _in_words(name: str, low: float, high: float, closed: bool) -> str:
    """With three digits of the range's own length."""
    if low == high:
        digits = 15 if abs(low) >= 1e6 else 7  # Seven would hide a float32's rounding, but cut a time stamp.
        return f"{name} = {low:.{digits}g}"
    decimals = 2 - math.floor(math.log10(high - low))
    low_text, high_text = (f"{round(end, decimals) + 0:.15g}" for end in (low, high))  # −0 + 0 is 0.
    return f"{low_text} ≤ {name} {'≤' if closed else '<'} {high_text}"
