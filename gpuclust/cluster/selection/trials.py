"""Fits of any estimator to some of the rows of any X."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuclust.backend.arrays import to_numpy
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block
from gpuclust.space import Space
from gpuclust.space.mixed import read_table
from gpuclust.space.reading import is_plain, read_space

_COUNTS = ("n_clusters", "n_components", "target_clusters")


class Items(NamedTuple):
    """The rows that are not masked, in a form from which some can be taken, and how they are measured."""

    #: An `ArraySource`, a DataFrame, a list of series, or the `Space` of a matrix.
    data: Any
    metric: Any
    params: dict[str, Any] | None
    #: Which of the user's rows they are; None for all.
    kept: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any, estimator: Any, backend: Any = "auto") -> "Items":
        metric, params = metric_of(estimator)
        if metric == "precomputed":
            space = read_space(X, metric, params, backend)
            return cls(space, metric, params, space.source.kept)
        if is_plain(X, metric) and not getattr(estimator, "_reads_categories", False):
            source = in_memory(X, backend)
            return cls(
                ArraySource(Block(source.backend, source.rows), source.extent), metric, params, source.kept
            )
        if metric == "dtw":
            return cls(list(X), metric, params)
        table = read_table(X)
        return cls(table.frame, metric, params, table.kept)

    @property
    def n(self) -> int:
        if isinstance(self.data, Space):
            return self.data.n
        return self.data.n_rows if isinstance(self.data, ArraySource) else len(self.data)

    def take(self, rows: np.ndarray) -> "Items":
        data: Any
        if isinstance(self.data, ArraySource):
            data = ArraySource(Block(self.data.backend, self.data.take(rows)))
        elif isinstance(self.data, Space):
            data = self.data.subset(rows)
        else:
            data = [self.data[row] for row in rows] if isinstance(self.data, list) else self.data.iloc[rows]
        return self._replace(data=data, kept=None)

    def sample(self, most: int | None, rng: np.random.Generator) -> tuple["Items", np.ndarray]:
        """Up to so many random rows, in their order; and their numbers."""
        if most is None or self.n <= most:
            return self, np.arange(self.n)
        rows = np.sort(rng.choice(self.n, most, replace=False))
        return self.take(rows), rows

    def space(self) -> Space:
        if isinstance(self.data, Space):
            return self.data
        return read_space(self.data, self.metric, self.params, "auto")

    def fit(self, estimator: Any) -> tuple[Any, np.ndarray]:
        """The estimator, fitted in place, and its labels on the host. It may be another library's."""
        X = self.data
        if isinstance(X, Space):
            X = X.backend.to_host(X.block())
        elif isinstance(X, ArraySource) and not hasattr(estimator, "backend"):
            X = X.backend.to_host(X.rows)
        return estimator, to_numpy(estimator.fit_predict(X))


def metric_of(estimator: Any) -> tuple[Any, dict[str, Any] | None]:
    """That by which its clusters are judged."""
    if getattr(estimator, "_reads_mixed", False):
        return "gower", {"nominal": estimator.nominal, "ordinal": estimator.ordinal}
    if getattr(estimator, "_reads_categories", False):
        return "hamming", None
    return getattr(estimator, "metric", "euclidean"), getattr(estimator, "metric_params", None)


def unwrapped(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Of a Pipeline: its last step, and X as that gets it."""
    if not hasattr(estimator, "steps"):
        return estimator, X
    return estimator[-1], clone(estimator[:-1]).fit_transform(X) if len(estimator) > 1 else X


def copy_of(estimator: Any, rng: np.random.Generator, k: int | None = None) -> Any:
    """Unfitted, with a seed from `rng`, and asked for just k clusters."""
    copy = clone(estimator)
    known = copy.get_params(deep=False)
    wanted: dict[str, Any] = {"random_state": int(rng.integers(2**31)), "checkpoint": None, "verbose": False}
    if k is not None:
        if not known.keys() & set(_COUNTS) or ("n_clusters" not in known and "min_samples" in known):
            raise ValueError(
                f"{type(copy).__name__} finds the number of clusters itself, so there is none to choose."
            )
        wanted |= dict.fromkeys((*_COUNTS, "min_clusters", "max_clusters"), k) | {"distance_threshold": None}
        wanted |= {"threshold": None} if hasattr(copy, "_grow") else {}
    return copy.set_params(**{name: value for name, value in wanted.items() if name in known})
