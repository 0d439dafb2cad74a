"""Each command on a table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust

GROUPS = np.delete(np.arange(60) // 20, 5)
COMMANDS = [
    *(f"{name} -k 3" for name in ("kmeans", "isodata", "agglomerative", "diana", "birch", "chameleon")),
    "kmeans -k 3 --refine --n-init 2 --metric cosine",
    "kmeans -k 3 --classify likelihood",
    "cure -k 3 --keep-outliers",
    "agglomerative --linkage single --threshold 10 --sample 30",
    "leader --threshold 12",
    "maxmin",
    "pam -k 3 --metric minkowski -p 3",
    "clara -k 3 --sample 30",
    "clarans -k 3 --scale minmax",
]


def labels_in(name):
    return pd.read_csv(name)["cluster"]


@pytest.mark.parametrize("command", COMMANDS)
def test_command_finds_the_groups_and_its_model_predicts_them(run, blobs, command):
    # The portable backend has no kernels to compile; the tuned ones are held to it elsewhere.
    summary = run.json(f"{command} blobs.csv -o out.csv --save model.npz --backend portable")
    labels = labels_in("out.csv")
    assert labels.isna().tolist() == [row == 5 for row in range(60)]
    assert adjusted_rand_score(GROUPS, labels.dropna()) == 1
    groups = blobs[["a", "b", "c"]].groupby(labels)
    assert (summary["n_rows"], summary["n_left_out"], summary["features"]) == (59, 1, ["a", "b", "c"])
    assert (summary["n_clusters"], summary["sizes"]) == (3, groups.size().tolist())
    if "center_rows" in summary:
        assert summary["centers"] == blobs.iloc[summary["center_rows"], 1:].to_numpy().tolist()
        assert summary["center_names"] == [f"n{row}" for row in summary["center_rows"]]
    else:
        assert_allclose(summary["centers"], groups.mean())
    if "--scale" not in command:
        assert summary["sse"] == pytest.approx((groups.var(ddof=0).sum(axis=1) * groups.size()).sum())

    blobs[["c", "name", "a", "b"]].assign(other=7.5).rename(columns=str.upper).to_csv("new.csv", index=False)
    run("predict model.npz new.csv -o predicted.csv --backend portable")
    assert_array_equal(labels_in("predicted.csv"), labels)


def test_scaling_reports_original_units_and_loads_as_a_pipeline(run, blobs):
    summary = run.json(
        "kmeans blobs.csv -k 4 --seed 3 --scale zscore --weights c=2 -o out.csv --save model.npz"
    )
    frame = blobs.dropna()[["a", "b", "c"]]
    model = gpuclust.KMeans(4, random_state=3).fit((frame - frame.mean()) / frame.std(ddof=0) * [1, 1, 2])
    assert_array_equal(labels_in("out.csv").dropna(), model.labels_)
    assert summary["sse"] == pytest.approx(model.inertia_)
    assert_allclose(summary["centers"], frame.groupby(model.labels_).mean())
    assert_array_equal(gpuclust.load("model.npz").predict(frame), model.labels_)


def test_the_printed_summary(run):
    Path("t.csv").write_text("id,[red]x\x1b[2J,note\n1,0,a\n2,1,b\n3,,c\n4,10,d\n")
    printed = run("agglomerative t.csv -o out.csv --backend portable")
    assert printed.out.splitlines() == [
        "Agglomerative on t.csv: 2 clusters of 3 rows",
        r"Features: [red]x\x1b[2J",
        "Left out of the features (numbers the rows): id.",
        "Left out of the features (text): note.",
        "To keep rows with gaps, use gpuclust pam --metric gower, or kprototypes.",
        "Left out for a missing value: 1 row.",
        "",
        r"cluster  rows  share  [red]x\x1b[2J",
        "      0     2  66.7%           0.50",
        "      1     1  33.3%          10.00",
        "",
        "SSE 0.5, coefficient 0.605893, backend portable",
        "Wrote out.csv",
    ]
    assert not printed.err.replace("Compiling CPU kernels; they are cached for later runs.\n", "")


def test_progress_shows_on_a_terminal(run, blobs, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    printed = run("kmeans blobs.csv -k 3 --backend portable")
    assert "Labelling" in printed.err
    assert "Labelling" not in printed.out


def test_a_warning_is_one_line_on_standard_error(run):
    Path("t.csv").write_text("x\n1\n1\n5\n5\n")
    assert "Warning: Found 2 clusters" in run("kmeans t.csv -k 3 --backend portable").err


@pytest.mark.parametrize(
    "command", ["rock --theta 0.3", "pam -k 2 --metric hamming", "diana --metric hamming_count"]
)
def test_categories(run, command):
    Path("t.csv").write_text("who,p,q,r\nA,y,y,u\nB,y,y,u\nC,y,?,u\nD,n,n,v\nE,n,n,v\nF,n,,v\nG,n,n,w\n")
    summary = run.json(f"{command} t.csv -o out.csv --save model.npz --backend portable")
    labels = labels_in("out.csv")
    assert (summary["features"], summary["sse"]) == (["p", "q", "r"], None)
    assert sorted(summary["centers"]) == [["n", "n", "v"], ["y", "y", "u"]]
    assert labels[0] == labels[2] != labels[3] == labels[6]
    assert labels[5] == labels[3]
    run("predict model.npz t.csv -o predicted.csv --backend portable")
    assert_array_equal(labels_in("predicted.csv"), labels)


def test_saving_the_tree(run, blobs):
    for name in ("tree.npy", "tree.csv"):
        run(f"agglomerative blobs.csv --linkage average --tree {name} --backend portable")
    assert_allclose(np.load("tree.npy")[:, 2], linkage(blobs.dropna().iloc[:, 1:], "average")[:, 2])
    assert_allclose(pd.read_csv("tree.csv"), np.load("tree.npy"))


def test_choose_k(run, blobs):
    summary = run.json("choose-k blobs.csv --max 6 --backend portable")
    assert (summary["k"], summary["ks"], summary["silhouette"][0]) == (3, [1, 2, 3, 4, 5, 6], None)
    np.save("even.npy", np.linspace(0, 1, 100))
    assert "No K from 1 to 5 stands out" in run("choose-k even.npy --max 5 --backend portable").out


def test_distances(run, blobs):
    rows = blobs.iloc[:, 1:].to_numpy(float)
    run("distances blobs.csv --metric manhattan -o square.npy")
    assert_allclose(np.load("square.npy"), cdist(rows, rows, "cityblock"))
    run("distances blobs.csv --condensed -o condensed.npy")
    assert_allclose(np.load("condensed.npy"), pdist(rows))
    blobs.iloc[:7, ::-1].to_csv("few.csv", index=False)
    run("distances blobs.csv --to few.csv --scale zscore -o some.csv")
    written, scaled = pd.read_csv("some.csv", index_col=0), rows / np.delete(rows, 5, axis=0).std(axis=0)
    assert_allclose(written, cdist(scaled, scaled[:7]), atol=1e-12)
    assert (list(written.index), list(written)) == (list(blobs["name"]), list(blobs["name"][:7]))


@pytest.mark.parametrize("name", ["matrix.csv", "matrix.npy", "pandas.csv"])
def test_a_matrix_is_read_back_as_precomputed(run, blobs, name):
    blobs.dropna().iloc[:, 1:].to_csv("whole.csv", index=False)
    for each in ("matrix.csv", "matrix.npy"):
        run(f"distances whole.csv -o {each} --backend portable")
    pd.DataFrame(np.load("matrix.npy")).to_csv("pandas.csv")
    run(f"pam {name} --metric precomputed -k 3 -o out.npy --backend portable")
    assert adjusted_rand_score(GROUPS, np.load("out.npy")) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans absent.csv", "no file absent.csv"),
        ("kmeans blobs.csv -o ./blobs.csv", "is an input"),
        ("kmeans blobs.csv --checkpoint blobs.csv", "is an input"),
        ("kmeans blobs.csv -o a.png --plot a.png", "two outputs"),
        ("kmeans blobs.csv -o nowhere/out.csv", "no folder nowhere"),
        ("kmeans blobs.csv -o out.tif", "must end in .csv"),
        ("kmeans blobs.csv --plot out.doc", "must end in .png"),
        ("kmeans blobs.csv -k 0", "-k"),
        ("kmeans blobs.csv -k 60 -o out.csv", "-k 60 is more than the rows"),
        ("kmeans blobs.csv --colums a", "--columns"),
        ("kmeans blobs.csv --columns name", "Row 2, column 'name'"),
        ("kmeans blobs.csv --weights 1,2", "3 numbers"),
        ("kmeans blobs.csv --weights d=2", "'d=2'"),
        ("kmeans blobs.csv --weights=-1,1,1", "--weights must be from 0"),
        ("kmeans blobs.csv --save out.csv", "must end in .npz"),
        ("leader blobs.csv -p 3", "-p needs --metric minkowski"),
        ("kmeans blobs.csv --reject 0.1", "need --classify"),
        ("kmeans blobs.csv blobs.csv", "one at a time"),
        (
            "isodata blobs.csv --min-clusters 5 --max-clusters 3",
            "--min-clusters 5 is more than --max-clusters 3",
        ),
        ("pam blobs.csv --metric nearness", "must be one of"),
        ("pam blobs.csv --metric precomputed", "60 rows and 3 columns"),
        ("agglomerative blobs.csv --metric cosine", "ward"),
        ("agglomerative blobs.csv -k 2 --threshold 1", "not both"),
        ("rock blobs.csv --scale zscore", "categories"),
        ("distances blobs.csv", "--output"),
        ("predict blobs.csv blobs.csv", "not a gpuclust model"),
        ("predict absent.npz blobs.csv", "absent.npz"),
        ("cluster blobs.csv", "No such command"),
    ],
)
def test_a_mistake_gets_one_line(run, blobs, line, message):
    assert message in run.refusal(f"{line} --backend portable")


def test_predict_names_the_columns_that_are_missing(run, blobs):
    run("kmeans blobs.csv -k 3 -o out.csv --save model.npz --backend portable")
    blobs.rename(columns={"b": "width"}).to_csv("new.csv", index=False)
    assert "lacks b" in run.refusal("predict model.npz new.csv -o predicted.csv")
    assert "is an input" in run.refusal("predict model.npz blobs.csv -o model.npz")
    run("predict model.npz new.csv --columns a,width,c -o predicted.csv --backend portable")
    assert_array_equal(labels_in("predicted.csv"), labels_in("out.csv"))


@pytest.mark.parametrize("first", [StandardScaler(), "passthrough"])
def test_predict_takes_a_pipeline_from_python(run, blobs, first):
    frame = blobs.dropna()[["a", "b", "c"]]
    model = make_pipeline(first, gpuclust.KMeans(3, random_state=0, backend="portable")).fit(frame)
    gpuclust.save(model, "model.npz")
    blobs.iloc[:, ::-1].to_csv("new.csv", index=False)
    run("predict model.npz new.csv -o out.csv --backend portable")
    assert_array_equal(labels_in("out.csv").dropna(), model.predict(frame))


def test_baskets_in_any_form(run):
    flags = np.random.default_rng(0).random((40, 12)) < np.kron(np.eye(2), np.full((20, 6), 0.7))
    expected = gpuclust.ROCK(2, theta=0.3, random_state=0, backend="portable").fit(flags)
    np.save("flags.npy", flags)
    for name, kind in (("words.csv", bool), ("digits.csv", int)):
        pd.DataFrame(flags.astype(kind), columns=list("abcdefghijkl")).to_csv(name, index=False)
    for name in ("flags.npy", "words.csv", "digits.csv"):
        run(f"rock {name} --theta 0.3 -o out.npy --save model.npz --backend portable")
        assert_array_equal(np.load("out.npy"), expected.labels_)
        assert gpuclust.load("model.npz").kind_ == "baskets"
        run(f"predict model.npz {name} -o out.npy --backend portable")
        assert_array_equal(np.load("out.npy"), expected.predict(flags))
