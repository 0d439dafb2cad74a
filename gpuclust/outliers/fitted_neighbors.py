"""scikit-learn's `kneighbors` and `kneighbors_graph`, for a detector that keeps only its distinct rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend import jobs
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import Metric
from gpuclust.data.checks import check_choice, check_count, check_flag
from gpuclust.data.source import unmasked
from gpuclust.errors import InputError, Parameter
from gpuclust.measures.searches import nearest_rows
from gpuclust.outliers.neighborhoods import NeighborDetector
from gpuclust.space import Space
from gpuclust.space.ranks import Collapsed


def _listed(places: np.ndarray, k: int, distinct: Space, queries: Space | None) -> np.ndarray:
    """Each query's k distances and then its k rows, in one table, as `Source.map` needs."""
    kept = np.flatnonzero(places >= 0)
    indices, distances = nearest_rows(distinct.subset(places[kept]), queries, k)
    return np.hstack([distances, kept[indices]])


class SearchingDetector(NeighborDetector):
    """A detector whose fitted rows can be searched."""

    #: Which of the distinct rows each of the user's is; -1 for a masked one.
    row_places_: np.ndarray
    n_samples_fit_: int
    #: The distinct rows and those places, under a private name, which keeps them out of model files.
    _unsaved: tuple[np.ndarray, np.ndarray] | None = None

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The fitted rows that are nearest to each row of X; the lowest index first in a tie.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            By default the fitted rows, each with itself left out. Under "precomputed" it must be given, and
            holds the distances to all the fitted items.
        n_neighbors : int, optional
            k; by default `n_neighbors_`.
        return_distance : bool, default=True

        Returns
        -------
        distances, indices : arrays of shape (m, k)
            On the host; NaN and -1 for a masked row. Without `return_distance`, the indices alone.
        """
        check_flag("return_distance", return_distance)
        rows, places = self._fitted_rows()
        k = self.n_neighbors_ if n_neighbors is None else check_count("n_neighbors", n_neighbors)
        available = np.count_nonzero(places >= 0) - (X is None)
        if k > available:
            raise InputError(
                Parameter("n_neighbors", k), f" is more than the {available:,} rows to choose from."
            )
        if X is None:
            table = unmasked(_listed(places, k, self._space_of(rows), None), places >= 0, np.nan)
        else:
            table = to_numpy(self._for_each(X, partial(_listed, places, k), rows, np.nan))
        indices = np.nan_to_num(table[:, k:], nan=-1).astype(np.int64)
        return (table[:, :k].copy(), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The same as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether a neighbour's cell holds 1 or the distance.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (m, n_samples_fit_)
        """
        check_choice("mode", mode, ("connectivity", "distance"))
        distances, indices = self.kneighbors(X, n_neighbors)
        found = indices >= 0
        values = distances[found] if mode == "distance" else np.ones(np.count_nonzero(found))
        starts = np.append(0, np.cumsum(found.sum(axis=1)))
        return csr_matrix((values, indices[found], starts), (len(indices), self.n_samples_fit_))

    def _keep_for_searches(self, rows: Collapsed, for_files: bool) -> None:
        """With `for_files`, as fitted attributes, by which new rows can be scored too."""
        source = rows.space.source
        places = unmasked(rows.inverse, source.kept, -1)
        self.n_samples_fit_ = source.n_given
        if for_files:
            self._keep_rows(rows)
            self.row_places_ = places
            self._unsaved = None
            return
        self._unsaved = rows.space.backend.to_host(rows.space.rows), places
        for name in "prepared_centers_", "row_places_":  # They may be an earlier fit's.
            self.__dict__.pop(name, None)

    def _fitted_rows(self) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        if self._unsaved is not None:
            return self._unsaved
        if not hasattr(self, "row_places_"):
            raise ValueError(
                "This model's file does not hold the rows in their order. For kneighbors, fit with "
                "novelty=True and use gpuclust.save."
            )
        return self.prepared_centers_, self.row_places_

    def _space_of(self, rows: np.ndarray) -> Space:
        if self.metric == "precomputed":
            raise ValueError('The matrix is not kept. Use gpuclust.neighbors(D, k, metric="precomputed").')
        backend = get_backend(self.backend_ if isinstance(self.backend, str) else self.backend)
        return Space(backend, backend.asarray(rows), Metric(**self.metric_))

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if fitting or self._unsaved is None:
            return super()._job(rows, fitting)
        return jobs.distances(rows, len(self._unsaved[0]), self.metric)
