"""ISODATA's thresholds, taken from the data so that results do not depend on its units."""

import numpy as np
from scipy.spatial.distance import pdist

from gpuclust.cluster.centroids.isodata_groups import members_of

#: How much wider than the widest good cluster another may be. Two groups 4 deviations apart are 1.7 to 2.2
#: times as wide as one, by the way that they lie; sparse classes such as cloud vary by half from fit to fit.
_WIDER = 1.5
#: Centres merge at this share of the least distance between good ones. The halves of a bell-shaped group lie
#: 1.6 deviations apart, which is under half of the 3.5 at which two groups are distinct.
_NEARER = 0.6


def default_min_size(total_weight: float, target_clusters: int) -> int:
    """A hundredth of an even share, but at most 10 rows: a small class that stands apart is still one."""
    return int(min(max(total_weight // (100 * target_clusters), 1), 10))


def thresholds_of(centers: np.ndarray, sample: np.ndarray) -> tuple[float, float]:
    """The `max_std` and `min_distance` that leave the clusters of these centres alone, with some room."""
    # About a row, so that equal rows have no width: their mean may miss them by a rounding.
    widths = [(rows - rows[0]).std(axis=0).max() for rows in members_of(centers, sample) if len(rows)]
    least_distance = pdist(centers).min() if len(centers) > 1 else 0.0
    return _WIDER * float(max(widths)), _NEARER * float(least_distance)
