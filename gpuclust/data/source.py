"""Where the rows live. An algorithm sees them as blocks, and adds up what it finds in each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from gpuclust.backend.arrays import Array, with_dlpack
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.centroids import Allocate
from gpuclust.backend.sums import ONES, Extent, Grid
from gpuclust.data.checks import check_weights

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """A run of rows on a backend: at least one, finite, C-contiguous and of a stored type."""

    backend: Backend
    rows: Array
    #: float64, or None for weights of 1.
    weights: Array | None = None
    #: The number of the first row. Rows are numbered in order; masked rows have no number.
    start: int = 0
    #: What a pass leaves for the next. A source may empty it at any time, so it must only ever save work.
    memo: dict[str, Any] = field(default_factory=dict)
    #: Where per-row state on the host should go, if not on the heap.
    allocate: Allocate | None = None
    #: Which of the user's rows in this run are not masked (None: all), and the masked rows before the run.
    kept: np.ndarray | None = None
    skipped: int = 0
    #: What `Source.labelled` gave these rows.
    labels: Array | None = None

    @property
    def span(self) -> slice:
        """Where the run lies among the user's rows."""
        first = self.start + self.skipped
        return slice(first, first + (self.rows.shape[0] if self.kept is None else len(self.kept)))

    def user_rows(self, indices: Any) -> Any:
        """The numbers of `rows[indices]` as the user counts them, masked rows included."""
        return self.span.start + (indices if self.kept is None else np.flatnonzero(self.kept)[indices])

    def on(self, backend: Backend, rows: Array) -> "Block":
        """The block on another backend, where `rows` already are, with an empty memo."""
        weights = None if self.weights is None else backend.asarray(self.weights)
        labels = None if self.labels is None else backend.asarray(self.labels)
        return replace(self, backend=backend, rows=rows, weights=weights, labels=labels, memo={})

    def keep(self, array: Array) -> Array:
        """A per-row array for the memo, moved off the heap if the source asks for that."""
        if self.allocate is None or not isinstance(array, np.ndarray):
            return array
        kept = self.allocate(array.shape, array.dtype)
        kept[...] = array
        return np.asarray(kept)


def add(a: Any, b: Any) -> Any:
    """The sum of two blocks' results. Tuples are added item by item."""
    if not isinstance(a, tuple):
        return a + b
    items = map(add, a, b)
    return a._make(items) if hasattr(a, "_make") else tuple(items)


class Source(ABC):
    """Rows in blocks.

    A function given to `reduce` or `map` may run in another process and on another backend. So it takes
    its backend from the block, passes the arrays that it brings along through `backend.asarray`, and has
    no effect but on the block's memo.
    """

    #: Where results arrive, and where the work between passes runs.
    backend: Backend
    #: The rows that are not masked.
    n_rows: int
    #: All of the user's rows.
    n_given: int
    n_features: int
    extent: Extent
    #: None when the rows have no weights.
    weight_extent: Extent | None = None
    #: Whether the user's array was the backend's own, so that results stay there.
    native = False

    @abstractmethod
    def reduce(self, fn: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        """Combine `fn(block)` over the blocks, earlier blocks on the left.

        `fn` returns numbers, arrays, `Sums` or tuples of them. `combine` gets arrays of `self.backend`.
        """

    @abstractmethod
    def map(self, fn: Callable[[Block], Array], fill: float = -1) -> Any:
        """`fn(block)` gives a value, or a row of values, per row. Returns them all, as the user's kind of
        array, with `fill` for masked rows. `fn` may be called later, and on any part of a block.
        """

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The blocks in order, on `self.backend`, for a pass that cannot be split."""

    @abstractmethod
    def transformed(self, fn: Callable[[Block], Array]) -> "Source":
        """A source whose rows are `fn(block)`, with the same weights, masks and numbers."""

    @abstractmethod
    def weighted(self, sample_weight: Any) -> "Source":
        """The same rows with these weights: one number, or one for each of the user's rows."""

    @abstractmethod
    def labelled(self, labels: Any) -> "Source":
        """The same rows, in blocks that carry their share of `labels`: one for each of the user's rows."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Array:
        """The rows with these numbers, in this order and in their stored type, on `self.backend`."""

    @abstractmethod
    def user_rows(self, rows: np.ndarray) -> np.ndarray:
        """Row numbers as the user counts them, masked rows included."""

    def export(self, array: Array) -> Any:
        """An array of the backend or of the host as the user's kind of array."""
        return self.backend.asarray(array) if self.native else self.backend.to_host(array)

    @property
    def backend_name(self) -> str:
        """What the passes run on."""
        return self.backend.name

    @property
    def grid(self) -> Grid:
        """A grid on which the weighted rows and their weights add up exactly."""
        return Grid.covering(self.extent.union(ONES).times(self.weight_extent or ONES))


class ArraySource(Source):
    """Rows that fit on the backend: one block.

    `kept` marks the user's rows that are not masked (None: all).
    """

    def __init__(
        self, block: Block, extent: Extent | None = None, kept: np.ndarray | None = None, native: bool = False
    ) -> None:
        self.block, self.kept, self.native = replace(block, kept=kept), kept, native
        self.backend, self.rows = block.backend, block.rows
        self.n_rows, self.n_features = block.rows.shape
        self.n_given = self.n_rows if kept is None else len(kept)
        self.extent = extent or self.backend.extent(block.rows)
        if block.weights is not None:
            self.weight_extent = self.backend.extent(block.weights[:, None])

    def on(self, backend: Backend) -> "ArraySource":
        """The same rows on that backend."""
        if backend.name == self.backend.name:
            return self
        return ArraySource(self.block.on(backend, backend.asarray(self.rows)), self.extent, self.kept)

    def reduce(self, fn: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return fn(self.block)

    def map(self, fn: Callable[[Block], Array], fill: float = -1) -> Any:
        return self.per_row(fn(self.block), fill)

    def blocks(self) -> Iterator[Block]:
        yield self.block

    def transformed(self, fn: Callable[[Block], Array]) -> Self:
        return type(self)(replace(self.block, rows=fn(self.block), memo={}), None, self.kept, self.native)

    def weighted(self, sample_weight: Any) -> Self:
        weights = check_weights(with_dlpack(sample_weight), self.n_given, self.kept, self.backend)
        return type(self)(replace(self.block, weights=weights, memo={}), self.extent, self.kept, self.native)

    def labelled(self, labels: Any) -> Self:
        labels = self.backend.asarray(with_dlpack(labels))
        check_one_per_row("labels", labels.shape, self.n_given)
        if self.kept is not None:
            labels = self.backend.xp.take(labels, self.backend.asarray(np.flatnonzero(self.kept)))
        return type(self)(replace(self.block, labels=labels), self.extent, self.kept, self.native)

    def take(self, rows: np.ndarray) -> Array:
        return self.backend.xp.take(self.rows, self.backend.asarray(rows), axis=0)

    def per_row(self, values: Array, fill: float = -1) -> Any:
        """Values of the kept rows (on the host or the backend) as values of the user's rows."""
        return unmasked(self.export(values), self.kept, fill)

    def user_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.block.user_rows(rows)


def unmasked(values: Array, kept: np.ndarray | None, fill: float) -> Array:
    """Values of the kept rows, with `fill` put in for the others."""
    if kept is None:
        return values
    spread = np.full((len(kept), *values.shape[1:]), fill, values.dtype)
    spread[kept] = values
    return spread


def check_one_per_row(name: str, shape: tuple[Any, ...], n_given: int) -> None:
    if shape != (n_given,):
        raise ValueError(f"{name} must have shape ({n_given},), one for each row, not {shape}.")


class Deferred(ABC):
    """An X whose rows are read when they are first needed, and that knows where they come from."""

    #: What a model that is fitted to it keeps as its `_check_rows`, and `save` then writes.
    memory: Any

    @property
    @abstractmethod
    def source(self) -> Source: ...

    @abstractmethod
    def check_features(self, features: list[str]) -> None:
        """Refuse a model that was fitted to plainly other features than its own."""


def opened(X: Any) -> Any:
    """X or, if that is deferred, its rows."""
    return X.source if isinstance(X, Deferred) else X
