"""A model from --save remembers its data in Python too."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from tests.cli.test_predict import BANDS, FIT, predicted, refusal
from tests.cli.test_scenes import classes
from tests.io.helpers import write_raster
from tests.io.test_raster_values import write_scaled

PIXELS = BANDS.reshape(len(BANDS), -1).T.astype(float)


def load(**options):
    return gpuclust.load("model.npz", backend="portable", **options)


@pytest.mark.parametrize(
    "command", ["kmeans", "kmeans --scale zscore", "isodata --classify likelihood", "clara --sample 200"]
)
def test_other_units_are_refused(run, command):
    write_raster("scene.tif", BANDS)
    run(f"{command} scene.tif {FIT}")
    model = pickle.loads(pickle.dumps(load()))
    assert_array_equal(model.predict(PIXELS) + 1, classes("fitted.tif").ravel())
    for rows in (PIXELS / 255, PIXELS * 40, gpuclust.stream([PIXELS * 40])):
        with pytest.raises(ValueError, match=r"not like the model's data.*force=True"):
            model.predict(rows)
    assert len(load(force=True).predict(PIXELS * 40)) == len(PIXELS)
    assert_array_equal(model.fit_predict(PIXELS * 40), model.predict(PIXELS * 40))


def test_single_rows_and_tiles_of_nodata_pass(run):
    write_raster("scene.tif", BANDS)
    run(f"kmeans scene.tif --nodata 65535 {FIT}")
    model = load()
    labels = [model.predict(row[None])[0] + 1 for row in PIXELS[::40]]
    assert_array_equal(labels, classes("fitted.tif").ravel()[::40])
    assert len(model.predict(np.full((100, 5), 65535))) == 100


def test_saving_again_forgets_nothing(run):
    stored = BANDS.astype(np.uint16) * 20
    stored[:, :3] = 7
    write_scaled("scene.tif", stored, [1e-4] * 5, [0] * 5)
    run(f"kmeans scene.tif --bands 4,2 --nodata 7 {FIT}")
    gpuclust.save(load(), "again.npz")
    assert_array_equal(predicted(run, "scene.tif", "again.npz"), classes("fitted.tif"))
    assert "not like the model's data" in refusal(run, "scene.tif --values stored", "again.npz")


def test_the_rows_of_a_rare_cluster_are_like_the_data(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        np.vstack([rng.normal(5, 1, (970, 2)), rng.normal(400, 9, (30, 2))]), columns=["x", "y"]
    )
    for name, rows in {"all": frame, "rare": frame[970:], "other": frame[:970] * 40}.items():
        rows.to_csv(f"{name}.csv", index=False)
    run("kmeans all.csv -k 2 --backend portable --save model.npz")
    gpuclust.save(gpuclust.KMeans(2, random_state=0, backend="portable").fit(frame), "python.npz")
    for model in ("model.npz", "python.npz"):
        assert sorted(run.json(f"predict {model} rare.csv --backend portable")["sizes"]) == [0, 30]
    assert "not like the model's data" in refusal(run, "other.csv")


def test_labelling_that_would_take_too_long(run, monkeypatch):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(50_000, 2)))
    fit = "agglomerative rows.npy -k 2 --sample 50 --backend portable --save model.npz"
    run(fit)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-9")
    assert "Labelling 50,000 rows by the nearest of 50 would take" in run.refusal(fit)
    assert "Labelling 50,000 rows by the nearest of 50 would take" in refusal(run, "rows.npy")
