"""scikit-learn's parameter `p`, which is a second way to give the power of the Minkowski metric."""

import warnings
from typing import Any

from gpuclust.backend.arrays import with_dlpack
from gpuclust.cluster.by_distance import MetricEstimator
from gpuclust.data.source import ArraySource
from gpuclust.space import Space
from gpuclust.space.reading import as_space


class WithPower(MetricEstimator):
    """An estimator that takes `p` beside `metric` and `metric_params`."""

    p: float | None
    #: Whether `p` alone turns "euclidean" into "minkowski". It does where that is scikit-learn's default.
    _p_suffices = True

    def _power_params(self) -> dict[str, Any] | None:
        """The parameters of the Minkowski metric, if `p` is its power."""
        params = self.metric_params or {}
        if self.p is None or not isinstance(params, dict) or "p" in params:
            return None
        is_implied = self._p_suffices and self.metric == "euclidean" and self.p != 2
        return params | {"p": self.p} if self.metric == "minkowski" or is_implied else None

    def _space(self, X: Any, source: ArraySource | None = None) -> Space:
        params = self._power_params()
        if params is None:
            space = super()._space(X, source)
            self._warn_of_idle_power()
            return space
        space = as_space(source or with_dlpack(X), "minkowski", params, self._backend_for(fitting=True))
        self._note_columns(X, space.source, fitting=True)
        self.metric_ = dict(vars(space.metric))
        return space

    def _warn_of_idle_power(self) -> None:
        """2 is scikit-learn's default, and so says nothing."""
        if self.p in (None, 2, (self.metric_params or {}).get("p")):
            return
        if self.metric == "minkowski":
            warnings.warn(f"p={self.p} has no effect, since metric_params has a p too.", stacklevel=4)
        else:
            warnings.warn(f'p={self.p} has no effect unless metric="minkowski".', stacklevel=4)
