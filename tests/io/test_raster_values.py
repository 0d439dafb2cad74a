"""What a raster's stored values stand for, and which of its bands and pixels count."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from gpuclust.io import dataset as datasets
from gpuclust.io.imaging import Imaging
from tests.io.helpers import read, write_raster
from tests.io.test_rasters import BANDS, pixels

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

FOUR = np.random.default_rng(1).integers(0, 256, (4, 40, 32), np.uint8)
NOWHERE = {"crs": None, "transform": None}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 3000)


def write_scaled(path, bands, scales, offsets, **profile):
    with rasterio.open(write_raster(path, bands, **profile), "r+") as file:
        file.scales, file.offsets = scales, offsets
    return path


def test_values_are_physical_and_nodata_is_stored(tmp_path):
    bands = BANDS.astype(np.uint16) + 1000
    bands[0, 0, 1], bands[2, 0, 2] = 0, 7
    path = write_scaled(tmp_path / "a.tif", bands, (1e-4, 2, 1), (-0.1, 0, 0), nodata=0)
    dataset, rows = read(path, nodata=["7"])
    assert_array_equal(rows, pixels(bands, [1, 2]) * [1e-4, 2, 1] + [-0.1, 0, 0])
    assert "physical" in dataset.notes[0]
    for dataset, _ in (read(path, imaging=Imaging(values="stored")), read(path, columns=["3"])):
        assert dataset.dtype == np.uint16
    assert_array_equal(read(path, imaging=Imaging(values="stored"))[1], pixels(bands, [1]))


def test_each_band_file_has_its_own_scale(tmp_path):
    first = write_scaled(tmp_path / "a.tif", BANDS[:1], [0.5], [3])
    second = write_raster(tmp_path / "b.tif", BANDS[1:2].astype(np.float32) / 10)
    expected = pixels(BANDS[:2], np.flatnonzero(BANDS[1] == 1)) * [0.5, 0.1] + [3, 0]
    assert_allclose(read(first, second, nodata=["0.1"])[1], expected, rtol=1e-6)


def test_what_is_not_finite_is_left_out_and_nodata_adds_to_the_files(tmp_path):
    bands = BANDS.astype(np.float32)
    bands[1, 0, :6] = -9999, np.inf, -np.inf, np.nan, -1, -2
    path = write_raster(tmp_path / "a.tif", bands, nodata=-9999)
    assert_array_equal(read(path)[1], pixels(bands, range(4)))
    assert_array_equal(read(path, nodata=["-1,-2"])[1], pixels(bands, range(6)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nodata", [-3.4e38, 3.4e38, -9999, -9999.9, 1e20, 0.1, 0])
def test_the_mask_of_floats_is_gdals(tmp_path, dtype, nodata):
    steps = (0, 1e-7, -2e-7, 1e-6 if abs(nodata) < 1e30 else -0.5, -1e-2, -2)
    near = [nodata * (1 + step) for step in steps]
    values = np.array([[[*near, np.finfo(np.float32).min, np.finfo(np.float32).max, 1e-30, 5]]], dtype)
    path = write_raster(tmp_path / "a.tif", values, nodata=nodata)
    with rasterio.open(path) as file:
        expected = file.read_masks(1)[0] == 0
    # In float64 GDAL keeps float32's extremes as data, and we do not.
    expected[6:8] |= [nodata == -3.4e38, nodata == 3.4e38]
    assert_array_equal(np.isnan(read(path)[1][:, 0]), expected)


def test_a_transparent_colour_hides_that_colour_alone(tmp_path):
    bands = BANDS.copy()
    bands[:, 0, 0] = bands[1:, 0, 1] = 0
    Image.fromarray(bands.transpose(1, 2, 0)).save(tmp_path / "a.png", transparency=(0, 0, 0))
    assert_array_equal(read(tmp_path / "a.png")[1], pixels(bands, [0]))


@pytest.mark.parametrize("flags", ["{1, 0, 1}", "{\n 1.000000e+00, 0.000000e+00,\n 1.000000e+00}"])
def test_bad_bands_are_left_out_and_named(tmp_path, flags):
    path = write_raster(tmp_path / "a.dat", BANDS, driver="ENVI")
    with rasterio.open(path, "r+") as file:
        file.update_tags(ns="ENVI", sensor_type="Unknown")  # GDAL now keeps the header in an .aux.xml too.
    with (tmp_path / "a.hdr").open("a") as header:
        header.write(f"bbl = {flags}\n")
    dataset, rows = read(path)
    assert_array_equal(rows, pixels(BANDS[[0, 2]]))
    assert dataset.notes == ["Left out of the features (listed as bad): Band 2."]
    assert_array_equal(read(path, columns=["1-3"])[1], pixels(BANDS))


@pytest.mark.parametrize("form", ["nan", "tagged", "typed", "band files", "array"])
def test_a_band_with_no_value_is_left_out_and_named(tmp_path, form):
    bands, options = BANDS.astype(np.float32), {"nodata": ["-1"]} if form == "typed" else {}
    bands[1] = -1 if form in ("tagged", "typed") else np.nan
    bands[:, 10:39] = bands[1, 0, 0]  # Most of the scene is a collar.
    if form == "array":
        np.save(tmp_path / "a.npy", bands.transpose(1, 2, 0))
    elif form == "band files":
        for number in range(3):
            write_raster(tmp_path / f"band {number + 1}.tif", bands[number : number + 1])
    else:
        write_raster(tmp_path / "a.tif", bands, nodata=-1 if form == "tagged" else None)
    paths = sorted(tmp_path.iterdir())
    dataset, rows = read(*paths, **options)
    assert_array_equal(rows, pixels(BANDS[[0, 2]], range(10 * 32, 39 * 32)))
    name = "band 2.tif" if form == "band files" else "band 2"
    assert dataset.notes == [f"Left out of the features (no valid value): {name}."]
    with pytest.raises(ValueError, match=rf"352 of the 352 pixels .* lack a value in {name} \(352\)\."):
        read(*paths, columns=["1-3"], **options)


def test_a_band_that_would_cost_most_pixels_is_blamed(tmp_path):
    bands = BANDS.copy()
    bands[2, 4:] = bands[0, 0, 0] = 0
    path = write_raster(tmp_path / "a.tif", bands, nodata=0)
    with pytest.raises(ValueError, match=r"1,153 of the 1,280 pixels .* in band 3 \(1,152\)\. .*--exclude"):
        read(path, columns=["1-3"])
    assert_array_equal(read(path, complete_rows=True)[1], pixels(BANDS, [0, *range(128, 1280)]))


@pytest.mark.parametrize(("name", "nodata"), [("a.tif", None), ("a.tif", 255), ("a.png", None)])
def test_a_measured_fourth_band_is_no_alpha(tmp_path, name, nodata):
    bands = FOUR.copy()
    bands[:, :30] = nodata or 0
    path = write_raster(tmp_path / name, bands, nodata=nodata)
    dataset, rows = read(path)
    assert_array_equal(rows, pixels(bands, np.flatnonzero((bands == nodata).any(axis=0))))
    assert all("stored as 0" in note for note in dataset.notes)
    assert_array_equal(read(path, columns=["1"])[1], pixels(bands[:1], np.flatnonzero(bands[0] == nodata)))


@pytest.mark.parametrize(("opaque", "edge"), [(255, 255), (255, 90), (1, 1)])
def test_a_fourth_band_that_is_opacity_masks(tmp_path, opaque, edge):
    bands = FOUR.copy()
    bands[3], bands[3, :25], bands[3, 25] = opaque, 0, edge
    assert_array_equal(read(write_raster(tmp_path / "a.tif", bands))[1], pixels(FOUR[:3], range(25 * 32)))


def test_an_empty_fourth_band_hides_nothing(tmp_path):
    dataset, rows = read(write_raster(tmp_path / "a.tif", np.vstack([BANDS, BANDS[:1] * 0]), nodata=0))
    assert_array_equal(rows, pixels(BANDS))
    assert dataset.notes == ["Left out of the features (no valid value): band 4."]


def test_a_fourth_band_in_doubt(tmp_path):
    path, hidden = write_raster(tmp_path / "a.tif", FOUR, **NOWHERE), np.flatnonzero(FOUR[3] == 0)
    for options in ({}, {"exclude": ["1"]}):
        with pytest.raises(ValueError, match=r"band 4 is marked as alpha.*--bands 1-4.*--exclude 4"):
            read(path, **options)
    assert_array_equal(read(path, columns=["1-4"])[1], pixels(FOUR))
    assert_array_equal(read(path, exclude=["4"])[1], pixels(FOUR[:3], hidden))
    Image.fromarray(FOUR.transpose(1, 2, 0)).save(tmp_path / "photo.png")
    assert_array_equal(read(tmp_path / "photo.png")[1], pixels(FOUR[:3], hidden))


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.bmp"])
def test_a_photo_with_a_palette_gives_its_colours(tmp_path, name):
    photo = Image.fromarray(BANDS.transpose(1, 2, 0)).quantize(64)
    photo.save(tmp_path / name)
    assert_array_equal(read(tmp_path / name)[1], np.array(photo.convert("RGB")).reshape(-1, 3))


def test_a_palette_on_the_ground(tmp_path):
    def written(name, colors):
        with rasterio.open(write_raster(tmp_path / name, BANDS[:1], photometric="palette"), "r+") as file:
            file.write_colormap(1, dict(enumerate(map(tuple, colors.tolist()))))
        return tmp_path / name

    ramp = np.linspace([160, 80, 0], [0, 255, 40], 256).round().astype(int)
    assert_array_equal(read(written("index.tif", ramp))[1], pixels(BANDS[:1]))
    shuffled = np.random.default_rng(0).permutation(ramp)
    path = written("photo.tif", shuffled)
    with pytest.raises(ValueError, match=r"--palette colors.*--palette indices"):
        read(path)
    assert_array_equal(read(path, imaging=Imaging(palette="colors"))[1], shuffled[BANDS[0].ravel()])
    assert_array_equal(read(path, imaging=Imaging(palette="indices"))[1], pixels(BANDS[:1]))
    assert_array_equal(read(path, tmp_path / "index.tif")[1], pixels(BANDS[[0, 0]]))


@pytest.mark.parametrize("shape", [(40, 32, 3), (2, 30, 3), (12, 12, 20), (30, 20, 9)])
def test_an_array_with_its_bands_last(tmp_path, shape):
    image = np.random.default_rng(0).random(shape)
    image[0, 1, 2] = np.inf
    np.save(tmp_path / "a.npy", image)
    assert_array_equal(read(tmp_path / "a.npy")[1], pixels(image.transpose(2, 0, 1), [1]))


@pytest.mark.parametrize(
    "shape", [(3, 40, 32), (1, 40, 32), (6, 20, 50), (20, 12, 12), (60, 50, 40), (9, 9, 9)]
)
def test_an_array_that_may_have_its_bands_first(tmp_path, shape):
    image = np.random.default_rng(0).integers(0, 99, shape)
    np.save(path := tmp_path / "a.npy", image)
    with pytest.raises(ValueError, match="--band-axis first or --band-axis last"):
        read(path)
    dataset, rows = read(path, imaging=Imaging(band_axis="first"))
    assert dataset.shape == shape[1:]
    assert_array_equal(rows, pixels(image))
    assert_array_equal(read(path, imaging=Imaging(band_axis="last"))[1], image.reshape(-1, shape[2]))
