"""From a tree of merges to clusters, for HDBSCAN and OPTICS; and their rule for new rows.

Rows are numbered by rank here, each copy of a row on its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.cluster.density.base import DensityClusterer
from gpuclust.graph.condensed import CondensedTree
from gpuclust.space import Space
from gpuclust.space.density import Cores, most_reachable, nearest_on_host, radii_holding

#: A small cluster has at least so many distinct rows, this `contrast`, and this much of it summed over them.
#: Among up to 100,000 uniform or normal rows, chance clumps reach a contrast of 2.6 on a line, and else 1.5.
_FEWEST, _CLEAR, _EVIDENCE = 10, 3.0, 45.0
#: A large one needs less, if it sums to much. The large parts of one normal or uniform group have about 0.4,
#: and the overlapping groups of birch1 have 1.
_CHANCE, _MUCH = 0.7, 200.0


class Selection(NamedTuple):
    tree: CondensedTree
    #: For each cluster of the tree: the chosen one that its rows go to, or -1.
    holders: np.ndarray

    @property
    def clusters(self) -> np.ndarray:
        """The chosen cluster of each row, or -1. A chosen root has only the rows that last to its birth."""
        clusters = self.holders[self.tree.owners]
        return np.where((clusters == 0) & (self.tree.levels >= self.tree.births[0]), -1, clusters)

    @property
    def levels(self) -> np.ndarray:
        """The longest edge by which a row joins each cluster. At its birth it is still one with another."""
        return np.nextafter(self.tree.births, 0)


def default_size(n_rows: int, min_samples: int) -> int:
    """Chance makes the more clumps the more rows there are, so a cluster's least size grows with them."""
    return max(round(math.sqrt(n_rows)), min_samples, 2)


def by_default(Z: np.ndarray, size: int, method: str, cores: Cores, counts: np.ndarray) -> Selection:
    """The clusters of at least this size, and any smaller ones that stand clear of all other rows.

    The small ones are chosen in a tree of their own and grafted on. In one tree, a far clump would make
    "all the rest" a cluster, which is often more stable than its parts.
    """
    tree = CondensedTree.of(Z, size)
    chosen = tree.leaves() if method == "leaf" else tree.most_stable(~_beside_equal_rows(tree))
    if size <= _FEWEST:
        return Selection(tree, tree.holders(chosen))
    fine = CondensedTree.of(Z, _FEWEST)
    spacing = Spacing.of(cores, counts)
    n_distinct = fine.totals(spacing.shares)
    contrasts = spacing.contrasts(fine)
    clear = (n_distinct > _FEWEST - 0.5) & (contrasts >= _CLEAR) & (n_distinct * contrasts >= _EVIDENCE)
    small = fine.most_stable(clear & (fine.sizes < size))
    if not small.any():
        return Selection(tree, tree.holders(chosen))
    in_small = fine.holders(small)[fine.owners] >= 0
    rest = spacing._replace(shares=spacing.shares * ~in_small)
    contrasts = rest.contrasts(tree)
    real = (contrasts >= _CLEAR) | ((contrasts >= _CHANCE) & (contrasts * tree.totals(rest.shares) >= _MUCH))
    if np.count_nonzero(real & chosen) < 2:
        # The rest is one group. It is a cluster if the small ones lie apart from it, and else their noise.
        parting = np.median(fine.births[small])
        chosen = np.zeros(len(chosen), bool)
        chosen[0] = rest.contrasts(tree, parting)[0] >= _CLEAR
        births = tree.births.copy()
        births[0] = births[1:].max(initial=parting)  # The root is born where the small ones part from it.
        tree = tree._replace(births=births)
    return _grafted(Selection(tree, tree.holders(chosen)), fine, small, size)


def _beside_equal_rows(tree: CondensedTree) -> np.ndarray:
    """The clusters that are the whole data but for masses of equal rows, such as fill values, and do split.

    They are as little of a finding as the root is.
    """
    varied = tree.totals(tree.levels > 0) > 0
    result, cluster = np.zeros(len(varied), bool), 0
    while len(children := np.flatnonzero((tree.parents[1:] == cluster) & varied[1:]) + 1) == 1:
        cluster = children[0]
        result[cluster] = True
    return result & ~tree.leaves()


class Spacing(NamedTuple):
    """How far apart the rows lie around each. Copies of a row count as one."""

    logarithms: np.ndarray
    shares: np.ndarray
    dimension: float

    @classmethod
    def of(cls, cores: Cores, counts: np.ndarray) -> "Spacing":
        distances = cores.lists.distances
        spacings = np.maximum(cores.distances, distances[:, min(1, len(counts) - 1)])
        logarithms = np.log(np.maximum(spacings, np.finfo(np.float64).tiny))
        return cls(np.repeat(logarithms, counts), np.repeat(1 / counts, counts), _dimension(distances))

    def contrasts(self, tree: CondensedTree, level: float | None = None) -> np.ndarray:
        """Each cluster's *contrast*: the mean logarithm of its rows' density over that at a level, its birth.

        Density falls as the distance to the power of the dimension.
        """
        with np.errstate(invalid="ignore"):  # A cluster in which no row counts has none.
            means = tree.totals(self.shares * self.logarithms) / tree.totals(self.shares)
        return self.dimension * (np.log(tree.births if level is None else level) - means)


def _dimension(distances: np.ndarray) -> float:
    """In how many directions the rows spread, by how their neighbours thin out (Levina and Bickel, 2004)."""
    stride = math.ceil(len(distances) / 10_000)
    lists = distances[::stride, 1:]
    lists = lists[lists.min(axis=1, initial=np.inf) > 0]
    if lists.shape[1] < 2 or not len(lists):
        return 1.0
    spread = float(np.median(np.log(lists[:, -1:] / lists[:, :-1]).mean(axis=1)))
    return max(1 / spread, 1.0) if spread else 1.0


def _grafted(large: Selection, fine: CondensedTree, small: np.ndarray, size: int) -> Selection:
    """Each small cluster becomes a leaf of the large one that its rows fell out of."""
    tree, count = large.tree, len(large.holders)
    holders = fine.holders(small)[fine.owners]
    moved = holders >= 0
    grafts = (np.cumsum(small) - 1)[holders[moved]]
    parents = np.empty(np.count_nonzero(small), np.int64)
    parents[grafts] = tree.owners[moved]
    owners = tree.owners.copy()
    owners[moved] = count + grafts
    grown = CondensedTree(
        np.append(tree.parents, parents),
        np.append(tree.births, fine.births[small]),
        np.append(tree.sizes, fine.sizes[small]),
        owners,
        np.where(moved, fine.levels, tree.levels),
    )
    # A large cluster that was made of small ones has only the noise between them left.
    left = np.bincount(large.clusters[~moved] + 1, minlength=count + 1)[1:]
    remains = (left >= size) & (2 * left >= tree.sizes)
    kept = np.where(remains[large.holders], large.holders, -1)
    return Selection(grown, np.append(kept, count + np.arange(len(parents))))


class Attaching(NamedTuple):
    """The rule for new rows. The arrays are by distinct row, but for `levels`, which is by label."""

    labels: np.ndarray
    cores: np.ndarray
    counts: np.ndarray
    #: The longest edge by which a row may join each cluster.
    levels: np.ndarray
    #: So many fitted rows lie within a new row's own core distance, which its edges are no shorter than.
    n_others: int
    #: What an edge's distance is divided by. Core distances are not.
    divisor: float

    def label(self, fitted: Space, queries: Space) -> np.ndarray:
        labels = np.empty(queries.n, np.int32)
        for piece in fitted.backend.pieces(queries.n, self.n_others):
            labels[piece] = self._label_piece(fitted, queries.subset(piece))
        return labels

    def _label_piece(self, fitted: Space, queries: Space) -> np.ndarray:
        lists = nearest_on_host(fitted, queries, min(max(self.n_others, 1), fitted.n))
        own_cores = radii_holding(lists, self.counts, self.n_others) if self.n_others else 0.0
        rows, weights = most_reachable(fitted, self.cores * self.divisor, queries, k=4)
        labels = self.labels[rows]
        joins = np.maximum(weights / self.divisor, own_cores) <= np.append(self.levels, 0)[labels]
        is_fitted = lists.distances[:, 0] == 0
        return np.where(is_fitted, self.labels[lists.indices[:, 0]], np.where(joins, labels, -1))


class AttachingClusterer(DensityClusterer):
    """A clusterer that labels a new row by the fitted one from which it is reached most easily."""

    row_cores_: np.ndarray
    row_counts_: np.ndarray
    cluster_levels_: np.ndarray
    #: Whether a new row's own core distance counts too.
    _mutual: bool

    def predict(self, X: Any) -> Any:
        """Attach each row by its lightest edge. It is noise, -1, if that is too long for the cluster there.

        A row that equals a fitted one gets that row's label. Under "precomputed", X holds the distances from
        the new items to all the fitted ones.
        """
        check_is_fitted(self)
        n_others = self.min_samples_ - 1 if self._mutual else 0
        by_row = self.row_labels_, self.row_cores_, self.row_counts_
        rule = Attaching(*by_row, self.cluster_levels_, n_others, self._distance_divisor)
        return self._for_each(X, rule.label, self.prepared_centers_)

    @property
    def _distance_divisor(self) -> float:
        return 1.0

    def _keep_levels(self, labels: np.ndarray, clusters: np.ndarray, levels: np.ndarray) -> None:
        """`levels` are by the `clusters` that the distinct rows had before those became `labels`."""
        self.cluster_levels_ = np.empty(labels.max() + 1)
        self.cluster_levels_[labels[labels >= 0]] = levels[clusters[labels >= 0]]
