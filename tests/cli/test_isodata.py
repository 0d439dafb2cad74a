"""The README's scene, with and without hot pixels."""

from pathlib import Path

import numpy as np
import pytest

rasterio = pytest.importorskip("rasterio")

OLINDA = Path(__file__).parents[2] / "examples" / "olinda.tif"
HOT = np.array([[0, 1, 2, 3, 4, 5], [3, 60, 120, 200, 280, 340], [300, 20, 170, 90, 340, 5]])


def classes(name):
    with rasterio.open(name) as written:
        return written.read(1)


def write_hot_scene():
    with rasterio.open(OLINDA) as scene:
        bands, profile = scene.read().astype(np.uint16), scene.profile | {"dtype": "uint16"}
    bands[tuple(HOT)] = 65535
    with rasterio.open("hot.tif", "w", **profile) as hot:
        hot.write(bands)


@pytest.mark.parametrize("options", ["--plot classes.png", "--scale zscore", "--scale minmax"])
def test_six_hot_cells_leave_the_scene_its_classes(run, options):
    write_hot_scene()
    clean = run.json(f"isodata {OLINDA} -k 8 -o clean.tif {options}")
    hot = run.json(f"isodata hot.tif -k 8 -o classes.tif {options}")
    assert (hot["n_clusters"], hot["n_wild"], clean["n_wild"]) == (8, 6, 0)
    assert classes("classes.tif").all()
    np.testing.assert_allclose(hot["centers"], clean["centers"], rtol=0.01)
    assert (classes("classes.tif") == classes("clean.tif")).mean() > 0.995
    assert hot["sse"] == pytest.approx(clean["sse"], rel=1e-3)


def test_a_range_and_the_count_of_events(run):
    command = f"isodata {OLINDA} --min-clusters 5 --max-clusters 20 --initial-clusters 30"
    summary = run.json(command)
    assert summary["n_clusters"] == 30 + summary["splits"] - summary["merges"] - summary["drops"] == 10
    assert "splits {splits}, merges {merges}, drops {drops}".format(**summary) in run(command).out
