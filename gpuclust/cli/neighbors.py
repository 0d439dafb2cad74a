"""What neighbors does: a list of pairs of rows, which are each row's nearest or all that are close."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.cli.comparing import Compared, load_compared, open_compared
from gpuclust.cli.loading import files_of
from gpuclust.cli.options import Distance, Job
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.cli.summary import counted, describe_data, print_heading, print_json, print_written
from gpuclust.cli.terminal import print_table, progress
from gpuclust.graph.components import components
from gpuclust.io.dataset import write_npy
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.tables.writers import WRITERS, check_fits
from gpuclust.measures.searches import close_pairs, nearest_rows
from gpuclust.progress import task
from gpuclust.space import Pairs
from gpuclust.space.metrics import check_metric

_USUAL_K = 5
#: The closest pairs that the summary shows.
_SHOWN = 10
_HEADER = ["row", "neighbor", "distance"]
#: The pairs that are turned into cells at a time.
_WRITTEN = 1 << 16


def run_neighbors(
    job: Job, distance: Distance, k: int | None, within: float | None, to: Path | None, names: str | None
) -> None:
    output = job.out.output
    _check(job, distance, k, within, to)
    with progress():
        datasets = open_compared(job, distance, to)
        row_names = datasets[0].row_names(names)
        other_names = row_names if to is None else datasets[1].row_names(names)
        # Fitted to the rows that are searched, so that a row's match does not depend on the rest of its file.
        compared = load_compared(datasets[1], datasets[0], job, distance).swapped()
        with task("Searching"), in_terms_of_options(["k"], 0, {"k": "-k"}):
            pairs = _nearest(compared, k, output) if within is None else _close(compared, within)
        pairs = Pairs(
            compared.row_places[pairs.queries], compared.other_places[pairs.indices], pairs.distances
        )
        if output is not None:
            check_fits(output, len(pairs.distances) + 1, len(_HEADER))
            with staged() as put:
                put(output, partial(_write, pairs, row_names, other_names))

    summary = describe_data(datasets[0], compared.rows.n, compared.rows.backend.name)
    summary |= {"metric": distance.metric, "n_pairs": len(pairs.distances)}
    summary["closest"] = list(_lines(_closest(pairs, mutual=to is None), row_names, other_names))
    if within is not None:
        summary |= _count_matches(pairs, datasets[0].n_rows, grouped=to is None)
    if job.out.json:
        print_json(summary)
    else:
        _print(summary, datasets[0].name, within)
        print_written([output])


def _check(job: Job, distance: Distance, k: int | None, within: float | None, to: Path | None) -> None:
    if k is not None and within is not None:
        raise ValueError("Give -k or --within, not both.")
    if distance.metric == "precomputed" and to is not None:
        raise ValueError("--metric precomputed takes no --to: the matrix holds only its own distances.")
    check_metric(distance.metric, distance.params["metric_params"])
    check_outputs([job.out.output], [*files_of(job.input), *filter(None, [to])])
    if job.out.output is not None:
        check_suffix(job.out.output, (".npy", *WRITERS), "neighbours")


def _nearest(compared: Compared, k: int | None, output: Path | None) -> Pairs:
    rows, others = compared.rows, compared.others
    k = k or max(min(_USUAL_K, others.n - (others is rows)), 1)
    if output is not None:
        check_fits(output, rows.n * k + 1, len(_HEADER))
    indices, distances = nearest_rows(others, None if others is rows else rows, k)
    return Pairs(np.repeat(np.arange(rows.n), k), indices.ravel(), distances.ravel())


def _close(compared: Compared, radius: float) -> Pairs:
    rows, others = compared.rows, compared.others
    pairs = close_pairs(others, None if others is rows else rows, radius)
    order = np.argsort(pairs.queries * others.n + pairs.indices)
    return Pairs(*(values[order] for values in pairs))


def _closest(pairs: Pairs, mutual: bool) -> Pairs:
    """The few of least distance. Two rows of one table that are each other's neighbours count once."""
    count = min(2 * _SHOWN, len(pairs.distances))
    bar = np.partition(pairs.distances, count - 1)[count - 1] if count else 0.0
    places = np.flatnonzero(pairs.distances <= bar)
    places = places[np.argsort(pairs.distances[places], kind="stable")[:count]]
    if mutual:
        ends = np.sort([pairs.queries[places], pairs.indices[places]], axis=0)
        places = places[np.sort(np.unique(ends, axis=1, return_index=True)[1])]
    return Pairs(*(values[places[:_SHOWN]] for values in pairs))


def _count_matches(pairs: Pairs, n_rows: int, grouped: bool) -> dict[str, int]:
    """The rows that are in a pair and, within one table, the groups that chains of pairs make of them."""
    if not grouped:
        return {"n_matched": len(np.unique(pairs.queries))}
    sizes = np.bincount(components(np.column_stack(pairs[:2]), n_rows))
    return {"n_matched": int(sizes[sizes > 1].sum()), "n_groups": int(np.count_nonzero(sizes > 1))}


def _lines(pairs: Pairs, row_names: Sequence[str], other_names: Sequence[str]) -> Iterator[list[Any]]:
    for start in range(0, len(pairs.distances), _WRITTEN):
        columns = (values[start : start + _WRITTEN].tolist() for values in pairs)
        for row, other, distance in zip(*columns, strict=True):
            yield [row_names[row], other_names[other], distance]


def _write(pairs: Pairs, row_names: Sequence[str], other_names: Sequence[str], path: Path) -> None:
    if path.suffix.lower() == ".npy":
        write_npy(path, (len(pairs.distances), len(_HEADER)), np.float64, [np.column_stack(pairs)])
    else:
        WRITERS[path.suffix.lower()](path, _HEADER, _lines(pairs, row_names, other_names))


def _print(summary: dict[str, Any], name: str, within: float | None) -> None:
    if within is None:
        found = f"{summary['n_pairs'] // summary['n_rows']:,} for each of {counted(summary['n_rows'], 'row')}"
    else:
        found = f"{counted(summary['n_pairs'], 'pair')} within {within:g}"
    print_heading(f"Neighbours ({summary['metric']}) in {name}: {found}", summary)
    if summary.get("n_matched"):
        groups = f", in {counted(summary['n_groups'], 'group')}" if "n_groups" in summary else ""
        print(f"In a pair: {summary['n_matched']:,} of {counted(summary['n_rows'], 'row')}{groups}.\n")
    if summary["closest"]:
        print("The closest pairs:")
        print_table(
            _HEADER, ([*ends, f"{distance:.6g}"] for *ends, distance in summary["closest"]), len(_HEADER)
        )
        print()
