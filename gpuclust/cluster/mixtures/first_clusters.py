"""The hard clusters from which a `GaussianMixture` takes its first estimates."""

from functools import partial
from typing import Any

import numpy as np

from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.mixtures.given import given_labels, given_parameters
from gpuclust.cluster.mixtures.starting import kmeans_centers
from gpuclust.data.source import Source
from gpuclust.stats.moments import Moments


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


def _start(
    model: Any, source: Source, k: int, given: dict[str, Any], rng: np.random.Generator, thorough: bool
) -> Moments:
    measure = partial(Moments.of, diagonal=model.covariance_type in ("diag", "spherical"))
    if not isinstance(model.init, str):
        labelled, labeller = given_labels(source, model.init, k)
        return measure(labelled, labeller, k)
    if "means" in given:
        moments = measure(source, Assignment(given["means"]).labels, k)
        # A mean that is no row's nearest would have no weight or width, and could never gain any.
        if moments.counts.all() or {"weights", "covariances"} <= given.keys():
            return moments
    centers = kmeans_centers(source, k, rng, thorough)
    return measure(source, Assignment(centers).labels, len(centers))
