"""What --save stores: what predict needs of a model, and how its data was read."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gpuclust.cli.labelling import Census
from gpuclust.cli.likeness import is_free_of_units
from gpuclust.cli.loading import reading_for
from gpuclust.cli.options import Input
from gpuclust.cli.summary import counted
from gpuclust.io.models import Saved, write_model
from gpuclust.io.origins import Origin
from gpuclust.io.ranges import Ranges
from gpuclust.outliers.base import Detector

#: The fitted attributes that tell of single rows, or of small groups of them, and that predict does not use.
_OF_ROWS = (
    "labels_",
    "linkage_matrix_",
    "medoid_indices_",
    "center_indices_",
    "sample_indices_",
    "tree_",
    "subcluster_centers_",
    "subcluster_counts_",
    "subcluster_labels_",
    "subcluster_radii_",
    "core_sample_indices_",
    "core_places_",
    "core_rows_",
    "core_distances_",
    "k_distances_",
    "probabilities_",
    "outlier_scores_",
    "condensed_tree_",
    "centroids_",
    "medoids_",
    "cluster_hierarchy_",
    "ordering_",
    "reachability_",
    "predecessor_",
    "row_places_",
    "scores_",
    "outliers_",
    "raw_support_",
    "support_",
)


def save_for_predict(census: Census, scaling: Sequence[tuple[str, Any]], given: Input, path: Path) -> None:
    """Call it once the census has seen all rows. If the file holds rows of the data, a note says so."""
    dataset = census.dataset
    steps = [*((name, copy.copy(step)) for name, step in scaling), ("model", _for_predict(census.model))]
    if dataset.named and len(dataset.shape) == 1:  # So that Python checks a DataFrame's columns too.
        steps[0][1].feature_names_in_ = np.array(dataset.features, object)
    origin = Origin.of(dataset, reading_for(given))
    ranges = None
    if census.sample is not None and not is_free_of_units(census.model, scaling):
        varied = census.spreads.squares.any(axis=1)  # The mean of equal rows would be a row of the data.
        ranges = Ranges.of(census.sample.rows).with_clusters(census.spreads.means, census.sizes * varied)
    model = Pipeline(steps) if scaling else steps[0][1]
    write_model(path, Saved(model, dataset.features, dataset.named, origin, ranges))
    count, purpose = _rows_held(census)
    if count:
        dataset.notes.append(f"The model file holds {counted(count, 'row')} of the data, {purpose}.")


def _for_predict(fitted: Any) -> Any:
    model = copy.copy(fitted)
    for name in _OF_ROWS:
        vars(model).pop(name, None)
    if hasattr(model, "clusterer_"):
        model.clusterer_ = _for_predict(model.clusterer_)
    if getattr(model, "metric_", {}).get("words") is not None:
        _keep_own_words(model)
    return model


def _keep_own_words(model: Any) -> None:
    """Forget the texts that no centre has. To a Hamming metric they are as good as any unknown one."""
    centers = getattr(model, "prepared_centers_", np.empty((0, 0)))
    used, places = np.unique(centers, return_inverse=True)
    model.metric_ = model.metric_ | {"words": model.metric_["words"][used.astype(np.intp)]}
    if centers.size:
        model.prepared_centers_ = places.reshape(centers.shape).astype(centers.dtype)


def _rows_held(census: Census) -> tuple[int, str]:
    """How many rows of the data can be read from the model, and as what it has them."""
    model = census.model
    if getattr(census.clusterer, "metric", None) == "precomputed":
        return 0, ""
    for name in ("row_labels_", "member_labels_"):
        if hasattr(model, name):
            return len(getattr(model, name)), "by which predict labels new ones"
    if isinstance(model, Detector):
        return len(getattr(model, "prepared_centers_", ())), "by which predict scores new ones"
    if hasattr(model, "kinds_"):
        return int(np.count_nonzero(census.sizes == 1)), "as the prototype of a cluster that has no other"
    if hasattr(model, "prepared_centers_"):
        return len(model.prepared_centers_), "as its centres"
    if hasattr(model, "representatives_"):
        return len(model.representatives_), "moved toward their clusters' means"
    if hasattr(model, "signatures_"):
        alike = ~model.signatures_.covariances.any(axis=(1, 2))
    else:
        alike = (census.sizes > 0) & ~census.spreads.squares.any(axis=1)
        # A row may have been alone in the sample.
        if hasattr(model, "labels_") and model.labels_.shape[0] < census.dataset.n_rows:
            alike |= np.bincount(model.labels_ + 1, minlength=census.k + 1)[1:] == 1
    return int(alike.sum()), "as the mean of a cluster that has no other"
