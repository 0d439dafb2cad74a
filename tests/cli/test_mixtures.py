"""mixture, fuzzy, som, wavecluster and clique, as whole jobs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

SCENE = Path(__file__).parents[2] / "examples" / "olinda.tif"


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("mixture -k 1-5", "BIC"),
        ("fuzzy -k 3", "Cluster means"),
        ("som --shape 2x2", "U-matrix"),
        ("wavecluster --cells 12", "Cluster means"),
        ("clique --intervals 3 --density 0.3", "Cluster means"),
    ],
)
def test_fit_draw_save_and_predict(run, blobs, command, title):
    summary = run.json(f"{command} blobs.csv -o fitted.csv --plot picture.svg --save model.npz")
    assert sorted(summary["sizes"])[-3:] == [19, 20, 20]
    assert title in Path("picture.svg").read_text("utf-8")
    run("predict model.npz blobs.csv -o again.csv")
    assert Path("again.csv").read_text("utf-8") == Path("fitted.csv").read_text("utf-8")


@pytest.mark.parametrize("command", ["mixture -k 3", "fuzzy -k 3", "som --shape 1x3"])
def test_a_wild_value_is_in_no_mean_and_causes_no_advice_to_scale(run, blobs, command):
    blobs.loc[0, "a"] = -9999
    blobs.to_csv("wild.csv", index=False)
    summary = run.json(f"{command} wild.csv")
    assert summary["n_wild"] == 1
    assert np.min(summary["centers"]) > 8
    assert not any("variance" in note for note in summary["notes"])


@pytest.mark.parametrize("command", ["mixture", "fuzzy"])
def test_probabilities_of_a_table(run, blobs, command):
    run(f"{command} blobs.csv -k 3 --scale zscore -o labels.csv --probabilities p.csv --save model.npz")
    table = pd.read_csv("p.csv")
    assert list(table) == ["name", "a", "b", "c", "p0", "p1", "p2"]
    assert table.iloc[5, 4:].isna().all()
    shares = table.drop(5).iloc[:, 4:].to_numpy()
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(shares.argmax(axis=1), pd.read_csv("labels.csv")["cluster"].dropna())
    run("predict model.npz blobs.csv --probabilities again.csv")
    assert Path("again.csv").read_text("utf-8") == Path("p.csv").read_text("utf-8")


def test_probabilities_of_a_scene(run):
    run(f"mixture {SCENE} -k 3 --tol 0.01 -o classes.tif --probabilities p.tif")
    with rasterio.open("p.tif") as shares, rasterio.open("classes.tif") as classes:
        assert (shares.descriptions, shares.transform) == (("p1", "p2", "p3"), classes.transform)
        np.testing.assert_array_equal(shares.read().argmax(axis=0) + 1, classes.read(1))


def test_clique_names_the_columns(run, blobs):
    assert "≤ a" in run("clique blobs.csv --intervals 3 --density 0.3").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mixture -k 5-2", "rising range"),
        ("som --shape 5", "10x15"),
        ("wavecluster --cells 9000", "fewer --cells"),
        ("clique --scale zscore", "takes no --scale"),
        ("fuzzy --probabilities blobs.csv", "is an input"),
    ],
)
def test_refusals(run, blobs, line, cause):
    assert cause in run.refusal(f"{line} blobs.csv")
