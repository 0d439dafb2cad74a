"""From bands to an assessed map: numbering, reports, --pca, relabel, smooth and compare."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import rioxarray
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.features import sieve
from rasterio.warp import transform, transform_geom
from scipy import ndimage
from sklearn import decomposition, metrics

import gpuclust
from gpuclust.io import dataset
from tests.io.helpers import GRID, write_raster
from tests.reference import same_partition

RNG = np.random.default_rng(0)
COVER = (np.arange(40)[:, None] // 14 + np.arange(30) // 16) % 3
BANDS = (np.array([900, 200, 500])[COVER] * [[[1]], [[1.3]], [[0.7]]] + RNG.normal(0, 9, (3, 40, 30))).astype(
    np.uint16
)
NOISY = np.where(RNG.random((1, 40, 30)) < 0.5, RNG.integers(5, size=(1, 40, 30)), COVER + 1).astype(np.uint8)


def read(name):
    with rasterio.open(name) as file:
        return file.read(1)


@pytest.fixture(autouse=True)
def files(run, monkeypatch):
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 1500)
    write_raster("scene.tif", BANDS)
    write_raster("noisy.tif", NOISY, nodata=0)
    write_raster("truth.tif", (COVER + 1).astype(np.uint8)[None])


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"{name} -k 3"
            for name in ("isodata", "pam", "birch", "cure", "agglomerative", "mixture", "fuzzy")
        ),
        *(f"kmeans -k 3 --seed {seed}" for seed in range(3)),
        "kmeans -k 3 --scale zscore --pca 2 --classify likelihood",
        "mixture -k 3 --covariance tied",
        "diana -k 3 --sample 200",
        "hdbscan",
    ],
)
def test_classes_count_from_dark_to_bright_and_a_model_keeps_them(run, command):
    run(f"{command} scene.tif -o classes.tif --save model.npz")
    assert_array_equal(read("classes.tif"), np.array([3, 1, 2])[COVER])
    run("predict model.npz scene.tif -o again.tif")
    assert_array_equal(read("again.tif"), read("classes.tif"))


def test_a_map_is_cloud_optimised_and_tells_how_it_was_made(run):
    write_raster("large.tif", BANDS.repeat(20, 1))
    run(f"kmeans {Path('large.tif').absolute()} -k 3 -o{Path('classes.tif').absolute()}")
    with rasterio.open("classes.tif") as file:
        assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.overviews(1)) == ("COG", [2, 4])
        assert file.tags()["COMMAND"] == "gpuclust kmeans large.tif -k 3 -o classes.tif"
        assert file.tags()["TIFFTAG_SOFTWARE"] == f"gpuclust {gpuclust.__version__}"


def test_a_mask_is_no_band_and_no_output(run):
    write_raster("cloud.tif", (COVER == 0).astype(np.uint8)[None])
    summary = run.json("kmeans scene.tif cloud.tif --mask cloud.tif -k 2")
    assert (len(summary["features"]), summary["n_left_out"]) == (3, np.count_nonzero(COVER == 0))
    assert "is an input" in run.refusal("kmeans scene.tif --mask cloud.tif -o cloud.tif")


def test_principal_components_leave_a_wild_pixel_out_and_centres_are_in_bands(run):
    wild = BANDS.copy()
    wild[1, 0, 0] = 65535
    write_raster("wild.tif", wild)
    summary = run.json("isodata wild.tif -k 3 --pca 2 -o classes.tif --save model.npz --plot map.png")
    assert same_partition(read("classes.tif").ravel()[1:], COVER.ravel()[1:])
    assert_allclose(summary["centers"][0], BANDS[:, COVER == 1].mean(axis=1))
    expected = decomposition.PCA(2).fit(BANDS.reshape(3, -1).T[1:])
    assert_allclose(gpuclust.load("model.npz")["pca"].components_, expected.components_, atol=1e-9)
    assert "more than the 3 features" in run.refusal("kmeans scene.tif --pca 4")


def test_a_preview_takes_true_colours_from_wavelengths(run):
    with rasterio.open(write_raster("cube.tif", np.concatenate([BANDS, BANDS])), "r+") as file:
        for number, wavelength in enumerate([0.40, 0.47, 0.55, 0.60, 0.65, 0.86], 1):
            file.update_tags(number, wavelength=wavelength)
    run("kmeans cube.tif -k 3 --pca 2 --plot map.svg")
    assert "Scene: band 5, band 3, band 2" in Path("map.svg").read_text("utf-8")


def test_reports(run):
    run("kmeans scene.tif -k 5 -o classes.tif --report fit.json")
    labels, rows = read("classes.tif").ravel(), BANDS.reshape(3, -1).T
    apart = gpuclust.Signatures.from_labels(rows, labels).separability()
    for content in (
        json.loads(Path("fit.json").read_text("utf-8")),
        run.json("report classes.tif scene.tif -o map.csv"),
    ):
        for each in content["classes"]:
            own = rows[labels == each["class"]]
            assert (each["pixels"], each["area_km2"]) == (len(own), pytest.approx(len(own) * 1e-4))
            assert_allclose(
                [list(each["mean"].values()), list(each["std"].values())], [own.mean(0), own.std(0)]
            )
        distances = [pair["distance"] for pair in content["least_separable"]]
        assert_allclose(distances, np.sort(apart[np.triu_indices(5, 1)]))
    assert pd.read_csv("map.csv")["band 2 std"][0] == pytest.approx(rows[labels == 1, 1].std())


@pytest.mark.parametrize(
    ("crs", "place", "total"),
    [
        ("EPSG:4326", rasterio.Affine(1, 0, 0, 0, -1, 80), 7_334_700),
        ("EPSG:3857", rasterio.Affine(10, 0, 0, 0, -10, 8_399_738), 0.0301),
        ("EPSG:3413", rasterio.Affine(2e5, 0, -3e6, 0, -2e5, 4e6), 46_081_000),
        ("ESRI:54009", rasterio.Affine(1e6, 0, -15e6, 0, -4e5, 8e6), 4.8e8),
    ],
)
def test_areas_are_those_on_the_ground(run, crs, place, total):
    write_raster("placed.tif", BANDS, crs=crs, transform=place)
    assert sum(run.json("kmeans placed.tif -k 3")["areas_km2"]) == pytest.approx(total, rel=0.005)


@pytest.mark.parametrize(
    ("legend", "numbers", "names"),
    [
        ("class,name\n1,a\n2,b\n4,=c\n", [1, 2, 3, 4], ["a", "b", None, "=c"]),
        ("Class;Name;Colour\n4;Água;0 0 255\n2;b;red\n1;água;\n", [1, 2, 3, 1], ["Água", "b", None]),
        ('from,to\n"1,2",40\n3,0\n', [40, 40, 0, 4], [None, None]),
        ("class,name\n0,no data\n2,b\n", [1, 2, 3, 4], [None, "b", None, None]),
        ("id,class\n1,a\n2 - 4,b\n", [1, 2, 2, 2], ["a", "b"]),
        ("cluster,class\n1,7\n", [7, 2, 3, 4], [None] * 4),
        ("\ufeffsep=;\ncode;name;color\n1;a;#00f\n", [1, 2, 3, 4], ["a", None, None, None]),
        ("Land cover,\n,\nclass,name\n1-4,a\n", [1, 1, 1, 1], ["a"]),
    ],
)
def test_relabel(run, legend, numbers, names):
    Path("legend.csv").write_text(legend, encoding="utf-8")
    assert run.json("relabel noisy.tif legend.csv -o cover.tif --plot cover.png")["names"] == names
    assert_array_equal(read("cover.tif"), np.array([0, *numbers])[NOISY[0]])
    assert run.json("smooth cover.tif -o clean.png")["names"] == names
    assert run.json("smooth clean.png -o cleaner.tif")["names"] == names


@pytest.mark.parametrize(("titles", "color"), [("color", "#010203"), ("R,G,B", "1,2,3")])
def test_gdal_finds_the_names_and_colours(run, titles, color):
    Path("legend.csv").write_text(f"class,name,{titles},tint\n1,R&D <1>,{color},red\n")
    assert "not used: tint" in run("relabel noisy.tif legend.csv -o cover.tif").out
    with rasterio.open("cover.tif") as file:
        assert file.colormap(1)[1] == (1, 2, 3, 255)
        rasterio.shutil.copy(file, "cover.vrt", driver="VRT")
    assert "<Category>R&amp;D &lt;1&gt;</Category>" in Path("cover.vrt").read_text("utf-8")


@pytest.mark.parametrize(
    ("legend", "cause"),
    [
        ("a,b\n1,2\n", "has the columns class"),
        ("class,name\n1,a\n1,b\n", "class 1 twice"),
        ("class,name\n9,a\n", "lists none"),
        ("class,color\n1,mud\n", "row 2"),
        ("class,new\n1,2\n", "its own is taken"),
        ("class,new,name\n1,9,a\n2,9,b\n", "several names"),
        ("class,name\n03-May,a\n", "are a date"),
    ],
)
def test_faults_of_a_legend(run, legend, cause):
    Path("legend.csv").write_text(legend)
    assert cause in run.refusal("relabel noisy.tif legend.csv -o cover.tif")


def majority(classes, size):
    codes = np.arange(classes.max() + 1)
    window = np.ones((size, size))
    votes = np.array([ndimage.correlate(1.0 * (classes == code), window, mode="constant") for code in codes])
    votes += 0.5 * (classes == codes[:, None, None])
    return np.where(classes > 0, votes[1:].argmax(axis=0) + 1, 0)


@pytest.mark.parametrize("n_classes", [4, 300])
@pytest.mark.parametrize("size", [3, 15])
def test_smoothing_has_no_seams(run, size, n_classes):
    classes = np.where(NOISY == 4, np.random.default_rng(1).integers(n_classes, size=NOISY.shape), NOISY)
    write_raster("map.tif", classes.astype(np.uint16), nodata=0)
    run(f"smooth map.tif --majority {size} -o smooth.tif")
    assert_array_equal(read("smooth.tif"), majority(classes[0], size))
    run(f"smooth map.tif --majority {size} --sieve 30 -o both.tif")
    assert_array_equal(read("both.tif"), sieve(read("smooth.tif"), 30, mask=classes[0] > 0))
    run("smooth map.tif --sieve 6 --diagonals -o sieved.tif")
    assert_array_equal(read("sieved.tif"), sieve(read("map.tif"), 6, mask=classes[0] > 0, connectivity=8))


def test_0_stays_a_class_where_it_is_one(run):
    write_raster("map.tif", NOISY.astype(np.float32))
    run("smooth map.tif -o smooth.tif")
    assert_array_equal(read("smooth.tif"), majority(NOISY[0] + 1, 3) - 1)
    with rasterio.open("smooth.tif") as file:
        assert file.nodata == 255


def test_relabel_keeps_a_class_0(run):
    write_raster("map.tif", NOISY)
    Path("legend.csv").write_text("class,name\n0,water\n1,sand\n")
    assert run.json("relabel map.tif legend.csv -o cover.tif")["names"][:2] == ["water", "sand"]
    assert_array_equal(read("cover.tif"), NOISY[0])


def test_nodata_that_is_not_tagged_or_only_roughly(run):
    write_raster("map.tif", np.where(NOISY, NOISY, np.int16(-9999)))
    assert "--nodata=-9999" in run("smooth map.tif -o a.tif").out
    assert "--nodata=-9999" in run("compare truth.tif map.tif").out
    assert run.json("compare truth.tif map.tif --nodata=-9999,3-4")["classes"] == [1, 2]
    assert "has no class 9" in run("compare truth.tif noisy.tif --nodata 9").out
    write_raster("float.tif", np.where(NOISY, NOISY, np.finfo(np.float32).min), nodata=-3.40282e38)
    for given in "map.tif --nodata=-9999", "float.tif":
        assert not run.json(f"smooth {given} -o a.tif")["notes"]
        assert_array_equal(read("a.tif"), majority(NOISY[0], 3))


@pytest.mark.filterwarnings("ignore")
def test_maps_of_envi_and_xarray(run):
    write_raster("map.img", NOISY, driver="ENVI")
    with Path("map.hdr").open("a") as header:
        header.write("class names = {Unclassified,\n a, b, c, d}\n")
    Path("map.img.aux.xml").unlink(missing_ok=True)
    assert run.json("smooth map.hdr --nodata 0 -o a.tif")["names"] == ["a", "b", "c", "d"]
    part = rioxarray.open_rasterio("truth.tif")[0, 5:, 9:].to_dataset(name="cover")
    part.to_netcdf("part.nc")
    part.to_zarr("part.zarr")
    for name in "part.nc", "part.zarr":
        found = run.json(f"compare truth.tif {name} --match none")
        assert (found["n"], found["accuracy"]) == (35 * 21, 1)


def test_only_the_part_of_a_reference_under_the_map_is_read(run):
    wide = np.pad(COVER + 1.0, 100)
    wide[0, 0] = 0.5  # No class map holds this.
    write_raster(
        "wide.tif", wide[None], transform=GRID["transform"] @ rasterio.Affine.translation(-100, -100)
    )
    assert run.json("compare truth.tif wide.tif --match none")["accuracy"] == 1


def test_references_with_other_codes_or_names(run):
    Path("a.csv").write_text("class,name\n1,water\n2,forest\n3,built\n")
    Path("b.csv").write_text("class,name\n1,Water\n2,trees\n3,built\n")
    run("relabel truth.tif a.csv -o a.tif")
    run("relabel truth.tif b.csv -o b.tif")
    assert "labels have forest, and only the reference has trees" in run("compare a.tif b.tif").out
    write_raster("codes.tif", np.array([1, 20, 30], np.uint8)[COVER[None]])
    assert run.json("compare a.tif codes.tif")["accuracy"] == 1
    write_raster("more.tif", np.where(NOISY == 0, 90, read("codes.tif")))
    assert run.json("compare more.tif codes.tif")["accuracy"] == pytest.approx(np.mean(NOISY > 0))


def test_compare_with_a_raster(run):
    found = run.json("compare noisy.tif truth.tif --match none -o confusion.csv --plot confusion.png")
    truth, labels = COVER[NOISY[0] > 0] + 1, NOISY[NOISY > 0]
    assert found["confusion"] == metrics.confusion_matrix(truth, labels).tolist()
    assert found["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, labels))
    assert found["ari"] == pytest.approx(metrics.adjusted_rand_score(truth, labels))
    assert found["n_left_out"] == np.count_nonzero(NOISY == 0)
    coarse = np.array([30, 10, 20], np.uint8)[COVER[None, ::2, ::2]]
    write_raster("coarse.tif", coarse, transform=GRID["transform"] @ rasterio.Affine.scale(2))
    found = run.json("compare truth.tif coarse.tif")
    assert (found["accuracy"], found["matches"]) == (1, [[1, 30], [2, 10], [3, 20]])
    assert run.json("compare truth.tif coarse.tif --nodata 30")["classes"] == [10, 20]


def test_compare_with_points_and_polygons(run):
    lines, columns = np.mgrid[3:40:5, 2:30:4].reshape(2, -1)
    xs, ys = GRID["transform"] @ (columns + 0.5, lines + 0.5)
    longitudes, latitudes = transform(GRID["crs"], "EPSG:4326", xs, ys)
    names = np.array(["sand", "water", "wood"])[COVER[lines, columns]]
    pd.DataFrame({"id": range(len(xs)), "lat": latitudes, "lon": longitudes, "class": names}).to_csv(
        "points.csv"
    )
    found = run.json("compare truth.tif points.csv")
    assert (found["n"], found["accuracy"], found["unit"]) == (len(xs), 1, "point")

    def box(left, name):
        ring = [
            [500_000 + left + x, 5_000_000 - y] for x, y in ((0, 0), (100, 0), (100, 50), (0, 50), (0, 0))
        ]
        geometry = transform_geom(GRID["crs"], "EPSG:4326", {"type": "Polygon", "coordinates": [ring]})
        return {"type": "Feature", "geometry": geometry, "properties": {"kind": name, "by": "a rule"}}

    features = [box(0, "sand"), box(80, "Wood"), box(200, "wood")]
    Path("fields.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert "--field" in run.refusal("compare truth.tif fields.geojson")
    found = run.json("compare truth.tif fields.geojson --field kind")
    assert (found["classes"], found["confusion"]) == (["Wood", "sand"], [[60, 30], [0, 40]])


def test_names_are_not_matched_anew(run):
    Path("a.csv").write_text("class,name\n1,sand\n2,water\n3,wood\n")
    Path("b.csv").write_text("class,name\n1,Water\n2,Sand\n3,Wood\n")
    run("relabel truth.tif a.csv -o a.tif")
    run("relabel truth.tif b.csv -o b.tif")
    assert run.json("compare a.tif b.tif")["accuracy"] == pytest.approx(np.mean(COVER == 2))
    assert run.json("compare a.tif truth.tif")["classes"] == ["sand", "water", "wood"]


def test_compare_two_columns(run):
    Path("table.csv").write_text("cluster,species\n1,oak\n1,oak\n0,oak\n0,elm\n-1,elm\n,elm\n0,\n")
    found = run.json("compare table.csv --columns cluster,species")
    assert (found["confusion"], found["n_left_out"]) == ([[1, 0], [1, 2]], 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("smooth noisy.tif --majority 4 -o a.tif", "odd"),
        ("smooth noisy.tif --diagonals -o a.tif", "needs --sieve"),
        ("compare noisy.tif truth.tif --field a", "is a raster"),
        ("smooth scene.tif -o a.tif", "one band"),
        ("smooth noisy.tif -o noisy.tif", "is an input"),
        ("compare noisy.tif", "a map and its reference"),
        ("kmeans scene.tif --report a.pdf", "a report"),
    ],
)
def test_refusals(run, line, cause):
    assert cause in run.refusal(line)
