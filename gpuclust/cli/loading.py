"""From options to rows that are ready to cluster: opened, sampled or streamed, and scaled."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.cli.options import Features, Input, Job
from gpuclust.cli.places import use_coordinates
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource
from gpuclust.extras import require
from gpuclust.io.dataset import Dataset, as_series, present
from gpuclust.io.imaging import Framing, Imaging
from gpuclust.io.inputs import open_dataset
from gpuclust.io.reading import Reading, listing, position
from gpuclust.io.rows import blocks_of, held_blocks, read_rows
from gpuclust.io.sparse import SparseFile
from gpuclust.io.tables.gaps import too_few_rows
from gpuclust.io.tables.table import Table
from gpuclust.stats.components import PrincipalComponents
from gpuclust.stats.scaling import Scaling

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Loaded(NamedTuple):
    #: A `Source`, a DataFrame of categories, or a list of series.
    rows: Any
    #: The fitted transformers that the rows went through, as a Pipeline's steps.
    steps: list[tuple[str, Any]]
    #: Which of the dataset's rows they are; None if they are all, with masks.
    numbers: np.ndarray | None
    #: How many of the dataset's rows have every value.
    n_whole: int
    #: What `held_blocks` gives.
    held: Any = None

    @property
    def sampled(self) -> bool:
        return self.numbers is not None and len(self.numbers) < self.n_whole

    def restore(self, rows: np.ndarray) -> np.ndarray:
        """Rows as the model sees them, in the input's own units."""
        return restored(self.steps, rows)

    def row_numbers(self) -> np.ndarray:
        return self.rows.user_rows(np.arange(self.n_whole)) if self.numbers is None else self.numbers


def restored(steps: Sequence[tuple[str, Any]], rows: np.ndarray) -> np.ndarray:
    for _, step in reversed(steps):
        rows = step.inverse_transform(rows) if hasattr(step, "inverse_transform") else rows
    return rows


def files_of(given: Input) -> list[Path]:
    """All that the user has named to be read."""
    return [*given.files, *reading_for(given).framing.files]


def open_input(
    given: Input, cells: Any = "numbers", files: Sequence[Path] | None = None, sparse: bool = False
) -> Dataset:
    """`cells` is what `cells_for` says. `sparse` says that the command can take a sparse matrix."""
    dataset = open_dataset(files or given.files, reading_for(given, cells))
    if isinstance(dataset, SparseFile):
        if not sparse:
            raise ValueError(dataset.refusal)
        return dataset
    if cells == "places":
        use_coordinates(dataset, picked=bool(given.columns or given.exclude))
    return dataset


def reading_for(given: Input, cells: Any = "numbers") -> Reading:
    separator = _SEPARATORS.get(given.separator or "", given.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n' or not separator.isascii()):
        raise ValueError(f"--separator must be one plain character, or tab or space, not {separator!r}.")
    decimal = {"point": ".", "comma": ",", None: None}[given.decimal]
    return Reading(
        columns=given.columns or (),
        exclude=given.exclude or (),
        nodata=given.nodata or (),
        encoding=given.encoding,
        separator=separator,
        decimal=decimal,
        header_row=given.header_row,
        skip_rows=None if given.skip_rows is None else _row_numbers(given.skip_rows),
        complete_rows=given.complete_rows,
        sheet=given.sheet,
        imaging=Imaging(given.values, given.palette, given.band_axis),
        framing=Framing.of(given.resolution, given.mask, given.mask_values, given.mask_bits, given.aoi),
        cells="numbers" if cells == "places" else cells,
    )


def _row_numbers(text: str) -> set[int]:
    spans = [re.fullmatch(r"(\d{1,7})(?:-(\d{1,7}))?", item.strip()) for item in text.split(",")]
    if not all(spans):
        raise ValueError(f"--skip-rows takes row numbers or ranges, as in 2,26-28; not {text!r}.")
    return {row for span in filter(None, spans) for row in range(int(span[1]), int(span[2] or span[1]) + 1)}


def cells_for(estimator: type | None, metric: str | None, features: Features) -> str:
    """What a table's cells are taken for."""
    if getattr(estimator, "_reads_categories", False):
        return "categories"
    if metric == "gower" or getattr(estimator, "_reads_mixed", False):
        if replace(features, weights=None if metric == "gower" else features.weights) != Features():
            raise ValueError(
                "Mixed columns are each scaled on their own, and take no --scale, --binarize or --pca. "
                "Only --metric gower takes --weights."
            )
        return "mixed"
    if metric == "precomputed":
        return "matrix"
    if metric == "dtw":
        return "series"
    if metric == "haversine":
        if features != Features():
            raise ValueError(
                "--metric haversine takes degrees, which cannot be scaled, weighted or binarised."
            )
        return "places"
    return "either" if metric in ("hamming", "hamming_count") and features == Features() else "numbers"


def load(dataset: Dataset, job: Job, streams: bool = False, on_dask: bool = False) -> Loaded:
    """`streams` says that the algorithm can work block by block."""
    steps, numbers = _steps(job.features, dataset, job.backend), None
    if dataset.categorical or dataset.uneven:
        rows, numbers, n_whole = _sample(dataset, job.sample or dataset.n_rows, job.seed)
        rows = as_series(rows) if dataset.uneven else rows
    elif job.sample is not None and job.sample < dataset.n_rows:
        rows, numbers, n_whole = _sample(dataset, job.sample, job.seed)
        if len(numbers) == n_whole:
            return load(dataset, replace(job, sample=None), streams)
        rows = in_memory(rows, job.backend)
    else:
        if on_dask:
            rows = require("gpuclust.data.dask_source", "dask", "Dask").from_parts(
                dataset.parts(), job.backend
            )
        else:
            rows = read_rows(dataset, job.backend, streams or bool(job.features.pca), copied=bool(steps))
        n_whole = rows.n_rows
    if 2 * n_whole < dataset.n_rows and _is_table(dataset) and not job.input.complete_rows:
        raise ValueError(too_few_rows(dataset, n_whole))
    held = held_blocks(dataset, rows)
    for _, step in steps:
        rows = step.fit(rows).transform(rows)
    if job.features.pca:
        share = steps[-1][1].explained_variance_ratio_.sum()
        dataset.notes.append(
            f"Clustered on {job.features.pca} principal components, which hold {share:.1%} of the variance."
        )
    if job.features.pca and not streams and not isinstance(rows, ArraySource):
        rows = in_memory(rows, job.backend)
    return Loaded(rows, steps, numbers, n_whole, held)


def _is_table(dataset: Dataset) -> bool:
    """A matrix has a check of its own, and a scene that is mostly nodata is ordinary."""
    return isinstance(dataset, Table) and dataset.reading.cells != "matrix"


def _steps(features: Features, dataset: Dataset, backend: str) -> list[tuple[str, Any]]:
    if features == Features():
        return []
    if dataset.categorical or dataset.uneven:
        cause = "these features are categories" if dataset.categorical else "these series differ in length"
        raise ValueError(f"--scale, --weights, --binarize and --pca work on columns of numbers, and {cause}.")
    steps: list[tuple[str, Any]] = []
    if replace(features, pca=None) != Features():
        weights = None if features.weights is None else weights_of(features.weights, dataset.features)
        scaling = Scaling(features.scale, weights=weights, binarize=features.binarize, backend=backend)
        steps.append(("scaling", scaling))
    if features.pca:
        if features.pca > len(dataset.chosen):
            raise ValueError(
                f"--pca {features.pca} is more than the {len(dataset.chosen)} features of {dataset.name}."
            )
        steps.append(("pca", PrincipalComponents(features.pca, backend=backend)))
    return steps


def weights_of(text: str, features: list[str]) -> list[float]:
    items, weights = [item.rpartition("=") for item in text.split(",")], [1.0] * len(features)
    usage = f"--weights takes {len(features)} numbers, or name=number pairs, for {listing(features)}"
    if not all(name for name, _, _ in items) and (len(items) != len(features) or "=" in text):
        raise ValueError(f"{usage}; not {text!r}.")
    for place, (name, _, value) in enumerate(items):
        try:
            weights[position(name, features) if name else place] = float(value)  # type: ignore[index]
        except (TypeError, ValueError) as error:
            raise ValueError(f"{usage}; not {name + '=' * bool(name) + value!r}.") from error
    if not (all(0 <= weight < 1e30 for weight in weights) and any(weights)):
        raise ValueError(f"--weights must be from 0 up and not all 0; not {text!r}.")
    return weights


def _sample(dataset: Dataset, size: int, seed: int) -> tuple[Any, np.ndarray, int]:
    """`size` of the whole rows, in their order; their numbers; and how many rows are whole.

    Each row draws a key and the least keys stay, so the sample does not depend on the blocks.
    """
    rng, limit, start, count = np.random.default_rng(seed), 1.0, 0, 0
    keys, numbers, rows = np.empty(0), np.empty(0, np.int64), None
    for whole, kept in map(present, blocks_of(dataset)):
        drawn = rng.random(len(whole))
        new = np.flatnonzero(drawn <= limit)
        keys, numbers = np.append(keys, drawn[new]), np.append(numbers, start + np.flatnonzero(kept)[new])
        rows = whole.take(new, axis=0) if rows is None else np.vstack([rows, whole[new]])
        if len(keys) > size:
            least = np.sort(np.argpartition(keys, size - 1)[:size])
            keys, numbers, rows = keys[least], numbers[least], rows.take(least, axis=0)
            limit = keys.max()
        start, count = start + len(kept), count + len(whole)
    return rows, numbers, count
