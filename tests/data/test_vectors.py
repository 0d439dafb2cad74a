"""Columns of vectors are features."""

import numpy as np
import pandas as pd
import pytest

from gpuclust import CLARA, Agglomerative, KMeans, cdist, linkage, pdist, sse
from gpuclust.data import inputs

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

X = np.random.default_rng(0).random((30, 4))

FORMS = {
    "arrays": pd.Series(list(X), index=np.arange(30)[::-1]),
    "lists": pd.Series(X.tolist()),
    "objects": np.fromiter(X, object),
    "alone": pd.DataFrame({"embedding": list(X)}),
    "beside": pd.DataFrame({"year": X[:, 0], "embedding": list(X[:, 1:])}, index=[0] * 30),
    "two": pd.DataFrame({"a": list(map(tuple, X[:, :2])), "b": list(X[:, 2:])}),
    "unnamed": pd.DataFrame({0: list(X[:, :3]), 1: X[:, 3]}),
    "arrow-backed": pd.Series(X.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "polars lists": pl.DataFrame({"year": X[:, 0], "embedding": X[:, 1:].tolist()}),
    "polars arrays": pl.DataFrame({"year": X[:, 0], "embedding": X[:, 1:]}),
    "polars series": pl.Series(X.tolist()),
    "arrow": pa.table({"year": X[:, 0], "embedding": X[:, 1:].tolist()}),
    "arrow column": pa.chunked_array([X.tolist()]),
}


@pytest.mark.parametrize("form", FORMS)
def test_vectors_give_the_results_of_their_matrix(form):
    given = FORMS[form]
    np.testing.assert_array_equal(cdist(given, given[:3]), cdist(X, X[:3]))
    np.testing.assert_array_equal(linkage(given), linkage(X))
    for model in KMeans(3, random_state=0), CLARA(3, random_state=0), Agglomerative(3):
        expected = model.fit(X).labels_
        np.testing.assert_array_equal(model.fit(given).labels_, expected)
        assert model.n_features_in_ == 4
        assert sse(given, model) == sse(X, expected)


def test_float32_stays_float32():
    assert pdist(pd.Series(list(X.astype(np.float32)))).dtype == np.float32


def test_a_frame_too_large_for_one_block(monkeypatch):
    monkeypatch.setattr(inputs, "_streams", lambda *_: True)
    model = KMeans(3, random_state=0)
    np.testing.assert_array_equal(model.fit(FORMS["beside"]).labels_, model.fit(X).labels_)


def test_under_dtw_the_vectors_are_series_of_any_length():
    assert pdist(pd.Series([[0, 1, 2], [0, 0, 1, 1, 4]]), "dtw").tolist() == [2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            [[1, 2], [1, 2, 3]],
            "Row 1 of column 'e' of X holds a vector of 3 values, but the first .* 2",
        ),
        ([None, [1, 2]], "Row 0 of column 'e' of X holds no vector"),
        ([[1, 2], [1, np.nan]], "NaN at row 1, column 1"),
        ([["a"], ["b"]], r"Column 'e\[0\]' of X does not hold numbers"),
        ([np.eye(2), np.eye(2)], "Flatten"),
    ],
)
def test_a_bad_cell_is_named(cells, message):
    with pytest.raises(ValueError, match=message):
        KMeans(1).fit(pd.DataFrame({"e": cells}))


def test_a_model_knows_a_vector_by_the_names_of_its_entries():
    flat = pd.DataFrame(X, columns=["year", *(f"embedding[{entry}]" for entry in range(3))])
    model = KMeans(3, random_state=0).fit(flat)
    np.testing.assert_array_equal(model.predict(FORMS["beside"]), model.labels_)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(FORMS["beside"][["embedding", "year"]])
