"""Means and spreads by label, and masked weights."""

import numpy as np
import pytest

from gpuclust import KMeans, cdist
from gpuclust.data.spreads import Spreads


@pytest.mark.parametrize("fill", [-3.4e38, 1e30, 0.1])
@pytest.mark.parametrize("cut", [5, 67])
def test_equal_rows_have_no_spread(backend, fill, cut):
    clean = np.random.default_rng(0).normal(size=(60, 2))
    rows, labels = np.r_[clean, np.full((13, 2), fill)], (np.arange(73) >= 60).astype(np.int32)
    first, second = (
        Spreads.of(backend, backend.asarray(rows[part]), backend.asarray(labels[part]), 2)
        for part in (slice(cut), slice(cut, None))
    )
    both = first + second
    assert both.means[1].tolist() == [fill, fill]
    assert both.squares.sum() == pytest.approx(60 * clean.var(axis=0).sum(), rel=1e-13)


@pytest.mark.parametrize("hidden", [1000, -9999, np.nan])
def test_a_masked_weight_leaves_its_row_out(backend, hidden):
    rows, weights = [[0], [2], [7]], np.ma.array([1, 3, hidden], mask=[0, 0, 1])
    model = KMeans(1, backend=backend).fit(rows, sample_weight=weights)
    assert model.cluster_centers_.tolist() == [[1.5]]
    assert model.score(rows, sample_weight=weights) == -3
    assert cdist([[0, 0, 0]], [[2, 1, 7]], "cityblock", w=weights, backend=backend) == 5
