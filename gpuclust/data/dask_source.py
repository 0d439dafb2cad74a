"""Rows that stay on Dask's workers. Only what a pass brings along, and what it finds, travels."""

import functools
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.dispatch import BACKENDS, get_backend
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_choice, unmasked_weights
from gpuclust.data.dask_parts import Part, Place, derive, describe, evaluate, load, on_the_host, read
from gpuclust.data.pieces import check_alike, numbered
from gpuclust.data.source import Block, Source, T, add, check_one_per_row
from gpuclust.data.stream_source import StreamSource, checked, whole_extent
from gpuclust.extras import require

da = require("dask.array", "dask", "Clustering on Dask")

import cloudpickle  # noqa: E402  (These come with the extra that `require` has just found.)
import dask  # noqa: E402

from gpuclust.data.dask_holders import hold, key_names, shared  # noqa: E402

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60  # A cluster that has just started may take that long to get one.


class DaskSource(Source):
    """Parts, each of which picks its backend where it lies. The work between passes runs on this CPU.

    `recipe` is the parts as delayed objects that need no cluster to be alive. `parts`, if given, is a
    quicker way to the same, from parts that are held.
    """

    def __init__(
        self, recipe: list[Any], parts: list[Any] | None = None, places: np.ndarray | None = None
    ) -> None:
        self._recipe, self._holder = recipe, hold(parts or recipe)
        self.backend = get_backend("cpu")
        self._places = self._count() if places is None else places
        self.n_rows, self.n_given = int(self._places[:, 2].sum()), int(self._places[:, 2:].sum())
        if self.n_rows:
            found = self._each(lambda s: [(s.n_features, s.extent, s.weight_extent, s.backend_name)])
            widths, extents, weight_extents, names = zip(*found, strict=True)
            self.n_features, self.extent, self._names = widths[0], whole_extent(extents), sorted(set(names))
            self.weight_extent = None if weight_extents[0] is None else whole_extent(weight_extents)
        checked(self)

    def _count(self) -> np.ndarray:
        """The `Place` of each part, a row each."""
        found = list(self._holder.run(lambda part, _: [describe(part)]))
        layouts = [(number, layout) for number, (*_, layout) in enumerate(found) if layout]
        for number, layout in layouts:
            check_alike(layouts[0][1], layout, number)
        counts = np.array([each[:2] for each in found], np.int64)
        return np.hstack([counts.cumsum(axis=0) - counts, counts])

    def _each(self, fn: Callable[[StreamSource], list[Any]], adding: bool = False) -> Iterator[Any]:
        """The results of `fn` on each part that has rows, in order."""
        places = self._places

        def job(part: Part, number: int) -> list[Any]:
            source = part.opened(Place(*places[number].tolist()))
            return fn(source) if source.n_rows else []

        return self._holder.run(job, adding)

    def _placed(self, parts: Sequence[Any]) -> Iterator[tuple[Any, Place]]:
        return zip(parts, map(Place._make, self._places.tolist()), strict=True)

    @property
    def backend_name(self) -> str:
        return "+".join(self._names)

    def reduce(self, fn: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        results = self._each(lambda s: [on_the_host(fn(b), s.backend) for b in s.blocks()], combine is add)
        return functools.reduce(combine, results)

    def map(self, fn: Callable[[Block], Array], fill: float = -1) -> Any:
        """A Dask array with a chunk for each part. It keeps no rows in memory, and `fn` as it is now."""
        [like] = self._each(lambda s: [s.probe(fn)] if s.pieces[0].start == 0 else [])
        name, rest = f"gpuclust-rows-{uuid4().hex}", like.shape[1:]
        frozen = shared(cloudpickle.dumps(lambda s: s.map_like(like, fn, fill)))
        tasks = {
            (name, number, *[0] * len(rest)): (functools.partial(evaluate, place), part.key, frozen.key)
            for number, (part, place) in enumerate(self._placed(self._recipe))
        }
        graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, tasks, [*self._recipe, frozen])
        return da.Array(graph, name, (self._chunks, *((size,) for size in rest)), meta=like)

    @property
    def _chunks(self) -> tuple[int, ...]:
        return tuple(self._places[:, 2:].sum(axis=1).tolist())

    def blocks(self) -> Iterator[Block]:
        """This alone brings the rows here, a part at a time."""
        for number, place in self._placed(range(len(self._places))):
            if place.n_rows:
                pieces = numbered(self._holder.fetch(number).pieces, place.start, place.skipped)
                yield from StreamSource(pieces, self.backend, spills=False, extent=self.extent).blocks()

    def take(self, rows: np.ndarray) -> Array:
        return self._look_up(StreamSource.take, rows)

    def user_rows(self, rows: np.ndarray) -> np.ndarray:
        return self._look_up(StreamSource.user_rows, np.ravel(rows)).reshape(np.shape(rows))

    def _look_up(self, method: Callable[[StreamSource, np.ndarray], Array], rows: np.ndarray) -> np.ndarray:
        wanted, order = np.unique(rows, return_inverse=True)

        def own(source: StreamSource) -> list[np.ndarray]:
            first, last = np.searchsorted(wanted, source.pieces[0].start + np.array([0, source.n_rows]))
            return [source.backend.to_host(method(source, wanted[first:last]))]

        return np.concatenate(list(self._each(own)))[order]

    def transformed(self, fn: Callable[[Block], Array]) -> "DaskSource":
        return self._derived(lambda source: source.transformed_pieces(fn))

    def weighted(self, sample_weight: Any) -> "DaskSource":
        if isinstance(sample_weight, numbers.Real):
            return self._derived(lambda source: source.weighted_pieces(sample_weight))
        shares = self._shares("sample_weight", unmasked_weights(sample_weight))
        return self._derived(StreamSource.weighted_pieces, shares)

    def labelled(self, labels: Any) -> "DaskSource":
        if isinstance(labels, da.Array):
            labels = labels.map_blocks(_unmasked_labels, dtype=_unmasked_labels(labels._meta).dtype)
        return self._derived(StreamSource.labelled_pieces, self._shares("labels", labels))

    def _shares(self, name: str, values: Any) -> list[Any]:
        """One value for each of the user's rows, cut as the parts are."""
        if hasattr(values, "to_dask_array"):
            values = values.to_dask_array(lengths=True)
        if not isinstance(values, da.Array):
            values = to_numpy(values)
        elif np.isnan(values.size):
            values = values.copy().compute_chunk_sizes()
        check_one_per_row(name, values.shape, self.n_given)
        ends = np.cumsum(self._chunks)
        if isinstance(values, np.ndarray):
            return [dask.delayed(each.copy()) for each in np.split(values, ends[:-1])]
        return list(values.rechunk((self._chunks,), method="tasks").to_delayed(optimize_graph=False))

    def _derived(self, make: Callable[..., list[Block]], *shares: list[Any]) -> "DaskSource":
        frozen = shared(cloudpickle.dumps(make))

        def made_from(parts: Sequence[Any]) -> list[Any]:
            key = key_names()
            return [
                dask.delayed(derive)(part, place, frozen, *(each[n] for each in shares), dask_key_name=key(n))
                for n, (part, place) in enumerate(self._placed(parts))
            ]

        return DaskSource(made_from(self._recipe), made_from(self._holder.handles), self._places)


def _unmasked_labels(labels: Any) -> Any:
    if not np.ma.isMaskedArray(labels):
        return labels
    return np.ma.filled(labels.astype(np.result_type(labels, np.int8)), -1)


def from_collection(X: Any, backend: str | Backend = "auto") -> DaskSource:
    """The rows of a Dask array or DataFrame, however it is chunked."""
    if hasattr(X, "to_frame") and X.ndim == 1 and X.dtype.kind == "O":  # A Series of vectors.
        X = X.to_frame()
    if getattr(X, "ndim", None) != 2:
        raise ValueError("X must be a 2D Dask array or a Dask DataFrame. For one feature, give X[:, None].")
    if isinstance(X, da.Array):
        return _source_of(load, X.to_delayed(optimize_graph=False).tolist(), backend)
    return _source_of(load, [[partition] for partition in X.to_delayed()], backend)


def from_parts(readers: Sequence[Callable[[], Any]], backend: str | Backend = "auto") -> DaskSource:
    """The rows that these functions give, a table each, when the workers call them."""
    return _source_of(read, [functools.partial(reader) for reader in readers], backend)


def _source_of(make: Callable[..., Part], inputs: list[Any], backend: str | Backend) -> DaskSource:
    if not isinstance(backend, Backend):
        check_choice("backend", backend, BACKENDS)
    if not inputs:
        raise ValueError("X has no rows, so there is nothing to work on.")
    key, task = key_names(), dask.delayed(make)
    return DaskSource([task(each, backend, dask_key_name=key(number)) for number, each in enumerate(inputs)])


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, once it has a worker. Sources made inside use it."""
    distributed = require("distributed", "dask", "Using a Dask scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise ValueError(f"The Dask scheduler at {address} has no workers.") from error
        yield client
