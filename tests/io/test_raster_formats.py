"""Whatever GDAL opens as a raster is one, and a table stays a table."""

import gzip
import os
import sys

import numpy as np
import pytest
import rasterio.shutil
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from gpuclust.extras import MissingExtraError
from tests.io.helpers import GRID, read, write_numbered, write_raster
from tests.io.test_rasters import BANDS, pixels

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def converted(path, driver, bands=BANDS):
    source = write_raster(path.with_name("source.tif"), bands)
    rasterio.shutil.copy(source, path, driver=driver)
    source.unlink()
    return path


@pytest.mark.parametrize(
    ("driver", "name", "given", "count"),
    [
        ("ENVI", "a.dat", "a.dat", 3),
        ("ENVI", "a.dat", "a.hdr", 3),
        ("ENVI", "a", "a.hdr", 3),
        ("ENVI", "a.raw", "a.raw a.hdr", 3),
        ("EHdr", "a.bil", "a.hdr", 3),
        ("AAIGrid", "a.asc", "a.asc", 1),
        ("AAIGrid", "a.txt", "a.txt", 1),
        ("SAGA", "a.sdat", "a.sdat", 1),
        ("SAGA", "a.sdat", "a.sgrd", 1),
        ("RRASTER", "a.grd", "a.grd", 3),
        ("PCIDSK", "a.pix", "a.pix", 3),
        ("GTiff", "a.gtiff", "a.gtiff", 3),
        ("netCDF", "a.nc", "a.nc", 3),
        ("Zarr", "a.zarr", "a.zarr", 3),
    ],
)
def test_a_format_of_gdals(tmp_path, driver, name, given, count):
    converted(tmp_path / name, driver, BANDS[:count])
    dataset, rows = read(*(tmp_path / each for each in given.split()))
    assert_array_equal(rows, pixels(BANDS[:count]))
    with rasterio.open(write_numbered(dataset, tmp_path / "map.tif", 3)) as file:
        assert file.transform.almost_equals(GRID["transform"])


def test_a_compressed_grid(tmp_path):
    content = converted(tmp_path / "a.asc", "AAIGrid", BANDS[:1]).read_bytes()
    (tmp_path / "b.asc.gz").write_bytes(gzip.compress(content))
    assert_array_equal(read(tmp_path / "b.asc.gz")[1], pixels(BANDS[:1]))


def test_a_header_named_after_the_whole_file_among_namesakes(tmp_path):
    converted(tmp_path / "a.img", "ENVI")
    (tmp_path / "a.sta").write_bytes(bytes(5000))
    assert_array_equal(read(tmp_path / "a.hdr")[1], pixels(BANDS))
    (tmp_path / "a.hdr").rename(tmp_path / "a.img.hdr")
    assert_array_equal(read(tmp_path / "a.img.hdr")[1], pixels(BANDS))
    (tmp_path / "a.img").unlink()
    with pytest.raises(ValueError, match="is a header, and no raster"):
        read(tmp_path / "a.img.hdr")


@pytest.mark.parametrize(("driver", "name"), [("ENVI", "a.dat"), ("EHdr", "a.bil"), ("AAIGrid", "a.asc")])
def test_raw_pixels_that_are_cut_short(tmp_path, driver, name):
    path = converted(tmp_path / name, driver, BANDS[:1] | 32)  # With no control bytes, as in text.
    os.truncate(path, path.stat().st_size * 9 // 10)
    with pytest.raises(ValueError, match=f"{name} is cut short"):
        read(path)


def test_a_raster_with_a_damaged_header_is_no_table(tmp_path):
    converted(tmp_path / "a.dat", "ENVI").with_suffix(".hdr").write_text("ENVI\nsamples = 3\n")
    (tmp_path / "b.asc").write_text("ncols 2\nnrows 0\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2\n4 5\n")
    for name in ("a.dat", "b.asc"):
        with pytest.raises(ValueError, match="damaged or not a raster"):
            read(tmp_path / name)


def test_the_variables_and_pages_of_a_file_are_its_bands(tmp_path):
    dataset, rows = read(converted(tmp_path / "a b.nc", "netCDF"), columns=["Band3,Band1"])
    assert dataset.features == ["Band3", "Band1"]
    assert_array_equal(rows, pixels(BANDS[[2, 0]]))
    first, *others = map(Image.fromarray, BANDS)
    first.save(tmp_path / "a.tif", save_all=True, append_images=[*others, first.resize((8, 10))])
    assert_array_equal(read(tmp_path / "a.tif")[1], pixels(BANDS))


def test_an_array_with_no_place_is_not_taken_for_an_image(tmp_path):
    source = write_raster(tmp_path / "a.tif", BANDS[:1], crs=None, transform=None)
    rasterio.shutil.copy(source, tmp_path / "a.nc", driver="netCDF")
    with pytest.raises(ValueError, match="could be an image or rows of features"):
        read(tmp_path / "a.nc")


@pytest.mark.parametrize("name", ["a.xyz", "a.txt", "a.dat", "a.asc", "a.csv", "a"])
@pytest.mark.parametrize("beside_a_header", [False, True])
def test_a_table_on_a_grid_stays_a_table(tmp_path, name, beside_a_header):
    if beside_a_header:
        converted(tmp_path / "a.img", "ENVI", BANDS[:, :4, :4])
    table = np.array([[x + 0.5, y + 0.5, x * y] for y in range(5) for x in range(4)])
    np.savetxt(tmp_path / name, table, "%g", header="x y z", comments="")
    assert_array_equal(read(tmp_path / name)[1], table)


def test_a_table_that_begins_as_a_picture_does(tmp_path):
    (tmp_path / "a.txt").write_text("P5\t10\t12\t13\n" + "P6\t1\t2\t3\nP7\t7\t5\t3\n" * 40)
    assert read(tmp_path / "a.txt", header_row=0)[0].shape == (81,)


def test_without_rasterio_a_grid_is_no_table(tmp_path, monkeypatch):
    paths = converted(tmp_path / "a.asc", "AAIGrid", BANDS[:1]), converted(tmp_path / "b.dat", "ENVI")
    (tmp_path / "c.dat").write_text("u v\n1 7\n5 2\n")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    for path in paths:
        with pytest.raises(MissingExtraError):
            read(path)
    assert read(tmp_path / "c.dat")[1].tolist() == [[1, 7], [5, 2]]


@pytest.mark.parametrize("layout", [{"blockysize": 3}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
def test_threads_share_a_strip(tmp_path, monkeypatch, layout):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr("gpuclust.io.pixels._VALUES_PER_THREAD", 100)
    path = write_raster(tmp_path / "a.tif", BANDS, compress="deflate", nodata=7, **layout)
    assert_array_equal(read(path)[1], pixels(BANDS, np.flatnonzero((BANDS == 7).any(axis=0))))


@pytest.mark.parametrize("name", ["map.tif", "map.png"])
@pytest.mark.parametrize("crs", [CRS(), GRID["crs"]], ids=["no CRS", "CRS"])
def test_a_map_keeps_control_points_and_rpcs(tmp_path, name, crs):
    points = [GroundControlPoint(row, column, column + 0.5, -row) for row, column in [(0, 0), (0, 9), (9, 0)]]
    numbers = {
        f"{axis}_{part}": 2.0
        for axis in ("height", "lat", "long", "line", "samp")
        for part in ("off", "scale")
    }
    numbers |= {f"{axis}_{part}_coeff": [1.0] * 20 for axis in ("line", "samp") for part in ("num", "den")}
    path = write_raster(tmp_path / "a.tif", BANDS, transform=None, crs=crs, gcps=points, rpcs=RPC(**numbers))
    with rasterio.open(write_numbered(read(path)[0], tmp_path / name, 3)) as file:
        assert [point.x for point in file.gcps[0]] == [0.5, 9.5, 0.5]
        assert file.gcps[1] == (crs or None)
        assert numbers.items() <= file.rpcs.to_dict().items()
