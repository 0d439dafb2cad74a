"""The hard clusters from which a `GaussianMixture` takes its first estimates."""

from functools import partial
from typing import Any

import numpy as np

from gpuclust.cluster.centroids import seeding
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.mixtures.given import given_labels, given_parameters
from gpuclust.cluster.mixtures.starting import kmeans_centers
from gpuclust.data.source import Source
from gpuclust.stats.moments import Moments

STARTS = ("kmeans", "k-means++", "random", "random_from_data")
#: A draw leaves a cluster empty if it hits equal rows. After so many, K-means takes over, which never does.
_MOST_DRAWS = 10


def first_clusters(
    model: Any, source: Source, ks: list[int], n_starts: int, rng: np.random.Generator
) -> list[list[Moments]]:
    """For each of the rising ks that the distinct rows allow, the moments of each start's clusters."""
    found: list[list[Moments]] = []
    for k in ks:
        given = given_parameters(model, k, source.n_features)
        start = partial(_start, model, source, k, given, rng)
        first = start(thorough=True)
        if (distinct := len(first.counts)) < k:
            if given:
                raise ValueError(f"The start has {k} components, but X has only {distinct} distinct rows.")
            is_new = not found or distinct > len(found[-1][0].counts)
            return [*found, [first]] if is_new else found
        others = [start(thorough=False) for _ in range(n_starts - 1)]
        found.append([first, *others])
    return found


def nearest_clusters(source: Source, kind: str, centers: np.ndarray) -> Moments:
    """The moments of the rows that are nearest to each centre, as this kind of covariance needs them."""
    return Moments.of(source, Assignment(centers).labels, len(centers), diagonal=_is_diagonal(kind))


def _is_diagonal(kind: str) -> bool:
    return kind in ("diag", "spherical")


def _start(
    model: Any, source: Source, k: int, given: dict[str, Any], rng: np.random.Generator, thorough: bool
) -> Moments:
    kind = model.covariance_type
    if not isinstance(model.init, str):
        return Moments.of(*given_labels(source, model.init, k), k, diagonal=_is_diagonal(kind))
    if "means" in given and model.init_params != "random":
        moments = nearest_clusters(source, kind, given["means"])
        # A mean that is no row's nearest would have no weight or width, and could never gain any.
        if moments.counts.all() or {"weights", "covariances"} <= given.keys():
            return moments
    for _ in range(0 if model.init_params == "kmeans" else _MOST_DRAWS):
        moments = _drawn(source, kind, model.init_params, k, rng)
        if moments.counts.all():
            return moments
    return nearest_clusters(source, kind, kmeans_centers(source, k, rng, thorough))


def _drawn(source: Source, kind: str, start: str, k: int, rng: np.random.Generator) -> Moments:
    """Rows dealt out at random, or the clusters around k drawn rows."""
    if start == "random":
        labels = rng.integers(k, size=source.n_given, dtype=np.int32)
        return Moments.of(source.labelled(labels), lambda block: block.labels, k, diagonal=_is_diagonal(kind))
    centers = seeding.starts(source, "random" if start == "random_from_data" else start, k, 1, rng)
    return nearest_clusters(source, kind, source.backend.to_host(centers)[0])
