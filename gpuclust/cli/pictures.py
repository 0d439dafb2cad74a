"""Which pictures --plot draws of a labelling."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust import plots
from gpuclust.cli.labelling import Census
from gpuclust.extras import require
from gpuclust.io.dataset import LEFT_OUT
from gpuclust.io.outputs import check_suffix
from gpuclust.plots.canvas import FORMATS

Panel = Callable[..., Any]


def check_plot(path: Path | None) -> None:
    if path is not None:
        check_suffix(path, FORMATS, "a picture")
        require("matplotlib", "plot", "--plot")


def panels(census: Census, clusterer: Any, leaves: list[str] | None) -> list[Panel]:
    """`leaves` names the rows that a tree was built on; None if it was built on other data, or not at all."""
    measured = not census.dataset.categorical and getattr(clusterer, "metric", None) != "precomputed"
    result = _scene(census) if len(census.dataset.shape) == 2 else [_points(census)]
    if measured and (len(census.dataset.chosen) > 2 or len(census.dataset.shape) == 2):
        result.append(_profiles(census))
    if hasattr(clusterer, "history_"):
        result.append(partial(plots.history, clusterer))
    if hasattr(clusterer, "linkage_matrix_"):
        result.insert(0, partial(plots.dendrogram, clusterer, leaves))
    return result


def _scene(census: Census) -> list[Panel]:
    dataset, pixels, labels = (
        census.dataset,
        np.concatenate(census.shown_rows),
        np.concatenate(census.shown_labels),
    )
    image = np.ma.MaskedArray(pixels, np.broadcast_to((labels == LEFT_OUT)[..., None], pixels.shape))
    title = "Scene: " + ", ".join(dataset.features[band] for band in census.shown_bands)
    return [
        partial(plots.scene, image, range(pixels.shape[2]), title=title),
        partial(plots.class_map, labels, sizes=census.sizes, first_label=dataset.first_label),
    ]


def _points(census: Census) -> Panel:
    features: Any = census.dataset.features
    if census.dataset.categorical:
        frame = census.shown_rows[0]
        common = frame.where(frame.apply(lambda cells: cells.isin(cells.value_counts().index[:20])))
        rows, features = pd.get_dummies(common, dtype=np.uint8), None
    else:
        rows = np.concatenate(census.shown_rows)
        rows = census.transform(rows) if rows.shape[1] > 2 else rows  # Project what was clustered.
    return partial(plots.clusters, rows, np.concatenate(census.shown_labels), features, sizes=census.sizes)


def _profiles(census: Census) -> Panel:
    spreads, features = census.spreads, census.dataset.features
    means = np.where(spreads.counts[:, None] > 0, spreads.means, np.nan)
    if len(census.dataset.shape) == 2:
        return partial(plots.profiles, means, spreads.deviations, features, unit="mean ± standard deviation")
    # A table's columns have units of their own.
    shares = spreads.counts / max(spreads.counts.sum(), 1)
    middle = shares @ spreads.means
    scale = np.sqrt(shares @ (spreads.deviations**2 + (spreads.means - middle) ** 2))
    scale[scale == 0] = 1
    labels = {"title": "Cluster means", "unit": "standard deviations from the mean of all rows"}
    return partial(plots.profiles, (means - middle) / scale, spreads.deviations / scale, features, **labels)
