"""The bounds that the CPU's int16 screen leaves, held to true distances on rows built to sit on them.

Labels alone would not show a bound that is a little too tight: few rows are that close to a tie.
"""

import numpy as np
import pytest

from gpuclust.backend.cpu.assigner import NO_WEIGHTS
from gpuclust.backend.cpu.searches import PrunedSearch
from gpuclust_cpu.simd import aligned


def badly_rounded(rng, n, d, reach):
    """Vectors whose codes have a step of 1, and whose other features all lose nearly half a step, along the
    line that joins them.
    """
    along = rng.integers(-reach, reach, n) + rng.choice([-0.499, 0.499], n)
    return np.c_[np.full(n, 32767.0), np.repeat(along[:, None], d - 1, axis=1)]


@pytest.mark.parametrize(("d", "reach"), [(2, 300), (2, 30_000), (64, 1000)])
def test_bounds_hold(d, reach):
    rng = np.random.default_rng(d)
    X, near = badly_rounded(rng, 1000, d, reach), badly_rounded(rng, 5, d, reach)
    search = PrunedSearch(X, 11, aligned)
    for nudge in (0, 0, 3, -7):
        centers = np.vstack([near + nudge * (np.arange(d) > 0), np.zeros((6, d))])  # The frame's origin is 0.
        search.step(centers, NO_WEIGHTS, np.zeros((1, search.capacity, 0, 0), np.int64), 1.0)
        distances = np.linalg.norm(X[:, None] - centers, axis=2) * search.slots.scale
        state, labels = search._state, search.chosen[: len(X)]
        upper, lower, blur = (
            each.ravel()[: len(X)].astype(float)
            for each in (state.upper, state.lower.min(axis=1), state.blur)
        )
        np.testing.assert_array_equal(labels, distances.argmin(axis=1))
        best, second = np.sort(distances, axis=1)[:, :2].T
        assert (upper - blur >= best).all()
        assert (lower - blur <= second).all()
