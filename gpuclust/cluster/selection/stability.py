"""How well each cluster survives resampling (Hennig, 2007)."""

import warnings
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.selection.trials import Items, copy_of, unwrapped
from gpuclust.data.checks import check_count, generator
from gpuclust.progress import showing, task


def stability(
    estimator: Any,
    X: Any,
    *,
    n_resamples: int = 100,
    max_rows: int | None = None,
    random_state: Any = None,
    verbose: bool = False,
) -> np.ndarray:
    """Each cluster's mean Jaccard similarity to its best match, when the fit is repeated on resampled rows.

    A resample is the distinct rows of a bootstrap. Hennig calls a cluster dissolved at 0.5 or less, and
    stable from 0.75.

    Parameters
    ----------
    estimator : clusterer or Pipeline
        If it has `labels_` for X, its clusters are those. If not, a copy is first fitted.
    X : array-like
        As the estimator takes it, in memory.
    n_resamples : int, default=100
    max_rows : int, optional
        Draw each resample from so many random rows, if there are more.
    random_state : int, Generator or None
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    array of shape (n_clusters,)
        From 0 to 1, by label. NaN for a cluster of which no resample had a row.

    References
    ----------
    C. Hennig, Cluster-wise assessment of cluster stability, Computational Statistics & Data Analysis 52,
    2007.

    Examples
    --------
    >>> from gpuclust import PAM, stability
    >>> stability(PAM(2), [[x] for x in (*range(10), *range(90, 100))], random_state=0).tolist()
    [1.0, 1.0]
    """
    count, rng = check_count("n_resamples", n_resamples), generator(random_state)
    most = None if max_rows is None else check_count("max_rows", max_rows)
    estimator, X = unwrapped(estimator, X)
    items = Items.of(X, estimator, getattr(estimator, "backend", "auto"))
    labels = _own_labels(estimator, items, rng)
    with showing(verbose):
        return resampled_jaccards(estimator, items, labels, int(labels.max()) + 1, count, most, rng)


def resampled_jaccards(
    estimator: Any,
    items: Items,
    labels: np.ndarray,
    k: int,
    count: int,
    most: int | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The mean over `count` resamples, for the k clusters that `labels` gives the items."""
    sums, counts = np.zeros((2, k))
    with task("Resampling", count) as advance, warnings.catch_warnings(action="ignore"):
        for _ in range(count):
            rows = _resample(items.n, most, _fewest_rows(estimator), rng)
            best = best_jaccards(labels[rows], items.take(rows).fit(copy_of(estimator, rng))[1], k)
            sums += np.nan_to_num(best)
            counts += ~np.isnan(best)
            advance()
    return sums / np.where(counts > 0, counts, np.nan)


def _own_labels(estimator: Any, items: Items, rng: np.random.Generator) -> np.ndarray:
    if hasattr(estimator, "labels_"):
        labels = to_numpy(estimator.labels_)
        if len(labels) == (items.n if items.kept is None else len(items.kept)):
            return labels if items.kept is None else labels[items.kept]
    copy = copy_of(estimator, rng)
    if getattr(estimator, "random_state", None) is not None:  # So the labels are those of the user's own fit.
        copy.set_params(random_state=estimator.random_state)
    return items.fit(copy)[1]


def _fewest_rows(estimator: Any) -> int:
    k = getattr(estimator, "n_clusters", None) or getattr(estimator, "n_components", 2)
    return int(np.max(k))


def _resample(n: int, most: int | None, fewest: int, rng: np.random.Generator) -> np.ndarray:
    pool = np.arange(n) if most is None or n <= most else rng.choice(n, most, replace=False)
    rows = np.unique(rng.choice(pool, len(pool)))
    return rows if len(rows) >= fewest else np.sort(rng.choice(n, min(fewest, n), replace=False))


def best_jaccards(labels: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """For each of k clusters, the greatest over the other clusters; NaN if it has no row.

    Noise is no cluster.
    """
    sizes, other_sizes = np.bincount(labels + 1, minlength=k + 1)[1:], np.bincount(others + 1)[1:]
    both = (labels >= 0) & (others >= 0)
    pairs, shared = np.unique(
        labels[both].astype(np.int64) * len(other_sizes) + others[both], return_counts=True
    )
    own, other = np.divmod(pairs, max(len(other_sizes), 1))
    best = np.zeros(k)
    np.maximum.at(best, own, shared / (sizes[own] + other_sizes[other] - shared))
    return np.where(sizes > 0, best, np.nan)
