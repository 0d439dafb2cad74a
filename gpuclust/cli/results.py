"""The end of every command that labels rows: its files and its summary."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpuclust import plots
from gpuclust.cli.class_report import FORMATS as REPORTS
from gpuclust.cli.class_report import ClassReport
from gpuclust.cli.labelling import Census, Labeller
from gpuclust.cli.options import Output
from gpuclust.cli.pictures import palette_for, panels
from gpuclust.cli.summary import print_json, print_summary
from gpuclust.io.dataset import Dataset
from gpuclust.io.outputs import check_suffix, staged
from gpuclust.outliers.base import Detector

#: Further outputs, each with what writes it. None is one that was not asked for.
Writers = dict[Path | None, Callable[[Path], object]]


def check_labels_output(out: Output, dataset: Dataset, n_clusters: int) -> None:
    if out.output is not None:
        check_suffix(out.output, dataset.suffixes, f"the labels of {dataset.name}")
        dataset.check_output(out.output, n_clusters)


def check_report(out: Output, census: Census) -> None:
    if out.report is not None:
        check_suffix(out.report, REPORTS, "a report")
        if not census.measured or isinstance(census.model, Detector):
            raise ValueError("--report describes clusters of measurements, and there are none here.")


def write_results(
    out: Output,
    census: Census,
    labeller: Labeller,
    writers: Writers,
    fitted: bool,
    check: Callable[[], object] = lambda: None,
) -> None:
    """Label all rows and write every output; they appear together.

    `fitted` says that the model is of this data. `check` may still refuse once all rows have been seen.
    """
    dataset, labels, palette = census.dataset, census.labels(labeller), palette_for(census)
    check_labels_output(out, dataset, census.k)  # Some algorithms find their count only in the fit.
    with staged() as put:
        if out.output is not None:
            put(out.output, lambda draft: dataset.write(draft, labels, palette))
        deque(labels, maxlen=0)  # The census needs the pass, whether or not a writer has made it.
        check()
        for path, write in writers.items():
            if path is not None:
                put(path, write)
        if out.report is not None:
            put(out.report, ClassReport.of(census).write)
        if out.plot is not None:
            title = f"{type(census.clusterer).__name__} on {dataset.name}"
            put(out.plot, lambda draft: plots.save(draft, panels(census, palette, fitted), title))


def report(summary: dict[str, Any], dataset: Dataset, out: Output, others: list[Path | None]) -> None:
    if out.json:
        print_json(summary)
    else:
        unit = "pixel" if len(dataset.shape) == 2 else "row"
        print_summary(summary, dataset.name, unit, [out.output, out.plot, out.report, *others])
