"""Equal rows: they stay together, as one with a count, and so they may leave too few clusters."""

from typing import NamedTuple

import numpy as np


class Distinct(NamedTuple):
    """The distinct rows in sorted order, so that nothing built on them depends on the order of the input."""

    rows: np.ndarray
    counts: np.ndarray
    #: Which of them each row of the input is.
    inverse: np.ndarray


def distinct_rows(rows: np.ndarray) -> Distinct:
    # NumPy's unique(axis=0) compares rows as records, several times slower than these passes.
    order = np.argsort(rows[:, 0], kind="stable")
    if (rows[order[1:], 0] == rows[order[:-1], 0]).any():
        order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(new) - 1
    return Distinct(ordered[new], np.bincount(inverse), inverse)


def first_equal(rows: np.ndarray) -> np.ndarray:
    """For each row, the first that has the same bytes, but for the sign of a zero."""
    keys = np.add(rows, 0, order="C").view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]
