"""What a whole model file of version 1 holds. It has no checksum, so damage shows only against this.

These tables describe files that exist. They do not follow the classes as those change.
"""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from gpuclust.backend.portable import Backend

_METRIC = "metric metric_params"
_PARAMETERS = {
    "KMeans": f"n_clusters init n_init max_iter tol {_METRIC} refine random_state",
    "ISODATA": "target_clusters min_clusters max_clusters init initial_clusters min_size max_std "
    "min_distance max_merges split_factor max_iter tol warm_start random_state",
    "Leader": f"threshold {_METRIC}",
    "MaxMin": f"theta first {_METRIC}",
    "PAM": f"n_clusters {_METRIC} method n_init max_iter random_state",
    "CLARA": f"n_clusters {_METRIC} n_samplings sample_size random_state",
    "CLARANS": f"n_clusters {_METRIC} n_local max_neighbors random_state",
    "Agglomerative": f"n_clusters linkage threshold {_METRIC}",
    "DIANA": f"n_clusters threshold {_METRIC}",
    "Birch": "n_clusters threshold max_subclusters branching_factor n_passes remove_outliers",
    "CURE": "n_clusters n_representatives shrink sample_size n_partitions remove_outliers ward_starts "
    "random_state",
    "ROCK": "n_clusters theta sample_size min_size kind missing_values random_state",
    "Chameleon": "n_clusters n_neighbors alpha partition_size",
    "BySignature": "clusterer rule reject regularization",
    "ByNearestRow": "clusterer",
    "Signatures": "counts means covariances classes noise features",  # It checks their shapes itself.
    "Scaling": "method weights binarize",
    "Pipeline": "steps",
    "StandardScaler": "copy with_mean with_std",
    "MinMaxScaler": "feature_range copy clip",
    "MaxAbsScaler": "copy",
    "RobustScaler": "with_centering with_scaling quantile_range copy unit_variance",
    "Normalizer": "norm copy",
    "Binarizer": "threshold copy",
}

# Each entry is a name and, for an array, its axes; "?" allows None. Axes of one letter have one length: k is
# the count of clusters, d that of features, and p that of the features as the metric has prepared them.
_SIZES = "n_clusters_ n_features_in_"
_CENTROIDS = f"{_SIZES} cluster_centers_:kd inertia_ n_iter_"
_EXEMPLARS = f"{_SIZES} metric_ prepared_centers_:kp cluster_centers_:kd?"
_MEDOIDS = f"{_EXEMPLARS} medoid_indices_:k inertia_"
_TREES = f"{_SIZES} metric_ linkage_matrix_:m4 coefficient_"
_FITTED = {
    "KMeans": _CENTROIDS,
    "ISODATA": f"{_CENTROIDS} history_ min_size_ max_std_ min_distance_",
    "Leader": f"{_EXEMPLARS} center_indices_:k threshold_",
    "MaxMin": f"{_EXEMPLARS} center_indices_:k threshold_",
    "PAM": f"{_MEDOIDS} n_iter_",
    "CLARA": _MEDOIDS,
    "CLARANS": _MEDOIDS,
    "Agglomerative": _TREES,
    "DIANA": _TREES,
    "Birch": f"{_SIZES} cluster_centers_:kd squared_reach_:k? subcluster_centers_:md subcluster_counts_:m "
    "subcluster_radii_:m threshold_ tree_",
    "CURE": f"{_SIZES} representatives_:md representative_labels_:m",
    "ROCK": f"{_SIZES} items_ kind_ member_bits_:mw member_labels_:m member_sizes_:m sample_indices_:s",
    "Chameleon": f"{_SIZES} n_neighbors_ n_parts_",
    "BySignature": f"{_SIZES} clusterer_ signatures_",
    "ByNearestRow": f"{_SIZES} clusterer_ metric_ prepared_centers_:mp row_labels_:m",
    "Scaling": "n_features_in_ offset_:d factor_:d",
    "StandardScaler": "n_features_in_ n_samples_seen_ mean_:d? var_:d? scale_:d?",
    "MinMaxScaler": "n_features_in_ n_samples_seen_ min_:d scale_:d data_min_:d data_max_:d data_range_:d",
    "MaxAbsScaler": "n_features_in_ n_samples_seen_ max_abs_:d scale_:d",
    "RobustScaler": "n_features_in_ center_:d? scale_:d?",
}
_METRIC_FIELDS = (
    "name term divisor root weights:p? p radius channels columns:p? origin:d? whitener:dp? words:v?"
)
_TREE_FIELDS = "means:ndb counts:nb deviations:nb children:nb fill:n tallies:4 branching limit"


def check(name: str, params: Mapping[str, Any], fitted: Mapping[str, Any] | None) -> None:
    """Raise if an object of the class `name` lacks anything, or its arrays do not fit together."""
    if absent := [key for key in _PARAMETERS[name].split() if key not in params]:
        raise KeyError(absent[0])
    if name == "Pipeline":
        _check_steps([step for _, step in params["steps"] if step not in (None, "passthrough")])
    if fitted is None or name not in _FITTED:
        return
    lengths = {"d": fitted["n_features_in_"], "k": fitted.get("n_clusters_"), "4": 4}
    entries = _FITTED[name]
    if name == "KMeans" and params["metric"] == "mahalanobis":
        entries += " whiteners_:kdd covariances_:kdd"
    if "metric_" in entries.split():
        metric = fitted["metric_"]
        if metric["name"] == "dtw":  # A prepared series is its length, and then room for the longest.
            lengths["p"] = 1 + lengths["d"] * metric["channels"]
            if isinstance(fitted.get("cluster_centers_"), list):
                entries = entries.replace("cluster_centers_:kd?", "cluster_centers_")
        elif metric["columns"] is None and metric["whitener"] is None:
            lengths["p"] = 1 if metric["name"] == "precomputed" else lengths["d"]
        _check_entries(_METRIC_FIELDS, metric, lengths)
    if name == "Birch":
        _check_entries(_TREE_FIELDS, fitted["tree_"], lengths)
    if name == "BySignature" and fitted["signatures_"].means.shape[1] != lengths["d"]:
        raise ValueError("its signatures have another count of features")
    if name == "ROCK":
        lengths["w"] = -(-len(fitted["items_"]) // 32)  # A bit for each item.
    optional = {"labels_": " labels_:r", "feature_names_in_": " feature_names_in_:d"}
    _check_entries(entries + "".join(optional[key] for key in optional if key in fitted), fitted, lengths)


def added(name: str, params: Mapping[str, Any], fitted: Mapping[str, Any]) -> dict[str, Any]:
    """The fitted attributes that a class has gained since, and that have no default in the class."""
    if name == "KMeans":  # A file without labels does not tell how large its clusters were.
        labels, k = fitted.get("labels_", np.empty(0, int)), fitted["n_clusters_"]
        sizes = {"cluster_weights_": np.maximum(np.bincount(labels[labels >= 0], minlength=k), 1.0)}
        return sizes | ({"mean_lengths_": np.ones(k)} if params["metric"] == "cosine" else {})
    if name == "Birch" and "subcluster_centers_" in fitted:
        return {
            "subcluster_labels_": Backend().nearest_center(
                fitted["subcluster_centers_"], fitted["cluster_centers_"]
            )
        }
    if name == "CURE":
        return {"shrink_": params["shrink"]}
    return {"target_clusters_": params["target_clusters"]} if name == "ISODATA" else {}


def _check_entries(entries: str, values: Mapping[str, Any], lengths: dict[str, Any]) -> None:
    """`lengths` learns the length of each axis from the first array that has it."""
    for entry in entries.split():
        key, _, axes = entry.partition(":")
        value = values[key]
        if value is None and not axes.endswith("?"):
            raise KeyError(key)
        if value is None or not axes:
            continue
        axes = axes.removesuffix("?")
        if not isinstance(value, np.ndarray) or value.ndim != len(axes):
            raise ValueError(f"its {key} is not an array of {len(axes)} axes")
        expected = tuple(map(lengths.setdefault, axes, value.shape))
        if value.shape != expected:
            raise ValueError(f"its {key} has the shape {value.shape}, not {expected}")


def _check_steps(steps: list[Any]) -> None:
    """A scaler gives as many features as it takes. What a clusterer or a Pipeline gives is not compared."""
    if not steps:
        raise ValueError("its Pipeline has no steps")
    for step, following in pairwise(steps):
        counts = {each.n_features_in_ for each in (step, following) if hasattr(each, "n_features_in_")}
        if len(counts) > 1 and not (hasattr(step, "n_clusters_") or hasattr(step, "steps")):
            raise ValueError("the steps of its Pipeline do not fit together")


def check_file(description: Mapping[str, Any], model: Any, unused_arrays: Collection[str]) -> None:
    """Raise if what stands around the model is not whole."""
    if not isinstance(description["written_by"], str) or type(model).__name__ not in _PARAMETERS:
        raise ValueError("it holds no model")
    if unused_arrays:
        raise ValueError(f"it has lost the key of {min(unused_arrays)}")
    features = description["features"]
    if features is not None and len(features) != getattr(model, "n_features_in_", len(features)):
        raise ValueError(f"it names {len(features)} features, and its model has {model.n_features_in_}")
