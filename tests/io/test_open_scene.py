"""Scenes of mixed resolution, masks, areas, NetCDF, Zarr and xarray, against rasterio on whole arrays."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.features import geometry_mask
from rasterio.warp import Resampling, reproject, transform_geom

import gpuclust
from gpuclust import open_scene
from gpuclust.io import dataset
from gpuclust.io.masks import Mask
from gpuclust.io.outputs import check_outputs
from tests.io.helpers import GRID, write_raster
from tests.reference import same_partition

RNG = np.random.default_rng(0)
FINE = RNG.integers(1, 9000, (2, 60, 48), dtype=np.uint16)
COARSE = RNG.integers(1, 9000, (1, 30, 24), dtype=np.uint16)
CLASSES = RNG.integers(12, size=(1, 30, 24), dtype=np.uint8)
TRIANGLE = shapely.Polygon([(500_052, 4_999_911), (500_403, 4_999_804), (500_121, 4_999_507)])


def at(size):
    return {"transform": rasterio.Affine(size, 0, 500_000, 0, -size, 5_000_000)}


def doubled(bands):
    return bands.repeat(2, -1).repeat(2, -2)


def bands_of(scene):
    """(bands, height, width), with NaN for a pixel that is left out."""
    rows = scene.source.map(lambda block: block.rows.astype(float), np.nan)
    return rows.T.reshape(-1, *scene.shape)


@pytest.fixture(autouse=True, params=[32 << 20, 2000], ids=["whole", "in strips"])
def files(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dataset, "BLOCK_BYTES", request.param)
    write_raster("fine.tif", FINE)
    write_raster("B11.tif", COARSE, **at(20))
    write_raster("SCL.tif", CLASSES, **at(20))


@pytest.mark.parametrize("order", [1, -1])
def test_bands_are_aligned_to_the_finest(order):
    scene = open_scene(["fine.tif", "B11.tif"][::order])
    assert scene.transform == GRID["transform"]
    assert_array_equal(bands_of(scene), np.concatenate([FINE, doubled(COARSE)][::order]))


@pytest.mark.parametrize("size", [20, 30, 45, 7])
def test_a_resolution(size):
    scene = open_scene("fine.tif", resolution=size)
    assert scene.shape == (-(-600 // size), -(-480 // size))
    expected = np.zeros((2, *scene.shape), np.uint16)
    places = {"src_transform": GRID["transform"], "dst_transform": scene.transform}
    method = Resampling.average if size > 10 else Resampling.nearest
    reproject(FINE, expected, **places, src_crs=scene.crs, dst_crs=scene.crs, resampling=method)
    assert_allclose(bands_of(scene)[:, :-1, :-1], expected[:, :-1, :-1], atol=size == 45)


def test_a_missing_value_is_in_no_mean():
    found = bands_of(open_scene("fine.tif", bands=1, resolution=20, nodata=int(FINE[0, 3, 5])))
    assert_array_equal(np.isnan(found[0]), (FINE[0] == FINE[0, 3, 5]).reshape(30, 2, 24, 2).any(axis=(1, 3)))


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        ({"mask_values": "3,8-10"}, np.isin(CLASSES, [3, 8, 9, 10])),
        ({"mask_values": [0]}, CLASSES == 0),
        ({"mask_bits": [0, 3]}, CLASSES & 9 > 0),
    ],
)
def test_masks_by_values_and_bits(options, hidden):
    assert_array_equal(
        np.isnan(bands_of(open_scene("fine.tif", mask="SCL.tif", **options))[0]), doubled(hidden)[0]
    )


def test_a_mask_as_a_file_an_array_and_in_another_crs():
    hidden = np.zeros((1, 60, 48), np.uint8)
    hidden[:, 10:30, 5:40] = 7
    array = rioxarray.open_rasterio(write_raster("cloud.tif", hidden, nodata=0))
    array.rio.reproject("EPSG:4326", shape=(900, 900)).rio.to_raster("degrees.tif")
    for mask in "cloud.tif", array, hidden[0] > 0, "degrees.tif":
        assert_array_equal(np.isnan(bands_of(open_scene("fine.tif", mask=mask))[0]), hidden[0] > 0)


def test_beyond_a_mask_nothing_is_hidden():
    scene = open_scene(
        "fine.tif", mask=write_raster("part.tif", np.zeros((1, 20, 48), np.uint8)), mask_values=0
    )
    assert np.isnan(bands_of(scene)[0]).any(axis=1).tolist() == [True] * 20 + [False] * 40
    assert "covers only a part" in scene.notes[-1]


def write_shapes(name, geometries, crs="EPSG:32633", **options):
    moved = [shapely.geometry.shape(transform_geom(GRID["crs"], crs, each)) for each in geometries]
    pyogrio.raw.write(
        name, shapely.to_wkb(moved), [], [], crs=crs, geometry_type=moved[0].geom_type, **options
    )
    return name


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", "EPSG:4326"), ("a.gpkg", "EPSG:3857"), ("a.shp", "EPSG:32633")]
)
def test_an_area(name, crs):
    scene = open_scene(["fine.tif", "B11.tif"], aoi=write_shapes(name, [TRIANGLE], crs))
    assert (scene.shape, scene.transform.c, scene.transform.f) == ((42, 36), 500_050, 4_999_920)
    outside = geometry_mask([TRIANGLE], (60, 48), GRID["transform"])
    expected = np.where(outside, np.nan, np.concatenate([FINE, doubled(COARSE)]))
    assert_array_equal(bands_of(scene), expected[:, 8:50, 5:41])


def test_an_area_as_geojson_a_geometry_a_layer_and_the_world():
    expected = bands_of(open_scene("fine.tif", aoi=TRIANGLE))
    write_shapes("two.gpkg", [TRIANGLE.buffer(99)], layer="other")
    write_shapes("two.gpkg", [TRIANGLE], layer="farm", append=True)
    for aoi in transform_geom(GRID["crs"], "EPSG:4326", TRIANGLE), "two.gpkg:farm":
        assert_array_equal(bands_of(open_scene("fine.tif", aoi=aoi)), expected)
    with pytest.raises(ValueError, match="has the layers other, farm"):
        open_scene("fine.tif", aoi="two.gpkg")
    world = json.loads(shapely.to_geojson(shapely.box(-180, -90, 180, 90)))
    assert_array_equal(bands_of(open_scene("fine.tif", aoi=world)), FINE)


def test_a_band_of_the_asked_resolution_keeps_its_grid():
    write_raster("pan.tif", FINE[:1, 1:, 1:], transform=rasterio.Affine(10, 0, 500_005, 0, -10, 4_999_995))
    scene = open_scene(["pan.tif", "B11.tif"], resolution=20)
    assert scene.transform == at(20)["transform"]
    assert_array_equal(bands_of(scene)[1, 1:-1, 1:-1], COARSE[0, 1:-1, 1:-1])


def test_a_pan_band_whose_centres_lie_on_edges_leaves_no_seams():
    place = rasterio.Affine(28.49999999927454, 0, 288776.25, 0, -28.49999999927454, 9120760.75)
    write_raster("wide.tif", COARSE, transform=place)
    write_raster("pan.tif", FINE[:1, 1:, 1:], transform=place @ rasterio.Affine(0.5, 0, 0.25, 0, 0.5, 0.25))
    assert_array_equal(bands_of(open_scene(["wide.tif", "pan.tif"]))[0], doubled(COARSE)[0, 1:, 1:])


def as_geojson(geometry):
    return json.loads(shapely.to_geojson(geometry))


def in_degrees(left):
    return {"crs": "EPSG:4326", "transform": rasterio.Affine(7.5, 0, left, 0, -3, 90)}


def test_longitudes_from_0_meet_those_from_minus_180():
    write_raster("east.tif", FINE, **in_degrees(0))
    land = (FINE[:1] % 2).astype(np.uint8)
    scene = open_scene("east.tif", mask=write_raster("land.tif", land, **in_degrees(-180)))
    assert_array_equal(np.isnan(bands_of(scene)[0]), np.roll(land[0], 24, axis=1))
    assert "only a part" not in scene.notes[-1]
    found = bands_of(open_scene("east.tif", aoi=as_geojson(shapely.box(-15, 0, 22.5, 30))))
    assert np.flatnonzero(np.isfinite(found[0]).all(axis=0)).tolist() == [0, 1, 2, 46, 47]


def test_a_scene_and_a_mask_or_an_area_that_its_crs_cannot_hold():
    write_raster("world.tif", np.zeros((1, 60, 48), np.uint8), **in_degrees(-180))
    assert_array_equal(bands_of(open_scene("fine.tif", mask="world.tif")), FINE)
    assert "only a part" in open_scene("world.tif", mask="B11.tif").notes[-1]
    across = {"crs": "EPSG:32660", "transform": rasterio.Affine(2000, 0, 690_000, 0, -2000, 5_000_000)}
    world = as_geojson(shapely.box(-180, -90, 180, 90))
    assert_array_equal(bands_of(open_scene(write_raster("line.tif", FINE, **across), aoi=world)), FINE)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "crs"), [("a.shp", None), ("a.gpkg", 'LOCAL_CS["?",UNIT["metre",1]]')])
def test_an_area_with_no_crs_and_with_heights_holes_and_overlaps(name, crs):
    parts = [TRIANGLE - TRIANGLE.centroid.buffer(20), shapely.box(500_000, 4_999_800, 500_200, 4_999_950)]
    stored = shapely.to_wkb([shapely.force_3d(shapely.MultiPolygon(parts), 7), None])
    pyogrio.raw.write(name, stored, [], [], crs=crs, geometry_type="MultiPolygon Z")
    inside = ~geometry_mask(parts, (60, 48), GRID["transform"])
    assert np.nansum(bands_of(open_scene("fine.tif", aoi=name))[0]) == FINE[0, inside].sum()


def test_a_fine_mask_is_read_in_blocks(monkeypatch):
    hidden = FINE[:1] % 2
    write_raster("drone.tif", hidden.repeat(9, 1).repeat(9, 2), **at(10 / 9))
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 200_000)
    sizes, read = [], Mask._read
    monkeypatch.setattr(Mask, "_read", lambda *given: sizes.append(read(*given).size) or read(*given))
    assert_array_equal(np.isnan(bands_of(open_scene("fine.tif", mask="drone.tif"))[0]), hidden[0])
    assert max(sizes) < 40_000


@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_refusals():
    write_raster("far.tif", CLASSES, transform=rasterio.Affine(20, 0, 600_000, 0, -20, 5_000_000))
    for options, message in [
        ({"mask": "far.tif"}, "misses fine.tif"),
        ({"mask": "SCL.tif"}, "--mask-values 0,1,3,8-10"),
        ({"mask": "fine.tif"}, "one band"),
        ({"mask": "SCL.tif", "mask_bits": 8}, "no bit 8"),
        ({"mask_values": 3}, "no mask"),
        ({"mask": np.zeros((3, 3))}, "not on the grid"),
        ({"aoi": shapely.box(0, 0, 9, 9)}, "misses fine.tif"),
        ({"aoi": shapely.box(500_001, 4_999_901, 500_002, 4_999_902)}, "centre of no pixel"),
        ({"aoi": TRIANGLE.centroid}, "has none"),
        ({"aoi": json.loads(shapely.to_geojson(TRIANGLE))}, "marked as in degrees"),
        ({"resolution": 0.0001}, "units of the scene's CRS"),
        ({"resolution": 0}, "above 0"),
        ({"resolution": (20, 20)}, "one size"),
        ({"aoi": {"type": "Polygon", "coordinates": [[[15, 45], [16, 45], [16, 46]]]}}, "broken shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            open_scene("fine.tif", **options)
    with pytest.raises(ValueError, match="do not overlap"):
        open_scene(["fine.tif", "far.tif"])
    with pytest.raises(ValueError, match="values is left by B11"):
        gpuclust.KMeans().fit(open_scene("fine.tif", mask="B11.tif"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize("name", ["a.nc", "v2.zarr", "v3.zarr"])
def test_the_variables_of_a_store_are_bands(name, flip):
    array = rioxarray.open_rasterio("fine.tif").isel(y=slice(None, None, flip)) / 4
    array[0, 0 if flip == 1 else -1, 0] = np.nan
    store = array.assign_coords(band=["nir", "red"]).to_dataset("band")
    store["time_bnds"] = ("time", "ends"), [[0.0, 1.0], [1.0, 2.0]]
    packed = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1, "grid_mapping": "spatial_ref"}
    for variable in "nir", "red":
        store[variable].encoding = dict(packed)
    store.to_netcdf(name) if name == "a.nc" else store.to_zarr(name, zarr_format=int(name[1]))
    scene, expected = open_scene(name), FINE / 4
    expected[:, 0, 0] = np.nan
    assert (scene.bands, scene.crs, scene.transform) == (["nir", "red"], *GRID.values())
    assert_array_equal(bands_of(scene), expected)


@pytest.mark.parametrize(
    "change", [lambda a: a, lambda a: a.chunk({"y": 7}), lambda a: a.transpose("x", "band", "y")]
)
def test_a_data_array_goes_in_and_comes_out(change):
    array = rioxarray.open_rasterio(write_raster("holed.tif", FINE, nodata=int(FINE[0, 0, 0])))
    scene = open_scene(change(array))
    assert_array_equal(bands_of(scene), bands_of(open_scene("holed.tif")))
    labels = gpuclust.KMeans(3, random_state=0).fit_predict(pickle.loads(pickle.dumps(scene)))
    classes = scene.to_xarray(labels)
    xr.align(classes, array, join="exact")
    scene.write(labels, "classes.tif")
    with rasterio.open("classes.tif") as file:
        assert (
            (file.crs, file.transform) == (classes.rio.crs, classes.rio.transform()) == tuple(GRID.values())
        )
        assert_array_equal(file.read(1), labels.reshape(60, 48) + 1)
        assert_array_equal(file.read(1), classes)


def climate():
    degrees = {"lat": 59.0 - np.arange(60), "lon": np.arange(48.0)}
    months = "time", [0, 1], {"units": "months since 2000-01-01"}
    return xr.Dataset({"rain": (("time", "lat", "lon"), FINE)}, degrees | {"time": months})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("order", ["time lat lon", "time lon lat", "lat lon time"])
@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_a_store_in_any_order_of_its_dimensions(name, order):
    store = climate().transpose(*order.split())
    store.to_netcdf(name) if name == "a.nc" else store.to_zarr(name)
    scene = open_scene(name)
    assert (scene.crs.is_geographic, scene.transform) == (True, rasterio.Affine(1, 0, -0.5, 0, -1, 59.5))
    assert_array_equal(bands_of(scene), FINE)
    assert_array_equal(bands_of(open_scene(name, bands=[2, 1])), FINE[::-1])


@pytest.mark.filterwarnings("ignore")
def test_a_store_with_its_bands_last_takes_little_memory():
    climate().isel(time=[0, 1] * 50).transpose("lat", "lon", "time").to_zarr("a.zarr")
    [layer] = open_scene("a.zarr")._raster.layers
    tracemalloc.start()
    values = layer.read(list(range(1, 101)), ((0, 60), (0, 48)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * values.nbytes


@pytest.mark.parametrize("count", [1, 2])
def test_zarr_as_gdal_writes_it(count):
    rasterio.shutil.copy(write_raster("a.tif", FINE[:count]), "a.zarr", driver="Zarr")
    scene = open_scene("a.zarr")
    assert (scene.crs, scene.transform) == tuple(GRID.values())


def test_steps_that_drift_make_no_raster():
    with pytest.raises(ValueError, match="uneven steps"):
        open_scene(climate().assign_coords(lat=np.cumsum(np.linspace(1, 1.4, 60))))


def test_the_tags_of_an_array():
    tags = {"_Unsigned": "true", "_FillValue": np.int8(-1), "missing_value": np.int8(7)}
    array = xr.DataArray(np.array([[-1, 5], [-100, 7]], np.int8), attrs=tags)
    assert_array_equal(bands_of(open_scene(array)), [[[np.nan, 5], [156, np.nan]]])
    with rasterio.open("fine.tif", "r+") as file:
        file.scales, file.descriptions = (2, 3), ("red", "nir")
    scene = open_scene(rioxarray.open_rasterio("fine.tif").sel(band=[2, 1]))
    assert scene.bands == ["nir", "red"]
    assert_array_equal(bands_of(scene), [3 * FINE[1], 2 * FINE[0]])
    assert_array_equal(bands_of(open_scene(rioxarray.open_rasterio("fine.tif")[1]))[0], 3 * FINE[1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_a_variable_of_the_scene_masks_and_no_output_replaces_a_part(name):
    store = rioxarray.open_rasterio("fine.tif").assign_coords(band=["nir", "red"]).to_dataset("band")
    store["flags"] = store["red"] % 2
    store.to_netcdf(name) if name == "a.nc" else store.to_zarr(name)
    scene = open_scene(name, mask=f"{name}:flags")
    assert_array_equal(bands_of(scene), np.where(FINE[1] % 2, np.nan, FINE))
    with pytest.raises(ValueError, match="input"):
        check_outputs([Path(name if name == "a.nc" else "a.zarr/zarr.json")], [Path(name)])


def test_a_map_does_not_replace_the_file_of_an_array():
    scene = open_scene(rioxarray.open_rasterio("fine.tif"))
    with pytest.raises(ValueError, match="is an input"):
        scene.write(np.zeros(scene.shape, int), "fine.tif")


def test_codes_are_no_features_but_a_band_that_masks_is():
    scene = open_scene(["fine.tif", "B11.tif", "SCL.tif"], mask="B11.tif", mask_values=0)
    assert scene.bands == ["fine band 1", "fine band 2", "B11"]
    assert "layer of quality): SCL" in scene.notes[0]


@pytest.mark.parametrize(("nodata", "count"), [(None, 1), (0, 0)])
def test_an_untagged_collar_is_noted(nodata, count):
    scene = open_scene(write_raster("edge.tif", FINE * (np.arange(48) >= 12)), nodata=nodata)
    bands_of(scene)
    assert sum("About 25% of the pixels" in note for note in scene.notes) == count


def test_only_a_model_of_the_scene_is_numbered():
    for model in gpuclust.KMeans(), gpuclust.KMeans(2).fit(FINE[:, 0].T):
        with pytest.raises(ValueError, match="fitted to the scene"):
            open_scene("fine.tif").dark_to_bright(model)


def test_a_sentinel_2_product():
    folder = Path("S2.SAFE/GRANULE/L1C_T33UUP/IMG_DATA")
    folder.mkdir(parents=True)
    sizes = {"B02": 10, "B03": 10, "B04": 10, "B11": 20}
    for name, values in zip(sizes, [FINE[:1], FINE[1:], FINE[:1] // 100, COARSE], strict=True):
        lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
        write_raster(folder / f"T33UUP_{name}.jp2", values, **at(sizes[name]), **lossless)
    images = "".join(f"<IMAGE_FILE>GRANULE/L1C_T33UUP/IMG_DATA/T33UUP_{name}</IMAGE_FILE>" for name in sizes)
    Path("S2.SAFE/MTD_MSIL1C.xml").write_text(
        '<n1:Level-1C_User_Product xmlns:n1="User_Product_Level-1C.xsd"><n1:General_Info><Product_Info>'
        "<Query_Options><PRODUCT_FORMAT>SAFE_COMPACT</PRODUCT_FORMAT></Query_Options>"
        f"<Product_Organisation><Granule_List><Granule>{images}</Granule></Granule_List>"
        "</Product_Organisation></Product_Info></n1:General_Info></n1:Level-1C_User_Product>\n"
    )
    grids = "".join(
        f'<Size resolution="{size}"><NROWS>{600 // size}</NROWS><NCOLS>{480 // size}</NCOLS></Size>'
        f'<Geoposition resolution="{size}"><ULX>500000</ULX><ULY>5000000</ULY></Geoposition>'
        for size in (10, 20, 60)
    )
    (folder.parent / "MTD_TL.xml").write_text(
        "<Level-1C_Tile_ID><Geometric_Info><Tile_Geocoding><HORIZONTAL_CS_CODE>EPSG:32633"
        f"</HORIZONTAL_CS_CODE>{grids}</Tile_Geocoding></Geometric_Info></Level-1C_Tile_ID>"
    )
    for path in "S2.SAFE/MTD_MSIL1C.xml", "S2.SAFE":
        scene = open_scene(path, bands=["B2", "B11"])
        assert_array_equal(bands_of(scene), [FINE[0], doubled(COARSE)[0]])
    assert_array_equal(np.isnan(bands_of(open_scene("S2.SAFE", bands="B4"))), FINE[:1] < 100)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [name for name in gpuclust.__all__ if hasattr(getattr(gpuclust, name), "fit")]
)
def test_a_scene_is_x_for_every_estimator(name):
    values = (CLASSES[:, :12, :12] // 4 * 50 + FINE[:, :12, :12] % 7).astype(np.uint8)
    scene = open_scene(write_raster("small.tif", values, nodata=int(values[0, 0, 0])))
    rows = np.ma.mask_rows(np.ma.masked_equal(values.reshape(2, -1).T, values[0, 0, 0]))
    model = getattr(gpuclust, name)()
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    expected = model.fit_predict(rows)
    assert_array_equal(model.fit_predict(scene), expected)
    if hasattr(model, "labels_") and name not in ("SOM", "CLIQUE"):
        labels = scene.dark_to_bright(model).labels_
        brightness = [rows[labels == label].mean() for label in range(model.n_clusters_)]
        assert np.diff(brightness).min(initial=0) > -0.5
        assert same_partition(labels, expected) or hasattr(model, "cluster_centers_")
        if hasattr(model, "predict") and name not in ("Leader", "ROCK"):
            assert_array_equal(model.predict(scene), labels)


def test_a_model_knows_the_bands_of_its_scene():
    paths = [write_raster(f"B0{number}.tif", FINE[number, None]) for number in range(2)]
    model = gpuclust.KMeans(2).fit(open_scene(paths))
    gpuclust.save(model, "model.npz")
    for each in model, gpuclust.load("model.npz"):
        assert_array_equal(each.predict(open_scene(paths)), model.labels_)
        with pytest.raises(ValueError, match="same bands in the same order"):
            each.predict(open_scene(paths[::-1]))
    with pytest.raises(ValueError, match="is an input"):
        open_scene(paths).write(model.labels_, paths[0])
