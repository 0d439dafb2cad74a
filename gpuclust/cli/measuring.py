"""What choose-k and distances do: they read as the clustering commands do, but label nothing."""

import math
import shutil
from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from gpuclust import plots
from gpuclust.cli.loading import cells_for, load, match_features, open_input
from gpuclust.cli.options import Distance, Features, Job
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.summary import counted, describe_input, figure, print_json, print_written
from gpuclust.cli.terminal import print_table, printable, progress
from gpuclust.io.dataset import Dataset, write_npy
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.tables.writers import WRITERS, check_fits
from gpuclust.measures.items import Items, as_items, queries
from gpuclust.measures.metrics import check_metric
from gpuclust.plots.images import stride
from gpuclust.progress import task


def run_choose_k(job: Job, ks: range) -> None:
    if len(ks) < 3:
        raise ValueError(f"A bend takes three values of K or more; --max must be at least {ks.start + 2}.")
    check_outputs([job.out.plot], job.input.files)
    check_plot(job.out.plot)
    with progress():
        dataset = open_input(job.input)
        rows = load(dataset, job).rows
        ks = range(ks.start, min(ks.stop, rows.n_rows + 1))
        if len(ks) < 3:
            raise ValueError(
                f"{dataset.name} has {counted(rows.n_rows, 'row')}: too few to try three values of K."
            )
        choice = gpuclust.choose_k(rows, ks, random_state=job.seed, backend=job.backend)
    if job.out.plot is not None:
        with staged() as put:
            put(job.out.plot, lambda draft: plots.save(draft, [partial(plots.elbow, choice)], dataset.name))
    scores = [None if math.isnan(score) else score for score in choice.silhouette.tolist()]
    summary = _about(
        dataset, rows.n_rows, choice.backend, sampled=bool(job.sample and job.sample <= rows.n_rows)
    )
    summary |= {"k": choice.k, "ks": choice.ks.tolist(), "sse": choice.sse.tolist(), "silhouette": scores}
    if choice.silhouette_rows < rows.n_rows:
        summary["notes"].append(f"Silhouettes are of {choice.silhouette_rows:,} random rows.")
    if job.out.json:
        return print_json(summary)
    print(
        *map(
            printable, [f"K-means on {dataset.name}: {counted(rows.n_rows, 'row')}", *describe_input(summary)]
        ),
        "",
        sep="\n",
    )
    lines = [
        [k, figure(sse), "" if score is None else f"{score:.3f}", "<- bend" * (k == choice.k)]
        for k, sse, score in zip(summary["ks"], summary["sse"], scores, strict=True)
    ]
    print_table(["K", "SSE", "silhouette", ""], lines, 4)
    no_bend = f"The SSE has no bend from K = {ks[0]} to {ks[-1]}: the data has no clear clusters, or more than that."
    print("", no_bend if choice.k is None else f"The SSE bends at K = {choice.k}.", sep="\n")
    return print_written([job.out.plot])


def run_distances(job: Job, distance: Distance, to: Path | None, condensed: bool, names: str | None) -> None:
    output = _check_distances(job, distance, to, condensed)
    with progress():
        cells = cells_for(distance.metric, job.features)
        dataset = other = open_input(job.input, cells)
        if to is not None:
            other = open_input(job.input, cells, [to])
            match_features(other, dataset.features, dataset.named, len(dataset.chosen), picked=False)
        n, m = dataset.n_rows, other.n_rows
        shape = (n * (n - 1) // 2,) if condensed else (n, m)
        _check_room(output, shape, dataset.dtype == np.float32)
        loaded = load(dataset, job)
        items = columns = as_items(
            loaded.rows, distance.metric, distance.params["metric_params"], job.backend
        )
        if to is not None:
            rows = (
                next(other.blocks())
                if other.categorical
                else load(other, Job(job.input, Features(), job.out, backend=job.backend)).rows
            )
            rows = reduce(lambda rows, step: step[1].transform(rows), loaded.steps, rows)
            columns = queries(rows, items.metric, job.backend, len(dataset.chosen), other.name)
        preview: list[np.ndarray] = []
        matrix = _matrix_rows(items, columns, preview)
        titled = output.suffix.lower() != ".npy" or (job.out.plot and n <= 40)
        row_names, column_names = (each.row_names(names) if titled else None for each in (dataset, other))
        with staged() as put:
            if output.suffix.lower() == ".npy":
                pieces = (row[at + 1 :] for at, row in enumerate(matrix)) if condensed else matrix
                put(
                    output,
                    lambda draft: write_npy(draft, shape, np.float32 if items.single else np.float64, pieces),
                )
            else:
                lines = (
                    [name, *(None if math.isnan(x) else x for x in row.tolist())]
                    for name, row in zip(row_names or (), matrix, strict=True)
                )
                put(
                    output,
                    lambda draft: WRITERS[output.suffix.lower()](
                        draft, ["row", *(column_names or ())], lines
                    ),
                )
            if job.out.plot is not None:
                panel = partial(plots.distances, np.array(preview), None if to else row_names)
                put(
                    job.out.plot,
                    lambda draft: plots.save(
                        draft, [panel], f"{distance.metric} distances in {dataset.name}"
                    ),
                )
    summary = _about(dataset, items.n, items.backend.name) | {"metric": distance.metric, "shape": list(shape)}
    if job.out.json:
        return print_json(summary)
    size = f"{shape[0]:,} pairs" if condensed else f"{n:,} by {m:,}"
    print(
        *map(printable, [f"{distance.metric} distances in {dataset.name}: {size}", *describe_input(summary)]),
        sep="\n",
    )
    return print_written([output, job.out.plot])


def _check_distances(job: Job, distance: Distance, to: Path | None, condensed: bool) -> Path:
    output = job.out.output
    assert output is not None
    check_outputs([output, job.out.plot], [*job.input.files, *filter(None, [to])])
    check_suffix(
        output, (".npy",) if condensed else (".npy", *WRITERS), "condensed " * condensed + "distances"
    )
    check_plot(job.out.plot)
    check_metric(distance.metric, distance.params["metric_params"])
    if distance.metric == "precomputed":
        raise ValueError("--metric precomputed is for the clustering commands, which read a matrix.")
    if condensed and to is not None:
        raise ValueError("Give --condensed or --to, not both: only a symmetric matrix can be condensed.")
    return output


def _check_room(output: Path, shape: tuple[int, ...], single: bool) -> None:
    check_fits(output, shape[0] + 1, shape[-1] + 1)
    needed, free = math.prod(shape) * (4 if single else 8), shutil.disk_usage(output.resolve().parent).free
    if needed > free:
        raise ValueError(
            f"{math.prod(shape):,} distances need {needed / 2**30:,.1f} GiB, and the disk has {free / 2**30:,.1f} "
            "free. Use fewer rows; the clustering commands need no matrix."
        )


def _matrix_rows(items: Items, columns: Items, preview: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The matrix, a row at a time, with NaN for what was left out. `preview` collects enough to draw it."""
    backend, kept, kept_columns = items.backend, items.source.kept, columns.source.kept
    blocks = (
        backend.to_host(backend.pairwise(items.take(piece), columns.rows, items.metric))
        for piece in backend.pieces(items.n, min(columns.n, backend.block_elements // 32))
    )
    found = (row for block in blocks for row in block)
    n, m = items.n if kept is None else len(kept), columns.n if kept_columns is None else len(kept_columns)
    step = stride((n, m))
    with task("Distances", n) as advance:
        for index in range(n):
            row = np.full(m, np.nan)
            if kept is None or kept[index]:
                row[... if kept_columns is None else kept_columns] = next(found)
            if index % step == 0:
                preview.append(row[::step].copy())
            yield row
            advance()


def _about(dataset: Dataset, n_rows: int, backend: str, sampled: bool = False) -> dict[str, Any]:
    notes = [*dataset.notes, *[f"Worked on a sample of {n_rows:,}."] * sampled]
    left_out = 0 if sampled else dataset.n_rows - n_rows
    return {
        "n_rows": n_rows,
        "n_left_out": left_out,
        "features": dataset.features,
        "backend": backend,
        "notes": notes,
    }
