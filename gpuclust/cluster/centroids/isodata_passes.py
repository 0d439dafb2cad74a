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
    means, report = map(source.backend.to_host, move_centers(source, sums, source.backend.asarray(centers)))
    return means, report[0]


def tally_by_weight(source: Source, assignment: Assignment, before: Assignment | None) -> tuple[Sums, float]:
    """The sums of an assignment, and the weight of the rows that have moved since `before`."""
    if before is None or source.weight_extent is None:
        sums, moved = tally(source, assignment, before)
        return sums, float(moved)
    grid = source.grid

    def add_up(block: Block) -> tuple[Sums, Sums]:
        backend, xp = block.backend, block.backend.xp
        old = before.labels(block)
        sums = tally_block(assignment, None, grid, block).sums
        changed = xp.astype(old != assignment.labels(block), xp.int32)
        return sums, backend.sum_exactly(weights_of(block)[:, None], changed, 2)

    sums, by_change = source.reduce(add_up)
    return sums, float(by_change.values(source.backend)[1, 0])


def spread(
    source: Source, assignment: Assignment, means: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per cluster: each feature's standard deviation, and the rows' summed distance to the mean."""
    gaps = source.extent.gaps()
    roots = Extent(gaps.peak * source.n_features, gaps.unit * 2.0**-16)
    grids = Grid.covering(gaps.times(gaps)), Grid.covering(roots)

    def add_up(block: Block) -> tuple[Sums, Sums]:
        centers, labels = block.backend.asarray(means), assignment.labels(block)
        if block.weights is None:
            return spread_by_label(block, centers, labels, *grids)
        return _weighted_spread(block, centers, labels)

    squares, distances = (
        source.backend.to_host(sums.values(source.backend)) for sums in source.reduce(add_up)
    )
    return np.sqrt(squares[:, : source.n_features] / sizes[:, None]), distances[:, 0]


def _weighted_spread(block: Block, centers: Array, labels: Array) -> tuple[Sums, Sums]:
    """`spread_by_label` with weights. Each result has one more column, that of the weights."""
    backend, xp, k = block.backend, block.backend.xp, centers.shape[0]
    weights = weights_of(block)

    def squares_of(piece: slice) -> Sums:
        gaps = xp.astype(block.rows[piece, :], xp.float64) - xp.take(centers, labels[piece], axis=0)
        return backend.sum_exactly(gaps * gaps, labels[piece], k, weights[piece])

    squares = reduce(add, map(squares_of, backend.pieces(*block.rows.shape)))
    roots = xp.sqrt(backend.squared_errors(block.rows, centers, labels))[:, None]
    return squares, backend.sum_exactly(roots, labels, k, weights)
