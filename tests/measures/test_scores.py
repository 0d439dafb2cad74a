"""SSE and the silhouette."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_samples
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuclust import PAM, KMeans, cdist, mahalanobis, pdist, silhouette, sse, stream
from gpuclust.backend.portable import Backend

X = np.random.default_rng(0).random((45, 3))
LABELS = np.r_[np.arange(44) % 3, 8]  # The last row is alone.


def test_sse_leaves_out_unlabelled_rows_and_ignores_an_offset(backend):
    rows = np.array([[0], [2], [1e6], [10], [14]]) + 1.7e9
    assert sse(rows, [4, 4, -1, 1, 1], backend=backend) == 10


@pytest.mark.parametrize(("value", "copies"), [(-3.4e38, 4999), (0.1, 6)])
def test_equal_rows_add_nothing_to_the_sse(value, copies):
    assert sse(np.full((copies, 1), value), np.zeros(copies)) == 0


def test_a_nan_in_a_list_of_texts_is_a_missing_label():
    assert sse([[0], [2], [10], [50]], ["a", "a", np.nan, np.nan]) == 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dtw"])
def test_silhouette_is_scikit_learns(backend, metric):
    expected = silhouette_samples(cdist(X, metric=metric), LABELS, metric="precomputed")
    np.testing.assert_allclose(
        silhouette(X, LABELS, metric, per_row=True, backend=backend), expected, atol=1e-13
    )
    for matrix in cdist(X, metric=metric), pdist(X, metric):
        assert silhouette(matrix, LABELS, "precomputed", backend=backend) == pytest.approx(expected.mean())


def test_silhouette_does_not_depend_on_the_blocks():
    small = Backend()
    small.block_elements = 100
    assert silhouette(X, LABELS, backend=small) == pytest.approx(silhouette(X, LABELS), abs=1e-14)


def test_silhouette_leaves_out_masked_and_unlabelled_rows():
    masked, labels = np.ma.masked_array(X), LABELS.copy()
    masked[0, 1], labels[1] = np.ma.masked, -1
    expected = np.r_[np.nan, np.nan, silhouette_samples(X[2:], LABELS[2:])]
    np.testing.assert_allclose(silhouette(masked, labels, per_row=True), expected, atol=1e-13)


def test_silhouette_of_equal_rows_and_of_one_cluster():
    assert silhouette(np.ones((4, 1)), [0, 0, 1, 1]) == 0
    with pytest.raises(ValueError, match="2 clusters or more"):
        silhouette(X, np.zeros(45))


FRAME = pd.DataFrame(X * [1, 5, 25], columns=["a", "b", "c"])


@pytest.mark.parametrize("model", [KMeans(3), PAM(3), make_pipeline(StandardScaler(), KMeans(3))], ids=repr)
@pytest.mark.parametrize("score", [sse, silhouette])
def test_a_model_refuses_columns_in_another_order(model, score):
    labels = model.fit_predict(FRAME)
    assert score(FRAME, model) == score(FRAME, labels)
    for other in FRAME[["b", "a", "c"]], FRAME.rename(columns={"a": "z"}):
        with pytest.raises(ValueError, match="feature names"):
            score(other, model)


def test_a_stream_of_frames_has_its_columns_checked_too():
    model = KMeans(3).fit(FRAME)
    assert sse(stream([FRAME]), model) == sse(FRAME, model.labels_)
    with pytest.raises(ValueError, match="feature names"):
        sse(stream([FRAME[["b", "a", "c"]]]), model)


def test_parameters_that_name_the_columns_in_another_order_are_refused():
    other = FRAME[["b", "a", "c"]]
    for call in (
        lambda table: mahalanobis(FRAME, table.mean(), FRAME.cov()),
        lambda table: mahalanobis(FRAME, FRAME[:2], table.cov()),
        lambda table: pdist(FRAME, "mahalanobis", cov=table.cov()),
        lambda table: PAM(2, metric_params={"w": 1 / table.var()}).fit(FRAME),
    ):
        call(FRAME)
        with pytest.raises(ValueError, match="Column 'b' is number 0"):
            call(other)
