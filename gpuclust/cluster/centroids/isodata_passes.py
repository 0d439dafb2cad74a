"""What ISODATA measures of its clusters in a pass over the rows, with weights as counts."""

from functools import reduce

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.sums import Extent, Grid, Sums
from gpuclust.cluster.centroids.lloyd import move_centers
from gpuclust.cluster.centroids.passes import Assignment, tally, tally_block
from gpuclust.data.sampling import weights_of
from gpuclust.data.source import Block, Source, add
from gpuclust.stats.moments import spread_by_label


def means_and_weights(source: Source, sums: Sums, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean and weight, on the host. One with no weight keeps its centre."""
    backend = source.backend
    means, report = move_centers(source, sums, backend.asarray(centers))
    return backend.to_host(means), backend.to_host(report)[0]


def tally_by_weight(source: Source, assignment: Assignment, before: Assignment | None) -> tuple[Sums, float]:
    """The sums of an assignment, and the weight of the rows that have moved since `before`."""
    if before is None or source.weight_extent is None:
        sums, moved = tally(source, assignment, before)
        return sums, float(moved)
    grid = source.grid

    def add_up(block: Block) -> tuple[Sums, Sums]:
        backend = block.backend
        old = before.labels(block)
        sums = tally_block(assignment, None, grid, block).sums
        changed = backend.xp.astype(old != assignment.labels(block), backend.xp.int32)
        return sums, backend.sum_exactly(weights_of(block)[:, None], changed, 2)

    sums, by_change = source.reduce(add_up)
    return sums, float(by_change.values(source.backend)[1, 0])


def spread(
    source: Source, assignment: Assignment, means: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per cluster: each feature's standard deviation, and the rows' summed distance to the mean."""
    gaps = source.extent.gaps()
    roots = Extent(gaps.peak * source.n_features, gaps.unit * 2.0**-16)
    square_grid = Grid.covering(gaps.times(gaps))
    root_grid = Grid.covering(roots)

    def add_up(block: Block) -> tuple[Sums, Sums]:
        centers = block.backend.asarray(means)
        labels = assignment.labels(block)
        if block.weights is None:
            return spread_by_label(block, centers, labels, square_grid, root_grid)
        return _weighted_spread(block, centers, labels)

    backend = source.backend
    squares, distances = (backend.to_host(sums.values(backend)) for sums in source.reduce(add_up))
    stds = np.sqrt(squares[:, : source.n_features] / sizes[:, None])
    return stds, distances[:, 0]


def _weighted_spread(block: Block, centers: Array, labels: Array) -> tuple[Sums, Sums]:
    """`spread_by_label` with weights. Each result has one more column, that of the weights."""
    backend = block.backend
    xp = backend.xp
    k = centers.shape[0]
    weights = weights_of(block)

    def squares_of(piece: slice) -> Sums:
        gaps = xp.astype(block.rows[piece, :], xp.float64) - xp.take(centers, labels[piece], axis=0)
        return backend.sum_exactly(gaps * gaps, labels[piece], k, weights[piece])

    squares = reduce(add, map(squares_of, backend.pieces(*block.rows.shape)))
    roots = xp.sqrt(backend.squared_errors(block.rows, centers, labels))[:, None]
    return squares, backend.sum_exactly(roots, labels, k, weights)
