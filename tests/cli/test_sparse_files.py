"""Sparse matrices on the command line."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import gpuclust
from tests.data.test_sparse import documents


@pytest.fixture
def X(run):
    """Document 7 is empty."""
    matrix = sparse.csr_array(documents(90, terms=30).multiply(np.arange(90)[:, None] != 7))
    sparse.save_npz("docs.npz", matrix)
    mmwrite("docs.mtx", matrix, precision=17)
    Path("docs.mtx.gz").write_bytes(gzip.compress(Path("docs.mtx").read_bytes()))
    return matrix


@pytest.mark.parametrize("name", ["docs.npz", "docs.mtx", "docs.mtx.gz"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_fit_and_predict(run, X, name, metric):
    summary = run.json(f"kmeans {name} -k 3 --metric {metric} -o labels.csv --save m.npz")
    kept = (np.arange(90) != 7) | (metric != "cosine")
    expected = gpuclust.KMeans(3, metric=metric, random_state=0).fit(X[kept])
    labels = pd.read_csv("labels.csv", skip_blank_lines=False)["cluster"]
    np.testing.assert_array_equal(labels[kept], expected.labels_)
    assert labels.isna().sum() == summary["n_left_out"] == (metric == "cosine")
    assert sorted(columns[0] for columns in summary["top_columns"]) == [1, 31, 61]
    assert "most telling" in run(f"predict m.npz {name} -o again.csv").out
    assert Path("again.csv").read_bytes() == Path("labels.csv").read_bytes()


def test_a_sample_and_a_picture(run, X):
    assert "Fitted on a sample of 40" in run("kmeans docs.npz -k 3 --sample 40 -o l.npy --plot p.png").out
    assert np.load("l.npy").shape == (90,)
    assert Path("p.png").stat().st_size > 5000


def test_distances_and_duplicates(run, X):
    run("distances docs.npz --to docs.mtx -o d.npy")
    np.testing.assert_array_equal(np.load("d.npy"), gpuclust.cdist(X))
    assert run.json("neighbors docs.npz --metric cosine --within 0")["closest"] == [["row 1", "row 2", 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pam docs.npz", "only kmeans, predict, distances and neighbors"),
        ("choose-k docs.mtx", "only kmeans, predict, distances and neighbors"),
        ("outliers docs.mtx", "only kmeans, predict, distances and neighbors"),
        ("kmeans docs.npz --scale zscore", "it takes only -o"),
        ("kmeans docs.npz --report r.html", "it takes only -o"),
        ("kmeans docs.npz -k 91", "-k 91 is more than"),
        ("kmeans docs.npz --columns 1-3", "takes no --columns"),
        ("kmeans docs.npz -k 2 --save docs.npz", "is an input"),
        ("kmeans dense.npz", "it holds other arrays. Save a dense array as .npy"),
        ("kmeans cut.mtx", "is damaged"),
        ("kmeans beyond.npz", "is damaged"),
    ],
)
def test_refusals(run, X, line, message):
    np.savez("dense.npz", rows=np.eye(3))
    Path("cut.mtx").write_bytes(Path("docs.mtx").read_bytes()[:500])
    np.savez("beyond.npz", format=b"csr", shape=[2, 2], data=[1.0, 1.0], indices=[0, 900], indptr=[0, 1, 2])
    assert message in run.refusal(line)
