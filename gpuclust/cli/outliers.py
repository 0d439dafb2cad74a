"""What outliers does, and what predict does with its models: a score and a flag for each row."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from gpuclust import plots
from gpuclust.cli.advice import note_dominant_feature
from gpuclust.cli.kinds import with_columns
from gpuclust.cli.labelling import Census, Labeller, as_fitted, require_labelling_time
from gpuclust.cli.loading import cells_for, load, open_input
from gpuclust.cli.options import Distance, Job, Output
from gpuclust.cli.pictures import points_of, scene_panel
from gpuclust.cli.pipeline import check_job, check_matrix
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.cli.results import Writers
from gpuclust.cli.saving import save_for_predict
from gpuclust.cli.summary import counted, describe_data, figure, print_heading, print_json, print_written
from gpuclust.cli.terminal import print_table, progress
from gpuclust.io.dataset import LEFT_OUT, Dataset
from gpuclust.io.outputs import check_suffix, staged
from gpuclust.io.ranges import EvenSample
from gpuclust.plots.images import stride

#: Each method's class, and the parameters that it takes beside `contamination`.
_METHODS = {
    "lof": ("LocalOutlierFactor", ("n_neighbors",)),
    "knn": ("NeighborDistance", ("n_neighbors", "radius", "p")),
    "mcd": ("MinCovDet", ("support_fraction",)),
}
_OPTIONS = {
    "n_neighbors": "-k",
    "radius": "--within",
    "p": "--beyond",
    "support_fraction": "--support-fraction",
}
#: The highest scores that the summary lists.
_SHOWN = 10
#: The scores of a table that its picture is drawn from.
_DRAWN = 200_000
#: A spreadsheet holds no infinity.
_HIGHEST = 1e300


def run_outliers(
    job: Job, method: str, params: dict[str, Any], distance: Distance, names: str | None
) -> None:
    model = _build(job, method, params, distance)
    check_job(job, distance.params)
    with progress():
        dataset = open_input(job.input, cells_for(None, distance.metric, job.features))
        if distance.metric == "gower":
            job, measuring = with_columns(dataset, job, distance.params)
            model.set_params(**measuring)
        check_scores_output(job.out, dataset)
        row_names = dataset.row_names(names)
        loaded = load(dataset, job)
        if distance.metric == "precomputed":
            check_matrix(dataset, loaded)
        if method != "mcd":
            note_dominant_feature(dataset, loaded.rows, distance.metric, job.features)
        with in_terms_of_options([*params, "support_fraction", "radius"], 0, _OPTIONS):
            model.fit(loaded.rows)
        census = Census(dataset, model, loaded.steps, job.backend, job.out)
        census.sample = EvenSample() if job.save and census.measured else None
        if loaded.sampled:
            require_labelling_time(model, loaded.n_whole)
            dataset.notes.append(f"Fitted on a sample of {len(loaded.row_numbers()):,}; all are scored.")
        scoring = Scoring(census, census.predicted if loaded.sampled else as_fitted(model.scores_, dataset))
        scoring.write(job.out, {job.save: partial(save_for_predict, census, loaded.steps, job.input)})
    scoring.report(job.out, row_names, [job.save])


def _build(job: Job, method: str, params: dict[str, Any], distance: Distance) -> Any:
    name, allowed = _METHODS[method]
    for parameter in params.keys() - {"contamination", *allowed}:
        owners = " or ".join(each for each, (_, takes) in _METHODS.items() if parameter in takes)
        raise ValueError(f"{_OPTIONS[parameter]} needs --method {owners}.")
    if method == "mcd" and distance != Distance():
        raise ValueError("--method mcd has a distance of its own, and takes no --metric.")
    more = {"random_state": job.seed} if method == "mcd" else distance.params
    if method == "lof":
        more["novelty"] = bool(job.save or job.sample)
    return getattr(gpuclust, name)(**params, **more, backend=job.backend)


def check_scores_output(out: Output, dataset: Dataset) -> None:
    if out.output is not None:
        suffixes = tuple(each for each in dataset.suffixes if each != ".png")
        check_suffix(out.output, suffixes, f"the scores of {dataset.name}")
        dataset.check_output(out.output, 1)


class Scoring:
    """The last pass. To the census, an outlier is in no cluster and every other row in the one cluster."""

    def __init__(self, census: Census, scorer: Labeller) -> None:
        self._census, self._scorer, self._threshold = census, scorer, census.model.threshold_
        #: The rows with the highest scores so far, the highest first.
        self._top_rows, self._top_scores = np.empty(0, np.int64), np.empty(0)
        #: For the picture: every so many scores, or of an image every so many pixels'.
        self._shown: list[np.ndarray] = []

    def write(self, out: Output, writers: Writers, check: Callable[[], object] = lambda: None) -> None:
        """As `results.write_results`."""
        dataset, scores = self._census.dataset, self._scores()
        with staged() as put:
            if out.output is not None:
                put(out.output, lambda draft: dataset.write_scores(draft, scores, self._threshold))
            deque(scores, maxlen=0)
            check()
            for path, write in writers.items():
                if path is not None:
                    put(path, write)
            if out.plot is not None:
                title = f"{type(self._census.model).__name__} on {dataset.name}"
                put(out.plot, lambda draft: plots.save(draft, self._panels(), title))

    def report(self, out: Output, names: Sequence[str], others: list[Path | None]) -> None:
        census, dataset = self._census, self._census.dataset
        highest = zip(self._top_rows.tolist(), self._top_scores.tolist(), strict=True)
        summary = {
            "algorithm": type(census.model).__name__,
            **describe_data(dataset, dataset.n_rows - census.n_left_out, census.model.backend_),
            "n_flagged": census.n_outliers,
            "threshold": self._threshold,
            "highest": [[names[row], score] for row, score in highest],
        }
        if out.json:
            print_json(summary)
            return
        unit = "pixel" if len(dataset.shape) == 2 else "row"
        found = f"{counted(census.n_outliers, 'outlier')} among {counted(summary['n_rows'], unit)}"
        print_heading(f"{summary['algorithm']} on {dataset.name}: {found}", summary, unit)
        lines = (
            [name, figure(score), "yes" if score > self._threshold else "no"]
            for name, score in summary["highest"]
        )
        print_table([unit, "score", "outlier"], lines, 3)
        print(f"\nthreshold {figure(self._threshold)}, backend {summary['backend']}")
        print_written([out.output, out.plot, *others])

    def _scores(self) -> Iterator[np.ndarray]:
        """Those of each block, with NaN for a row that is left out."""
        found, start = [], 0

        def flags(rows: Any, kept: np.ndarray, start: int) -> np.ndarray:
            found.append(np.minimum(self._scorer(rows, kept, start), _HIGHEST))
            return -(found[0] > self._threshold).astype(np.int32)

        for labels in self._census.labels(flags):
            scores = np.full(len(labels), np.nan)
            if found:
                scores[labels != LEFT_OUT] = found.pop()
            self._note(scores, start)
            start += len(scores)
            yield scores

    def _note(self, scores: np.ndarray, start: int) -> None:
        dataset = self._census.dataset
        rows = np.flatnonzero(scores >= (self._top_scores[-1] if len(self._top_rows) == _SHOWN else 0))
        candidates = np.append(self._top_scores, scores[rows])
        best = np.argsort(-candidates, kind="stable")[:_SHOWN]
        self._top_rows, self._top_scores = np.append(self._top_rows, start + rows)[best], candidates[best]
        if len(dataset.shape) == 2:
            width, step = dataset.shape[1], stride(dataset.shape)
            self._shown.append(scores.reshape(-1, width)[-(start // width) % step :: step, ::step].copy())
        else:
            self._shown.append(scores[:: -(-dataset.n_rows // _DRAWN)].copy())

    def _panels(self) -> list[Callable[..., Any]]:
        census, scores = self._census, np.concatenate(self._shown)
        curve = partial(plots.scores, scores, self._threshold)
        if len(census.dataset.shape) == 2:
            return [scene_panel(census), partial(plots.anomaly_map, scores, self._threshold), curve]
        rows, labels, features = points_of(census)
        return [partial(plots.outliers, rows, labels < 0, features), curve]
