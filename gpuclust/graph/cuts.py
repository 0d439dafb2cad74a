"""Cuts of linkage matrices in SciPy's format, and scores of trees and of cuts."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.data.checks import check_count, check_enough_rows, check_number
from gpuclust.graph.components import components


def cut(Z: Any, *, n_clusters: int | None = None, threshold: float | None = None) -> Any:
    """Cut a tree into flat clusters.

    Parameters
    ----------
    Z : array of shape (n − 1, 4)
        A linkage matrix, of this library or of SciPy.
    n_clusters : int, optional
        Undo the last `n_clusters` − 1 merges. That gives so many clusters even where heights fall or tie.
    threshold : float, optional
        Keep the merges before the first that is higher than this. Give either this or `n_clusters`.

    Returns
    -------
    labels : int32 array of shape (n,)
        From 0, in the order of the clusters' first rows. They are on the card if Z is.

    Examples
    --------
    >>> from gpuclust import cut, linkage
    >>> Z = linkage([[0], [1], [5], [7]], "single")
    >>> cut(Z, n_clusters=2).tolist(), cut(Z, threshold=1).tolist()
    ([0, 0, 1, 1], [0, 0, 1, 2])
    """
    if (n_clusters is None) == (threshold is None):
        raise ValueError("Give either n_clusters or threshold.")
    children, heights = _read(Z)
    n = len(heights) + 1
    if n_clusters is None:
        kept = int(np.argmax(np.append(heights > check_number("threshold", threshold), True)))
    else:
        check_enough_rows(n, check_count("n_clusters", n_clusters))
        kept = n - int(n_clusters)
    # The nodes are the rows and then the merges, each of which is joined to its two children.
    edges = np.column_stack([children[:kept].ravel(), np.repeat(np.arange(n, n + kept), 2)])
    return get_backend("portable", Z).asarray(components(edges, n + kept)[:n])


def checked_tree(Z: Any) -> np.ndarray:
    """A linkage matrix, as float64 on the host."""
    _read(Z)
    return to_numpy(Z).astype(np.float64)


def _read(Z: Any) -> tuple[np.ndarray, np.ndarray]:
    """The children and the heights of a linkage matrix, checked."""
    Z = to_numpy(Z)
    if Z.ndim != 2 or Z.shape[1] != 4 or Z.dtype.kind not in "iuf":
        raise ValueError(
            f"Z must be a linkage matrix: numbers of shape (n - 1, 4), not {Z.dtype} of {Z.shape}."
        )
    children = Z[:, :2]
    made = len(Z) + 1 + np.arange(len(Z))[:, None]  # The clusters that exist before each merge.
    bad = ~((children >= 0) & (children < made) & (children == np.trunc(children)))
    if not bad.any():
        children = children.astype(np.int64)
        bad = np.bincount(children.ravel())[children] > 1
    if bad.any():
        row = np.flatnonzero(bad.any(axis=1))[-1]
        raise ValueError(f"Row {row} of Z merges a cluster that does not exist at that step.")
    if np.isnan(Z[:, 2]).any():
        raise ValueError(f"Row {np.isnan(Z[:, 2]).argmax()} of Z has a height of NaN.")
    return children, Z[:, 2].astype(np.float64)


def coefficient(Z: np.ndarray) -> float:
    """The mean over the rows of 1 − (height at which a row joins) / (greatest height); 0 for a flat tree."""
    top = Z[:, 2].max(initial=0.0)
    leaves = np.count_nonzero(Z[:, :2] <= len(Z), axis=1)
    return float(np.average(1 - Z[:, 2] / top, weights=leaves)) if top else 0.0


def normalized_cut(near: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> float:
    """The share of a cluster's neighbours that lie outside it, summed. Each missing of the k counts 1.

    `near` has each row's neighbours, and `weights` the number of rows that it stands for.
    """
    inside = (labels[near] == labels[:, None]).mean(axis=1)
    return k - float((np.bincount(labels, weights * inside) / np.bincount(labels, weights)).sum())
