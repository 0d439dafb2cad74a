"""What the hierarchical estimators share."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.cluster.by_distance import MetricClusterer
from gpuclust.data.checks import check_count, check_enough_rows, check_number
from gpuclust.errors import InputError, Parameter
from gpuclust.graph.cuts import coefficient, cut
from gpuclust.progress import showing
from gpuclust.space import Space


def warn_of_fewer(found: int, asked: int, cause: str) -> None:
    """For a `fit` to call."""
    if found < asked:
        message = f"Found {found} clusters, not n_clusters={asked}. {cause}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class TreeClusterer(MetricClusterer):
    """An estimator that grows a whole tree and cuts it."""

    n_clusters: int | None
    threshold: float | None
    verbose: bool

    def _grow(self, space: Space) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the tree of X and cut it. `y` is ignored."""
        k = 1 if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        if self.threshold is not None:
            check_number("threshold", self.threshold)
            if self.n_clusters not in (None, 2):  # The default gives way to a threshold.
                raise InputError(
                    "Give either ", Parameter("n_clusters"), " or ", Parameter("threshold"), ", not both."
                )
        space = self._space(X)
        if self.threshold is None:
            check_enough_rows(space.n, k)
        with showing(self.verbose):
            Z = self._grow(space)
        labels = cut(Z, n_clusters=k) if self.threshold is None else cut(Z, threshold=self.threshold)
        k = int(labels.max()) + 1
        if k > 1 and Z[space.n - k, 2] == 0:
            distinct = np.count_nonzero(Z[:, 2]) + 1
            message = f"n_clusters={k} parts equal rows: the number of distinct rows is {distinct}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.linkage_matrix_ = space.source.export(Z)
        self.coefficient_ = coefficient(Z)
        self.labels_ = space.source.per_row(labels)
        self.n_clusters_ = k
        return self
