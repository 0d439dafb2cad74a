"""The Hamming metrics on what float64 cannot hold: text, large integers and missing cells."""

import numpy as np
import pandas as pd
import pytest

from gpuclust import CLARA, PAM, cdist, pdist, silhouette, stream

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

BIG = 2**60
TABLES = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])


def test_hamming_takes_text_with_numbers_and_gaps():
    X = pd.DataFrame({"colour": ["red", "blue", None, None], "legs": [2, 4, 4, 2]})
    Y = pd.DataFrame({"colour": ["green", "red"], "legs": [4.0, 2.0]})
    assert pdist(X, "hamming_count").tolist() == [2, 2, 1, 1, 2, 1]
    assert cdist(X, Y, "hamming_count").tolist() == [[2, 0], [1, 2], [1, 2], [2, 1]]
    assert pdist([list("abc"), list("abd")], "hamming") == 1 / 3


def test_hamming_does_not_depend_on_the_type_of_a_column():
    assert cdist([[1, "x"], ["a", "x"], [0, "x"]], [[0.0, "x"]], "hamming_count").T.tolist() == [[1, 1, 0]]
    X = pd.DataFrame({"code": pd.Categorical([5, 7]), "note": ["a", None]})
    assert cdist(X, [[7, np.nan]], "hamming_count").T.tolist() == [[2, 0]]
    masked = np.ma.masked_equal(np.array([["a"], ["?"], ["b"]]), "?")
    np.testing.assert_array_equal(pdist(masked, "hamming"), [np.nan, 1, np.nan])


@pytest.mark.parametrize(
    "X",
    [
        [[BIG + 1], [BIG + 2], [BIG + 1]],
        [[BIG + 1, 0.5], [BIG + 2, 0.5], [BIG + 1, 0.5]],
        [[BIG + 1, None], [BIG + 2, None], [BIG + 1, None]],
        [[2**70], [2**70 + 1], [2**70]],
        np.array([[-BIG - 1], [-BIG - 2], [-BIG - 1]]),
        np.array([[2**53], [2**53 + 1], [2**53]]),
        np.array([[2**64 - 1], [2**64 - 2], [2**64 - 1]], np.uint64),
        pd.DataFrame({"id": [BIG + 1, BIG + 2, BIG + 1], "share": [0.5] * 3}),
        pd.DataFrame({"id": pd.Categorical([BIG + 1, BIG + 2, BIG + 1])}),
        pd.DataFrame({"at": pd.to_datetime([BIG + 1, BIG + 2, BIG + 1])}),
        pl.DataFrame({"id": [BIG + 1, BIG + 2, BIG + 1], "share": [0.5] * 3}),
        pd.Series([np.array([BIG + 1]), np.array([BIG + 2]), np.array([BIG + 1])]),
    ],
)
def test_large_integers_are_told_apart(X):
    assert pdist(X, "hamming_count").tolist() == [1, 0, 1]
    assert cdist(X, X[:2], "hamming_count").tolist() == [[0, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize("table", [lambda cells: pd.DataFrame(cells, dtype="Int64"), pl.DataFrame, pa.table])
def test_large_integers_beside_a_gap(table):
    assert pdist(table({"id": [BIG + 1, BIG + 2, None]}), "hamming").tolist() == [1, 1, 1]


@TABLES
def test_every_library_gives_one_answer(table):
    X = table({"colour": ["red", "blue", None, None], "legs": [2, 4, 4, None], "tame": [True] * 4})
    assert pdist(X, "hamming_count").tolist() == [2, 2, 2, 1, 2, 1]
    model = PAM(2, metric="hamming", random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert silhouette(X, model, "hamming") == silhouette(X, model.labels_, "hamming")


@TABLES
def test_a_gap_among_numbers_is_one_more_category(table):
    gaps = table({"a": [1, None, None], "b": [0.1, 0.1, 3.0]})
    assert pdist(gaps, "hamming_count").tolist() == [1, 2, 1]
    assert cdist([[1, 0.1]], gaps, "hamming_count").tolist() == [[0, 1, 2]]


def test_nan_in_an_array_of_floats_is_an_error():
    with pytest.raises(ValueError, match="NaN at row 1"):
        pdist(np.array([[1], [np.nan]]), "hamming")


@pytest.mark.parametrize("job", [lambda X: pdist(X, "hamming"), CLARA(2, metric="hamming_count").fit])
def test_large_integers_in_a_stream_are_refused(job):
    X = BIG + np.array([[1, 2], [2, 2], [1, 3], [2, 1]])
    with pytest.raises(ValueError, match="cannot tell such categories apart"):
        job(stream([X[:2], X[2:]]))


def test_a_fill_value_in_a_stream_is_a_category():
    assert pdist(stream([[[1.0, -3.4e38], [2.0, -3.4e38]]]), "hamming_count").tolist() == [1]
