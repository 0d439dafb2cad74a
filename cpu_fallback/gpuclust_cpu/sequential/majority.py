"""The majority filter of a class map. A window slides along a line, and keeps a count for each class."""

import numpy as np

from gpuclust_cpu.compiling import inline, kernel


@kernel
def majority(codes: np.ndarray, first: int, reach: int, n_codes: int, out: np.ndarray) -> None:
    """Fill `out` with the lines from `first` on. A window has 2 × reach + 1 pixels a side, less at the edges.

    Code 0 neither votes nor changes. In a tie a pixel keeps its code if that is among the tied, and else
    takes the lowest.
    """
    height, width = codes.shape
    counts = np.zeros(n_codes, np.int32)
    for line in range(first, first + len(out)):
        top, bottom = max(line - reach, 0), min(line + reach + 1, height)
        for column in range(-reach, width + reach + 1):
            if column + reach < width:
                _vote(codes, top, bottom, column + reach, counts, 1)
            if column > reach:
                _vote(codes, top, bottom, column - reach - 1, counts, -1)
            if 0 <= column < width:
                left, right = max(column - reach, 0), min(column + reach + 1, width)
                own = codes[line, column]
                voters = (bottom - top) * (right - left) - counts[0]
                if own and 2 * counts[own] < voters:
                    own = _commonest(codes, top, bottom, left, right, counts, own)
                out[line - first, column] = own


@inline
def _vote(codes: np.ndarray, top: int, bottom: int, column: int, counts: np.ndarray, sign: int) -> None:
    for line in range(top, bottom):
        counts[codes[line, column]] += sign


@inline
def _commonest(
    codes: np.ndarray, top: int, bottom: int, left: int, right: int, counts: np.ndarray, own: int
) -> int:
    """It looks through the counts or through the window, whichever is shorter."""
    best = int(own)
    if len(counts) <= (bottom - top) * (right - left):
        for code in range(1, len(counts)):
            if counts[code] > counts[best]:
                best = code
        return best
    for line in range(top, bottom):
        for column in range(left, right):
            other = int(codes[line, column])
            lower_tie = counts[other] == counts[best] and best != own and other < best
            if other and (counts[other] > counts[best] or lower_tie):
                best = other
    return best
