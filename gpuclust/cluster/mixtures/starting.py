"""What a model-based fit starts from: the rows without the wild ones, and K-means' clusters of those."""

import warnings

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.centroids import restarts
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.data.far_groups import LEAST_ROWS, far_groups
from gpuclust.data.sampling import total_weight
from gpuclust.data.source import Source
from gpuclust.data.wild import Fence, find_fence

#: A start need not converge, since the fit goes on from it.
_ITERATIONS = 30
#: On a small table so many starts run side by side, in about the time of two.
_RESTARTS = 10
#: Up to this share of wild rows has no part in a mixture. More, such as saturated pixels, get a component.
FEW_WILD = 0.005
#: A far group of this share of the rows, or of 10, is a part of the data.
_GROUP_SHARE, _GROUP_ROWS = 1 / 400, 10


def fence_of_few(source: Source, most: float, fills_count: bool) -> Fence | None:
    """The fence that leaves the wild rows out, if they are at most this share of all, or three.

    They would take a component each, or drag one away. With `fills_count`, a mass of fill values is a group.
    """
    if (fence := find_fence(source)) is None:
        return None
    total = total_weight(source)[0]
    groups = far_groups(source, fence, min(_GROUP_SHARE * total, _GROUP_ROWS))
    if groups is None:
        return None
    fence = fence.plus(*(group.ball for group in groups if fills_count or not group.fill))
    wild = total - total_weight(fence.inside(source))[0]
    if not 0 < wild <= max(most * total, min(LEAST_ROWS, total / 4)):
        return None
    rows = f"{wild:,.0f} row{'s lie' if wild != 1 else ' lies'}"
    warnings.warn(f"{rows} far beyond all others, and so had no part in the fit.", stacklevel=3)
    return fence


def kmeans_centers(source: Source, k: int, rng: np.random.Generator, thorough: bool = True) -> np.ndarray:
    """Up to k centres; fewer, with K-means' warning, if there are too few distinct rows."""
    n_init = _RESTARTS if thorough and restarts.is_small(source, k) else 1
    backend = "auto" if source.backend_name != source.backend.name else source.backend
    model = KMeans(k, n_init=n_init, max_iter=_ITERATIONS, random_state=rng, backend=backend)
    return to_numpy(model.fit(source).cluster_centers_)
