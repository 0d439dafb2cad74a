"""Stores a small model file of every kind, with its input and its predictions.

Run it once for each format version, with the code that releases that version:

    python -m tests.io.released.store tests/io/released/version_N

tests/io/test_released_models.py then holds every later release to those files. Never store a folder again.
"""

import contextlib
import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline

import gpuclust
from gpuclust.cli import main

METRICS = {
    "euclidean": {"w": np.array([1.0, 2.0, 0.5])},
    "sqeuclidean": None,
    "cityblock": None,
    "manhattan": None,
    "chebyshev": None,
    "minkowski": {"p": 3},
    "mahalanobis": None,
    "hamming": None,
    "hamming_count": None,
    "jaccard": None,
    "cosine": None,
    "correlation": None,
    "chi2": None,
    "dtw": {"radius": 1},
    "seuclidean": None,
    "canberra": None,
    "braycurtis": {"w": np.array([1.0, 2.0, 0.5])},
    "jensenshannon": {"base": 2},
    "dice": None,
    "yule": None,
}
SCALERS = ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer", "Binarizer"]

#: The arguments of each fit on the command line. Its model then labels the file of that name with "new_".
COMMANDS = {
    **{
        command: f"{command} table.csv -k 3"
        for command in ("kmeans", "isodata", "pam", "clara", "clarans", "birch", "cure")
    },
    **{command: f"{command} table.csv" for command in ("dbscan", "hdbscan", "optics", "meanshift")},
    **{command: f"{command} table.csv -k 3" for command in ("mixture", "fuzzy")},
    **{command: f"{command} table.csv" for command in ("som", "wavecluster", "clique")},
    **{method: f"outliers table.csv --method {method}" for method in ("lof", "knn", "mcd")},
    "gower": "pam mixed.csv -k 3 --metric gower --ordinal size=S,M,L --weights a=2",
    "nearest_gower": "agglomerative mixed.csv -k 3 --metric gower",
    "kprototypes": "kprototypes mixed.csv -k 3 --ordinal size=S,M,L",
    "pca": "kmeans table.csv -k 3 --pca 2",
    "leader": "leader table.csv",
    "maxmin": "maxmin table.csv",
    "rock": "rock words.csv -k 2 --theta 0.3",
    "hamming_words": "pam words.csv -k 2 --metric hamming",
    "nearest_agglomerative": "agglomerative table.csv -k 3 --linkage average --metric cityblock",
    "nearest_diana": "diana table.csv -k 3",
    "nearest_chameleon": "chameleon table.csv -k 3",
    "likelihood": "kmeans table.csv -k 3 --classify likelihood --reject 0.01",
    "by_mahalanobis": "isodata table.csv -k 3 --classify mahalanobis --regularization 0.1",
    "by_euclidean": "kmeans table.csv -k 3 --classify euclidean",
    "minmax": "kmeans table.csv -k 3 --scale minmax",
    "zscore_weights": "kmeans table.csv -k 3 --scale zscore --weights 1,2,0.5",
    "binarize": "kmeans table.csv -k 3 --binarize 5",
    "columns": "kmeans table.csv -k 3 --columns c,a",
    "scene": "isodata scene.tif -k 3",
    "scene_bands": "kmeans scene.tif -k 3 --bands 3,1",
    "scene_zscore": "kmeans scene.tif -k 3 --scale zscore --classify likelihood",
}


def estimators():
    """The name of each model that Python saves, the model, and the file that it is fitted to."""
    seeded = {"random_state": 0}
    for metric in ("euclidean", "cosine", "mahalanobis"):
        yield f"kmeans_{metric}", gpuclust.KMeans(3, metric=metric, **seeded), "table.csv"
    for name in ("ISODATA", "CLARA", "CLARANS", "CURE", "FuzzyCMeans"):
        yield name.lower(), getattr(gpuclust, name)(3, **seeded), "table.csv"
    for name in ("Agglomerative", "AgglomerativeClustering", "DIANA", "Birch", "Chameleon"):
        yield name.lower(), getattr(gpuclust, name)(n_clusters=3), "table.csv"
    for name in (
        "Leader",
        "MaxMin",
        "DBSCAN",
        "HDBSCAN",
        "OPTICS",
        "MeanShift",
        "NeighborDistance",
        "MinCovDet",
        "SOM",
        "WaveCluster",
        "CLIQUE",
    ):
        yield name.lower(), getattr(gpuclust, name)(), "table.csv"
    for kind in ("full", "tied", "diag", "spherical"):
        yield f"mixture_{kind}", gpuclust.GaussianMixture(3, covariance_type=kind, **seeded), "table.csv"
    yield "localoutlierfactor", gpuclust.LocalOutlierFactor(5, novelty=True), "table.csv"
    yield (
        "dbscan_haversine",
        gpuclust.DBSCAN(metric="haversine", metric_params={"degrees": True}),
        "places.csv",
    )
    for metric, params in METRICS.items():
        yield f"pam_{metric}", gpuclust.PAM(3, metric=metric, metric_params=params, **seeded), "table.csv"
    yield "pam_precomputed", gpuclust.PAM(3, metric="precomputed", **seeded), "matrix.csv"
    yield "pam_words", gpuclust.PAM(2, metric="hamming", **seeded), "words.csv"
    yield "pam_gower", gpuclust.PAM(3, metric="gower", **seeded), "mixed.csv"
    yield "kprototypes", gpuclust.KPrototypes(3, **seeded), "mixed.csv"
    yield "rock", gpuclust.ROCK(2, theta=0.3, **seeded), "words.csv"
    for scaler in SCALERS:
        steps = getattr(preprocessing, scaler)(), gpuclust.KMeans(3, **seeded)
        yield scaler.lower(), make_pipeline(*steps), "table.csv"


def write_inputs():
    rng = np.random.default_rng(0)
    means = np.repeat([[9, 1, 1], [1, 9, 1], [1, 1, 9]], 16, axis=0)
    table = np.maximum(rng.normal(means, 1.5), 0).round(1)
    new_table = np.maximum(rng.normal(means[::2], 2.5), 0).round(1)
    for prefix, rows in (("", table), ("new_", new_table)):
        pd.DataFrame(rows, columns=list("abc")).to_csv(f"{prefix}table.csv", index=False)
        pd.DataFrame(rows[:, :2], columns=["lat", "lon"]).to_csv(f"{prefix}places.csv", index=False)
        pd.DataFrame(gpuclust.cdist(rows, table).round(2)).to_csv(f"{prefix}matrix.csv", index=False)
        letters = [rng.choice(list(common), (10, 5)) for common in ("ppppq", "xxxxq")]
        words = pd.DataFrame(np.concatenate(letters), columns=list("abcde"))
        words.to_csv(f"{prefix}words.csv", index=False)
        write_scene(f"{prefix}scene.tif", rows)
        sizes = np.array(list("SML"))[rows.argmax(axis=1)]
        mixed = pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "size": sizes, "kind": np.char.lower(sizes)})
        mixed.loc[::7, ["b", "kind"]] = None
        mixed.to_csv(f"{prefix}mixed.csv", index=False)


def write_scene(path, rows):
    """Reflectances stored as integers, with a scale and an offset for each band, and one missing pixel."""
    stored = (1000 + 300 * rows).astype(np.uint16).T.reshape(3, -1, 6)
    stored[:, 0, 0] = 0
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500000, 0, -10, 5000000)}
    with rasterio.open(path, "w", "GTiff", 6, stored.shape[1], 3, dtype="uint16", nodata=0, **place) as scene:
        scene.write(stored)
        scene.scales = 1e-4, 2e-4, 5e-5
        scene.offsets = -0.1, -0.2, 0.0


def answer(model, rows):
    """What a model that Python saved says of new rows, or failing that of its own."""
    if isinstance(model, gpuclust.Signatures):
        return model.classify(rows).tolist()
    return (model.predict(rows) if hasattr(model, "predict") else model.labels_).tolist()


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main([str(argument) for argument in arguments]) == 0


def command_answer(model, data, folder):
    """The labels, or flags, that `gpuclust predict` writes; None for a row with no label."""
    output = Path(folder, "labelled").with_suffix(Path(data).suffix)
    run("predict", model, data, "-o", output)
    if output.suffix == ".tif":
        with rasterio.open(output) as classes:
            labels = classes.read(1).tolist()
    else:
        labels = [None if pd.isna(label) else int(label) for label in pd.read_csv(output).iloc[:, -1]]
    output.unlink()
    return labels


def store():
    write_inputs()
    models = [(name, model.fit(pd.read_csv(data)), data) for name, model, data in estimators()]
    for metric in ("euclidean", "cosine"):
        learner, rows = gpuclust.KMeans(3, metric=metric, random_state=0), pd.read_csv("table.csv")
        models.append(
            (f"partial_fit_{metric}", learner.partial_fit(rows[:32]).partial_fit(rows[32:]), "table.csv")
        )
    classes = np.repeat(["low", "mid", "top"], 16)
    models.append(
        ("signatures", gpuclust.Signatures.from_labels(pd.read_csv("table.csv"), classes), "table.csv")
    )
    cases = {}
    for name, model, data in models:
        gpuclust.save(model, f"python_{name}.npz")
        cases[f"python_{name}"] = {"data": f"new_{data}", "python": answer(model, pd.read_csv(f"new_{data}"))}
    for name, line in COMMANDS.items():
        arguments, path = shlex.split(line), f"command_{name}.npz"
        run(*arguments, "--save", path)
        data = f"new_{arguments[1]}"
        cases[f"command_{name}"] = {"data": data, "command": command_answer(path, data, ".")}
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items()]
    Path("predictions.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        store()
