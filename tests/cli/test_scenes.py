"""Scenes: in memory, streamed, sampled and on Dask."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust.cli import loading
from gpuclust.io import dataset
from tests.io.helpers import write_raster
from tests.reference import same_partition

OLINDA = Path(__file__).parents[2] / "examples" / "olinda.tif"


def classes(name):
    with rasterio.open(name) as file:
        return file.read(1)


@pytest.fixture
def scene(run):
    """The pixels of scene.tif, a corner of Olinda whose first 30 lines and one more pixel have no data."""
    with rasterio.open(OLINDA) as file:
        bands = file.read()[:, -100:, -150:-70]
    bands[:, :30] = bands[3, 50, 7] = 0
    write_raster("scene.tif", bands, nodata=0)
    return np.ma.masked_equal(bands.reshape(6, -1).T, 0)


@pytest.fixture
def in_blocks(monkeypatch):
    def start():
        monkeypatch.setattr("gpuclust.io.rows.MEMORY_BYTES", 0)
        monkeypatch.setattr(dataset, "BLOCK_BYTES", 9000)
        monkeypatch.setattr("gpuclust.data.pieces.PIECE_ROWS", 1000)

    return start


def test_olinda(run):
    shutil.copy(OLINDA, "olinda.tif")
    summary = run.json("isodata olinda.tif -k 8 -o classes.tif --plot classes.png")
    with rasterio.open(OLINDA) as scene, rasterio.open("classes.tif") as written:
        model = gpuclust.ISODATA(8, random_state=0).fit(scene.read().reshape(6, -1).T)
        gpuclust.open_scene(OLINDA).dark_to_bright(model)
        assert_array_equal(written.read(1).ravel(), model.labels_ + 1)
        assert (written.crs, written.transform, written.nodata) == (scene.crs, scene.transform, 0)
        assert len({written.colormap(1)[n + 1] for n in range(model.n_clusters_)}) == model.n_clusters_
    assert summary["sizes"] == np.bincount(model.labels_).tolist()
    assert summary["sse"] == pytest.approx(model.inertia_, rel=1e-3)
    assert Path("classes.png").read_bytes().startswith(b"\x89PNG")


def test_real_nodata(run, data):
    summary = run.json(f"kmeans {data}/rasters/RGB.byte.tif -k 4 --max-iter 3 -o classes.tif")
    assert summary["n_rows"] == np.count_nonzero(classes("classes.tif")) == 382_405


def test_likelihood_is_signatures_of_the_clusters(run, scene):
    run("kmeans scene.tif -k 4 --classify likelihood --reject 0.05 -o classes.tif --backend portable")
    model = gpuclust.KMeans(4, random_state=0, backend="portable").fit(scene)
    labels = gpuclust.open_scene("scene.tif").dark_to_bright(model).labels_
    signatures = gpuclust.Signatures.from_labels(scene, labels, backend="portable")
    assert_array_equal(
        classes("classes.tif").ravel(), signatures.classify(scene, reject=0.05, backend="portable") + 1
    )


@pytest.mark.parametrize(
    "command", ["kmeans -k 4", "isodata -k 4 --scale zscore", "clara -k 3", "kmeans -k 4 --sample 500"]
)
def test_blocks_change_nothing(run, scene, in_blocks, command):
    whole = run.json(f"{command} scene.tif -o whole.tif")
    in_blocks()
    streamed = run.json(f"{command} scene.tif -o streamed.tif")
    assert_array_equal(classes("streamed.tif"), classes("whole.tif"))
    assert_array_equal(classes("whole.tif").ravel() == 0, scene.mask.any(axis=1))
    for key in "centers", "deviations":
        assert_allclose(streamed.pop(key), whole.pop(key))
    assert streamed.pop("sse") == pytest.approx(whole.pop("sse"))
    assert streamed == whole


def test_every_format_streams_to_the_same_labels(run, scene, in_blocks):
    run("kmeans scene.tif -k 4 -o expected.npy")
    np.save("scene.npy", scene.data)
    pd.DataFrame(scene.astype(float).filled(np.nan), columns=list("abcdef")).to_parquet("scene.parquet")
    in_blocks()
    for name in ("scene.npy", "scene.parquet"):
        run(f"kmeans {name} -k 4 --nodata 0 -o labels.npy")
        assert same_partition(np.load("labels.npy"), np.load("expected.npy").ravel())


def test_a_model_finds_its_bands_in_a_stack_or_in_band_files(run, scene):
    run("kmeans scene.tif -k 4 --bands 4,2 -o expected.tif --save model.npz")
    for band in (1, 3):
        write_raster(f"B{band + 1}.tif", scene.data[:, band].reshape(1, 100, 80), nodata=0)
    for inputs in ("scene.tif", "B4.tif B2.tif"):
        run(f"predict model.npz {inputs} -o predicted.tif")
        assert_array_equal(classes("predicted.tif"), classes("expected.tif"))
    assert "2 features are needed" in run.refusal("predict model.npz B2.tif")


def test_predict_never_takes_one_band_for_another(run, scene):
    bands = scene.data.T.reshape(6, 100, 80)
    for band in range(4):
        for day in ("may", "june"):
            write_raster(f"{day}_B{band}_10m.tif", bands[band : band + 1], nodata=0)
    write_raster("three.tif", bands[:3], nodata=0)
    write_raster("reversed.tif", bands[2::-1], nodata=0)
    run("kmeans three.tif -k 4 -o expected.tif --save stack.npz")
    run("kmeans may_B0_10m.tif may_B1_10m.tif may_B2_10m.tif -k 4 --save files.npz")
    for line in (
        "stack.npz reversed.tif --bands 3,2,1",
        "stack.npz scene.tif --bands 1-3",
        "files.npz june_B2_10m.tif june_B0_10m.tif june_B1_10m.tif",
    ):
        run(f"predict {line} -o predicted.tif")
        assert_array_equal(classes("predicted.tif"), classes("expected.tif"))
    assert "3 features are needed" in run.refusal("predict stack.npz scene.tif")
    assert "lacks may_B0" in run.refusal("predict files.npz may_B1_10m.tif may_B2_10m.tif may_B3_10m.tif")


def test_more_than_255_classes(run, scene):
    assert "PNG holds 255" in run.refusal("kmeans scene.tif -k 300 -o classes.png")
    run("kmeans scene.tif -k 300 --max-iter 1 -o classes.tif")
    assert np.unique(classes("classes.tif")).tolist() == list(range(301))


def test_a_scene_with_no_data(run):
    write_raster("empty.tif", np.zeros((2, 4, 4), np.uint8), nodata=0)
    assert "Every row of empty.tif lacks a value" in run.refusal("kmeans empty.tif -o classes.tif")


def test_scheduler(run, scene, in_blocks, monkeypatch):
    from distributed import LocalCluster

    run("kmeans scene.tif -k 4 --max-iter 5 -o local.tif")
    in_blocks()
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        monkeypatch.setattr(loading, "read_rows", None)
        run(f"kmeans scene.tif -k 4 --max-iter 5 -o dask.tif --scheduler {cluster.scheduler_address}")
    assert_array_equal(classes("dask.tif"), classes("local.tif"))
