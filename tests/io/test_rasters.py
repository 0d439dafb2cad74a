"""Rasters, photos and class maps."""

import pickle

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint

from gpuclust.io import dataset as datasets
from gpuclust.plots import colors
from tests.io.helpers import GRID, read, write_numbered, write_raster

BANDS = np.random.default_rng(0).integers(1, 250, (3, 40, 32), np.uint8)


def pixels(bands, missing=()):
    rows = bands.reshape(len(bands), -1).T.astype(float)
    rows[list(missing)] = np.nan
    return rows


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 700)


@pytest.mark.parametrize(
    "layout", [{}, {"interleave": "band"}, {"tiled": True, "blockxsize": 16, "blockysize": 16}]
)
def test_pixels_come_in_order_and_in_their_type(tmp_path, layout):
    dataset, rows = read(write_raster(tmp_path / "in.tif", BANDS.astype(np.uint16), **layout))
    assert_array_equal(rows, pixels(BANDS))
    blocks = [part() for part in pickle.loads(pickle.dumps(dataset.parts()))]
    assert len(blocks) > 1
    assert {block.dtype.name for block in blocks} == {"uint16"}
    assert_array_equal(read(tmp_path / "in.tif", columns=["3,1"])[1], pixels(BANDS[[2, 0]]))


@pytest.mark.parametrize(
    ("value", "profile", "options"),
    [
        (np.nan, {}, {}),
        (-9999, {"nodata": -9999}, {}),
        (-3.4e38, {}, {"nodata": ["-3.4e38"]}),
        (np.nan, {"nodata": np.nan}, {}),
    ],
)
def test_a_pixel_that_lacks_one_band_is_left_out(tmp_path, value, profile, options):
    bands = BANDS.astype(np.float32)
    bands[1, 30, 5] = value
    path = write_raster(tmp_path / "in.tif", bands, **profile)
    assert_array_equal(read(path, **options)[1], pixels(BANDS, [30 * 32 + 5]))
    assert_array_equal(read(path, exclude=["2"], **options)[1], pixels(BANDS[[0, 2]]))


def test_masks_and_alpha(tmp_path):
    opacity = np.full((40, 32), 255, np.uint8)
    opacity[0, 3] = 0
    assert_array_equal(read(write_raster(tmp_path / "mask.tif", BANDS, opacity))[1], pixels(BANDS, [3]))
    four = np.vstack([BANDS, opacity[None]])
    dataset, rows = read(write_raster(tmp_path / "alpha.tif", four, photometric="RGB", alpha="YES"))
    assert_array_equal(rows, pixels(BANDS, [3]))
    assert "alpha" in dataset.notes[0]
    assert_array_equal(read(tmp_path / "alpha.tif", columns=["1-4"])[1], pixels(four))


def test_band_files_of_several_types(tmp_path):
    red = write_raster(tmp_path / "red.tif", BANDS[:1], nodata=BANDS[0, 0, 0])
    rest = write_raster(tmp_path / "rest.tif", -BANDS[1:].astype(np.int16))
    dataset, rows = read(red, rest)
    assert (dataset.features, dataset.dtype) == (["red", "rest band 1", "rest band 2"], np.int16)
    assert_array_equal(rows, pixels(BANDS, np.flatnonzero(BANDS[0] == BANDS[0, 0, 0])) * [1, -1, -1])


@pytest.mark.parametrize(
    ("bands", "profile", "message"),
    [
        (BANDS[:, :20], {}, "32 × 20 pixels"),
        (BANDS, {"crs": "EPSG:32634"}, "CRS"),
        (BANDS, {"transform": rasterio.Affine(10, 0, 500_005, 0, -10, 5_000_000)}, "0.5 pixels"),
    ],
)
def test_band_files_on_different_grids(tmp_path, bands, profile, message):
    with pytest.raises(ValueError, match=f"b.tif is not on the grid of a.tif.*{message}"):
        read(write_raster(tmp_path / "a.tif", BANDS), write_raster(tmp_path / "b.tif", bands, **profile))


def test_photos(tmp_path):
    photo = Image.fromarray(BANDS.transpose(1, 2, 0))
    photo.save(tmp_path / "plain.png")
    assert_array_equal(read(tmp_path / "plain.png")[1], pixels(BANDS))
    indexed = photo.quantize(16)
    indexed.save(tmp_path / "indexed.png", transparency=0)
    colored = np.array(indexed.convert("RGB")).transpose(2, 0, 1)
    assert_array_equal(
        read(tmp_path / "indexed.png")[1], pixels(colored, np.flatnonzero(np.array(indexed) == 0))
    )
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown turned by a quarter.
    photo.save(tmp_path / "turned.JPG", exif=exif, quality=100, subsampling=0)
    dataset, rows = read(tmp_path / "turned.JPG")
    assert dataset.shape == (32, 40)
    assert np.abs(rows - pixels(np.rot90(BANDS, -1, (1, 2)))).max() < 6


@pytest.mark.parametrize(
    ("name", "k", "dtype"), [("out.tif", 255, "uint8"), ("out.tif", 256, "uint16"), ("out.png", 5, "uint8")]
)
def test_class_map(tmp_path, name, k, dtype):
    bands = BANDS.copy()
    bands[2, 0, 1] = 0
    dataset, _ = read(write_raster(tmp_path / "in.tif", bands, nodata=0))
    expected = np.arange(40 * 32).reshape(40, 32) % k + 1
    expected[0, 1] = 0
    with rasterio.open(write_numbered(dataset, tmp_path / name, k)) as file:
        assert_array_equal(file.read(1), expected)
        assert (file.crs, file.transform, file.nodata, file.dtypes) == (*GRID.values(), 0, (dtype,))
        assert file.colormap(1)[k][:3] == tuple(colors(k)[-1])


def test_a_class_map_keeps_control_points(tmp_path):
    points = [GroundControlPoint(row, column, column + 0.5, -row) for row, column in [(0, 0), (0, 9), (9, 0)]]
    dataset, _ = read(write_raster(tmp_path / "in.tif", BANDS, transform=None, gcps=points))
    with rasterio.open(write_numbered(dataset, tmp_path / "out.tif", 3)) as file:
        assert ([point.x for point in file.gcps[0]], file.gcps[1]) == ([0.5, 9.5, 0.5], GRID["crs"])


@pytest.mark.parametrize("name", ["in.tif", "in.png", "in.jpg"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_truncated_raster(tmp_path, name, share):
    Image.fromarray(BANDS.transpose(1, 2, 0)).save(
        tmp_path / name, quality=100
    ) if name == "in.jpg" else write_raster(tmp_path / name, BANDS)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=f"{name} is cut short"):
        read(tmp_path / name)


def test_an_extreme_nodata_may_be_typed_as_programs_show_it(tmp_path):
    bands = np.array([[[np.finfo(np.float32).min, -3.3e38, 5]]], np.float32)
    _, rows = read(write_raster(tmp_path / "a.tif", bands), nodata=["-3.40282e38"])
    assert np.isnan(rows[:, 0]).tolist() == [True, False, False]
