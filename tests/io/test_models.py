"""Model files."""

import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust.io import model_values

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3)) + np.repeat([0, 8, 16], 30)[:, None]
NEW = RNG.normal(8, 6, (40, 3))
ESTIMATORS = [
    ("KMeans", {"n_clusters": 3, "init": X[::30]}),
    ("KMeans", {"n_clusters": 3, "metric": "mahalanobis", "random_state": np.random.default_rng(0)}),
    ("ISODATA", {"target_clusters": 3, "max_std": np.inf}),
    ("Leader", {"threshold": 5, "metric": "minkowski", "metric_params": {"p": 3, "w": np.ones(3)}}),
    ("MaxMin", {"metric": "mahalanobis"}),
    ("PAM", {"n_clusters": 3, "metric": "dtw"}),
    ("CLARA", {"n_clusters": 3}),
    ("CLARANS", {"n_clusters": 3}),
    ("Agglomerative", {"n_clusters": 3}),
    ("DIANA", {"n_clusters": 3}),
    ("Birch", {"n_clusters": 3}),
    ("CURE", {"n_clusters": 3}),
    ("Chameleon", {"n_clusters": 3}),
]


def reloaded(model, path, **options):
    gpuclust.save(model, path, **options)
    return gpuclust.load(path, backend="portable")


def state(model):
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.mark.parametrize(("name", "params"), ESTIMATORS)
def test_an_estimator_comes_back_whole(path, name, params):
    model = getattr(gpuclust, name)(**params, backend="portable").fit(X)
    loaded = reloaded(model, path)
    assert_equal(state(loaded), state(model))
    if hasattr(model, "predict"):
        assert_array_equal(loaded.predict(NEW), model.predict(NEW))


@pytest.mark.parametrize(("name", "params"), [("ROCK", {"theta": 0.3}), ("PAM", {"metric": "hamming"})])
def test_a_model_of_categories(path, name, params):
    frame = pd.DataFrame(
        {"a": list("xxxyyy"), "b": list("pppqq?"), "c": list("uuvwww"), "d": [1, 1, 1, 2, 2, 2]}
    )
    model = getattr(gpuclust, name)(2, **params, backend="portable").fit(frame)
    assert_array_equal(reloaded(model, path).predict(frame), model.predict(frame))


def test_signatures_and_pipelines(path):
    signatures = gpuclust.Signatures.from_labels(X, np.repeat(["low", "mid", "top"], 30), backend="portable")
    assert_equal(vars(reloaded(signatures, path)), vars(signatures))
    frame, new = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, NEW))
    pipeline = make_pipeline(StandardScaler(), gpuclust.KMeans(3, backend="portable")).fit(frame)
    assert_array_equal(reloaded(pipeline, path).predict(new), pipeline.predict(new))
    with pytest.raises(ValueError, match="feature names"):
        gpuclust.load(path).predict(new[["b", "a", "c"]])


def test_every_backend_writes_the_same_bytes(tmp_path, backend):
    for name, each in (("ours.npz", backend), ("portable.npz", "portable")):
        gpuclust.save(gpuclust.KMeans(3, random_state=0, backend=each).fit(X), tmp_path / name)
    assert (tmp_path / "ours.npz").read_bytes() == (tmp_path / "portable.npz").read_bytes()


def test_many_labels_are_stored_only_on_request(path, monkeypatch):
    model = gpuclust.KMeans(3, backend="portable").fit(X)
    assert not hasattr(reloaded(model, path, labels=False), "labels_")
    monkeypatch.setattr(model_values, "MOST_LABELS", len(X) - 1)
    assert not hasattr(reloaded(model, path), "labels_")
    assert_array_equal(reloaded(model, path, labels=True).labels_, model.labels_)


def test_what_cannot_be_saved(path):
    with pytest.raises(NotFittedError):
        gpuclust.save(gpuclust.KMeans(), path)
    with pytest.raises(ValueError, match="PCA"):
        gpuclust.save(make_pipeline(PCA(2), gpuclust.KMeans(2, backend="portable")).fit(X), path)
    assert not list(path.parent.iterdir())


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in members.items():
            archive.writestr(each, change(content) if each == name else content)


def pickled(_):
    np.save(file := io.BytesIO(), np.array([{}]))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: json.dumps(json.loads(text) | {"version": 3}), "version 3.*Upgrade"),
        ("model.json", lambda text: text.replace(b'"KMeans"', b'"Popen"'), "unknown class 'Popen'"),
        ("model.json", lambda text: text[:-9], "damaged"),
        ("model.json", lambda text: "[]", "damaged"),
        ("0.npy", lambda content: content[:-8], "damaged"),
        ("0.npy", pickled, "damaged.*Object arrays"),
    ],
)
def test_a_changed_file_is_refused(path, name, change, message):
    gpuclust.save(gpuclust.KMeans(3, backend="portable").fit(X), path)
    rewrite(path, name, change)
    with pytest.raises(ValueError, match=message):
        gpuclust.load(path)


def test_no_damage_goes_unnoticed(path):
    model = gpuclust.KMeans(3, backend="portable").fit(X)
    gpuclust.save(model, path)
    content, refused = path.read_bytes(), 0
    flipped = [
        content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :] for at in range(0, len(content), 3)
    ]
    for damaged in [b"", content[:-1], pickle.dumps(model), *flipped]:
        path.write_bytes(damaged)
        try:
            assert_equal(state(gpuclust.load(path, backend="portable")), state(model))
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > len(flipped) / 2  # The rest changed only what zip stores twice, or never reads.
