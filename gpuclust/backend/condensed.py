"""SciPy's condensed order: the upper triangle of a symmetric n × n matrix, row by row.

Rows are integers, or integer arrays of any namespace.
"""

from gpuclust.backend.arrays import Array


def row_start(row: Array, n: int) -> Array:
    """The entries in the rows before `row`, which have n − 1, n − 2 and so on."""
    return row * (2 * n - 1 - row) // 2


def place(low: Array, high: Array, n: int) -> Array:
    """Where the entry (low, high) is, for low < high."""
    return row_start(low, n) + (high - low - 1)
