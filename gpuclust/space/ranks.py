"""Distinct rows in the order of their values, so that nothing built on them depends on the input's order."""

from typing import NamedTuple

import numpy as np

from gpuclust.space.base import Space


class Ranked(NamedTuple):
    """The distinct rows on the host, sorted by their first column, then by their second, and so on."""

    rows: np.ndarray
    counts: np.ndarray
    #: Which of them each row of the input is.
    inverse: np.ndarray


def ranked(space: Space) -> Ranked:
    firsts, counts, inverse = space.distinct()
    rows = space.backend.to_host(space.take(firsts))
    order = np.argsort(rows[:, 0])
    if (rows[order[1:], 0] == rows[order[:-1], 0]).any():  # Otherwise the first column has decided.
        order = np.lexsort(rows.T[::-1])
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return Ranked(rows[order], counts[order], ranks[inverse])
