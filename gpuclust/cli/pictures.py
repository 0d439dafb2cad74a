"""Which pictures --plot draws of a labelling."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust import plots
from gpuclust.cli.judging import Shown, flattening
from gpuclust.cli.labelling import Census
from gpuclust.extras import require
from gpuclust.io.dataset import LEFT_OUT
from gpuclust.io.outputs import check_suffix
from gpuclust.plots.canvas import FORMATS, sized
from gpuclust.plots.trees import dendrogram_size

Panel = Callable[..., Any]


def check_plot(path: Path | None) -> None:
    if path is not None:
        check_suffix(path, FORMATS, "a picture")
        require("matplotlib", "plot", "--plot")


def palette_for(census: Census) -> np.ndarray:
    """The clusters' colours. They depend on the model alone, so that its maps of two scenes compare."""
    if hasattr(census.clusterer, "shape_"):
        return plots.map_colors(census.clusterer.shape_)
    centers = getattr(census.clusterer, "cluster_centers_", None)
    if len(census.dataset.shape) == 2 and len(census.shown_bands) == 3 and centers is not None:
        return plots.natural_colors(census.restore(centers)[:, census.shown_bands])
    return plots.colors(census.k)


def panels(census: Census, palette: np.ndarray, fitted: bool) -> list[Panel]:
    """`fitted` says that the model is of this data, and so its history or its tree too."""
    clusterer, dataset = census.clusterer, census.dataset
    image = len(dataset.shape) == 2
    counts: dict[str, Any] = {"sizes": census.sizes, "n_noise": census.n_outliers}
    if image:
        result = [scene_panel(census)]
        labels = np.concatenate(census.shown_labels)
        result.append(
            partial(plots.class_map, labels, **counts, first_label=dataset.first_label, palette=palette)
        )
    elif hasattr(clusterer, "covariance_type"):
        rows, labels = (
            census.transform(np.concatenate(_shown_rows(census))),
            np.concatenate(census.shown_labels),
        )
        result = [
            partial(plots.ellipses, clusterer, rows, labels, census.clustered_features, sizes=census.sizes)
        ]
    elif dataset.categorical and Shown.possible(census):
        shown = Shown(census, palette)
        axes = [f"principal coordinate {number}" for number in (1, 2)]
        result = [partial(plots.clusters, shown.plane(), shown.labels, axes, **counts, palette=palette)]
    else:
        result = [partial(plots.clusters, *points_of(census), **counts, palette=palette)]
    if census.measured and census.k and (image or len(dataset.chosen) > 2):
        result.append(partial(_profiles(census), palette=palette))
    if judged(census):
        result += Shown(census, palette).silhouettes()
    if hasattr(clusterer, "u_matrix_"):
        result.append(partial(plots.u_matrix, clusterer))
    if not fitted:
        return result
    if hasattr(clusterer, "history_"):
        result.append(partial(plots.history, clusterer))
    elif len(getattr(clusterer, "ks_", ())) > 1:
        result.append(partial(plots.bic, clusterer))
    elif hasattr(clusterer, "k_distances_"):
        result.append(partial(plots.k_distances, clusterer))
    elif hasattr(clusterer, "reachability_"):
        result.append(partial(plots.reachability, clusterer, palette=palette))
    elif hasattr(clusterer, "condensed_tree_"):
        result.append(
            partial(plots.condensed_tree, clusterer, first_label=dataset.first_label, palette=palette)
        )
    elif hasattr(clusterer, "linkage_matrix_"):
        tree = partial(plots.dendrogram, clusterer, census.leaf_names, palette=palette)
        result.insert(0, sized(tree, dendrogram_size(len(clusterer.linkage_matrix_) + 1)))
    return result


def judged(census: Census) -> bool:
    """Whether --plot has silhouettes: for medoids, and for categories, which have no means to draw."""
    return Shown.possible(census) and (
        hasattr(census.clusterer, "medoid_indices_") or census.dataset.categorical
    )


def pictures_for_page(census: Census, palette: np.ndarray, fitted: bool) -> dict[str, list[Panel]]:
    found = {"The clusters": panels(census, palette, fitted)}
    if Shown.possible(census):
        shown = Shown(census, palette)
        found["Distances by cluster"] = [shown.distances(), *([] if judged(census) else shown.silhouettes())]
        found["A heat map of the rows"] = [shown.heat_map(fitted)]
    return found


def scene_panel(census: Census) -> Panel:
    pixels, labels = np.concatenate(_shown_rows(census)), np.concatenate(census.shown_labels)
    image = np.ma.MaskedArray(pixels, np.broadcast_to((labels == LEFT_OUT)[..., None], pixels.shape))
    title = "Scene: " + ", ".join(census.dataset.features[band] for band in census.shown_bands)
    return partial(plots.scene, image, range(pixels.shape[2]), title=title)


def points_of(census: Census) -> tuple[Any, np.ndarray, list[str] | None]:
    """The rows of a table to draw, their labels, and the names of their features."""
    shown, features = _shown_rows(census), census.dataset.features
    labels = np.concatenate(census.shown_labels)
    if census.dataset.categorical:
        cells = shown[0].astype(object)
        common = cells.where(cells.apply(lambda column: column.isin(column.value_counts().index[:20])))
        return pd.get_dummies(common, dtype=np.uint8), labels, None
    rows = np.concatenate(shown)
    if census.on_sphere:  # As on a map.
        return rows[:, ::-1], labels, features[::-1]
    if rows.shape[1] <= 2:
        return rows, labels, features
    return census.transform(rows), labels, census.clustered_features  # Project what was clustered.


def _shown_rows(census: Census) -> list[Any]:
    if not census.shown_rows:
        raise ValueError(f"Every row of {census.dataset.name} lacks a value, so there is nothing to draw.")
    return census.shown_rows


def _profiles(census: Census) -> Panel:
    spreads, features = census.spreads, census.dataset.features
    counts = np.where(flattening(spreads), 0, spreads.counts)
    means = np.where(counts[:, None] > 0, spreads.means, np.nan)
    left_out = " (without those of far rows)" * bool((counts != spreads.counts).any())
    if len(census.dataset.shape) == 2:
        return partial(
            plots.profiles,
            means,
            spreads.deviations,
            features,
            title="Spectra" + left_out,
            unit="mean ± standard deviation",
        )
    # A table's columns have units of their own.
    shares = counts / max(counts.sum(), 1)
    middle = shares @ spreads.means
    scale = np.sqrt(shares @ (spreads.deviations**2 + (spreads.means - middle) ** 2))
    scale[scale == 0] = 1
    labels = {"title": "Cluster means" + left_out, "unit": "standard deviations from the mean of all rows"}
    return partial(plots.profiles, (means - middle) / scale, spreads.deviations / scale, features, **labels)
