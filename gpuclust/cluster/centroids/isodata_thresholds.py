"""ISODATA's thresholds, taken from the data so that results do not depend on its units."""

import numpy as np

from gpuclust.cluster.centroids.lloyd import Means, lloyd
from gpuclust.cluster.centroids.passes import mean_variance
from gpuclust.cluster.centroids.seeding import PLUS_PLUS_ROWS, starts
from gpuclust.data.source import ArraySource, Block, Source

#: The best cut through one bell-shaped group removes 64% of its variance along the cut's axis, through an
#: even one 75%, and through two groups more.
_SINGLE = 0.75
_HEADROOM = 1.15


def default_min_size(n_rows: int, target_clusters: int) -> int:
    """A hundredth of an even share, but no more than 10 rows: a small class that stands apart is still one."""
    return min(max(n_rows // (100 * target_clusters), 1), 10)


def default_thresholds(source: Source, target_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """`max_std` and `min_distance`, from a trial K-means of up to 20,000 random rows.

    A cluster may be a little wider than the widest of the trial's that hold a single group. Two centres
    merge at under half the usual distance between neighbours.
    """
    backend, n = source.backend, source.n_rows
    size, k = min(n, max(PLUS_PLUS_ROWS, 20 * target_clusters)), min(n, target_clusters)
    sample = ArraySource(Block(backend, source.take(np.sort(rng.choice(n, size, replace=False)))))
    tolerance, found = 1e-4 * mean_variance(sample), starts(sample, "k-means++", k, 3, rng)
    fits = (lloyd(Means(sample), start, 100, tolerance) for start in backend.xp.unstack(found))
    trial = min(fits, key=lambda fit: fit.costs(sample).sum()).partition
    rows, labels = backend.to_host(sample.rows), backend.to_host(trial.labels(sample.block))
    members = [rows[labels == label].astype(np.float64) for label in np.unique(labels)]
    means = np.array([each.mean(axis=0) for each in members])
    widths = np.array([each.std(axis=0).max() for each in members])
    single = np.array(
        [_best_cut(each - mean) < _SINGLE for each, mean in zip(members, means, strict=True)]
    ) & (widths > 0)
    max_std = _HEADROOM * (widths[single].max() if single.any() else widths.min())
    apart = np.sqrt(backend.to_host(backend.squared_distances(*[backend.asarray(means)] * 2)))
    return np.array([max_std, np.median(np.sort(apart, axis=1)[:, min(1, len(means) - 1)]) / 2])


def _best_cut(offsets: np.ndarray) -> float:
    """The share of the variance along the main axis that the best cut across it removes."""
    if not offsets.any():
        return 0.0
    offsets = offsets / np.abs(offsets).max()
    along = offsets[:, offsets.var(axis=0).argmax()]
    for _ in range(20):  # Power iteration.
        along = np.einsum("ij,j->i", offsets, np.einsum("ij,i->j", offsets, along / np.abs(along).max()))
    n, left = len(along), np.arange(1, len(along))
    sums = np.cumsum(np.sort(along))[:-1]
    return float((sums**2 * n / (left * (n - left))).max(initial=0) / (along**2).sum())
