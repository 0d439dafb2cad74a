"""Exact neighbour searches, and the algorithms that stand on them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.mixtures import noisy_groups
from gpuclust.bench.tables import DISTILGPT2, MINILM, tokens
from gpuclust.bench.workload import Job, Workload

Run = Callable[[], Any]

K = 10
_CHECKED_ROWS = 100
#: A cosine distance at which 7% of these tokens join an earlier one.
_THRESHOLD = 0.3


def _pykdtree(X: np.ndarray) -> Run:
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(X).query(X, K + 1)[1][:, 1:]


def _faiss(X: np.ndarray) -> Run:
    from faiss import knn

    return lambda: knn(X, X, K + 1)[1][:, 1:]


def _scikit_learn(X: np.ndarray) -> Run:
    from sklearn.neighbors import NearestNeighbors

    return lambda: NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(X).kneighbors(return_distance=False)


def _wrong_neighbors(X: np.ndarray, indices: Any) -> dict[str, float]:
    """Among evenly spaced rows: the neighbours that are further than a row's true k-th."""
    rows = np.arange(0, len(X), -(-len(X) // _CHECKED_ROWS))
    wrong, wide = 0, X.astype(np.float64, copy=False)
    for row, found in zip(rows, to_numpy(indices)[rows], strict=True):
        distances = cdist(wide[row : row + 1], wide)[0]
        kth = np.partition(distances, K)[K]  # The row itself comes first.
        wrong += int(np.count_nonzero(distances[found] > kth * (1 + 1e-14)))
    return {"wrong neighbours": wrong, "neighbours checked": K * len(rows)}


def _neighbors(make: Callable[[int], np.ndarray], n: int, peers: dict[str, Any], size: float) -> Job:
    """Every row's neighbours, the building of any index included."""
    X = make(max(round(n * size), 4 * K))

    def ours(backend: Backend, transfer: bool = False) -> Run:
        rows = X if transfer else backend.asarray(X)
        return lambda: gpuclust.neighbors(rows, K, backend=backend)[1]

    return Job(
        f"{K} neighbours of {len(X):,} × {X.shape[1]}",
        ours,
        {name: partial(peer, X) for name, peer in peers.items()},
        partial(_wrong_neighbors, X),
        with_transfer=partial(ours, transfer=True),
        blas={"faiss": "faiss", "scikit-learn": "scipy"} if "faiss" in peers else None,
    )


def _faiss_leaders(X: np.ndarray) -> Run:
    """A range search among the unit rows, and then the leader's rule over its lists."""
    from faiss import IndexFlatIP

    def run() -> np.ndarray:
        unit = X / np.linalg.norm(X, axis=1, keepdims=True)
        index = IndexFlatIP(X.shape[1])
        index.add(unit)
        starts, _, others = index.range_search(unit, 1 - _THRESHOLD)
        covered, leaders = np.zeros(len(X), bool), []
        for row in range(len(X)):
            if not covered[row]:
                leaders.append(row)
                covered[others[starts[row] : starts[row + 1]]] = True
        return np.array(leaders)

    return run


def _leader(size: float) -> Job:
    """Near-duplicates among embeddings. The rows are the table's last, which leaves out its unused tokens."""
    X = tokens(MINILM, 30_522)[-max(round(15_000 * size), 4 * K) :]

    def ours(backend: Backend) -> Run:
        rows, model = backend.asarray(X), gpuclust.Leader(_THRESHOLD, metric="cosine", backend=backend)
        return lambda: model.fit(rows).center_indices_

    return Job(
        f"Leader on {len(X):,} × {X.shape[1]}, cosine distance {_THRESHOLD}",
        ours,
        {"faiss": partial(_faiss_leaders, X)},
        lambda leaders: {"clusters": len(leaders)},
        blas={"faiss": "faiss"},
    )


_TREE = {"pykdtree": _pykdtree}
_PRODUCTS = {"faiss": _faiss, "scikit-learn": _scikit_learn}

# Single linkage in the plane is `linkage-single-plane`, among the hierarchies.
WORKLOADS = [
    Workload("neighbors-3", partial(_neighbors, partial(noisy_groups, d=3), 700_000, _TREE)),
    Workload("neighbors-9", partial(_neighbors, partial(noisy_groups, d=9), 80_000, _TREE)),
    Workload(
        "neighbors-tokens",
        partial(_neighbors, partial(tokens, DISTILGPT2), 50_257, _PRODUCTS),
        repeated=False,
    ),
    Workload("leader-embeddings", _leader),
]
