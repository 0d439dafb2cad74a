"""Draws every algorithm on five kinds of data: python examples/gallery.py docs/images/gallery.png"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gpuclust as gc
from gpuclust.bench.shapes import noisy_shapes, unequal_discs
from gpuclust.plots import colors

ROWS, SEED = 4000, 0
SETS = {
    "blobs": make_blobs(ROWS, centers=[[0, 0], [7, 1], [2, 7], [9, 8]], random_state=SEED),
    "unequal discs": unequal_discs(ROWS, SEED),
    "moons": make_moons(ROWS, noise=0.07, random_state=SEED),
    "rings": make_circles(ROWS, noise=0.05, factor=0.5, random_state=SEED),
    "noisy shapes": noisy_shapes(ROWS, SEED),
}


def cells(X: np.ndarray) -> np.ndarray:
    """Categories for ROCK: a point's cell in each of 16 shifted grids, so that near points share most."""
    shifts = np.random.default_rng(SEED).random((16, 1, 2))
    return (np.floor(12 * (X - X.min(axis=0)) / np.ptp(X, axis=0) + shifts) @ [1, 100]).T


#: Each is told the number of clusters, if it takes one, and is otherwise at its defaults.
ALGORITHMS: dict[str, Callable[[int], Any]] = {
    "KMeans": lambda k: gc.KMeans(k, random_state=SEED),
    "ISODATA": lambda k: gc.ISODATA(k, random_state=SEED),
    "Leader": lambda k: gc.Leader(),
    "MaxMin": lambda k: gc.MaxMin(),
    "PAM": lambda k: gc.PAM(k, random_state=SEED),
    "CLARA": lambda k: gc.CLARA(k, random_state=SEED),
    "CLARANS": lambda k: gc.CLARANS(k, random_state=SEED),
    "Agglomerative\nward": gc.Agglomerative,
    "Agglomerative\nsingle": lambda k: gc.Agglomerative(k, linkage="single"),
    "DIANA": gc.DIANA,
    "Birch": gc.Birch,
    "CURE": lambda k: gc.CURE(k, random_state=SEED),
    "ROCK\non grid cells": lambda k: make_pipeline(FunctionTransformer(cells), gc.ROCK(k)),
    "Chameleon": gc.Chameleon,
    "DBSCAN": lambda k: gc.DBSCAN(),
    "HDBSCAN": lambda k: gc.HDBSCAN(),
    "OPTICS": lambda k: gc.OPTICS(),
    "MeanShift": lambda k: gc.MeanShift(),
    "GaussianMixture": lambda k: gc.GaussianMixture(k, random_state=SEED),
    "FuzzyCMeans": lambda k: gc.FuzzyCMeans(k, random_state=SEED),
    "WaveCluster": lambda k: gc.WaveCluster(),
}


def draw(path: str) -> None:
    figure = Figure(figsize=(7.6, 1.08 * len(ALGORITHMS)), dpi=100, layout="constrained")
    for (name, make), row in zip(
        ALGORITHMS.items(), figure.subplots(len(ALGORITHMS), len(SETS)), strict=True
    ):
        row[0].set_ylabel(name, rotation=0, ha="right", va="center", fontsize=9)
        for (title, (X, truth)), ax in zip(SETS.items(), row, strict=True):
            labels = make(truth.max() + 1).fit_predict(X)
            palette = np.vstack([colors(labels.max() + 1) / 255, [0.75] * 3])  # Outliers are grey.
            ax.scatter(*X.T, c=palette[labels], s=1.2, linewidths=0, antialiased=False)
            score = adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])
            ax.set_xlabel(
                f"{score:z.2f}", fontsize=8, labelpad=0, fontweight="bold" if score >= 0.95 else None
            )
            ax.set(xticks=[], yticks=[], frame_on=False)
            if ax.get_subplotspec().is_first_row():
                ax.set_title(title, fontsize=10)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])
    picture = picture.quantize(48, Image.Quantize.FASTOCTREE)  # A palette keeps the file small.
    picture.save(path, optimize=True)


if __name__ == "__main__":
    draw(sys.argv[1])
