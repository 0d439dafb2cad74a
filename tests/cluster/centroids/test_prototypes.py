"""K-prototypes and k-modes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import KPrototypes
from tests.reference import same_partition
from tests.space.test_gower import survey


@pytest.mark.parametrize("gamma", [1, 0.3])
def test_a_fit_is_a_fixed_point_of_the_definition(backend, gamma):
    frame = survey(90, gaps=0.15).drop(columns="size")
    model = KPrototypes(5, gamma=gamma, n_init=2, random_state=0, backend=backend).fit(frame)
    centers = pd.DataFrame(model.cluster_centers_, columns=frame.columns)
    numbers = frame.drop(columns="town")
    costs = np.column_stack(
        [
            (((numbers - center[numbers.columns].astype(float)) / numbers.std(ddof=0)) ** 2).sum(axis=1)
            + gamma * (frame["town"].notna() & (frame["town"] != center["town"]))
            for _, center in centers.iterrows()
        ]
    )
    np.testing.assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert model.inertia_ == pytest.approx(costs.min(axis=1).sum())
    np.testing.assert_allclose(
        centers[numbers.columns].astype(float), numbers.groupby(model.labels_).mean(), atol=1e-12
    )
    for label, towns in frame["town"].dropna().groupby(pd.Series(model.labels_)):
        assert centers["town"][label] == towns.mode()[0]
    same = KPrototypes(5, gamma=gamma, n_init=2, random_state=0, backend="cpu").fit(frame)
    assert (same.inertia_, same.labels_.tolist()) == (model.inertia_, model.labels_.tolist())


def test_k_modes_finds_the_parties(data):
    votes = pd.read_csv(data / "r" / "housevotes84.csv")
    party = votes.pop(next(title for title, column in votes.items() if column.dtype.kind not in "if"))
    labels = KPrototypes(2, random_state=0).fit_predict(votes.astype(str))
    assert gpuclust.compare(labels, party).accuracy > 0.85


def test_a_slip_moves_no_other_row():
    frame = survey(300)
    frame.loc[5, "age"] = 9999
    with pytest.warns(UserWarning, match="1 value lies far beyond"):
        model = KPrototypes(3, random_state=0).fit(frame)
    assert same_partition(model.labels_, np.arange(300) % 3)
    assert model.cluster_centers_[:, 0].max() < 61


def test_a_long_table_and_its_model_file(tmp_path):
    frame = survey(30_000, gaps=0.02)
    model = KPrototypes(3, random_state=0).fit(frame)
    assert same_partition(model.labels_, np.arange(30_000) % 3)
    gpuclust.save(model, tmp_path / "model.npz")
    loaded = gpuclust.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(frame[::3]), model.labels_[::3])
    assert loaded.cluster_centers_.tolist() == model.cluster_centers_.tolist()


def test_few_distinct_rows_and_an_empty_one():
    with pytest.warns(ConvergenceWarning, match="Found 2 clusters"):
        assert same_partition(KPrototypes(3).fit_predict([["a"], ["b"], ["a"], ["b"]]), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="Row 1 of X has no value"):
        KPrototypes(1).fit([[1, "a"], [None, None]])


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    results = check_estimator(KPrototypes(random_state=0))
    assert sum(result["status"] == "passed" for result in results) > 30
