"""What distances does. The matrix is written a row at a time, so it need not fit in memory."""

import math
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gpuclust import plots
from gpuclust.cli.comparing import load_compared, open_compared
from gpuclust.cli.loading import files_of
from gpuclust.cli.options import Distance, Job
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.summary import describe_data, print_heading, print_json, print_written
from gpuclust.cli.terminal import progress
from gpuclust.io.dataset import Dataset, write_npy
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.tables.writers import WRITERS, check_fits
from gpuclust.measures.effort import require_time
from gpuclust.plots.images import MOST_NAMED, stride
from gpuclust.progress import task
from gpuclust.space.metrics import check_metric


def run_distances(
    job: Job, output: Path, distance: Distance, to: Path | None, condensed: bool, names: str | None
) -> None:
    _check(job, output, distance, to, condensed)
    with progress():
        dataset, other = open_compared(job, distance, to)
        n = dataset.n_rows
        shape = (n * (n - 1) // 2,) if condensed else (n, other.n_rows)
        _check_room(output, shape, dataset.dtype == np.float32)
        matrix = _Matrix(dataset, other, job, distance)
        with staged() as put:
            put(output, partial(matrix.write, shape, names))
            if job.out.plot is not None:
                labels = dataset.row_names(names) if to is None and n <= MOST_NAMED else None
                panel = partial(plots.distances, np.array(matrix.preview), labels, shape=(n, other.n_rows))
                put(
                    job.out.plot,
                    lambda draft: plots.save(draft, [panel], f"{dataset.name}: {distance.metric}"),
                )
    summary = describe_data(dataset, matrix.space.n, matrix.space.backend.name)
    if job.out.json:
        print_json(summary | {"metric": distance.metric, "shape": list(shape)})
    else:
        size = f"{shape[0]:,} pairs" if condensed else f"{n:,} by {other.n_rows:,}"
        print_heading(f"Distances ({distance.metric}) in {dataset.name}: {size}", summary)
        print_written([output, job.out.plot])


def _check(job: Job, output: Path, distance: Distance, to: Path | None, condensed: bool) -> None:
    check_outputs([output, job.out.plot], [*files_of(job.input), *filter(None, [to])])
    check_suffix(
        output, (".npy",) if condensed else (".npy", *WRITERS), "condensed " * condensed + "distances"
    )
    check_plot(job.out.plot)
    check_metric(distance.metric, distance.params["metric_params"])
    if distance.metric == "precomputed":
        raise ValueError("--metric precomputed is for the clustering commands, which read a matrix.")
    if condensed and to is not None:
        raise ValueError("Give --condensed or --to, not both: only a symmetric matrix can be condensed.")


def _check_room(output: Path, shape: tuple[int, ...], single: bool) -> None:
    check_fits(output, shape[0] + 1, shape[-1] + 1)
    needed, free = math.prod(shape) * (4 if single else 8), shutil.disk_usage(output.resolve().parent).free
    if needed > free:
        raise ValueError(
            f"{math.prod(shape):,} distances need {needed / 2**30:,.1f} GiB, and the disk has "
            f"{free / 2**30:,.1f} free. Use fewer rows; the clustering commands need no matrix."
        )


class _Matrix:
    """From the rows of one dataset to those of another, which are scaled as the first are."""

    def __init__(self, dataset: Dataset, other: Dataset, job: Job, distance: Distance) -> None:
        self.datasets = dataset, other
        self.preview: list[np.ndarray] = []
        self.space, self.columns, *self.places = load_compared(dataset, other, job, distance)
        n, m = self.space.n, self.columns.n
        require_time(self.space, n * m, f"Measuring {n:,} × {m:,} distances", "Use fewer rows.", self.columns)

    def write(self, shape: tuple[int, ...], names: str | None, path: Path) -> None:
        """A `shape` of one number asks for the condensed form."""
        if path.suffix.lower() == ".npy":
            rows = self._rows() if len(shape) == 2 else (row[at + 1 :] for at, row in enumerate(self._rows()))
            write_npy(
                path, shape, np.float32 if self.space.float32 and self.columns.float32 else np.float64, rows
            )
        else:
            left, top = (dataset.row_names(names) for dataset in self.datasets)
            WRITERS[path.suffix.lower()](path, ["id", *top], map(_cells, left, self._rows()))

    def _rows(self) -> Iterator[np.ndarray]:
        """With NaN for the rows that were left out. `preview` collects enough to draw them."""
        backend, (n, m) = self.space.backend, (dataset.n_rows for dataset in self.datasets)
        blocks = (
            self.space.precise_block(piece, self.columns)
            for piece in backend.pieces(self.space.n, self.columns.n // 4)
        )
        found = (row for block in blocks for row in backend.to_host(block))
        step, kept = stride((n, m)), np.isin(np.arange(n), self.places[0])
        with task("Distances", n) as advance:
            for index in range(n):
                if kept[index] and self.columns.n == m:
                    row = next(found)
                else:
                    row = np.full(m, np.nan)
                    row[self.places[1]] = next(found) if kept[index] else np.nan
                if index % step == 0:
                    self.preview.append(row[::step].copy())
                yield row
                advance()


def _cells(name: str, row: np.ndarray) -> Sequence[object]:
    return [name, *(None if math.isnan(value) else value for value in row.tolist())]
