"""dbscan, hdbscan, optics, meanshift and outliers, as whole jobs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

import gpuclust

SCENE = Path(__file__).parents[2] / "examples" / "olinda.tif"


@pytest.mark.parametrize(
    ("command", "chosen"),
    [
        ("dbscan", "eps"),
        ("hdbscan", "min_cluster_size"),
        ("optics", "min_cluster_size"),
        ("meanshift", "bandwidth"),
    ],
)
def test_fit_draw_save_and_predict(run, blobs, command, chosen):
    summary = run.json(
        f"{command} blobs.csv --scale zscore -o fitted.csv --plot picture.svg --save model.npz"
    )
    assert (summary["n_clusters"], summary["n_left_out"]) == (3, 1)
    assert summary[chosen] > 0
    titles = {"dbscan": "The radius that holds", "hdbscan": "Condensed tree", "optics": "Reachability"}
    assert titles.get(command, "Cluster means") in Path("picture.svg").read_text("utf-8")
    run("predict model.npz blobs.csv -o again.csv")
    assert Path("again.csv").read_text("utf-8") == Path("fitted.csv").read_text("utf-8")
    assert run.json(f"{command} blobs.csv --sample 50")["n_clusters"] == 3


@pytest.mark.parametrize(
    "line", ["dbscan --eps 0.001", "hdbscan --min-cluster-size 40", "optics --max-eps 0.001"]
)
def test_all_noise_is_written_and_drawn(run, blobs, line):
    printed = run(f"{line} blobs.csv -o out.csv --plot picture.png --save model.npz")
    assert "Every row is noise" in printed.err
    assert set(pd.read_csv("out.csv")["cluster"].dropna()) == {-1}
    assert run.json("predict model.npz blobs.csv")["n_outliers"] == 59


@pytest.mark.parametrize("names", [["lng", "lat"], ["decimalLongitude", "decimalLatitude"], ["x", "y"]])
def test_places_are_degrees_in_and_kilometres_out_in_either_order(run, names):
    """At 60° north, 0.1° of longitude is 5.56 km."""
    frame = pd.DataFrame(
        {names[0]: [10, 10.1, 10.2, 30], names[1]: [60, 60, 60.001, 61], "price": [1.5, 90, 3, 4]}
    )
    frame.to_csv("places.csv", index=False)
    line = "dbscan places.csv --metric haversine --min-samples 2"
    assert run.json(f"{line} --eps 5.6 --save model.npz")["sizes"] == [3]
    assert run.json(f"{line} --eps 5.5 --columns {','.join(names)}")["sizes"] == []
    assert run.json("predict model.npz places.csv")["sizes"] == [3]
    assert run.json("neighbors places.csv --metric haversine -k 1")["closest"][0][2] == pytest.approx(
        5.56, abs=0.01
    )
    assert "cannot be scaled" in run.refusal(f"{line} --scale zscore")


def test_columns_that_are_no_places(run, blobs):
    assert "needs a latitude and a longitude" in run.refusal("dbscan blobs.csv --metric haversine")
    (blobs[["a", "c"]] * 100).to_csv("metres.csv", index=False)
    assert "latitude beyond ±90" in run.refusal("dbscan metres.csv --metric haversine")


@pytest.fixture
def readings(run):
    """A wild value in row 7, and none in row 5."""
    frame = pd.DataFrame(
        np.random.default_rng(0).permuted(np.tile(np.linspace(10, 20, 80), (2, 1)), axis=1).T.round(2),
        columns=["a", "b"],
    )
    frame.loc[7, "a"], frame.loc[5, "b"] = -9999, np.nan
    frame.insert(0, "site", [f"s{row}" for row in range(80)])
    frame.to_csv("readings.csv", index=False)
    return frame


@pytest.mark.parametrize("method", ["lof", "knn", "mcd", "knn --within 5 --beyond 0.95"])
def test_outliers_of_a_table(run, readings, method):
    summary = run.json(
        f"outliers readings.csv --method {method} -o scored.csv --plot picture.png --save model.npz"
    )
    assert (summary["n_flagged"], summary["highest"][0][0], summary["n_left_out"]) == (1, "s7", 1)
    scored = pd.read_csv("scored.csv")
    assert scored.index[scored["outlier"] == 1].tolist() == [7]
    assert scored.loc[5, ["score", "outlier"]].isna().all()
    assert run.json("predict model.npz readings.csv -o again.csv")["highest"] == summary["highest"]
    assert Path("again.csv").read_text("utf-8") == Path("scored.csv").read_text("utf-8")
    assert "s7" in run(f"outliers readings.csv --method {method} --sample 50").out


@pytest.mark.parametrize("source", ["semicolons.csv", "commas.csv", "book.xlsx", "table.parquet"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_scores_read_back_from_every_format(run, readings, source, suffix):
    readings.to_csv("semicolons.csv", sep=";", decimal=",", index=False)
    readings.to_csv("commas.csv", decimal=",", index=False)
    readings.to_excel("book.xlsx", index=False)
    readings.to_parquet("table.parquet")
    run(f"outliers {source} -o scored.{suffix}")
    summary = run.json(f"kmeans scored.{suffix} -k 1 --columns score,outlier")
    scores = gpuclust.LocalOutlierFactor().fit(readings[["a", "b"]].dropna()).scores_
    assert summary["centers"] == [pytest.approx([scores.mean(), 1 / 79])]


def test_the_anomaly_map_of_a_scene(run):
    with rasterio.open(SCENE) as scene:
        pixels, profile = scene.read(window=((0, 60), (0, 70))).astype(np.float32), scene.profile
    pixels[:, 3, 4], pixels[2, 10, 20] = np.nan, -3.4e38
    with rasterio.open(
        "scene.tif", "w", **profile | {"height": 60, "width": 70, "dtype": "float32"}
    ) as scene:
        scene.write(pixels)
    summary = run.json("outliers scene.tif -o anomalies.tif --plot picture.png")
    assert summary["highest"][0][0] == "pixel 10,20"
    with rasterio.open("anomalies.tif") as found:
        assert (found.descriptions, found.transform, found.crs) == (
            ("score", "outlier"),
            profile["transform"],
            profile["crs"],
        )
        scores, flags = found.read(masked=True)
    assert (scores.argmax(), flags.sum(), scores.mask.sum()) == (10 * 70 + 20, summary["n_flagged"], 1)
    run("outliers scene.tif -o anomalies.npy")
    np.testing.assert_array_equal(np.load("anomalies.npy")[..., 1], flags.filled(np.nan))
    assert "the scores of" in run.refusal("outliers scene.tif -o anomalies.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--within 3", "--within needs --method knn"),
        ("--method mcd -k 3", "-k needs --method lof or knn"),
        ("--method mcd --metric cosine", "takes no --metric"),
        ("--method knn --beyond 0.9", "--beyond needs a --within"),
    ],
)
def test_options_of_another_method(run, readings, options, message):
    assert message in run.refusal(f"outliers readings.csv {options}")


def test_a_mean_longitude_is_taken_around_the_circle(run):
    pd.DataFrame({"lat": [1.5, 1.6, 1.7], "lon": [179.9, -179.9, -179.7]}).to_csv("fiji.csv", index=False)
    summary = run.json("dbscan fiji.csv --metric haversine --eps 100 --min-samples 2")
    assert summary["centers"] == [pytest.approx([1.6, -179.9])]
