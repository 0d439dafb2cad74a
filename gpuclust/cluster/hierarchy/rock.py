"""ROCK (Guha, Rastogi and Shim, 1999): clusters of categorical rows, merged by their common neighbours."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backend.arrays import Array, free_host_memory, require_memory, with_dlpack
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.graphs import WORD_BITS
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.hierarchy.base import warn_of_fewer
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_number, generator
from gpuclust.data.inputs import is_dask
from gpuclust.data.source import ArraySource, Block, Source, opened
from gpuclust.errors import InputError, Parameter, Row
from gpuclust.graph.components import components
from gpuclust.graph.greedy import merge_greedily
from gpuclust.progress import showing, task
from gpuclust.space.baskets import KINDS, Baskets, as_baskets
from gpuclust.space.sets import SetSpace
from gpuclust_cpu.sequential import links
from gpuclust_cpu.sequential.merging import Queue

SAMPLE_SIZE = 10_000
#: With more items in a row, the whole-number test of similarity could overflow int32.
MAX_ITEMS = 16_000
#: By default, a cluster under this share of the mean size is a stray and does not count...
STRAY_SHARE = 0.1
#: ...unless it has no links to any other row, and this many rows.
ISLAND_SIZE = 5


class History(NamedTuple):
    """ROCK's merges, in order: a row of either cluster, and their two sizes."""

    pairs: np.ndarray
    sides: np.ndarray


def bit_sets(owners: np.ndarray, count: int) -> np.ndarray:
    """`count` bit sets, in which member i belongs to set `owners[i]`."""
    members = np.arange(len(owners))
    sets = np.zeros((count, -(-len(owners) // WORD_BITS)), np.uint32)
    np.bitwise_or.at(sets, (owners, members // WORD_BITS), (1 << members % WORD_BITS).astype(np.uint32))
    return sets


def count_links(sets: SetSpace, theta: float) -> np.ndarray:
    """The common neighbours of every two different rows, on the host. No row is its own neighbour."""
    backend = sets.backend
    near = sets.similar(None, theta) & backend.asarray(~bit_sets(np.arange(sets.n), sets.n))
    counts = np.require(backend.to_host(backend.overlaps(near, near)), requirements=["C", "W"])
    np.fill_diagonal(counts, 0)
    return counts


def neighbor_exponent(theta: float) -> float:
    """The paper's f(θ): a row is taken to have n^f(θ) neighbours in its cluster of n."""
    return (1 - theta) / (1 + theta)


def merge_linked(counts: np.ndarray, theta: float) -> History:
    """Merge until no links are left."""
    m = len(counts)
    clusters = links.Linked.singletons(counts, 1 + 2 * neighbor_exponent(theta))
    queue = Queue.of(np.full(m, -1), np.empty(m))
    with task("ROCK: merging", m - 1) as advance:
        pairs, _ = merge_greedily(lambda _left: clusters, queue, m - 1, 4, advance)
    return History(pairs, clusters.sides[: len(pairs)])


def cut_merges(history: History, twins: np.ndarray, k: int, min_size: int | None) -> np.ndarray:
    """The labels at the last moment with `k` clusters that count, or as many as there ever are.

    They run from the largest cluster. Other rows are -1. Equal rows have equal `twins`.
    """
    pairs, sides = history
    m = len(twins)
    linked = np.isin(np.arange(m), pairs)
    least = min_size or max(1, int(STRAY_SHARE * linked.sum() / k))

    # An island is a whole component of the links that is too small to count otherwise.
    ends = components(pairs, m)
    end_sizes = np.bincount(ends, linked)
    islands = (end_sizes >= (min_size or ISLAND_SIZE)) & (end_sizes < least)

    # How many clusters count before the first merge, and after each.
    changes = (sides.sum(axis=1) >= least) - (sides >= least).sum(axis=1)
    counted = islands.sum() + np.cumsum(np.append(linked.sum() * (least == 1), changes))
    stop = np.flatnonzero(counted >= min(k, counted.max()))[-1]
    made = (np.arange(len(pairs)) < stop) | islands[ends[pairs[:, 0]]]
    groups = components(pairs[made], m)

    # Equal rows are not always each other's best partners. They follow the one in the largest cluster.
    order = np.lexsort((-np.bincount(groups)[groups], twins))
    groups = groups[order[np.searchsorted(twins[order], twins)]]

    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    sizes = np.bincount(groups, linked)
    kept = (sizes >= least) | islands[ends[firsts]]
    ranks = np.argsort(np.lexsort((firsts, -sizes * kept)))
    return np.where(kept, ranks, -1).astype(np.int32)[groups]


class Voters(NamedTuple):
    """The clustered rows of the sample, which vote on the cluster of any other.

    They come cluster by cluster, so that a row's neighbours fill few words.
    """

    items: list[str]
    bits: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray
    theta: float

    def label(self, backend: Backend, baskets: Baskets) -> np.ndarray:
        """The cluster with most neighbours of each row, for its size; the first in a tie; -1 with none."""
        xp = backend.xp
        sizes = baskets.sizes
        labels = np.full(len(sizes), -1, np.int32)
        if not len(self.labels):
            return labels
        bit_of = pd.Index(self.items).get_indexer(baskets.names).astype(np.int64)
        counts = np.bincount(self.labels)
        clusters = backend.asarray(bit_sets(self.labels, len(counts)))
        expected = backend.asarray((counts + 1.0) ** neighbor_exponent(self.theta))
        voters = SetSpace(backend, self.bits, self.sizes)
        with task("ROCK: labelling", len(sizes)) as advance:
            for piece in backend.pieces(len(sizes), max(*clusters.shape, self.bits.shape[1]) // 4):
                rows = SetSpace(backend, baskets.bits(piece, bit_of, len(self.items)), sizes[piece])
                votes = backend.overlaps(voters.similar(rows, self.theta), clusters)
                best = xp.argmax(xp.astype(votes, xp.float64) / expected, axis=1)
                labels[piece] = backend.to_host(xp.where(xp.any(votes > 0, axis=1), best, -1))
                advance(rows.n)
        return labels


def _read(X: Any, kind: str, missing: Iterable[Any]) -> Baskets:
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [missing]
    baskets = as_baskets(X, kind, missing)
    if (sizes := baskets.sizes).max(initial=0) > MAX_ITEMS:
        raise InputError(Row(int(sizes.argmax())), f" holds {sizes.max()} items; the limit is {MAX_ITEMS}.")
    return baskets


def _label_block(voters: Voters, kind: str, missing: Iterable[Any], block: Block) -> Array:
    baskets = _read(block.backend.to_host(block.rows), kind, missing)
    return block.backend.asarray(voters.label(block.backend, baskets))


def _export(backend: Backend, X: Any, labels: np.ndarray) -> Any:
    return backend.asarray(labels) if hasattr(X, "__dlpack__") and backend.owns(X) else labels


class ROCK(Clusterer):
    """Clusters of categorical rows or market baskets.

    A row is a set of items. Two rows are neighbours if their Jaccard similarity is `theta` or more, and have
    a link for each neighbour in common. The two clusters with most links, against the number expected at
    their sizes, merge until `n_clusters` are left or no links are. A row without links is an outlier.

    Parameters
    ----------
    n_clusters : int, default=2
        There are more where the links run out first. Outliers do not count.
    theta : float in (0, 1], default=0.5
        The similarity that makes two rows neighbours.
    sample_size : int, optional
        The rows that are merged: 10,000 by default, or all if they are fewer. It takes 4 bytes per pair.
        Each other row joins the cluster that holds most of its neighbours, allowing for cluster size.
    min_size : int, optional
        A cluster with fewer rows of the sample does not count either, and its rows are labelled as those
        outside the sample are. By default a tenth of the mean cluster, but 5 rows are enough for a group
        with no links to the rest. With 1, loosely linked rows are left over as clusters of their own.
    kind : {"auto", "categories", "baskets", "transactions"}, default="auto"
        What an item is: a (column, value) pair; a column that is not 0; or a member of a set or list.
        "auto" takes sparse matrices and tables of 0 and 1 (but for a few slips) for baskets, lists of sets
        or of unequal lists for transactions, and any other table for categories.
    missing_values : sequence, default=("?", "")
        Values that, like NaN and None, give no item.
    random_state : int or numpy.random.Generator, optional
        Draws the sample.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        From 0 for the sample's largest cluster; -1 for an outlier.
    n_clusters_ : int
    sample_indices_ : array
        The rows that were merged.
    kind_ : str
    items_, member_bits_, member_sizes_, member_labels_
        The sample's items and its clustered rows, which `predict` compares with.

    References
    ----------
    S. Guha, R. Rastogi and K. Shim, "ROCK: a robust clustering algorithm for categorical attributes", 1999.

    Examples
    --------
    >>> from gpuclust import ROCK
    >>> carts = [{"tea", "milk"}, {"tea", "milk", "jam"}, {"tea", "milk", "egg"}, {"tea", "milk", "bun"},
    ...          {"saw", "glue"}, {"saw", "glue", "nail"}, {"saw", "glue", "tape"}, {"kite"}]
    >>> ROCK(2).fit_predict(carts).tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    """

    _reads_categories = True

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        theta: float = 0.5,
        sample_size: int | None = None,
        min_size: int | None = None,
        kind: str = "auto",
        missing_values: Iterable[Any] = ("?", ""),
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.theta = theta
        self.sample_size = sample_size
        self.min_size = min_size
        self.kind = kind
        self.missing_values = missing_values
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a DataFrame, array, sparse matrix or list of sets. `y` is ignored."""
        k = check_count("n_clusters", self.n_clusters)
        min_size = None if self.min_size is None else check_count("min_size", self.min_size)
        theta = check_number("theta", self.theta, 0, 1, above=True)
        if isinstance(X := opened(X), ArraySource):
            self.labels_ = X.per_row(self.fit(X.backend.to_host(X.rows)).labels_)
            return self
        X = with_dlpack(X)
        backend = get_backend(self._backend_for(fitting=True), X)
        if isinstance(X, Source) or is_dask(X):
            raise ValueError("ROCK fits a table in memory. Fit it on a sample, and give the rest to predict.")
        baskets = _read(X, check_choice("kind", self.kind, KINDS), self.missing_values)
        check_enough_rows(len(baskets.sizes), k)
        validate_data(self, X, reset=True, skip_check_array=True, ensure_2d=False)
        rows = self._sample(baskets, k)
        with showing(self.verbose):
            merged, history = self._cluster(backend, baskets.take(rows), k, theta, min_size)
            labels = self._voters().label(backend, baskets)
        # A linked row of a cluster that does not count keeps the label that it was voted.
        strays = (merged < 0) & np.isin(np.arange(len(rows)), history.pairs)
        labels[rows[~strays]] = merged[~strays]
        self.labels_ = _export(backend, X, labels)
        self.n_clusters_ = int(merged.max()) + 1
        self.sample_indices_ = rows
        self.kind_ = baskets.kind
        self.n_features_in_ = baskets.n_features
        self.backend_ = backend.name
        self._check_rows = None
        remedy = "If X has enough distinct rows, raise theta or lower min_size."
        if 2 * len(history.pairs) < len(rows):
            remedy = "Few rows have links: lower theta, and bin any measured column."
        warn_of_fewer(self.n_clusters_, k, remedy)
        return self

    def predict(self, X: Any) -> Any:
        """Label rows as `fit` labels those outside the sample. A sampled row may so get another label."""
        check_is_fitted(self)
        X = with_dlpack(opened(X))
        with showing(self.verbose):
            if isinstance(X, Source) or is_dask(X):
                label = partial(_label_block, self._voters(), self.kind_, self.missing_values)
                return self._source(X, fitting=False).map(label)
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
            baskets = _read(X, self.kind_, self.missing_values)
            backend = get_backend(self._backend_for(fitting=False), X)
            if baskets.n_features != self.n_features_in_:
                raise ValueError(
                    f"X has {baskets.n_features} features, but ROCK is expecting {self.n_features_in_} "
                    "features as input."
                )
            return _export(backend, X, self._voters().label(backend, baskets))

    def _sample(self, baskets: Baskets, k: int) -> np.ndarray:
        """Row numbers, ascending. A row without items can have no neighbour, so it takes no place."""
        size = max(SAMPLE_SIZE, k) if self.sample_size is None else self.sample_size
        size = check_count("sample_size", size, k)
        rng = generator(self.random_state)
        rows = np.flatnonzero(baskets.sizes)
        if not len(rows):
            raise ValueError("No row of X holds an item: every value is missing or, in a basket, 0.")
        if min(size, len(rows)) > links.MAX_ROWS:
            raise InputError(Parameter("sample_size"), f" must be at most {links.MAX_ROWS}, not {size}.")
        return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))

    def _cluster(
        self, backend: Backend, sample: Baskets, k: int, theta: float, min_size: int | None
    ) -> tuple[np.ndarray, History]:
        """Merge the sample, and keep its clustered rows as voters. Returns its labels, and the merges."""
        m, n_items = len(sample.sizes), len(sample.names)
        free = min(backend.free_memory(), free_host_memory())
        advice = "Lower ", Parameter("sample_size"), "."
        require_memory(m * (5 * m + n_items // 2), free, f"ROCK on a sample of {m} rows", advice)
        bits = sample.bits(slice(0, m), np.arange(n_items), n_items)
        sets = SetSpace(backend, bits, sample.sizes)
        history = merge_linked(count_links(sets, theta), theta)
        labels = cut_merges(history, sets.distinct().inverse, k, min_size)
        members = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        self.items_ = sample.names
        self.member_bits_ = bits[members]
        self.member_sizes_ = sample.sizes[members]
        self.member_labels_ = labels[members]
        return labels, history

    def _voters(self) -> Voters:
        return Voters(self.items_, self.member_bits_, self.member_sizes_, self.member_labels_, self.theta)
