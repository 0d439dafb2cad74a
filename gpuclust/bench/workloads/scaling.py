"""Streaming and Dask. The peer of each is the same fit on rows in memory."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.bench.peers import Run
from gpuclust.bench.tables import mixture
from gpuclust.bench.workload import Job, Workload
from gpuclust.bench.workloads.kmeans import ITERATIONS, check
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.extras import require
from gpuclust.io.models import load

ROWS, FEATURES, CLUSTERS = 20_000_000, 6, 16
SCENE_SIDE, SCENE_BANDS, SCENE_COVERS = 10_980, 10, 8
#: Overlapping classes can take many more to settle, and each is a pass over 2.4 GB.
SCENE_ITERATIONS = 10
_TILE, _FIELD = 512, 40


def _fit(X: Any, backend: str | Backend) -> tuple[Any, Any]:
    model = KMeans(CLUSTERS, max_iter=ITERATIONS, tol=0, random_state=0, backend=backend).fit(X)
    return model.cluster_centers_, np.asarray(model.labels_)  # Lazy labels are computed and fetched.


def _job(size: float, place: str, ours: Callable[[np.ndarray, Backend], Run], peers: dict[str, Any]) -> Job:
    X = mixture(max(int(ROWS * size), CLUSTERS), FEATURES, 10)
    return Job(
        f"{len(X):,} × {FEATURES} float32 {place}, k={CLUSTERS}, the start and {ITERATIONS} iterations",
        partial(ours, X),
        {name: partial(prepare, X) for name, prepare in peers.items()},
        partial(check, X),
    )


def _mapped(X: np.ndarray, backend: Backend) -> Run:
    with tempfile.TemporaryFile() as file:
        X.tofile(file)
        os.fsync(file.fileno())
        return partial(_fit, np.memmap(file, X.dtype, "r", shape=X.shape), backend)


def _on_two_workers(X: np.ndarray, backend: Backend) -> Run:
    distributed, da = (require(name, "dask", "This workload") for name in ("distributed", "dask.array"))
    stack = ExitStack()
    with mock.patch.dict(os.environ):  # A cluster sets OMP_NUM_THREADS=1 in this process too.
        options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
        cluster = stack.enter_context(distributed.LocalCluster(host="127.0.0.1", **options))
    client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
    chunks, workers = np.array_split(X, 8), list(client.nthreads())
    held = [client.scatter(chunk, workers[n % 2], hash=False) for n, chunk in enumerate(chunks)]
    rows = da.concatenate(
        [da.from_delayed(each, chunk.shape, X.dtype) for each, chunk in zip(held, chunks, strict=True)]
    )

    def run() -> tuple[Any, Any]:
        with client.as_current():
            return _fit(rows, backend.name)

    atexit.register(weakref.finalize(run, stack.close))  # Before Dask's own, which would log lost data.
    run()  # New workers have yet to import and load the kernels.
    return run


def _on_two_threads(X: np.ndarray) -> Run:
    return mock.patch.dict(os.environ, OMP_NUM_THREADS="2")(lambda: _fit(X, "cpu"))


def streamed(size: float) -> Job:
    peers = {"in memory": lambda X: partial(_fit, X, "cpu")}
    return _job(size, "in a memory-mapped file", _mapped, peers)


def on_dask(size: float) -> Job:
    return _job(size, "on two Dask workers", _on_two_workers, {"two threads": _on_two_threads})


class Scene:
    """A tiled GeoTIFF in a folder of its own, with a corner of nodata.

    As on real ground, the classes overlap: each field is a blend of two land covers, with a brightness of its
    own, and each pixel has its shade and its noise.
    """

    def __init__(self, side: int) -> None:
        self.rasterio, self.side = require("rasterio", "geo", "This workload"), side
        self.folder = Path(tempfile.mkdtemp(prefix="gpuclust-"))
        weakref.finalize(self, shutil.rmtree, self.folder)
        rng, across = np.random.default_rng(0), side // _FIELD + 1
        spectra = rng.uniform(300, 3000, (SCENE_BANDS, SCENE_COVERS))
        first, second = spectra[:, rng.integers(SCENE_COVERS, size=(2, across**2))].swapaxes(0, 1)
        blends = first + rng.uniform(0, 0.5, across**2) * (second - first)
        fields = (blends * rng.uniform(0.6, 1.4, across**2)).astype(np.uint16)
        placing = {"crs": "EPSG:32633", "transform": self.rasterio.Affine(10, 0, 399_960, 0, -10, 5_000_040)}
        layout = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "dtype": "uint16", "nodata": 0}
        with self.rasterio.open(
            self.folder / "scene.tif", "w", "GTiff", side, side, SCENE_BANDS, **placing, **layout
        ) as file:
            for _, window in file.block_windows():
                rows, columns = np.ogrid[window.toslices()]
                ground = fields.take(rows // _FIELD * across + columns // _FIELD, axis=1)
                shade, noise = (
                    rng.integers(600, size=s, dtype=np.uint16) for s in (ground.shape[1:], ground.shape)
                )
                file.write((ground + shade + noise) * (rows + columns >= side // 3), window=window)

    def classify(self, algorithm: str, iterations: int, backend: Backend) -> "Ran":
        """With no tolerance, so that every iteration runs."""
        arguments = f"{algorithm} scene.tif -k {SCENE_COVERS} --max-iter {iterations} --tol 0 -o classes.tif"
        return self.run(f"{arguments} --save model.npz --backend {backend.name}")

    def run(self, arguments: str) -> "Ran":
        """Run a command. Returns its summary, and the most memory that it held outside maps of files."""
        command = [sys.executable, "-m", "gpuclust", *arguments.split(), "--json"]
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
            process, heap = psutil.Popen(command, cwd=self.folder, stdout=out, stderr=log), 0
            while process.poll() is None:
                with suppress(psutil.Error):
                    used = process.memory_info()
                    heap = max(heap, used.rss - getattr(used, "shared", 0))
                time.sleep(0.005)
            out.seek(0), log.seek(0)
            if process.returncode:
                raise subprocess.SubprocessError(log.read().decode())
            return self, json.load(out), heap

    def wrong_pixels(self) -> int:
        """In the tiles of the diagonal: those whose class is not their best in float64, or 0."""
        model, wrong = load(self.folder / "model.npz", backend="cpu"), 0
        with (
            self.rasterio.open(self.folder / "scene.tif") as bands,
            self.rasterio.open(self.folder / "classes.tif") as classes,
        ):
            for window in (window for (row, column), window in bands.block_windows() if row == column):
                pixels = bands.read(window=window).reshape(SCENE_BANDS, -1).T
                right = (_costs(model, pixels).argmin(axis=1) + 1) * pixels.all(axis=1)
                wrong += int(np.count_nonzero(classes.read(1, window=window).ravel() != right))
        return wrong


Ran = tuple[Scene, dict[str, Any], int]


def _costs(model: Any, pixels: np.ndarray) -> np.ndarray:
    if isinstance(model, KMeans):
        return cdist(pixels, model.cluster_centers_, "sqeuclidean")
    normals = map(multivariate_normal, model.means_, model.covariances_)
    return -np.column_stack([normal.logpdf(pixels) for normal in normals]) - np.log(model.weights_)


def scene(size: float, command: str = "kmeans", iterations: int = SCENE_ITERATIONS) -> Job:
    side = max(round(SCENE_SIDE * size**0.5), 400)
    made = cache(partial(Scene, side))

    def figures(result: Ran) -> dict[str, float]:
        return {
            "heap MB": round(result[2] / 1e6),
            "pixels": result[1]["n_rows"],
            "iterations": result[1]["n_iter"],
            "wrong pixels": result[0].wrong_pixels(),
        }

    shape = f"{side:,} × {side:,} × {SCENE_BANDS} uint16, from GeoTIFF to class map, k={SCENE_COVERS}"
    shape += f", {command}, {iterations} iterations"
    return Job(shape, lambda backend: partial(made().classify, command, iterations, backend), {}, figures)


@cache
def _classified(side: int) -> Scene:
    """With its class map, and a second one to compare that with."""
    made = Scene(side)
    made.classify("kmeans", 3, get_backend("cpu"))
    made.run("smooth classes.tif -o other.tif")
    return made


def on_the_map(arguments: str, size: float) -> Job:
    side = max(round(SCENE_SIDE * size**0.5), 400)
    return Job(
        f"gpuclust {arguments}, on the {side:,} × {side:,} class map of the scene workload",
        lambda backend: partial(_classified(side).run, arguments),
        {},
        lambda result: {"heap MB": round(result[2] / 1e6)},
    )


WORKLOADS = [
    Workload("streamed", streamed),
    Workload("dask", on_dask),
    Workload("scene", scene, repeated=False),
    Workload("smooth", partial(on_the_map, "smooth classes.tif --majority 3 --sieve 20 -o clean.tif"), False),
    Workload("compare", partial(on_the_map, "compare classes.tif other.tif"), repeated=False),
]
