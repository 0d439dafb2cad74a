"""K-means of rows that are seen once, in batches.

A row joins its nearest centre, which is the running mean of its rows (MacQueen, 1967). That alone could never
give a centre to a cluster that appears late. So a row that lies unusually far from its centre is also kept
in a bounded *pool*, and only the others make up the centre's *core*. When the pool could gain more than
merging two centres would cost, the pool is summarised in cells, and Ward's method regroups cores and cells.
A cell that gets no centre of its own stays in the pool, where a cluster that trickles in gains weight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable.search import Cost
from gpuclust.backend.sums import Sums
from gpuclust.cluster.centroids.lloyd import Means, lloyd, move_centers
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.centroids.seeding import starts
from gpuclust.data.sampling import on_host
from gpuclust.data.source import Block, Source
from gpuclust.data.wild import wild_beyond
from gpuclust.graph.cuts import cut
from gpuclust.graph.of_means import weighted_ward
from gpuclust.space import Space
from gpuclust.stats.means import given

#: A row is far if its squared distance is so many standard deviations above the mean. Of a round cluster
#: that is 2% in two features, and fewer in more.
_FAR = 3
#: The pool's rows, and its values; or else room for twice its cells.
_POOL_ROWS, _POOL_VALUES = 4096, 1 << 21
#: With many features a new cluster's rows go to several centres, so the gains of so many are added. Far rows
#: that are no cluster give each about one row's cost.
_HOSTS = 8
#: A row at so many times that squared distance counts in full, as two new clusters' pulls could cancel.
_DISTANT = 4
_FEWEST_CELLS, _CELL_STEPS = 16, 3


@dataclass
class Running:
    """All that is known of the rows so far, on the host. A model file can hold each field."""

    #: The mean and the weight of each cluster's rows, and of those that are not in the pool.
    means: np.ndarray
    weights: np.ndarray
    cores: np.ndarray
    core_weights: np.ndarray
    #: The pool's rows and cells, and their weights.
    pool: np.ndarray
    pool_weights: np.ndarray
    #: The count, the sum and the squares of the rows' squared distances, each capped at the `reach` of its
    #: time.
    moments: np.ndarray
    #: The gain at which to look again at what a merge would cost.
    bar: float = 0.0
    #: The cost of the distant rows since the clusters were last regrouped.
    distant_cost: float = 0.0

    @classmethod
    def of(cls, centers: np.ndarray, weights: np.ndarray) -> "Running":
        """After a fit."""
        d = centers.shape[1]
        return cls(centers, weights, centers, weights, np.empty((0, d)), np.empty(0), np.zeros(3))

    @property
    def reach(self) -> float:
        """The squared distance past which a row is far."""
        count, total, squares = self.moments.tolist()
        mean = total / max(count, 1)
        return mean + _FAR * math.sqrt(max(squares / max(count, 1) - mean * mean, 0))

    @property
    def gain(self) -> float:
        """About how much the SSE would fall if the pool's rows had centres of their own."""
        hosts = np.flatnonzero(self.weights > self.core_weights)
        weights, core_weights = self.weights[hosts], self.core_weights[hosts]
        pulls = self.means[hosts] - self.cores[hosts]
        # Ward's cost of a core and the mean of its pooled rows, which have pulled the cluster's mean so far.
        gains = np.einsum("ij,ij->i", pulls, pulls) * weights * core_weights / (weights - core_weights)
        return float(np.sort(gains)[-_HOSTS:].sum()) + self.distant_cost

    def note(self, errors: np.ndarray, reach: float) -> None:
        capped = np.minimum(errors, min(reach, 1e150))
        self.moments = self.moments + np.array([len(capped), capped.sum(), np.square(capped).sum()])

    def restart_moments(self, errors: np.ndarray) -> None:
        self.moments = np.zeros(3)
        self.note(errors, wild_beyond(np.sqrt(errors)) ** 2)


def most_dense_rows(n_clusters: int) -> int:
    """With very many features: the centres, the pool and its cells, counted as centres."""
    return 4 * max(n_clusters, _FEWEST_CELLS)


def absorb(
    state: Running,
    source: Source,
    centers: np.ndarray,
    n_clusters: int,
    rng: Callable[[], np.random.Generator],
) -> bool:
    """Take in a batch. `centers` are the means, or their directions. Returns whether they were regrouped.

    The state's arrays are replaced, and never changed. `rng` is called only if there is something to draw.
    """
    k, backend = len(centers), source.backend
    labels, errors, weights = measured(source, centers)
    reach = state.reach
    far = (errors > reach) & (weights > 0)
    state.note(errors, reach)
    n_cells = max(n_clusters, _FEWEST_CELLS)
    room = max(min(_POOL_ROWS, _POOL_VALUES // source.n_features), 2 * n_cells)

    sums = _sums(source, labels, k)
    state.means, state.weights = _blend(state.means, state.weights, *_means_in(source, sums, centers))
    rows = np.flatnonzero(far)
    if len(rows) > room:
        sums = _sums(source, np.where(far, k, labels), k + 1)
        _add_to_pool(state, *_cells(source.weighted(_spread(source, weights * far)), n_cells, rng()))
    elif len(rows):
        taken = source.take(rows)
        leaving = backend.asarray(labels[rows]), k, backend.asarray(-weights[rows]), source.grid
        sums = sums + backend.sum_by_label(taken, *leaving)
        _add_to_pool(state, backend.to_host(taken), weights[rows])
    state.cores, state.core_weights = _blend(
        state.cores, state.core_weights, *_means_in(source, Sums(sums.grid, sums.digits[:k, ...]), centers)
    )
    state.distant_cost += float((weights * errors)[rows] @ (errors[rows] > _DISTANT * reach))

    gain = state.gain
    if k != n_clusters:  # There were too few distinct rows, or the parameter has changed.
        state.bar = 0.0 if k < n_clusters else -math.inf
    elif gain > state.bar:
        state.bar = max(_cheapest_merge(state), 2 * _HOSTS * reach * weights.mean())
    if gain <= state.bar and len(state.pool) <= room:
        return False
    _regroup(state, n_clusters, n_cells, rng())
    return True


def measured(source: Source, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's label, squared distance and weight, on the host."""

    def of_block(block: Block) -> list[tuple[np.ndarray, ...]]:
        labels, errors = map(block.backend.to_host, Assignment(centers).measure(block))
        weights = np.ones(len(labels)) if block.weights is None else block.backend.to_host(block.weights)
        return [(labels, errors, weights)]  # Adding lists joins them.

    labels, errors, weights = map(np.concatenate, zip(*source.reduce(of_block), strict=True))
    return labels, errors, weights


def _sums(source: Source, labels: np.ndarray, k: int) -> Sums:
    def add_up(block: Block) -> Sums:
        return block.backend.sum_by_label(block.rows, given(labels)(block), k, block.weights, source.grid)

    return source.reduce(add_up)


def _means_in(source: Source, sums: Sums, otherwise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    backend = source.backend
    means, report = map(backend.to_host, move_centers(source, sums, backend.asarray(otherwise)))
    return means, report[0]


def _blend(
    means: np.ndarray, weights: np.ndarray, others: np.ndarray, other_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mean moves toward the other, so a feature in which they agree stays exact."""
    totals = weights + other_weights
    blended = others - means
    blended *= (other_weights / totals)[:, None]
    blended += means
    return blended, totals


def directions(means: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    return means / np.where(lengths > 0, lengths, 1)


def _spread(source: Source, values: np.ndarray) -> np.ndarray:
    """With 0 for the masked rows."""
    spread = np.zeros(source.n_given)
    spread[source.user_rows(np.arange(source.n_rows))] = values
    return spread


def _add_to_pool(state: Running, rows: np.ndarray, weights: np.ndarray) -> None:
    state.pool = np.concatenate([state.pool, rows.astype(np.float64)])
    state.pool_weights = np.append(state.pool_weights, weights)


def _cells(source: Source, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The means and weights of up to so many groups of the rows."""
    start: Array = starts(source, "k-means++", count, 1, rng)[0, ...]
    fit = lloyd(Means(source), start, _CELL_STEPS, 0.0)
    centers = source.backend.to_host(fit.partition.centers)
    means, weights = _means_in(source, _sums(source, measured(source, centers)[0], count), centers)
    return means[weights > 0], weights[weights > 0]


def _cheapest_merge(state: Running) -> float:
    """The least rise in SSE from making two clusters one."""
    k = len(state.means)
    if k == 1:
        return math.inf
    space = Space(get_backend("cpu"), state.means, SQEUCLIDEAN)
    return float(space.cheapest_other(np.arange(k), Cost(1 / state.weights, np.zeros(k)))[1].min())


def _regroup(state: Running, n_clusters: int, n_cells: int, rng: np.random.Generator) -> None:
    cells, cell_weights = state.pool, state.pool_weights
    if len(cells) > n_cells:
        cells, cell_weights = _cells(on_host(cells, cell_weights), n_cells, rng)
    weights = np.append(state.core_weights, cell_weights)
    parts = on_host(np.vstack([state.cores, cells]), weights)
    tree = weighted_ward(parts.rows, weights, parts.backend)
    k = min(n_clusters, int(np.count_nonzero(tree[:, 2])) + 1)
    groups = _numbered_as_before(cut(tree, n_clusters=k), state.core_weights, k)

    # The cells of a group that has no core become its core.
    in_core = np.arange(len(groups)) < len(state.cores)
    in_core |= ~np.isin(groups, groups[in_core])
    means_of = partial(_means_in, parts, otherwise=np.zeros((k, parts.n_features)))
    state.means, state.weights = means_of(_sums(parts, groups, k))
    state.cores, state.core_weights = means_of(_sums(parts.weighted(weights * in_core), groups, k))
    state.pool, state.pool_weights = parts.rows[~in_core], weights[~in_core]
    state.distant_cost = 0.0
    state.bar = 1.5 * state.gain + _cheapest_merge(state) / 2 if k == n_clusters else 0.0


def _numbered_as_before(groups: np.ndarray, core_weights: np.ndarray, k: int) -> np.ndarray:
    """A group keeps the label of its heaviest core. New groups get the labels that have come free."""
    labels = np.full(k, -1)
    for core in np.argsort(core_weights[:k], kind="stable"):
        labels[groups[core]] = core
    labels[labels < 0] = np.setdiff1d(np.arange(k), labels)
    return labels[groups].astype(np.int32)
