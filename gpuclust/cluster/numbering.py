"""Gives the clusters of a fitted model other numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.base import Fencing
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.cluster.threshold.leader import Leader
from gpuclust.data.source import Block, Source
from gpuclust.measures.labels import read_labels
from gpuclust.stats.means import means_by_label

#: The fitted attributes that have an entry for each cluster, and those whose values are labels.
_BY_CLUSTER = (
    *("cluster_centers_", "medoid_indices_", "center_indices_", "squared_reach_", "cluster_levels_"),
    *("weights_", "means_", "covariances_", "precisions_cholesky_", "whiteners_"),
)
_OF_LABELS = ("row_labels_", "representative_labels_", "member_labels_", "cell_labels_", "subcluster_labels_")
#: What the components of a tied mixture share.
_TIED = ("covariances_", "precisions_cholesky_")


def dark_to_bright(
    model: Any, source: Source, restore: Callable[[np.ndarray], np.ndarray] = np.asarray, labels: bool = True
) -> None:
    """Number the clusters of these rows by the mean of their features. `restore` undoes a scaling.

    A self-organising map and CLIQUE stay as they are, since their numbers have a meaning. Without `labels`,
    a model whose `predict` gives its labels is left with no `labels_`, which saves a pass.
    """
    if hasattr(model, "shape_") or hasattr(model, "subspaces_") or model.n_clusters_ < 2:
        return
    brightness = restore(_means(model, source)).mean(axis=1)
    order = np.argsort(brightness, kind="stable")
    new_labels = np.append(np.argsort(order), -1).astype(np.int32)
    renumber(model, order, new_labels)
    if getattr(model, "cluster_centers_", None) is not None and not isinstance(model, Leader):
        del model.labels_  # The lowest label wins a tie, and that is now another.
        if labels:
            model.labels_ = model.predict(source)
    else:
        model.labels_ = source.labelled(model.labels_).map(lambda block: _looked_up(new_labels, block))


def _means(model: Any, source: Source) -> np.ndarray:
    """Centres that are means already save a pass. A cluster with no row has NaN."""
    if isinstance(model, Fencing) or (isinstance(model, KMeans) and model.metric != "cosine"):
        return to_numpy(model.cluster_centers_)
    labelled, classes, codes = read_labels(source, model.labels_)
    means = np.full((model.n_clusters_, source.n_features), np.nan)
    means[classes] = means_by_label(labelled, codes, len(classes) + 1)[1][:-1]
    return means


def _looked_up(new_labels: np.ndarray, block: Block) -> Any:
    backend = block.backend
    return backend.xp.take(backend.asarray(np.roll(new_labels, 1)), backend.asarray(block.labels) + 1)


def renumber(model: Any, order: np.ndarray, new_labels: np.ndarray) -> None:
    """Cluster `order[i]` becomes cluster i. `new_labels` has each old label's new one, and last -1."""
    fitted = vars(model)
    names = list(_BY_CLUSTER)
    if (
        "row_labels_" not in fitted
    ):  # With those, the prepared centres are rows, and not one for each cluster.
        names.append("prepared_centers_")
    for name in names:
        shared = name in _TIED and getattr(model, "covariance_type", None) == "tied"
        if fitted.get(name) is not None and not shared:
            fitted[name] = to_numpy(fitted[name])[order]
    for name in fitted.keys() & set(_OF_LABELS):
        fitted[name] = new_labels[to_numpy(fitted[name])]
    if inner := fitted.get("clusterer_"):  # Its tree is coloured by its labels.
        inner.labels_ = new_labels[to_numpy(inner.labels_)]
