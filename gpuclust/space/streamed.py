"""Rows under a metric that are never all in memory."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from gpuclust.backend.metrics import Metric
from gpuclust.data.source import Block, Source
from gpuclust.space.base import Space
from gpuclust.space.metrics import prepare

T = TypeVar("T")


class StreamedSpace:
    """A `Source` under a fitted metric. Of what a `Space` offers, it has `n`, `subset` and `reduce`."""

    def __init__(self, source: Source, metric: Metric) -> None:
        self.source = source
        self.metric = metric
        self.n = source.n_rows
        # A first pass names a row that the metric refuses by its number, and not by its place in a subset.
        self.reduce(lambda part, start: part.n, max)

    def subset(self, rows: np.ndarray) -> Space:
        """The rows with these numbers, in memory."""
        return _space_of(Block(self.source.backend, self.source.take(rows)), self.metric)

    def reduce(self, fn: Callable[[Space, int], T], combine: Callable[[T, T], T]) -> T:
        """As `Space.reduce`, with a part for each block."""
        return self.source.reduce(partial(_visit, fn, self.metric), combine)


def _space_of(block: Block, metric: Metric) -> Space:
    return Space(block.backend, prepare(metric, block), metric)


def _visit(fn: Callable[[Space, int], T], metric: Metric, block: Block) -> T:
    return fn(_space_of(block, metric), block.start)
