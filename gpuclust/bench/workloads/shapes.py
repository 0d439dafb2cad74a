"""BIRCH, CURE, ROCK and CHAMELEON. Those without a peer also run on a tenth of the rows, to show growth."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench import shapes
from gpuclust.bench.workload import Job, Workload
from gpuclust.cluster.hierarchy.birch import Birch
from gpuclust.cluster.hierarchy.chameleon import Chameleon
from gpuclust.cluster.hierarchy.cure import CURE
from gpuclust.cluster.hierarchy.rock import ROCK


def _job(what: str, X: Any, truth: np.ndarray, estimator: Callable[..., Any], peers: dict[str, Any]) -> Job:
    def ours(backend: Backend) -> Callable[[], Any]:
        return partial(
            estimator(backend=backend).fit_predict, backend.asarray(X) if isinstance(X, np.ndarray) else X
        )

    def check(labels: Any) -> dict[str, float]:
        return {"ARI": adjusted_rand_score(truth[truth >= 0], to_numpy(labels)[truth >= 0])}

    return Job(f"{len(X):,} × {X.shape[1]}, {what}", ours, peers, check)


def _sklearn_birch(X: np.ndarray) -> Callable[[], Any]:
    from sklearn import cluster

    # Its threshold cannot grow, so it is given the one that ours ends with, and builds as fine a tree.
    return partial(cluster.Birch(n_clusters=100, threshold=Birch(100).fit(X).threshold_).fit_predict, X)


def _betula(X: np.ndarray) -> Callable[[], Any]:
    from betula_cluster import Betula

    return lambda: Betula(n_clusters=100, feature="spherical", method="ward").fit_predict(X)


def _birch(size: float) -> Job:
    """Fränti and Sieranoja's birch1 if the folder of test data is named, or else a set made like it."""
    n, folder = max(int(100_000 * size), 1000), os.environ.get("GPUCLUST_TEST_DATA")
    if folder and n == 100_000:
        table, name = pd.read_csv(Path(folder, "points", "birch1.csv.gz")), "birch1"
        X, truth = np.ascontiguousarray(table[["x", "y"]], np.float64), table["label"].to_numpy()
    else:
        (X, truth), name = shapes.grid_of_blobs(n), "a grid of blobs"
    peers = {"scikit-learn": partial(_sklearn_birch, X), "betula-cluster": partial(_betula, X)}
    return _job(f"{name}, k = 100", X, truth, partial(Birch, 100), peers)


def _cure(rows: int, size: float) -> Job:
    X, truth = shapes.unequal_discs(max(int(rows * size), 1000))
    return _job("unequal discs, k = 5", X, truth, partial(CURE, 5, random_state=0), {})


def _rock(rows: int, size: float) -> Job:
    """Ten kinds of row. A cell has its kind's value, but 10% are random and 2% are missing."""
    rng, shape = np.random.default_rng(0), (max(int(rows * size), 1000), 20)
    truth = rng.integers(10, size=shape[0])
    codes, chance = rng.integers(6, size=(10, shape[1]), dtype=np.int8)[truth], rng.random(shape, np.float32)
    codes = np.where(chance < 0.1, rng.integers(6, size=shape, dtype=np.int8), codes)
    codes[chance > 0.98] = 6
    X = pd.DataFrame(
        {column: pd.array(list("abcdef?"), "string")[codes[:, column]] for column in range(shape[1])}
    )
    return _job("text categories, k = 10", X, truth, partial(ROCK, 10, random_state=0), {})


def _chameleon(rows: int, size: float) -> Job:
    X, truth = shapes.noisy_shapes(max(int(rows * size), 1000))
    return _job("noisy shapes, k = 5", X, truth, partial(Chameleon, 5), {})


WORKLOADS = [
    Workload("birch", _birch),
    Workload("cure", partial(_cure, 1_000_000)),
    Workload("cure-tenth", partial(_cure, 100_000)),
    Workload("rock", partial(_rock, 1_000_000)),
    Workload("rock-tenth", partial(_rock, 100_000)),
    Workload("chameleon", partial(_chameleon, 100_000)),
    Workload("chameleon-tenth", partial(_chameleon, 10_000)),
]
