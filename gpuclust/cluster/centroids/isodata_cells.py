"""A summary of all rows as a few hundred weighted means, on which ISODATA tries its splits and merges.

No row is drawn by chance. So the summary does not depend on the order of the rows or on the seed, a weight
acts as repeated rows do, and a change to a few rows changes it little.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend.sums import Sums
from gpuclust.cluster.centroids.isodata_passes import means_and_weights
from gpuclust.cluster.centroids.passes import Assignment, distances_to, furthest_rows, tally
from gpuclust.data.source import Block, Source
from gpuclust.progress import task

#: Cells for each cluster, and at least. With these, the fits of two scenes at K = 5 to 30 end within 1.1% of
#: the best SSE of ten K-means runs.
_CELLS_PER_CLUSTER = 32
_LEAST_CELLS = 512
#: Each pass cuts this share of the cells in four, those of largest SSE. Cutting all would give cells of equal
#: weight, and too few where rows are sparse.
_CUT = 0.6
#: The last few cells are not worth a pass.
_ENOUGH = 0.8
#: Cuts go through a lattice point near the mean, with a step of a sixth to a third of the cell's deviation.
#: Means move a little with every row, and each pass would magnify that; the lattice point mostly stays.
_STEP = 1 / 3
#: The quarters start this share of a step from that point: too little to take rows from other cells.
_NUDGE = 0.1
#: A line has no second direction. There the quarters start so many steps out, about 0.4 and 1.1 deviations.
_ON_A_LINE = np.array([[1.5], [4.5]])


class _Cells(NamedTuple):
    means: np.ndarray
    weights: np.ndarray
    sse: np.ndarray
    #: The row that lay furthest from the centre of its cell, as (1, d).
    furthest: np.ndarray


class _Lattice(NamedTuple):
    """Steps of `unit` times any power of two from `origin`. Extreme rows set both, so it has no units."""

    origin: np.ndarray
    unit: float

    @classmethod
    def through(cls, source: Source, extreme_row: np.ndarray) -> "_Lattice":
        opposite = furthest_rows(source, partial(distances_to, extreme_row), 1)
        diameter = math.sqrt(source.backend.to_host(opposite.keys).sum()) or 1.0
        # π keeps the lattice off that of whole numbers, where a rounding would decide ties.
        return cls(extreme_row, math.pi * diameter)

    def snap(self, cells: _Cells) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's lattice point, and its (k, 1) step. A cell of equal rows keeps its mean."""
        deviations = np.sqrt(cells.sse / cells.weights / cells.means.shape[1])[:, None]
        _, exponents = np.frexp(_STEP * deviations / self.unit)
        steps = np.ldexp(self.unit, exponents - 1)
        points = self.origin + steps * np.round((cells.means - self.origin) / steps)
        # An origin at a fill value of -3.4e38 has no digits left for the steps of ordinary rows.
        sound = (deviations > 0) & (np.abs(points - cells.means) <= steps)
        return np.where(sound, points, cells.means), steps


def summarize(source: Source, n_clusters: int) -> np.ndarray:
    """The cells, a row each: the mean and, last, the weight. There are fewer if few rows differ.

    Starting from one cell, each pass cuts cells near their means (Linde, Buzo and Gray, 1980). It also gives
    the furthest row a cell, so that a small class that stands apart has its own.
    """
    wanted = max(_CELLS_PER_CLUSTER * n_clusters, _LEAST_CELLS)
    if source.n_features == 1:  # Cells on a line lie so close that a search among many is slow.
        wanted //= 4
    # Any directions will do, since the means of the parts then lie along the cell's long axes.
    rng = np.random.default_rng(0)
    with task("Summary") as advance:
        zeros = np.zeros((1, source.n_features))
        mean, _ = means_and_weights(source, tally(source, Assignment(zeros)).sums, zeros)
        cells = _measure(source, mean)
        lattice = _Lattice.through(source, cells.furthest)
        uncut = False
        for _ in range(math.ceil(math.log2(wanted))):  # Enough even if each cut gives only two parts.
            # A cell far from its last centre loses its SSE in rounding, so it takes two passes with none.
            if len(cells.means) >= _ENOUGH * wanted or (uncut and not cells.sse.any()):
                break
            uncut = not cells.sse.any()
            centers = _quartered(cells, wanted, lattice, rng)
            cells = _measure(source, np.vstack([centers, cells.furthest]))
            advance()
    return np.column_stack([cells.means, cells.weights])


def _quartered(cells: _Cells, wanted: int, lattice: _Lattice, rng: np.random.Generator) -> np.ndarray:
    """Up to `wanted` centres, which cut the cells of largest SSE in four and leave the rest."""
    count, d = cells.means.shape
    most = min(math.ceil(_CUT * count), (wanted - count) // 3, int(np.count_nonzero(cells.sse)))
    cut = np.argsort(-cells.sse, kind="stable")[:most]
    parts = np.ones(count, np.int64)
    parts[cut] = 4
    firsts = np.cumsum(parts) - parts
    points, steps = lattice.snap(cells)
    centers = np.repeat(points, parts, axis=0)
    directions = rng.normal(size=(2, d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    if d == 1:
        directions = _ON_A_LINE / _NUDGE
    for quarter, direction in enumerate([*directions, *-directions]):
        centers[firsts[cut] + quarter] += _NUDGE * steps[cut] * direction
    return centers


def _measure(source: Source, centers: np.ndarray) -> _Cells:
    """One pass: the cells of the rows nearest to each centre, for the centres that have any."""
    assignment = Assignment(source.backend.asarray(centers))
    grid = source.grid
    k = len(centers)

    def add_up(block: Block) -> tuple[Sums, Sums, list[tuple[float, list[float]]]]:
        backend = block.backend
        labels, errors = assignment.measure(block)
        sums = backend.sum_by_label(block.rows, labels, k, block.weights, grid)
        squares = backend.sum_exactly(errors[:, None], labels, k, block.weights)
        if block.weights is not None:
            errors *= backend.xp.sign(block.weights)
        far = int(backend.xp.argmax(errors))
        far_row = backend.to_host(block.rows[far, :]).tolist()
        # A list of one item for each block: adding lists joins them.
        return sums, squares, [(float(errors[far]), far_row)]

    sums, squares, far_rows = source.reduce(add_up)
    means, weights = means_and_weights(source, sums, centers)
    about_centers = source.backend.to_host(squares.values(source.backend))[:, 0]
    sse = about_centers - weights * ((means - centers) ** 2).sum(axis=1)
    # What is left for equal rows is rounding, of this difference or of their mean.
    rounding = 1e-12 * about_centers + 2.0**-100 * weights * (means**2).sum(axis=1)
    sse[sse <= rounding] = 0
    _, furthest = max(far_rows, key=lambda each: each[0])
    filled = weights > 0
    return _Cells(means[filled], weights[filled], sse[filled], np.array([furthest], np.float64))
