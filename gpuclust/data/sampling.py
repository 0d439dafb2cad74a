"""Weights as counts of rows, and a sample that follows them."""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.dispatch import get_backend
from gpuclust.data.source import ArraySource, Block, Source


def on_host(rows: np.ndarray, weights: np.ndarray | None = None) -> ArraySource:
    """A small table on the CPU, which gives the bits of any backend and has no launches to wait for."""
    return ArraySource(Block(get_backend("cpu"), np.ascontiguousarray(rows), weights))


def total_weight(source: Source) -> tuple[float, int]:
    """The exact sum of the weights, and how many rows have any."""
    if source.weight_extent is None:
        return float(source.n_rows), source.n_rows

    def add_up(block: Block) -> tuple[Array, Array]:
        backend, weights = block.backend, weights_of(block)
        one_label = backend.zeros(weights.shape[0], backend.xp.int32)
        return backend.sum_exactly(weights[:, None], one_label, 1), backend.xp.count_nonzero(weights)

    sums, positive = source.reduce(add_up)
    return float(sums.values(source.backend)[0, 0]), int(positive)


def weights_of(block: Block) -> Array:
    """The block's weights, also if they are all 1."""
    if block.weights is None:
        return block.backend.full(block.rows.shape[0], 1.0, block.backend.xp.float64)
    return block.weights


def reweighted(source: Source, factor: Callable[[Block], Array]) -> Source:
    """The same rows, with their weights multiplied by `factor(block)`: numbers or booleans."""

    def weights(block: Block) -> Array:
        xp = block.backend.xp
        return weights_of(block) * xp.astype(factor(block), xp.float64)

    return source.weighted(source.map(weights, fill=0))


def counting_rows(source: Source) -> Source:
    """The source with weights that can be read as counts: those that average under 1 then average 1."""
    total, positive = total_weight(source)
    if total >= positive:
        return source
    return source.weighted(source.map(lambda block: weights_of(block) * (positive / total), fill=0))


def even_sample(source: Source, most: int) -> np.ndarray:
    """Up to `most` rows on the host, as float64: one from each equal stretch of the running weight.

    So a row of weight 3 is drawn just as three equal rows are, and a row of weight 0 as if it were absent.
    A source of no more than `most` rows gives them all. The same source always gives the same sample.
    """
    places = _even_places(total_weight(source)[0], most)
    rows = places.astype(np.int64) if source.weight_extent is None else _rows_at(source, places)
    return source.backend.to_host(source.take(rows)).astype(np.float64)


def even_rows(weights: np.ndarray, most: int) -> np.ndarray:
    """The numbers of the rows that `even_sample` would draw under these weights, in rising order."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends[:-1], _even_places(float(ends[-1]), most), side="right")


def _even_places(total: float, most: int) -> np.ndarray:
    size = min(most, max(round(total), 1))
    # A fixed stride could keep step with the width of an image. The margin keeps roundings inside a stretch.
    offsets = np.random.default_rng(0).uniform(0.01, 0.99, size)
    return (np.arange(size) + offsets) * (total / size)


def _rows_at(source: Source, places: np.ndarray) -> np.ndarray:
    """The numbers of the rows in which the running weight passes these rising places."""

    def running(block: Block) -> np.ndarray:
        return np.cumsum(block.backend.to_host(weights_of(block)))

    # A list of one item for each block: adding lists joins them.
    totals = source.reduce(lambda block: [(block.start, float(running(block)[-1]))])
    starts, weights = zip(*totals, strict=True)
    edges = np.concatenate([[0], np.cumsum(weights)])
    shares = np.split(places, np.searchsorted(places, edges[1:-1]))
    wanted = {start: share - edge for start, share, edge in zip(starts, shares, edges, strict=False)}

    def locate(block: Block) -> list[int]:
        ends = running(block)
        return (block.start + np.searchsorted(ends[:-1], wanted[block.start], side="right")).tolist()

    return np.array(source.reduce(locate), np.int64)
