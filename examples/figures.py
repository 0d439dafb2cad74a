"""Prints a table of the manual: python examples/figures.py NAME

Those of public point sets and rasters read them from the folder that GPUCLUST_TEST_DATA names.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import gpuclust as gc
from gpuclust.bench.mixtures import normal_groups
from gpuclust.bench.shapes import unequal_discs

Lines = Iterator[list[Any]]


def points(name: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(next(Path(os.environ["GPUCLUST_TEST_DATA"], "points").glob(f"{name}.csv*")))
    return table[["x", "y"]].to_numpy(float), table["label"].to_numpy()


def cure_discs() -> Lines:
    yield ["Rows", "Default", "`ward_starts=False`"]
    for n in 1500, 5000:
        sets = [unequal_discs(n, seed) for seed in range(20)]
        models = gc.CURE(5, random_state=0), gc.CURE(5, ward_starts=False, random_state=0)
        scores = [
            [adjusted_rand_score(truth[truth >= 0], model.fit_predict(X)[truth >= 0]) for X, truth in sets]
            for model in models
        ]
        yield [f"{n:,}", *(f"{count} of 20" for count in np.sum(np.array(scores) >= 0.95, axis=1))]


def many_dimensions() -> Lines:
    yield ["Columns", "`Birch`", "`CURE`", "`CURE(shrink=0.3)`", "`Chameleon`"]
    for d in 8, 32, 64, 128:
        scores = []
        for k in 3, 4, 5, 6, 8:
            X, truth, _ = normal_groups(2000, d, k, gap=5)
            models = (
                gc.Birch(k),
                gc.CURE(k, random_state=0),
                gc.CURE(k, shrink=0.3, random_state=0),
                gc.Chameleon(k),
            )
            scores.append([adjusted_rand_score(truth, model.fit_predict(X)) for model in models])
        yield [d, *(f"{score:.2f}" for score in np.mean(scores, axis=0))]


def isodata_scenes() -> Lines:
    ks = 5, 8, 16, 20, 30
    yield ["K", *ks]
    for title, name in ("Olinda", "L7_ETMs.tif"), ("RGB", "RGB.byte.tif"):
        source = gc.open_scene(Path(os.environ["GPUCLUST_TEST_DATA"], "rasters", name)).source
        X, ratios = source.take(np.arange(source.n_rows)), []
        for k in ks:
            drawn = ("maxmin", k // 2), ("k-means++", k), ("random", 3 * k), ("random", 2 * k)
            starts = [
                {},
                {"init": X[: 3 * k]},
                *({"init": how, "initial_clusters": count} for how, count in drawn),
            ]
            fits = [gc.ISODATA(k, random_state=0, **start).fit(X) for start in starts]
            counts = {fit.n_clusters_ for fit in fits}
            best = {count: gc.KMeans(count, n_init=10, random_state=0).fit(X).inertia_ for count in counts}
            ratios.append([(fit.inertia_ / best[fit.n_clusters_], fit.n_clusters_ == k) for fit in fits])
        sses, exact = np.array(ratios).T
        yield [f"{title}, default start", *(f"{each:.3f}" for each in sses[0])]
        yield [f"{title}, worst start", *(f"{each:.3f}" for each in sses.max(axis=0))]
        yield [f"{title}, starts that end at K", *exact.sum(axis=0).astype(int)]


def isodata_sets() -> Lines:
    yield ["Set", "Groups", "K tried", "Fits that end with that many"]
    for name, ks in ("s1", (10, 15, 20)), ("a3", (35, 50, 70)), ("unbalance", (5, 8, 12)):
        X, truth = points(name)
        found = [
            gc.ISODATA(k, init="k-means++", random_state=seed).fit(X).n_clusters_
            for k in ks
            for seed in range(10)
        ]
        groups = len(set(truth))
        yield [name, groups, ", ".join(map(str, ks)), f"{found.count(groups)} of {len(found)}"]


def density_sets() -> Lines:
    names = "DBSCAN", "HDBSCAN", "OPTICS", "MeanShift"
    yield ["Set", "Groups", *(f"`{name}`" for name in names)]
    for title in "chameleon_t4_8k", "chameleon_t7_10k", "s1", "a3", "unbalance", "birch1":
        X, truth = points(title)
        fits = [getattr(gc, name)().fit(X) for name in names]
        cells = (f"{fit.n_clusters_}; {adjusted_rand_score(truth, fit.labels_):z.2f}" for fit in fits)
        yield [title, len(set(truth[truth >= 0])), *cells]


TABLES = {
    each.__name__: each for each in (cure_discs, many_dimensions, isodata_scenes, isodata_sets, density_sets)
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in TABLES:
        sys.exit(f"Name one of {', '.join(TABLES)}.")
    header, *lines = TABLES[sys.argv[1]]()
    for line in header, ["---"] * len(header), *lines:
        print("|", " | ".join(map(str, line)), "|")
