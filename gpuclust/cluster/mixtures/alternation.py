"""The one loop of Gaussian mixtures and fuzzy c-means: memberships from the model, and a model from those."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.memberships import Components, SoftSums
from gpuclust.cluster.centroids.passes import costs_by_label
from gpuclust.data.source import Block, Source
from gpuclust.data.wide import map_distances
from gpuclust.progress import task
from gpuclust.stats.means import one_cluster
from gpuclust.stats.moments import Moments

Model = TypeVar("Model")

#: A mean that has moved by 1,000 of its new standard deviations has cost their squares six digits.
_FAR_MOVE = 1e6
#: Each further pass wins 16 digits back, and values span at most 240.
_MOST_PASSES = 16


class Run(NamedTuple, Generic[Model]):
    model: Model
    #: The rows' summed score under that model.
    score: float
    n_iter: int
    converged: bool
    #: The summed score after each iteration.
    scores: list[float]


def alternate(
    source: Source,
    start: Model,
    components: Callable[[Model], Components],
    refit: Callable[[Moments], Model],
    settled: Callable[[float, float], bool],
    max_iter: int,
) -> Run[Model]:
    """Refit until `settled(score before, score after)`. Each iteration is one pass over the rows."""
    model = start
    scores: list[float] = []
    converged = False
    with task("Iterations", max_iter) as advance:
        moments, score = soft_moments(source, components(model))
        while len(scores) < max_iter and not converged:
            before = score
            model = refit(moments)
            moments, score = soft_moments(source, components(model))
            scores.append(score)
            converged = settled(before, score)
            advance()
    return Run(model, score, len(scores), converged, scores)


def soft_moments(source: Source, model: Components) -> tuple[Moments, float]:
    """The rows' moments under their shares in each component, and their summed score.

    Sums are taken about each component's own mean, so neither an offset nor a far group costs digits. A
    component with no share keeps its mean.
    """
    origins = model.means
    for _ in range(_MOST_PASSES):
        sums = source.reduce(partial(_sums, model, origins))
        counts, firsts, seconds, score = map(source.backend.to_host, sums)
        moves = firsts / np.where(counts > 0, counts, 1)[:, None]
        excess = firsts[:, :, None] * moves[:, None, :] if model.full else firsts * moves
        moments = Moments(counts, origins + moves, seconds - excess)
        has_cancelled = firsts * moves > _FAR_MOVE * moments.squares
        if not (has_cancelled & (moments.means != origins)).any():
            break
        origins = moments.means
    return moments, float(score[0])


def _sums(model: Components, origins: np.ndarray, block: Block) -> SoftSums:
    backend = block.backend
    return backend.soft_sums(block.rows, block.weights, _placed(backend, model), backend.asarray(origins))


def labels_of(model: Components, block: Block) -> Array:
    return block.backend.memberships(block.rows, _placed(block.backend, model), False).labels


def scores_of(model: Components, block: Block) -> Array:
    return block.backend.memberships(block.rows, _placed(block.backend, model), False).scores


def summed_scores(source: Source, model: Components) -> float:
    """Under the rows' weights."""
    return float(costs_by_label(source, lambda block: (one_cluster(block), scores_of(model, block)), 1)[0])


def shares_of(model: Components, block: Block) -> Array:
    return block.backend.memberships(block.rows, _placed(block.backend, model), True).memberships


def memberships_of(source: Source, model: Components) -> Any:
    """The (n, k) memberships, float32 for float32 rows; NaN for a masked row."""
    return map_distances(source, partial(shares_of, model), len(model.means), "Ask for fewer rows at a time.")


def _placed(backend: Backend, model: Components) -> Components:
    means, whiteners, offsets = map(backend.asarray, model[:3])
    return Components(means, whiteners, offsets, model.fuzziness)
