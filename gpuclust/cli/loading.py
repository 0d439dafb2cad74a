"""From options to rows that are ready to cluster: opened, sampled or streamed, and scaled."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.cli.options import Features, Input, Job
from gpuclust.data.inputs import in_memory
from gpuclust.data.scaling import Coding, Scaling
from gpuclust.data.source import ArraySource
from gpuclust.io.dataset import Dataset, present
from gpuclust.io.inputs import open_dataset
from gpuclust.io.reading import Reading, listing, position
from gpuclust.progress import task

#: Rows that would take more than this, with an algorithm's state for each, are streamed if it can do that.
MEMORY_BYTES = 512 << 20
_STATE_BYTES = 32

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Loaded(NamedTuple):
    #: A `Source`, or a DataFrame of categories.
    rows: Any
    #: The fitted transformers that the rows went through, as a Pipeline's steps.
    steps: list[tuple[str, Any]]
    #: Which of the dataset's rows a sample holds; None for all.
    numbers: np.ndarray | None


def open_input(given: Input, cells: Any = "numbers", files: Sequence[Path] | None = None) -> Dataset:
    separator = _SEPARATORS.get(given.separator or "", given.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n' or not separator.isascii()):
        raise ValueError(f"--separator must be one plain character, or tab or space, not {separator!r}.")
    decimal = {"point": ".", "comma": ",", None: None}[given.decimal]
    chosen = given.columns or (), given.exclude or ()
    layout = given.encoding, separator, decimal, given.header_row, given.sheet
    return open_dataset(files or given.files, Reading(*chosen, given.nodata, *layout, cells))


def cells_for(metric: str, features: Features) -> str:
    """What a table's cells are taken for under a metric."""
    if metric == "precomputed":
        return "matrix"
    return "either" if metric.startswith("hamming") and features == Features() else "numbers"


def match_features(dataset: Dataset, wanted: list[str], named: bool, count: int, picked: bool) -> None:
    """Give the dataset the `count` features of other data: by name or, where either has none, by position.

    `picked` says that the user has listed the dataset's features, in order.
    """
    found = [index for name in wanted if (index := position(name, dataset.columns)) is not None]
    if len(found) == count and (not picked or sorted(found) == sorted(dataset.chosen)):
        dataset.use(found)
    elif named and dataset.named and not picked:
        absent = [name for name in wanted if position(name, dataset.columns) is None]
        raise ValueError(
            f"{dataset.name} lacks {listing(absent)}; it has {listing(dataset.columns, 20)}. If the features "
            f"have other names there, pass those with --columns, in the order of {listing(wanted, 20)}."
        )
    elif len(dataset.chosen) != count:
        raise ValueError(
            f"{count} features are needed{f' ({listing(wanted)})' * bool(wanted)}, and {dataset.name} gives "
            f"{len(dataset.chosen)} ({listing(dataset.features)}). List those to use, in order, with --columns."
        )
    elif wanted:
        dataset.notes.append(f"They stand, in this order, for {listing(wanted, 12)}.")


def load(
    dataset: Dataset, job: Job, streams: bool = False, cluster: tuple[str, ExitStack] | None = None
) -> Loaded:
    """`streams` says that the algorithm works block by block. `cluster` is a Dask address, and its keeper."""
    scaling = _scaling(job.features, dataset, job.backend)
    numbers, steps = None, list[tuple[str, Any]]()
    if job.sample is not None and job.sample < dataset.n_rows:
        rows, numbers = _sample(dataset, job.sample, job.seed)
        rows = rows if dataset.categorical else in_memory(rows, job.backend)
    elif dataset.categorical:
        rows = next(dataset.blocks())
    elif streams and (cluster or _bytes(dataset, scaling is not None) > MEMORY_BYTES):
        rows = _streamed(dataset, job.backend, cluster)
    else:
        rows = _gather(dataset, job.backend, _bytes(dataset, scaling is not None))
    if dataset.categorical and dataset.reading.cells == "either":  # type: ignore[attr-defined]
        steps.append(("coding", Coding().fit(rows)))
        rows = in_memory(steps[0][1].transform(rows), job.backend)
    if scaling is not None:
        steps.append(("scaling", scaling.fit(rows)))
        rows = scaling.transform(rows)
    return Loaded(rows, steps, numbers)


def _scaling(features: Features, dataset: Dataset, backend: str) -> Scaling | None:
    if features == Features():
        return None
    if dataset.categorical:
        raise ValueError(
            "--scale, --weights and --binarize are for numbers, and these features are categories."
        )
    weights = None if features.weights is None else _weights(features.weights, dataset.features)
    return Scaling(features.scale, weights=weights, binarize=features.binarize, backend=backend)


def _weights(text: str, features: list[str]) -> list[float]:
    items, weights = [item.rpartition("=") for item in text.split(",")], [1.0] * len(features)
    usage = f"--weights takes {len(features)} numbers, or name=number pairs, for {listing(features)}"
    if not all(name for name, _, _ in items) and (len(items) != len(features) or "=" in text):
        raise ValueError(f"{usage}; not {text!r}.")
    for place, (name, _, value) in enumerate(items):
        try:
            weights[position(name, features) if name else place] = float(value)  # type: ignore[index]
        except (TypeError, ValueError) as error:
            raise ValueError(f"{usage}; not {name + '=' * bool(name) + value!r}.") from error
    return weights


def _bytes(dataset: Dataset, scaled: bool) -> int:
    return dataset.n_rows * (len(dataset.chosen) * (dataset.dtype.itemsize + 8 * scaled) + _STATE_BYTES)


def _whole_rows(dataset: Dataset) -> Iterator[tuple[int, Any, np.ndarray]]:
    """Of each block: the number of its first row, its rows that have every value, and which they are."""
    start = found = 0
    with task("Reading", dataset.n_rows) as advance:
        for block in dataset.blocks():
            rows, kept = present(block)
            yield start, rows, kept
            start, found = start + len(kept), found + len(rows)
            advance(len(kept))
    if not found:
        raise ValueError(
            f"Every row of {dataset.name} lacks a value in one of {listing(dataset.features)}. "
            "Leave out those that are mostly empty with --exclude."
        )


def _gather(dataset: Dataset, backend: str, needed: int) -> ArraySource:
    require_memory(
        needed, free_host_memory(), f"Holding {dataset.name}", "Pass --sample to fit on fewer rows."
    )
    rows = np.empty((dataset.n_rows, len(dataset.chosen)), dataset.dtype)
    kept, count = np.empty(dataset.n_rows, bool), 0
    for start, whole, flags in _whole_rows(dataset):
        rows[count : count + len(whole)], kept[start : start + len(flags)] = whole, flags
        count += len(whole)
    source = in_memory(rows[:count], backend)
    return source if count == len(kept) else ArraySource(source.block, source.extent, kept)


def _sample(dataset: Dataset, size: int, seed: int) -> tuple[Any, np.ndarray]:
    """`size` whole rows in their order, and their numbers: those that drew the least of a key each."""
    rng, limit = np.random.default_rng(seed), 1.0
    keys, numbers, rows = np.empty(0), np.empty(0, np.int64), None
    for start, whole, kept in _whole_rows(dataset):
        drawn = rng.random(len(whole))
        new = np.flatnonzero(drawn <= limit)
        keys, numbers = np.append(keys, drawn[new]), np.append(numbers, start + np.flatnonzero(kept)[new])
        rows = whole if dataset.categorical else whole[new] if rows is None else np.vstack([rows, whole[new]])
        if len(keys) > size:
            least = np.sort(np.argpartition(keys, size - 1)[:size])
            keys, numbers, rows = keys[least], numbers[least], rows.take(least, axis=0)
            limit = keys.max()
    return rows, numbers


def _streamed(dataset: Dataset, backend: str, cluster: tuple[str, ExitStack] | None) -> Any:
    raise NotImplementedError
