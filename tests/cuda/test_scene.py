"""The README's command gives one map whatever runs it, and keeps its classes beside saturated cells."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio

from gpuclust import sse
from gpuclust.cli import main

pytestmark = pytest.mark.gpu

SCENE = Path(__file__).parents[2] / "examples" / "olinda.tif"


@pytest.fixture
def classify(tmp_path, capsys, monkeypatch):
    """Runs the command, and returns its map and its summary."""
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)

    def run(scene, *options):
        output = tmp_path / "classes.tif"
        assert main(["isodata", str(scene), "-k", "8", "-o", str(output), "--json", *options]) == 0
        with rasterio.open(output) as classes:
            return classes.read(1), json.loads(capsys.readouterr().out)

    return run


def on_both(classify, scene):
    """The map, which must be the same on the CPU and through CUDA."""
    expected, on_cpu = classify(scene)
    found, on_card = classify(scene, "--backend", "cuda")
    assert (on_cpu["backend"], on_card["backend"]) == ("cpu", "cuda")
    np.testing.assert_array_equal(found, expected)
    assert on_card["sse"] == on_cpu["sse"]
    return found


def test_the_readmes_scene(classify):
    assert len(np.unique(on_both(classify, SCENE))) >= 6


def test_six_saturated_cells_leave_the_classes(classify, tmp_path):
    with rasterio.open(SCENE) as scene:
        profile, bands = scene.profile, scene.read().astype(np.uint16)
    cells = np.arange(6), 50 * np.arange(6) + 20, 40 * np.arange(6) + 30
    bands[cells] = 65535
    with rasterio.open(tmp_path / "saturated.tif", "w", **profile | {"dtype": "uint16"}) as saturated:
        saturated.write(bands)
    found, clean = on_both(classify, tmp_path / "saturated.tif"), classify(SCENE)[0]
    others = bands.max(axis=0) < 65535
    pixels = bands[:, others].T
    assert len(np.unique(found[others])) == len(np.unique(clean))
    assert sse(pixels, found[others]) < 1.03 * sse(pixels, clean[others])
