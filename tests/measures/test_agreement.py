"""compare, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gpuclust import compare


@pytest.mark.parametrize("seed", range(5))
def test_scikit_learns_figures(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=300)
    labels = np.where(rng.random(300) < 0.3, rng.integers(5, size=300), truth)
    found = compare(labels, truth, match="none")
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(truth, labels))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, labels))
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(truth, labels))
    assert found.ari == pytest.approx(metrics.adjusted_rand_score(truth, labels))
    assert found.nmi == pytest.approx(metrics.normalized_mutual_info_score(truth, labels))
    precision, recall, *_ = metrics.precision_recall_fscore_support(truth, labels, zero_division=np.nan)
    np.testing.assert_allclose([found.users_accuracy, found.producers_accuracy], [precision, recall])


def test_matching():
    truth = [0, 0, 0, 1, 1, 2, 2]
    assert compare([7, 7, 7, 0, 0, 1, 1], truth).accuracy == 1
    assert compare([0, 0, 3, 1, 1, 2, 2], truth).matches == {0: 0, 1: 1, 2: 2, 3: 0}
    assert compare([0, 0, 3, 1, 1, 2, 2], truth, match="one-to-one").classes == [0, 1, 2, "3 (unmatched)"]
    assert compare(list("bbaa"), list("aabb")).accuracy == 0


def test_what_is_left_out():
    labels = np.ma.masked_array([0, 0, -1, 1, 1, 1], [0, 1, 0, 0, 0, 0])
    found = compare(labels, pd.Series(["a", "a", "a", None, "b", "b"]))
    assert (found.confusion.tolist(), found.n_left_out) == ([[1, 0], [0, 2]], 3)


def test_many_rows_do_not_overflow():
    labels = np.arange(3_000_000) % 2
    assert compare(labels, labels).ari == 1


def test_refusals():
    for arguments, message in [
        (([1, 2], [1]), "shape"),
        (([-1], [1]), "Nowhere"),
        ((range(6000),) * 2, "at most"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(*arguments)
