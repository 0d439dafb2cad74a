"""What DBSCAN, HDBSCAN and OPTICS share: distinct rows in the order of their ranks, and noise."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend import jobs
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.measures.effort import require_neighbor_time
from gpuclust.space import Space
from gpuclust.space.ranks import Collapsed, collapse

#: With fewer, chance clumps among the noise become clusters; with more, thin clusters break up.
_USUAL_MIN_SAMPLES = 10


def default_min_samples(n_rows: float) -> int:
    """10, or fewer in a table so small that its groups may not have that many rows."""
    return min(_USUAL_MIN_SAMPLES, math.ceil(math.sqrt(n_rows)))


def is_of_numbers(space: Space) -> bool:
    """Whether the user's rows are plain numbers, and so `space.source` has them as they were given."""
    metric = space.metric
    return metric.kinds is None and metric.words is None and metric.name not in ("precomputed", "dtw")


class DensityClusterer(ExemplarClusterer):
    """`prepared_centers_` are the distinct rows by which it labels new ones."""

    row_labels_: np.ndarray
    min_samples_: int

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return jobs.neighbor_searches(rows, self.metric, "single") if fitting else super()._job(rows, fitting)

    def _collapse(self, space: Space) -> Collapsed:
        """The distinct rows, unless finding each one's `min_samples_` neighbours would take too long."""
        rows = collapse(space)
        what = f"{type(self).__name__} of {rows.space.n:,} distinct rows"
        require_neighbor_time(rows.space, rows.space, self.min_samples_, what)
        return rows

    def _keep_labels(
        self, rows: Collapsed, labels: np.ndarray, hint: str, kept: np.ndarray | None = None
    ) -> None:
        """`labels` are those of the distinct rows, of which `predict` needs the `kept`, or all."""
        values = rows.space.backend.to_host(rows.space.rows)
        self.prepared_centers_ = values if kept is None else values.compress(kept, axis=0)
        self.row_labels_ = labels if kept is None else labels.compress(kept)
        self.labels_ = rows.space.source.per_row(labels.take(rows.inverse))
        self.n_clusters_ = int(labels.max()) + 1
        if not self.n_clusters_:
            warnings.warn(f"Every row is noise. {hint}", ConvergenceWarning, stacklevel=3)
