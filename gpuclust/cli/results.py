"""The end of every command that labels rows: its files and its summary."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gpuclust import plots
from gpuclust.cli.class_report import FORMATS, ClassReport
from gpuclust.cli.judging import Shown, profile_of
from gpuclust.cli.labelling import Census, Labeller
from gpuclust.cli.options import Output
from gpuclust.cli.page import write_page
from gpuclust.cli.pictures import check_plot, palette_for, panels, pictures_for_page
from gpuclust.cli.summary import describe_profiles, print_json, print_summary
from gpuclust.extras import require
from gpuclust.io.dataset import Dataset
from gpuclust.io.outputs import check_suffix, staged

#: Further outputs, each with what writes it. None is one that was not asked for.
Writers = dict[Path | None, Callable[[Path], object]]


def check_formats(out: Output) -> None:
    """What can be refused before the input is read."""
    check_plot(out.plot)
    check_plot(out.heatmap)
    if out.page:
        require("matplotlib", "plot", "A report in HTML")
    elif out.report is not None:
        check_suffix(out.report, (".html", *FORMATS), "a report")


def check_labels_output(out: Output, dataset: Dataset, n_clusters: int) -> None:
    if out.output is not None:
        check_suffix(out.output, dataset.suffixes, f"the labels of {dataset.name}")
        dataset.check_output(out.output, n_clusters)
    if out.report and not out.page and (dataset.categorical or dataset.uneven):
        raise ValueError(f"{out.report} would give means, and these features have none. Write a report.html.")
    if out.heatmap and (len(dataset.shape) == 2 or dataset.uneven):
        raise ValueError(f"--heatmap draws the rows and columns of a table, and {dataset.name} is none.")


def write_results(
    out: Output,
    census: Census,
    labeller: Labeller,
    writers: Writers,
    describe: Callable[[], dict[str, Any]],
    fitted: bool,
    check: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Label all rows and write every output; they appear together. Returns the summary.

    `describe` makes that once all rows have been seen, when `check` may still refuse. `fitted` says that the
    model is of this data.
    """
    dataset, labels, palette = census.dataset, census.labels(labeller), palette_for(census)
    check_labels_output(out, dataset, census.k)  # Some algorithms find their count only in the fit.
    if not (census.measured or dataset.categorical) and (out.heatmap or (out.report and not out.page)):
        raise ValueError(
            "A matrix of distances has no features for --heatmap or --report. Write a report.html."
        )
    title = f"{type(census.clusterer).__name__} on {dataset.name}"
    with staged() as put:
        if out.output is not None:
            put(out.output, lambda draft: dataset.write(draft, labels, palette))
        deque(labels, maxlen=0)  # The census needs the pass, whether or not a writer has made it.
        check()
        for path, write in writers.items():
            if path is not None:
                put(path, write)
        found = profile_of(census)
        summary = describe() | describe_profiles(found)
        if out.report is not None and out.page:
            put(
                out.report,
                partial(write_page, census, summary, found, pictures_for_page(census, palette, fitted)),
            )
        elif out.report is not None:
            put(out.report, ClassReport.of(census).write)
        if out.plot is not None:
            put(out.plot, lambda draft: plots.save(draft, panels(census, palette, fitted), title))
        if out.heatmap is not None:
            if not Shown.possible(census):
                raise ValueError("A heat map needs three rows or more.")
            put(
                out.heatmap, lambda draft: plots.save(draft, [Shown(census, palette).heat_map(fitted)], title)
            )
    return summary


def report(summary: dict[str, Any], dataset: Dataset, out: Output, others: list[Path | None]) -> None:
    if out.json:
        print_json(summary)
    else:
        unit = "pixel" if len(dataset.shape) == 2 else "row"
        print_summary(summary, dataset.name, unit, [*out.files, *others])
