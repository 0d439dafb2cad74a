"""Whole jobs on tables that have gaps, vectors, series or distances in them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpuclust

PORTABLE = "--backend portable"
GROUPS = np.arange(60) // 20


@pytest.mark.parametrize("name", ["gaps.csv", "gaps.parquet"])
def test_most_rows_left_out_is_a_stop_that_names_the_columns(run, blobs, name):
    gaps = blobs.assign(bonus=[250.5] * 6 + [np.nan] * 54, other=[np.nan] * 45 + [7.5] * 15)
    gaps.to_csv("gaps.csv", index=False)
    gaps.to_parquet("gaps.parquet")
    message = run.refusal(f"kmeans {name} -k 3 {PORTABLE}")
    assert "60 of the 60 rows" in message
    assert "in 'bonus' (54), 'other' (45). Leave out such columns, as with --exclude 5-6." in message
    assert "--complete-rows" in run.refusal(f"kmeans {name} -k 3 --exclude other {PORTABLE}")
    assert run.json(f"kmeans {name} -k 3 --exclude other --complete-rows {PORTABLE}")["n_rows"] == 5
    assert run.json(f"kmeans {name} -k 3 --exclude 5-6 {PORTABLE}")["n_rows"] == 59


@pytest.mark.parametrize("command", ["kmeans -k 3", "pam -k 3", "choose-k --max 4", "distances -o d.npy"])
def test_a_column_that_holds_nearly_all_the_variance_is_named(run, blobs, command):
    def advice(line):
        return [note for note in run.json(f"{command} {line} {PORTABLE}")["notes"] if "--scale" in note]

    blobs.assign(income=np.random.default_rng(0).normal(4e4, 9e3, 60)).to_csv("rich.csv", index=False)
    assert advice("rich.csv")[0].startswith("income holds 100.0% of the variance")
    assert advice("rich.csv --scale zscore") == advice("blobs.csv") == []


def test_a_model_needs_no_answer_to_a_question_about_columns(run, blobs):
    blobs.assign(pump=range(1, 61)).to_csv("pumps.csv", index=False)
    assert "--exclude 5" in run.refusal(f"kmeans pumps.csv -k 3 {PORTABLE}")
    run(f"kmeans pumps.csv -k 3 --exclude 5 -o out.npy --save model.npz {PORTABLE}")
    run(f"predict model.npz pumps.csv -o again.npy {PORTABLE}")
    assert_array_equal(np.load("again.npy"), np.load("out.npy"))


def test_skip_rows(run, blobs):
    assert run.json(f"kmeans blobs.csv -k 3 --skip-rows 2,60-61 {PORTABLE}")["n_rows"] == 56
    assert "row numbers" in run.refusal("kmeans blobs.csv --skip-rows last")


def test_embeddings_are_clustered_and_predicted(run):
    rng = np.random.default_rng(0)
    vectors = (np.eye(40)[GROUPS] + rng.normal(0, 0.05, (60, 40))).astype(np.float32)
    frame = pd.DataFrame({"year": rng.integers(1990, 2024, 60), "embedding": list(vectors)})
    frame.to_parquet("e.parquet")
    frame.to_csv("e.csv")  # As NumPy prints them: over several lines, with spaces.
    run(f"kmeans e.parquet -k 3 -o out.parquet --save model.npz {PORTABLE}")
    labels = pd.read_parquet("out.parquet")["cluster"]
    assert adjusted_rand_score(GROUPS, labels) == 1
    run(f"predict model.npz e.csv -o out.csv {PORTABLE}")
    assert_array_equal(pd.read_csv("out.csv")["cluster"], labels)


@pytest.fixture
def series(run):
    lengths = np.random.default_rng(0).integers(4, 15, 12)
    series = [np.round((-1) ** n * np.sin(np.linspace(0.3, 3, size)), 3) for n, size in enumerate(lengths)]
    padded = pd.DataFrame(map(pd.Series, series)).add_prefix("t")
    padded.to_csv("padded.csv")
    padded.fillna(-99).to_csv("marked.csv", index=False)
    padded[:3].dropna(axis=1, how="all").iloc[:, :-1].to_csv("short.csv", index=False)
    np.save("padded.npy", padded.to_numpy())
    Path("ragged.csv").write_text("".join(",".join(map(str, each)) + "\n" for each in series))
    Path("ragged.txt").write_text("".join(" ".join(map(str, each)) + "\n" for each in series))
    pd.DataFrame({"steps": series}).to_parquet("lists.parquet")
    return series


@pytest.mark.parametrize(
    "name",
    ["padded.csv", "marked.csv --nodata=-99", "padded.npy", "ragged.csv", "ragged.txt", "lists.parquet"],
)
def test_series_of_unequal_length(run, series, name):
    run(f"distances {name} --metric dtw --condensed -o d.npy {PORTABLE}")
    assert_allclose(np.load("d.npy"), gpuclust.pdist(series, "dtw", backend="portable"))


@pytest.mark.parametrize(
    "command", ["pam -k 2 --plot p.png", "agglomerative --linkage average", "clara -k 2 --sample 9"]
)
def test_series_are_clustered_and_predicted(run, series, command):
    summary = run.json(f"{command} padded.csv --metric dtw -o out.npy --save model.npz {PORTABLE}")
    assert (summary["n_rows"], adjusted_rand_score(np.arange(12) % 2, np.load("out.npy"))) == (12, 1)
    run(f"predict model.npz short.csv -o short.npy {PORTABLE}")
    assert_array_equal(np.load("short.npy"), np.load("out.npy")[:3])


def test_a_gap_inside_a_series_leaves_it_out(run):
    Path("t.csv").write_text("a,b,c\n1.5,2,\n,2,3\n9,,7\n8,7,9\n")
    run(f"pam t.csv -k 2 --metric dtw -o out.npy {PORTABLE}")
    assert np.load("out.npy").tolist() in ([0, 0, -1, 1], [1, 1, -1, 0])
    assert "differ in length" in run.refusal("pam t.csv -k 2 --metric dtw --scale zscore")


@pytest.mark.parametrize(
    "text",
    [
        "p,q\nred,u\nred,\nNA,v\n,v\nblue,NA\n",
        "p,q\n1,5\n1.0,\n,7\nNA,7\n3,5\n",
        f"p,q\n{2**60 + 1},5\n{2**60 + 2},5\n{2**60 + 1},7\n{2**60 + 1},7\n{2**60 + 2},7\n",
    ],
)
def test_hamming_is_as_in_python(run, text):
    Path("t.csv").write_text(text)
    run(f"distances t.csv --metric hamming --condensed -o d.npy {PORTABLE}")
    assert_array_equal(np.load("d.npy"), gpuclust.pdist(pd.read_csv("t.csv"), "hamming", backend="portable"))
    run(f"pam t.csv -k 2 --metric hamming -o out.npy --save model.npz {PORTABLE}")
    run(f"predict model.npz t.csv -o again.npy {PORTABLE}")
    assert_array_equal(np.load("again.npy"), np.load("out.npy"))


def test_distances_with_numeric_ids_are_read_back(run, blobs):
    ids = np.random.default_rng(0).permutation(9000)[:59]
    blobs.dropna().drop(columns="name").assign(id=ids).to_csv("ids.csv", index=False)
    run(f"distances ids.csv -o matrix.csv {PORTABLE}")
    matrix = pd.read_csv("matrix.csv", index_col=0)
    matrix.where(np.tri(59, dtype=bool)).to_excel("triangle.xlsx")
    for name in ("matrix.csv", "triangle.xlsx"):
        summary = run.json(f"pam {name} --metric precomputed -k 3 -o out.npy {PORTABLE}")
        assert adjusted_rand_score(np.delete(GROUPS, 5), np.load("out.npy")) == 1
        assert summary["center_names"] == [str(ids[row]) for row in summary["center_rows"]]
