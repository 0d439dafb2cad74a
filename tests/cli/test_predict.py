"""What --save stores, and how predict reads new data by it."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from tests.cli.test_scenes import OLINDA, classes
from tests.io.helpers import write_raster
from tests.io.test_raster_values import write_scaled

with rasterio.open(OLINDA) as file:
    BANDS = file.read()[:5, ::8, ::8]
FIT = "-k 4 --backend portable -o fitted.tif --save model.npz"
RELEASED = Path(__file__).parents[1] / "io" / "released" / "version_1"


def predicted(run, inputs, model="model.npz"):
    run(f"predict {model} {inputs} -o predicted.tif --backend portable")
    return classes("predicted.tif")


def refusal(run, inputs, model="model.npz"):
    return run.refusal(f"predict {model} {inputs} --backend portable")


def band_files(pattern, names):
    for band, name in enumerate(names.split()):
        write_raster(pattern.format(name), BANDS[band : band + 1])
    return [pattern.format(name) for name in names.split()]


def test_the_same_reflectances_stored_another_way(run):
    stored = BANDS.astype(np.uint16) * 20
    write_scaled("old.tif", stored, [1e-4] * 5, [0] * 5)
    write_scaled("new.tif", stored + 1000, [1e-4] * 5, [-0.1] * 5)
    write_raster("floats.tif", stored * 1e-4)
    write_raster("untagged.tif", stored)
    run(f"kmeans old.tif {FIT}")
    for name in ("new.tif", "floats.tif"):
        assert_array_equal(predicted(run, name), classes("fitted.tif"))
    assert "is not like the model's data" in refusal(run, "untagged.tif")
    run(f"kmeans old.tif --values stored {FIT}")
    for name in ("old.tif", "untagged.tif"):
        assert_array_equal(predicted(run, name), classes("fitted.tif"))


def test_marks_of_missing_values_are_remembered(run):
    bands = BANDS.copy()
    bands[:, :3], bands[1, 9, 9] = 0, 1
    write_raster("scene.tif", bands)
    run(f"kmeans scene.tif --nodata 0 {FIT}")
    assert_array_equal(predicted(run, "scene.tif"), classes("fitted.tif"))
    assert_array_equal(predicted(run, "scene.tif --nodata 1") == 0, (bands <= 1).any(axis=0))
    Path("table.csv").write_text("a,b\n1,2\n2,1\n8,9\n-1,8\n9,gone\n9,8\n")
    np.save("rows.npy", [[1, 2], [-1, 2]])
    run("kmeans table.csv -k 2 --nodata=-1,gone --save model.npz --backend portable")
    for name, count in (("table.csv", 2), ("rows.npy", 1)):
        assert run.json(f"predict model.npz {name} --backend portable")["n_left_out"] == count


@pytest.mark.parametrize("options", ["", "--scale zscore", "--sample 300"])
def test_other_units_are_refused_unless_forced(run, options):
    wild = BANDS.astype(np.float32)
    wild[:, 0, :6] = 65535
    for name, bands in {"wild": wild, "plain": BANDS, "unit": wild / 255, "forty": BANDS * 40.0}.items():
        write_raster(f"{name}.tif", bands)
    run(f"kmeans wild.tif {options} {FIT}")
    assert predicted(run, "plain.tif").all()
    for name in ("unit.tif", "forty.tif"):
        assert "most of band 1 is from" in refusal(run, f"{name} -o new.tif")
        assert predicted(run, f"{name} --force").all()


def test_a_column_in_other_units(run, blobs):
    blobs.assign(b=blobs.b * 1000).to_csv("grams.csv", index=False)
    run("kmeans blobs.csv -k 3 --save model.npz --backend portable")
    assert "most of b is from" in refusal(run, "grams.csv")
    (blobs[["a", "b", "c"]] * 1000).to_csv("longer.csv", index=False)
    sizes = run.json("kmeans blobs.csv -k 3 --metric cosine --save model.npz --backend portable")["sizes"]
    assert run.json("predict model.npz longer.csv --backend portable")["sizes"] == sizes


def test_categories_in_other_words(run):
    Path("upper.csv").write_text(
        (RELEASED / "words.csv").read_text("utf-8").replace("p", "P").replace("x", "X").replace("q", "Q")
    )
    run(f"pam {RELEASED}/words.csv -k 2 --metric hamming --save model.npz --backend portable")
    assert "hardly a row has any of its values" in refusal(run, "upper.csv")


@pytest.mark.parametrize("scaled", [False, True])
def test_a_model_from_python_takes_stored_values_and_knows_its_centres(run, scaled):
    write_scaled("scene.tif", BANDS, [0.004] * 5, [0] * 5)
    rows, model = BANDS.reshape(5, -1).T, gpuclust.KMeans(4, random_state=0, backend="portable")
    gpuclust.save((make_pipeline(StandardScaler(), model) if scaled else model).fit(rows), "model.npz")
    assert_array_equal(predicted(run, "scene.tif").ravel(), model.labels_ + 1)
    assert "is not like the model's data" in refusal(run, "scene.tif --values physical")


@pytest.mark.parametrize("bands", ["1-3", "5,2"])
def test_a_choice_of_bands_is_remembered(run, bands):
    write_raster("scene.tif", BANDS)
    write_raster("longer.tif", BANDS[[0, 0, 1, 2, 3, 4]])
    np.save("first.npy", BANDS)
    run(f"kmeans scene.tif --bands {bands} {FIT}")
    for inputs in ("scene.tif", " ".join(band_files("{}.tif", "v w x y z"))):
        assert_array_equal(predicted(run, inputs), classes("fitted.tif"))
    run("predict model.npz first.npy -o labels.npy --backend portable")
    assert_array_equal(np.load("labels.npy") + 1, classes("fitted.tif"))
    assert "with --bands" in refusal(run, "longer.tif")


def test_bands_that_are_bad_or_empty(run):
    for name, flags in (("good", "1,1,1,1,1"), ("bad", "1,0,1,1,1")):
        write_raster(f"{name}.dat", BANDS, driver="ENVI")
        Path(f"{name}.hdr").write_text(Path(f"{name}.hdr").read_text("utf-8") + f"bbl = {{{flags}}}\n")
    write_raster("empty.tif", BANDS * np.uint8([1, 0, 1, 1, 1])[:, None, None], nodata=0)
    run(f"kmeans bad.dat {FIT}")
    for name in ("bad.dat", "good.dat", "empty.tif"):
        assert_array_equal(predicted(run, name), classes("fitted.tif"))
    run(f"kmeans good.dat {FIT}")
    assert "needs Band 2, which bad.dat lists as bad" in refusal(run, "bad.dat")
    assert "lack a value in band 2" in refusal(run, "empty.tif")


@pytest.mark.parametrize(
    ("fitted", "same", "others"),
    [
        ("B02 B03 B04", "B2 B3 B4 B8A", ["B08 B03 B02", "B05 B06 B07", "B12 B13 B14", "blue green red"]),
        ("blue green red", "blue green red nir", ["nir green blue", "nir swir1 swir2"]),
        ("t01 t02 t03", "t01 t02 t03", ["t02 t03 t04"]),
    ],
)
def test_band_files_are_matched_by_their_bands(run, fitted, same, others):
    run(f"kmeans {' '.join(band_files('may_{}_10m.tif', fitted))} {FIT}")
    reversed_files = " ".join(band_files("june_{}.tif", same)[::-1])
    assert_array_equal(predicted(run, reversed_files), classes("fitted.tif"))
    for names in others:
        files = " ".join(band_files("july_{}_10m.tif", names))
        assert " lacks may_" in refusal(run, files)
        assert_array_equal(predicted(run, f"{files} --bands 1-3"), classes("fitted.tif"))


def test_a_model_takes_its_bands_from_among_others_on_another_grid(run):
    files = " ".join(band_files("{}.tif", "B02 B03"))
    write_raster("B11.tif", BANDS[:1, ::2, ::2])
    assert "B11.tif is not on the grid" in run.refusal(f"kmeans {files} B11.tif")
    run(f"kmeans {files} {FIT}")
    assert_array_equal(predicted(run, f"B11.tif {files}"), classes("fitted.tif"))


@pytest.mark.parametrize("pattern", ["band{}.tif", "Band {}.tif"])
def test_the_number_in_a_files_name_is_no_position(run, pattern):
    run(f"kmeans {shlex.join(band_files(pattern, '1 2 3'))} {FIT}")
    assert " lacks " in refusal(run, shlex.join(band_files(pattern, "4 3 2")))


def test_a_single_band_is_matched_too(run):
    red, infrared = band_files("{}.tif", "B04 B08")
    run(f"kmeans {red} {FIT}")
    assert "lacks B04" in refusal(run, infrared)


def test_version_1_reads_a_fourth_band_as_it_did(run):
    with rasterio.open(RELEASED / "new_scene.tif") as scene:
        bands = (scene.read() // 20).astype(np.uint8)
    fourth = np.arange(bands[0].size, dtype=np.uint8).reshape(1, *bands[0].shape)
    write_raster("four.tif", np.vstack([bands, fourth]))
    assert_array_equal(predicted(run, "four.tif", RELEASED / "command_scene.npz") == 0, fourth[0] == 0)


def test_wild_pixels_stay_out_of_the_signatures(run):
    bands = BANDS.astype(np.uint16)
    bands[:, 0, :3] = 65535
    write_raster("scene.tif", bands)
    summary = run.json(f"isodata scene.tif --classify likelihood {FIT}")
    assert summary["n_wild"] == 3
    assert classes("fitted.tif").all()
    assert gpuclust.load("model.npz").signatures_.counts.sum() == bands[0].size - 3
    assert_array_equal(predicted(run, "scene.tif"), classes("fitted.tif"))


def test_a_singular_class_has_the_maps_number(run):
    bands = BANDS[:3].astype(np.uint16)
    bands[:, :5] = 2000
    write_raster("scene.tif", bands)
    run(f"kmeans scene.tif {FIT}")
    message = run.refusal("kmeans scene.tif -k 4 --backend portable --classify likelihood")
    assert f"class {classes('fitted.tif')[0, 0]} (" in message
    assert "--regularization" in message


@pytest.mark.parametrize(
    ("names", "in_table", "in_map"),
    [
        ([0, 1, 2], [0, 1, 2], [1, 2, 3]),
        ([10, 20, 50], [10, 20, 50], [10, 20, 50]),
        (list("uvw"), [0, 1, 2], [1, 2, 3]),
    ],
)
def test_signatures_classify(run, names, in_table, in_map):
    frame = pd.DataFrame(BANDS[:3].reshape(3, -1).T, columns=list("abc"))
    frame[["c", "a", "b"]].to_csv("table.csv", index=False)
    write_raster("scene.tif", BANDS[:3])
    signatures = gpuclust.Signatures.from_labels(frame, np.take(names, np.digitize(frame.c, [50, 70])))
    gpuclust.save(signatures, "model.npz")
    for option, rule in (("", "likelihood"), ("--classify euclidean", "euclidean")):
        places = [names.index(name) for name in signatures.classify(frame, rule, backend="portable")]
        summary = run.json(f"predict model.npz table.csv {option} -o out.csv --backend portable")
        assert_array_equal(pd.read_csv("out.csv").cluster, np.take(in_table, places))
        assert (summary["classes"], summary["labels"]) == (names, in_table)
        assert summary["sizes"] == np.bincount(places).tolist()
        assert_array_equal(predicted(run, f"scene.tif {option}").ravel(), np.take(in_map, places))
    with rasterio.open("predicted.tif") as file:
        legend = {f"CLASS_{number}": str(name) for number, name in zip(in_map, names, strict=True)}
        assert file.tags(1) == (legend if in_map != names else {})


def stored_arrays(path):
    with np.load(path) as archive:
        return [archive[name] for name in archive.files if name != "model.json"]


@pytest.mark.parametrize(
    ("command", "held"),
    [
        ("kmeans -k 3", 0),
        ("isodata -k 3 --classify likelihood", 0),
        ("birch -k 3", 0),
        ("birch -k 3 --remove-outliers --scale minmax", 0),
        ("kmeans -k 59", 59),
        ("kmeans -k 3 --sample 3", 3),
        ("pam -k 3", 3),
        ("clara -k 3", 3),
        ("clarans -k 3", 3),
        ("leader", 3),
        ("maxmin", 3),
        ("agglomerative -k 3", 59),
        ("diana -k 3", 59),
        ("chameleon -k 3", 59),
    ],
)
def test_save_holds_no_row_that_it_does_not_own_to(run, blobs, command, held):
    summary = run.json(f"{command} blobs.csv -o fitted.csv --save model.npz --backend portable")
    run("predict model.npz blobs.csv -o predicted.csv --backend portable")
    assert Path("predicted.csv").read_text("utf-8") == Path("fitted.csv").read_text("utf-8")
    notes = [note.partition(" of the data")[0] for note in summary["notes"] if "model file" in note]
    assert notes == [f"The model file holds {held} rows"] * bool(held)
    arrays = stored_arrays("model.npz")
    assert all(max(array.shape) <= max(held, 3) for array in arrays)
    rows = {tuple(row) for array in arrays if array.shape[-1] == 3 for row in array.reshape(-1, 3).tolist()}
    assert len(rows & set(blobs[["a", "b", "c"]].itertuples(index=False, name=None))) == held


def test_save_says_what_cure_and_rock_hold(run, blobs):
    for line in ("cure blobs.csv -k 3", f"rock {RELEASED}/words.csv --theta 0.3"):
        assert "rows of the data" in run(f"{line} --save model.npz --backend portable").out


def test_save_forgets_the_texts_that_no_centre_has(run):
    frame = pd.DataFrame(
        {"who": [f"name{row // 2}" for row in range(20)], "a": list("xy") * 10, "b": list("pq") * 10}
    )
    frame.to_csv("people.csv", index=False)
    run("pam people.csv -k 2 --metric hamming -o fitted.csv --save model.npz --backend portable")
    run("predict model.npz people.csv -o predicted.csv --backend portable")
    assert Path("predicted.csv").read_text("utf-8") == Path("fitted.csv").read_text("utf-8")
    words = {word for array in stored_arrays("model.npz") for word in array.ravel().tolist()}
    assert 1 <= len(words & set(frame.who)) <= 2
