"""A class map lies where its scene does, and replaces nothing that places the scene."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT

from tests.io.helpers import GRID, write_raster

BANDS = np.random.default_rng(0).integers(0, 255, (3, 8, 10), np.uint8)
FIT = "-k 3 --backend portable"


def write_swath(folder, beside):
    lines, columns = np.mgrid[:8, :10]
    for name, degrees in ("lon", 10 + columns / 100), ("lat", 50 - lines / 100):
        write_raster(folder / f"{name}.tif", degrees[None])
    tags = {"X_BAND": 1, "Y_BAND": 1, "PIXEL_OFFSET": 0, "LINE_OFFSET": 0, "PIXEL_STEP": 1, "LINE_STEP": 1}
    for key, name in ("X_DATASET", "lon.tif"), ("Y_DATASET", "lat.tif"):
        tags |= {key: name, f"{key}_RELATIVE_TO_SOURCE": "YES"} if beside else {key: folder / name}
    with rasterio.open(folder / "swath.tif", "w", "GTiff", 10, 8, 3, dtype="uint8") as file:
        file.write(BANDS)
        file.update_tags(ns="GEOLOCATION", SRS=rasterio.CRS.from_epsg(4326).to_wkt(), **tags)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("beside", [True, False])
def test_a_swath(run, monkeypatch, beside):
    Path("maps").mkdir()
    write_swath(Path(), beside)
    run(f"kmeans swath.tif {FIT} -o maps/map.tif")
    assert "write a .tif" in run(f"kmeans swath.tif {FIT} -o map.png", status=2).err
    assert "is a part of the input" in run(f"kmeans swath.tif {FIT} -o lon.tif", status=2).err
    monkeypatch.chdir("maps")
    with rasterio.open("map.tif") as file, WarpedVRT(file, crs="EPSG:4326") as warped:
        assert warped.bounds == pytest.approx((10, 49.92, 10.1, 50), abs=0.01)


def test_a_transform_beside_control_points(run):
    points = [GroundControlPoint(row, column, column + 0.5, -row) for row, column in [(0, 0), (0, 9), (7, 0)]]
    with rasterio.open("scene.png", "w", "PNG", 10, 8, 3, GRID["crs"], GRID["transform"], "uint8") as file:
        file.write(BANDS)
        file.gcps = points, rasterio.CRS.from_epsg(4326)
    run(f"kmeans scene.png {FIT} -o map.png")
    run(f"kmeans scene.png {FIT} -o map.tif")
    with rasterio.open("map.png") as png, rasterio.open("map.tif") as tiff:
        assert (png.crs, png.transform) == (tiff.crs, tiff.transform) == (GRID["crs"], GRID["transform"])
        assert ([point.x for point in png.gcps[0]], png.gcps[1]) == ([0.5, 9.5, 0.5], "EPSG:4326")
        assert tiff.tags()["CONTROL_POINTS_CRS"] == "EPSG:4326"
        options = [list(map(float, each.split())) for each in tiff.tags()["CONTROL_POINTS"].split("-gcp")[1:]]
        assert options == [[0, 0, 0.5, 0, 0], [9, 0, 9.5, 0, 0], [0, 7, 0.5, -7, 0]]


def test_an_index_of_tiles(run):
    with rasterio.open(write_raster(Path("tile.tif").absolute(), BANDS)) as file:
        left, bottom, right, top = file.bounds
        ring = [[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]]
        tile = {"properties": {"location": file.name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
        crs = {"type": "name", "properties": {"name": file.crs.to_string()}}
    index = {"type": "FeatureCollection", "crs": crs, "features": [{"type": "Feature", **tile}]}
    Path("index.geojson").write_text(json.dumps(index))
    Path("mosaic.gti").write_text(
        "<GDALTileIndexDataset><IndexDataset>index.geojson</IndexDataset></GDALTileIndexDataset>\n"
    )
    assert "an index of tiles" in run.refusal(f"kmeans mosaic.gti {FIT} -o tile.tif")
    mosaic, alone = run.json(f"kmeans mosaic.gti {FIT} -o map.tif"), run.json(f"kmeans tile.tif {FIT}")
    assert mosaic["centers"] == alone["centers"]
