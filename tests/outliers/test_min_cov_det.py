"""The minimum covariance determinant, against a search of all subsets and against R."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from gpuclust import MinCovDet
from tests.reference import family_cases

close = np.testing.assert_allclose


def contaminated(n, d=3, seed=0):
    """Correlated rows, of which the first fifth are a tight, false group."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    X[: n // 5] = X[: n // 5] / 3 + 7
    return X @ rng.normal(size=(d, d))


@pytest.mark.parametrize("seed", range(3))
def test_the_least_of_all_subsets(seed):
    X = contaminated(13, 2, seed)
    best = min(combinations(range(13), 8), key=lambda rows: np.linalg.det(np.cov(X[list(rows)].T)))
    assert tuple(np.flatnonzero(MinCovDet().fit(X).raw_support_)) == best


def test_every_backend_and_row_order(backend):
    X = np.round(contaminated(60) * 3)
    order = np.random.default_rng(0).permutation(60)
    ours, plain = MinCovDet(backend=backend).fit(X[order]), MinCovDet(backend="portable").fit(X)
    np.testing.assert_array_equal(ours.scores_, plain.scores_[order])
    np.testing.assert_array_equal(ours.mahalanobis(X), plain.dist_)


def test_more_rows_than_the_sample():
    X = contaminated(20_000, 5)
    model = MinCovDet().fit(X)
    assert model.outliers_[:4000].all()
    assert model.outliers_[4000:].mean() == pytest.approx(0.025, abs=0.01)
    close(np.linalg.eigvals(np.linalg.solve(np.cov(X[4000:].T), model.covariance_)), 1, atol=0.12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fill_values_are_flagged_and_move_nothing(dtype):
    X = contaminated(300).astype(dtype)
    wild = X.copy()
    wild[:20], wild[20:30, 1] = -3.4e38, -9999
    clean, model = MinCovDet().fit(X), MinCovDet().fit(wild)
    np.testing.assert_array_equal(model.outliers_, clean.outliers_)
    np.testing.assert_array_equal(model.covariance_, clean.covariance_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_or_a_constant_adds_nothing_but_a_slip_in_it_shows(dtype):
    X = contaminated(80).astype(dtype)
    wide = np.column_stack([X, X[:, 0] + X[:, 1], np.full(80, 0.1, dtype)])
    model = MinCovDet().fit(wide)
    close(model.scores_, MinCovDet().fit(X).scores_, rtol=1e-2 if dtype == np.float32 else 1e-6)
    wide[50, 3] += 0.2
    assert (model.outliers_[50], MinCovDet().fit(wide).outliers_[50]) == (False, True)


def test_a_column_that_is_mostly_one_value_is_named():
    frame = pd.DataFrame(contaminated(200), columns=list("abc")).assign(member=np.arange(200) % 5 == 0)
    with pytest.raises(ValueError, match="All but 40 of the 200 rows have one value in 'member', so"):
        MinCovDet().fit(frame.assign(year=2020))
    with pytest.raises(ValueError, match="All but 40 of the 200 rows have one value in 'member'"):
        MinCovDet().fit(frame)
    assert MinCovDet(support_fraction=0.9).fit(frame).raw_support_.sum() == 180


def test_too_few_rows():
    with pytest.raises(ValueError, match="of 3 features needs 5 rows"):
        MinCovDet().fit(contaminated(4))


def test_r(data):
    cases = list(family_cases(data, "mcd"))
    for X, case in cases:
        model, expected = MinCovDet().fit(X), case["expected"]
        assert np.flatnonzero(model.raw_support_).tolist() == expected["subset_rows"]
        for ours, name in (
            (model.raw_location_, "raw_center"),
            (model.raw_covariance_, "raw_cov"),
            (model.location_, "center"),
            (model.covariance_, "cov"),
            (model.dist_, "d2"),
        ):
            close(ours, expected[name], rtol=1e-9, err_msg=name)
        assert np.flatnonzero(model.outliers_).tolist() == expected["outlier_rows"]
    assert len(cases) == 4
