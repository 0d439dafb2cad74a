"""What a model-based fit starts from: the rows without the wild ones, and K-means' clusters of those."""

import warnings

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.centroids import restarts
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.data.far_groups import LEAST_ROWS, MANY, far_groups
from gpuclust.data.sampling import even_sample, total_weight
from gpuclust.data.source import Source
from gpuclust.data.wild import Fence, find_fence

#: A start need not converge, since the fit goes on from it.
_ITERATIONS = 30
#: On a small table so many starts run side by side, in about the time of two.
_RESTARTS = 10
#: A far group of this share of the rows, or of 10, is a part of the data.
_GROUP_SHARE = 1 / 400
_GROUP_ROWS = 10
#: Far rows of one value, such as saturated pixels, get a component if they are over this share, and over 10.
_FILL_SHARE = 0.005
#: The far rows that are searched for such values.
_FAR_ROWS = 1_000
#: Without components for fill values, up to this share of the rows may be wild.
_MOST_FILLS = 0.5


def fence_of_few(source: Source, fills_count: bool) -> Fence | None:
    """The fence that leaves the wild rows out, if there are any.

    They would take a component each, or drag one away. With `fills_count`, a mass of fill values is a group.
    """
    if (fence := find_fence(source)) is None:
        return None
    total = total_weight(source)[0]
    groups = far_groups(source, fence, min(_GROUP_SHARE * total, _GROUP_ROWS))
    if groups is None:
        return None
    fence = fence.plus(*(group.ball for group in groups if fills_count or not group.fill))
    if fills_count:
        fence = fence.plus(*_fills(source, fence, max(_FILL_SHARE * total, _GROUP_ROWS)))
    wild = _weight_beyond(source, fence)
    share = MANY if fills_count else _MOST_FILLS
    if not 0 < wild <= max(share * total, min(LEAST_ROWS, total / 4)):
        return None
    rows = f"{wild:,.0f} row{'s lie' if wild != 1 else ' lies'}"
    warnings.warn(f"{rows} far beyond all others, and so had no part in the fit.", stacklevel=3)
    return fence


def _weight_beyond(source: Source, fence: Fence) -> float:
    """By difference, since a source must have some weight."""
    return total_weight(source)[0] - total_weight(fence.inside(source))[0]


def _fills(source: Source, fence: Fence, most: float) -> list[Fence]:
    """A ball for each set of over `most` rows beyond the fence that share their furthest value."""
    weight = _weight_beyond(source, fence)
    if weight <= most:
        return []
    middle = fence.centers[0]
    sample = even_sample(fence.outside(source), _FAR_ROWS)
    features = np.abs(sample - middle).argmax(axis=1)
    extremes = np.column_stack([features, sample[np.arange(len(sample)), features]])
    _, kinds, counts = np.unique(extremes, axis=0, return_inverse=True, return_counts=True)
    balls = []
    for kind in np.flatnonzero(counts * weight > most * len(sample)):
        center = sample[kinds.ravel() == kind].mean(axis=0, keepdims=True)
        balls.append(Fence(center, np.linalg.norm(center - middle, axis=1) / 2))
    return balls


def kmeans_centers(source: Source, k: int, rng: np.random.Generator, thorough: bool = True) -> np.ndarray:
    """Up to k centres; fewer, with K-means' warning, if there are too few distinct rows."""
    n_init = _RESTARTS if thorough and restarts.is_small(source, k) else 1
    backend = "auto" if source.backend_name != source.backend.name else source.backend
    model = KMeans(k, n_init=n_init, max_iter=_ITERATIONS, random_state=rng, backend=backend)
    return to_numpy(model.fit(source).cluster_centers_)
