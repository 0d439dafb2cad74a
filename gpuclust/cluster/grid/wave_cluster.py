"""WaveCluster (Sheikholeslami, Chatterjee and Zhang, 1998): clusters in a smoothed picture of the rows."""

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.cells import Axis
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.grid.axes import closer_look, feature_ends, plain_axes
from gpuclust.data.checks import check_choice, check_count, check_number
from gpuclust.data.source import ArraySource, Block
from gpuclust.errors import InputError, Parameter

#: Low-pass filters, with the place of the tap that lies on the first cell of each pair.
WAVELETS = {"spline": ((1, 4, 6, 4, 1), 2), "haar": ((1, 1), 0)}
#: The default grid has about 4n cells, up to so many; any grid has at most so many, which take 1.5 GB.
_USUAL_CELLS = 1 << 20
_MOST_CELLS = 1 << 26
#: A default axis has at least so many cells if they fit. With 5, the two groups of iris run together.
_FEWEST = 16
#: And always so many, so that two are left after halving.
_FEWEST_OF_ALL = 4
#: The default grid takes at most so many features that vary. More would each have fewer.
_MOST_FEATURES = 10


def low_pass(counts: np.ndarray, wavelet: str) -> np.ndarray:
    """The counts, filtered along each axis with only every other cell kept. They stay whole numbers.

    So that the border is not taken for a slope, the grid is mirrored there.
    """
    taps, middle = WAVELETS[wavelet]
    for axis in np.flatnonzero(np.array(counts.shape) > 1):
        lines = np.moveaxis(counts, axis, 0)
        ends = [(middle, len(taps) - middle - 1)] + [(0, 0)] * (counts.ndim - 1)
        padded = np.pad(lines, ends, "symmetric" if middle else "constant")
        filtered = np.zeros_like(lines[::2])
        for place, tap in enumerate(taps):
            filtered += tap * padded[place : place + len(lines) : 2]
        counts = np.moveaxis(filtered, 0, axis)
    return counts


def _labels(axes: list[Axis], cell_labels: np.ndarray, block: Block) -> Array:
    return _look_up(block.backend, block.backend.cell_keys(block.rows, axes), cell_labels)


def _look_up(backend: Backend, keys: Array, cell_labels: np.ndarray) -> Array:
    """Turns the keys into their cells' labels, in place."""
    table = backend.asarray(np.append(np.int32(-1), cell_labels.ravel()))
    for piece in backend.pieces(keys.shape[0], 4):
        keys[piece] = backend.xp.take(table, keys[piece] + 1)
    return keys


class WaveCluster(Clusterer):
    """Clusters of any shape in few dimensions, in a few passes over the rows.

    The rows are counted in a grid. The counts are smoothed and the grid halved, and cells above a threshold
    that share a face make a cluster. A row has its cell's label, or is noise.

    Parameters
    ----------
    cells : int or sequence of int, optional
        Along each feature. By default about 4n in all, or 16 a side if that is more; but at most 2√n a
        side and a million in all.
    wavelet : {"spline", "haar"}, default="spline"
        The filter (1, 4, 6, 4, 1), or plain sums of pairs.
    levels : int, default=1
        How often the grid is smoothed and halved. More gives coarser clusters.
    threshold : float, default=1
        A cell is dense above this many times the mean of all cells.
    min_cluster_size : int, optional
        Clusters of fewer rows are noise. By default √n / 4.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, in the order of the clusters' first cells; -1 for noise and for a masked row.
    n_clusters_, min_cluster_size_ : int
    cell_labels_ : array with an axis for each feature
        The label of each cell of the grid.

    Examples
    --------
    >>> from gpuclust import WaveCluster
    >>> WaveCluster(16).fit_predict([[0], [1], [1], [7], [13], [13], [14]]).tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """

    _by_feature = True

    def __init__(
        self,
        cells: Any = None,
        *,
        wavelet: str = "spline",
        levels: int = 1,
        threshold: float = 1.0,
        min_cluster_size: int | None = None,
        backend: str | Backend = "auto",
    ) -> None:
        self.cells = cells
        self.wavelet = wavelet
        self.levels = levels
        self.threshold = threshold
        self.min_cluster_size = min_cluster_size
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster X. `y` is ignored."""
        check_choice("wavelet", self.wavelet, WAVELETS)
        levels = check_count("levels", self.levels)
        threshold = check_number("threshold", self.threshold)
        source = self._in_memory(X, fitting=True)
        size = self.min_cluster_size
        if size is None:
            size = math.ceil(math.sqrt(source.n_rows) / 4)
        self.min_cluster_size_ = check_count("min_cluster_size", size)
        ends = feature_ends(source)
        axes = plain_axes(ends, self._cells(source.n_rows, ends))
        keys, counts = self._count(source, axes)
        apart = 6 << min(levels, 8)  # So that the filter does not reach across a gap.
        snap = self.cells is None
        looked = [closer_look(source, axis, _marginal(counts, axis.feature), apart, snap) for axis in axes]
        if any(new is not old for new, old in zip(looked, axes, strict=True)):
            keys, counts = self._count(source, looked)
        self.stretches_ = [axis.stretches for axis in looked]
        self.cell_labels_ = self._label_cells(counts, min(levels, max(counts.shape).bit_length()), threshold)
        self.labels_ = source.per_row(_look_up(source.backend, keys, self.cell_labels_))
        self.n_clusters_ = int(self.cell_labels_.max()) + 1
        if not self.n_clusters_:
            hint = "No part of the grid stands out. Try a lower threshold or fewer cells."
            warnings.warn(f"Every row is noise. {hint}", ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Any:
        """The label of each row's cell; -1 for noise, for a row outside the grid and for a masked row."""
        source = self._source(X, fitting=False)
        axes = [Axis(*each) for each in enumerate(self.stretches_)]
        return source.map(partial(_labels, axes, self.cell_labels_))

    def _cells(self, n_rows: int, ends: np.ndarray) -> list[int]:
        d = len(ends)
        if self.cells is None:
            n_varying = int(np.count_nonzero(ends[:, 0] < ends[:, 1]))
            return [_default_cells(n_rows, n_varying)] * d
        if np.shape(self.cells) not in ((), (d,)):
            raise InputError(Parameter("cells"), f" must be one number, or one for each of the {d} features.")
        return [check_count("cells", count) for count in np.broadcast_to(self.cells, d).tolist()]

    def _count(self, source: ArraySource, axes: list[Axis]) -> tuple[Array, np.ndarray]:
        shape = [axis.size for axis in axes]
        if (total := math.prod(shape)) > _MOST_CELLS or len(shape) > 32:
            raise InputError(
                f"A grid over {len(shape):,} features would have about 10^{math.log10(total):.0f} cells. "
                f"The limit is {_MOST_CELLS:,}, and 32 features. Give fewer ",
                Parameter("cells"),
                ", choose two to four features, or use CLIQUE or HDBSCAN.",
            )
        keys = source.backend.cell_keys(source.rows, axes)
        return keys, source.backend.histogram(keys, total).reshape(shape)

    def _label_cells(self, counts: np.ndarray, levels: int, threshold: float) -> np.ndarray:
        """The labels of the fine cells, from the components of the coarse ones."""
        smooth = counts.astype(np.float64)  # It holds whole numbers exactly, and cannot overflow.
        for _ in range(levels):
            smooth = low_pass(smooth, self.wavelet)
        is_dense = (smooth > threshold * smooth.mean()) | (counts.size == 1)  # Equal rows are one cluster.
        parts = ndimage.label(is_dense)[0]
        parts = parts[np.ix_(*(np.arange(length) >> levels for length in counts.shape))]
        kept = np.bincount(parts.ravel(), counts.ravel()) >= self.min_cluster_size_
        kept[0] = False
        return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[parts]


def _default_cells(n_rows: int, n_varying: int) -> int:
    """Along each feature that is not constant."""
    if n_varying > _MOST_FEATURES:
        raise ValueError(
            f"A grid over {n_varying:,} features is too coarse to part clusters, or too large to hold. "
            "Choose two to four features, or use CLIQUE or HDBSCAN."
        )
    root = 1 / max(n_varying, 1)
    wanted = max((4 * n_rows) ** root, _FEWEST)
    # More than 2√n a side would break a cluster at each chance gap.
    return round(min(wanted, _USUAL_CELLS**root, max(2 * math.sqrt(n_rows), _FEWEST_OF_ALL)))


def _marginal(counts: np.ndarray, feature: int) -> np.ndarray:
    return counts.sum(axis=tuple(np.delete(np.arange(counts.ndim), feature)))
