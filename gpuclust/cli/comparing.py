"""The two sides of a command that measures from the rows of one file to those of another, or of the same."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuclust.cli.advice import note_dominant_feature
from gpuclust.cli.kinds import with_columns
from gpuclust.cli.loading import cells_for, load, open_input
from gpuclust.cli.matching import match_features
from gpuclust.cli.options import Distance, Features, Job
from gpuclust.io.dataset import Dataset
from gpuclust.io.sparse import SparseFile
from gpuclust.space import Space
from gpuclust.space.gower import check_comparable
from gpuclust.space.reading import as_queries, read_space


class Compared(NamedTuple):
    """With one file, `others` is `rows`."""

    rows: Space
    others: Space
    #: Which of its dataset's rows each row of a space is. Those that lack a value are in no space.
    row_places: np.ndarray
    other_places: np.ndarray

    def swapped(self) -> "Compared":
        return Compared(self.others, self.rows, self.other_places, self.row_places)


def open_compared(job: Job, distance: Distance, to: Path | None) -> tuple[Dataset, Dataset]:
    cells = cells_for(None, distance.metric, job.features)
    dataset = open_input(job.input, cells, sparse=True)
    if to is None:
        return dataset, dataset
    other = open_input(job.input, cells, [to], sparse=True)
    if isinstance(dataset, SparseFile) != isinstance(other, SparseFile):
        raise ValueError(f"Only one of {dataset.name} and {other.name} is a sparse matrix. Save both alike.")
    if isinstance(dataset, SparseFile):
        return dataset, other
    match_features(other, dataset.features, dataset.named, len(dataset.chosen), picked=False)
    return dataset, other


def load_compared(dataset: Dataset, other: Dataset, job: Job, distance: Distance) -> Compared:
    """The scaling and the metric are fitted to the first dataset, and serve both."""
    if isinstance(dataset, SparseFile) and isinstance(other, SparseFile):
        return _sparse_sides(dataset, other, job, distance)
    job, params = with_columns(dataset, job, distance.params)
    loaded = load(dataset, job)
    if params["metric"] == "gower" and len(other.chosen) != len(dataset.chosen):  # A kind has added a column.
        match_features(other, dataset.features, dataset.named, len(dataset.chosen), picked=False)
    note_dominant_feature(dataset, loaded.rows, distance.metric, job.features)
    rows = read_space(
        loaded.rows, distance.metric, params["metric_params"], job.backend, among=other is dataset
    )
    if other is dataset:
        return Compared(rows, rows, loaded.row_numbers(), loaded.row_numbers())
    targets = load(other, replace(job, features=Features()))
    scaled = targets.rows
    for _, step in loaded.steps:
        scaled = step.transform(scaled)
    others = as_queries(
        scaled, rows.metric, rows.backend, job.features.pca or len(dataset.chosen), other.name
    )
    check_comparable(rows, others, other.name)
    return Compared(rows, others, loaded.row_numbers(), targets.row_numbers())


def _sparse_sides(dataset: SparseFile, other: SparseFile, job: Job, distance: Distance) -> Compared:
    if job.features != Features() or job.sample:
        raise ValueError(
            f"{dataset.name} is a sparse matrix, which cannot be scaled, reduced or sampled here."
        )
    matrix, places = dataset.usable(distance.metric)
    rows = read_space(matrix, distance.metric, distance.params["metric_params"], job.backend)
    if other is dataset:
        return Compared(rows, rows, places, places)
    matrix, other_places = other.usable(distance.metric)
    others = as_queries(matrix, rows.metric, rows.backend, rows.source.n_features, other.name)
    return Compared(rows, others, places, other_places)
