"""How far labels agree with a reference. Every figure comes from the table of their counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from gpuclust.backend.arrays import to_numpy
from gpuclust.data.checks import check_choice

Match = Literal["auto", "none", "one-to-one", "majority"]
MATCHES = ("auto", "none", "one-to-one", "majority")
#: A confusion matrix is square, and has at most so many classes a side.
MOST_CLASSES = 5000


@dataclass(frozen=True)
class Agreement:
    """What `compare` returns. Its docstring tells of each field."""

    classes: list[Any]
    confusion: np.ndarray
    match: str
    matches: dict[Any, Any]
    ari: float
    nmi: float
    n_left_out: int = 0

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def kappa(self) -> float:
        shares = self.confusion / self.confusion.sum()
        by_chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        return (self.accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan

    @property
    def producers_accuracy(self) -> np.ndarray:
        return _shares(np.diagonal(self.confusion), self.confusion.sum(axis=1))

    @property
    def users_accuracy(self) -> np.ndarray:
        return _shares(np.diagonal(self.confusion), self.confusion.sum(axis=0))


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)


def compare(labels: Any, reference: Any, *, match: Match = "auto") -> Agreement:
    """Assess labels against a reference, with clusters matched to its classes.

    Parameters
    ----------
    labels, reference : array-like of one shape
        Numbers or text. A row is left out if either is negative, masked or missing.
    match : {"auto", "none", "one-to-one", "majority"}, default="auto"
        How a cluster gets its class: by its own label; by the pairing that agrees most; or by the class of
        most of its rows. "auto" is "none" for texts that both use, "majority" for more clusters than
        classes, and else "one-to-one".

    Returns
    -------
    Agreement
        `confusion` has a line for each of the reference's `classes` and a column for each as labelled; a
        cluster with no class comes last, as a class of its own. `matches` gives each cluster's class.
        `accuracy`, `kappa`, and for each class `producers_accuracy` (recall) and `users_accuracy` (precision)
        are of that matrix. `ari` and `nmi` are of the clusters as they came. `n_left_out` counts rows.

    Examples
    --------
    >>> from gpuclust import compare
    >>> found = compare([1, 1, 0, 0, 0], ["oak", "oak", "oak", "elm", "elm"])
    >>> found.matches, found.confusion.tolist(), found.accuracy
    ({0: 'elm', 1: 'oak'}, [[2, 0], [1, 2]], 0.8)
    """
    both_images = np.ndim(labels) > 1 and np.ndim(reference) > 1
    if np.size(labels) != np.size(reference) or (both_images and np.shape(labels) != np.shape(reference)):
        raise ValueError(f"labels has the shape {np.shape(labels)}, and reference {np.shape(reference)}.")
    own, clusters = coded(labels)
    theirs, classes = coded(reference)
    table = count_pairs(theirs + 1, own + 1, len(classes), len(clusters))
    return agreement(table[1:, 1:], classes, clusters, match, n_left_out=len(own) - int(table[1:, 1:].sum()))


def coded(labels: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the sorted labels, or -1; and those."""
    nodata = getattr(labels, "attrs", {}).get("_FillValue")
    values = np.array(labels, object) if isinstance(labels, list | tuple) else to_numpy(labels)
    codes, found = pd.factorize(np.ravel(np.ma.getdata(values)), sort=True)
    found = [int(each) if isinstance(each, float) and each.is_integer() else each for each in found.tolist()]
    negative = [each for each in found if isinstance(each, int) and each < 0]
    no_label = {nodata, "", *negative}
    kept = np.array([each not in no_label for each in found], bool)
    places = np.where(kept, np.cumsum(kept) - 1, -1)
    codes = np.append(places, -1)[codes]  # pandas gives -1 to a missing value.
    if np.ma.is_masked(labels):
        codes[np.ravel(labels.mask)] = -1
    return codes, [each for each, stays in zip(found, kept, strict=True) if stays]


def count_pairs(lines: np.ndarray, columns: np.ndarray, n_lines: int, n_columns: int) -> np.ndarray:
    """How often each pair of codes occurs.

    Codes count from 1, and 0 is none; it has the first line and column.
    """
    if max(n_lines, n_columns) > MOST_CLASSES:
        raise ValueError(
            f"There are {max(n_lines, n_columns):,} different labels, and at most {MOST_CLASSES:,} can "
            "be compared. Are they measurements?"
        )
    pairs = lines.astype(np.intp).ravel() * (n_columns + 1) + columns.ravel()
    return np.bincount(pairs, minlength=(n_lines + 1) * (n_columns + 1)).reshape(n_lines + 1, -1)


def agreement(
    table: np.ndarray, classes: Sequence[Any], clusters: Sequence[Any], match: str, n_left_out: int = 0
) -> Agreement:
    """`table` counts the rows of each class (lines) in each cluster (columns)."""
    check_choice("match", match, MATCHES)
    if not table.any():
        raise ValueError("Nowhere is there both a label and a reference.")
    lines = np.flatnonzero(table.any(axis=1))
    columns = np.flatnonzero(table.any(axis=0))
    table = table[np.ix_(lines, columns)]
    classes = [classes[at] for at in lines.tolist()]
    clusters = [clusters[at] for at in columns.tolist()]
    if match == "auto":
        match = _usual_match(classes, clusters)
    targets = _targets(table, classes, clusters, match)
    for at in np.flatnonzero(targets < 0):
        targets[at] = len(classes)
        classes.append(clusters[at] if match == "none" else f"{clusters[at]} (unmatched)")
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion[: len(table)].T, targets, table.T)
    matches = {cluster: classes[target] for cluster, target in zip(clusters, targets, strict=True)}
    return Agreement(
        classes, confusion, match, matches, _adjusted_rand(table), _mutual_information(table), n_left_out
    )


def _usual_match(classes: list[Any], clusters: list[Any]) -> str:
    if any(isinstance(each, str) for each in set(clusters) & set(classes)):
        return "none"
    return "majority" if len(clusters) > len(classes) else "one-to-one"


def _targets(table: np.ndarray, classes: list[Any], clusters: list[Any], match: str) -> np.ndarray:
    """The place of each cluster's class, or -1. In a tie, a class of its own label wins."""
    places = {each: place for place, each in enumerate(classes)}
    own = np.array([places.get(each, -1) for each in clusters])
    if match == "none":
        return own
    is_own = np.arange(len(classes))[:, None] == own
    gains = table + is_own / (len(own) + 1)  # All of these together are worth less than a row.
    if match == "majority":
        return gains.argmax(axis=0)
    lines, columns = linear_sum_assignment(gains, maximize=True)
    targets = np.full(len(clusters), -1)
    targets[columns] = lines
    return targets


def _adjusted_rand(table: np.ndarray) -> float:
    """In Python's integers, since the products of counts of pairs overflow from 100,000 rows."""

    def pairs(counts: np.ndarray) -> int:
        return sum(count * (count - 1) // 2 for count in counts[counts > 1].tolist())

    both = pairs(table)
    in_lines = pairs(table.sum(axis=1))
    in_columns = pairs(table.sum(axis=0))
    total = pairs(table.sum(keepdims=True))
    most = total * (in_lines + in_columns) - 2 * in_lines * in_columns
    return 2 * (total * both - in_lines * in_columns) / most if most else 1.0


def _mutual_information(table: np.ndarray) -> float:
    """Over the mean of the two entropies, as in scikit-learn."""
    if table.size == 1:
        return 1.0
    shares = table / table.sum()
    joint = entr(shares).sum()
    lines = entr(shares.sum(axis=1)).sum()
    columns = entr(shares.sum(axis=0)).sum()
    return float(np.clip(2 * (lines + columns - joint) / (lines + columns), 0, 1))
