"""The one mean: exact sums, divided exactly, and rounded once.

So the mean of equal rows is that row. That matters beside a fill value such as -3.4e38, where an error of one
last digit outweighs the spread of all other rows.
"""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.sums import DIGIT_BITS, Sums
from gpuclust.data.source import Block, Source

#: Gives the int32 labels of a block's rows, from 0, on the block's backend.
Labeller = Callable[[Block], Array]


def one_cluster(block: Block) -> Array:
    """The `Labeller` that puts all rows together."""
    return block.backend.zeros(block.rows.shape[0], block.backend.xp.int32)


def given(labels: np.ndarray) -> Labeller:
    """The `Labeller` for labels on the host, one for each row."""

    def of_block(block: Block) -> Array:
        own = labels[block.start : block.start + block.rows.shape[0]]
        return block.backend.asarray(own.astype(np.int32, copy=False))

    return of_block


def means_by_label(source: Source, labeller: Labeller, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The (k,) total weights and (k, d) weighted means of k labels, on the host. It takes one pass."""
    grid = source.grid

    def add_up(block: Block) -> Sums:
        return block.backend.sum_by_label(block.rows, labeller(block), k, block.weights, grid)

    sums = source.reduce(add_up)
    return weights_in(sums), exact_means(sums)


def exact_means(sums: Sums) -> np.ndarray:
    """The (k, d) means in `sum_by_label`'s sums, on the host; 0 for a label with no weight."""
    digits = to_numpy(sums.digits)
    weights, _ = as_integers(Sums(sums.grid, digits[..., -1]))
    # Python's integers are slow, and most sums of sparse rows are 0.
    labels, features = np.nonzero(digits[..., :-1].any(axis=1))
    totals, _ = as_integers(Sums(sums.grid, digits[labels, :, features]))
    means = np.zeros((len(digits), digits.shape[2] - 1))
    means[labels, features] = totals / np.maximum(weights, 1)[labels]
    return means


def weights_in(sums: Sums) -> np.ndarray:
    """The (k,) total weights in `sum_by_label`'s sums, on the host."""
    totals, one = as_integers(Sums(sums.grid, to_numpy(sums.digits)[..., -1:]))
    return (totals[:, 0] / one).astype(np.float64)


def as_integers(sums: Sums) -> tuple[np.ndarray, int]:
    """Exact sums as an array of Python's unbounded integers, and the integer that stands for 1."""
    digits = to_numpy(sums.digits)
    total = np.zeros(digits[:, 0].shape, object)
    for place in range(sums.grid.places):
        total = (total << DIGIT_BITS) + digits[:, place].astype(object)
    numerator, denominator = sums.grid.scale.as_integer_ratio()
    return total * denominator, numerator << DIGIT_BITS * (sums.grid.places - 1)
