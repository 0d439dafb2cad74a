"""Scaling, and the spreads that summaries are made of."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import minmax_scale, scale

from gpuclust.data.inputs import stream
from gpuclust.stats.scaling import Scaling

X = np.random.default_rng(0).normal([5e6, 0, 0.1], [5, 1e-3, 0], (70, 3))


@pytest.mark.parametrize(("method", "reference"), [("minmax", minmax_scale), ("zscore", scale)])
def test_scaling_is_scikit_learns(backend, method, reference):
    scaled = Scaling(method, weights=[1, 3, 1], backend=backend).fit_transform(X)
    assert_allclose(scaled, reference(X - X[0]) * [1, 3, 1], atol=1e-8)
    assert not scaled[:, 2].any()


def test_scaling_does_not_depend_on_the_blocks(monkeypatch):
    whole = Scaling("zscore", backend="portable").fit(X)
    monkeypatch.setattr("gpuclust.data.pieces.PIECE_ROWS", 16)
    cut = Scaling("zscore", backend="portable").fit(stream([X[:9], X[9:]], "portable"))
    assert_array_equal([cut.offset_, cut.factor_], [whole.offset_, whole.factor_])


def test_binarising_masked_bytes(backend):
    pixels = np.ma.masked_equal(np.array([[0, 200], [255, 9], [101, 100]], np.uint8), 255)
    assert Scaling(binarize=100, backend=backend).fit_transform(pixels).tolist() == [
        [0, 1],
        [None, None],
        [1, 0],
    ]


@pytest.mark.parametrize(
    "params", [{"weights": [1, 2]}, {"weights": [0, 0, 0]}, {"weights": [1, np.nan, 1]}, {"method": "log"}]
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        Scaling(**params, backend="portable").fit(X)
