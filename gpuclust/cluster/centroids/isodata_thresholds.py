"""ISODATA's thresholds, taken from the data so that results do not depend on its units."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from gpuclust.cluster.centroids.lloyd import Means, lloyd, tolerance_for
from gpuclust.cluster.centroids.seeding import PLUS_PLUS_ROWS, starts
from gpuclust.data.source import ArraySource, Block, Source

#: The best cut through one bell-shaped group removes 64% of its variance along the cut's axis, through an
#: even one 75%, and through two groups more.
_SINGLE = 0.75
#: By luck, a cut through n rows of one group removes up to about this much more, over √n.
_LUCK = 0.5
#: How much wider than the widest single group a cluster may be. Sparse classes such as cloud vary by
#: half from fit to fit, and their halves are as wide as they are, so a tight limit splits them without end.
_TIGHT, _ROOMY = 1.15, 2.0
#: Centres merge at this share of the least distance that should remain.
_NEARER = 0.6


def default_min_size(n_rows: int, target_clusters: int) -> int:
    """A hundredth of an even share, but at most 10 rows: a small class that stands apart is still one."""
    return min(max(n_rows // (100 * target_clusters), 1), 10)


def default_thresholds(source: Source, target_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """`max_std` and `min_distance`, from a trial K-means of up to 20,000 random rows.

    Where the trial's clusters fall into separate groups, the thresholds split the clusters that hold several
    and join the pieces of each. Where they run into each other, as the colours of a scene do, no number of
    clusters is the right one, so the thresholds leave room for what the trial found.
    """
    members = _trial(source, target_clusters, rng)
    means = np.array([rows.mean(axis=0) for rows in members])
    # About a row, so that equal rows have no width: their mean may miss them by a rounding.
    widths = np.array([(rows - rows[0]).std(axis=0).max() for rows in members])
    group = _groups(members, means)
    separate = group.max() + 1 >= len(means) / 2
    several = np.array(
        [separate and _best_cut(rows) >= _SINGLE + _LUCK / len(rows) ** 0.5 for rows in members]
    )
    single = widths[~several & (widths > 0)]
    max_std = (_TIGHT if several.any() else _ROOMY) * (single.max() if len(single) else widths.min())
    min_distance = _NEARER * pdist(means).min() if len(means) > 1 else 0.0
    if separate and group.any():
        wholes = [np.flatnonzero(group == each) for each in range(group.max() + 1)]
        reach = (
            _NEARER
            * pdist([np.concatenate([members[i] for i in whole]).mean(axis=0) for whole in wholes]).min()
        )
        if np.median([pdist(means[whole]).max() for whole in wholes if len(whole) > 1] or [0]) < reach:
            min_distance = reach
    return np.array([max_std, min_distance])


def _trial(source: Source, target_clusters: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each cluster in the best of three fits, on the host."""
    backend, n = source.backend, source.n_rows
    chosen = rng.choice(n, min(n, max(PLUS_PLUS_ROWS, 20 * target_clusters)), replace=False)
    sample = ArraySource(Block(backend, source.take(np.sort(chosen))))
    found = starts(sample, "k-means++", min(n, target_clusters), 3, rng)
    tolerance = tolerance_for(sample, 1e-4, found[0, ...])
    fits = (lloyd(Means(sample), start, 100, tolerance) for start in backend.xp.unstack(found))
    trial = min(fits, key=lambda fit: fit.costs(sample).sum()).partition
    rows, labels = backend.to_host(sample.rows), backend.to_host(trial.labels(sample.block))
    return [rows[labels == label].astype(np.float64) for label in np.unique(labels)]


def _groups(members: list[np.ndarray], means: np.ndarray) -> np.ndarray:
    """Number the sets of clusters that touch: the rows thin out by under half between two near means."""
    apart = squareform(pdist(means))
    touching = np.zeros(apart.shape, bool)
    for i, neighbors in enumerate(np.argsort(apart, axis=1, kind="stable")[:, 1:4]):
        for j in neighbors:
            offsets = np.concatenate([members[i], members[j]]) - means[i]
            along = np.einsum("ij,j->i", offsets, (means[j] - means[i]) / apart[i, j]) / apart[i, j]
            near, between, far = (np.count_nonzero(np.abs(along - place) < 1 / 6) for place in (0, 0.5, 1))
            touching[i, j] = between >= min(near, far) / 2
    return connected_components(touching, directed=False)[1]


def _best_cut(rows: np.ndarray) -> float:
    """The share of the variance along the main axis that the best cut across it removes."""
    offsets = rows - rows[0]
    offsets -= offsets.mean(axis=0)
    if not offsets.any():
        return 0.0
    offsets /= np.abs(offsets).max()
    along = offsets[:, offsets.var(axis=0).argmax()]
    for _ in range(20):  # Power iteration.
        along = np.einsum("ij,j->i", offsets, np.einsum("ij,i->j", offsets, along / np.abs(along).max()))
    n, left = len(along), np.arange(1, len(along))
    return float((np.cumsum(np.sort(along))[:-1] ** 2 * n / (left * (n - left))).max() / (along**2).sum())
