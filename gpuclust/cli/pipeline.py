"""The one path of all clustering commands: check, read, fit, label, write, summarise."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import gpuclust
from gpuclust import plots
from gpuclust.backend.dispatch import get_backend
from gpuclust.cli.labelling import Census, Labeller
from gpuclust.cli.loading import Loaded, cells_for, load, match_features, open_input
from gpuclust.cli.options import Classifying, Features, Input, Job, Output, given
from gpuclust.cli.pictures import check_plot, panels
from gpuclust.cli.summary import print_json, print_summary, summarize
from gpuclust.cli.terminal import progress
from gpuclust.cluster.labellers import ByNearestRow, BySignature
from gpuclust.io.dataset import Dataset, write_npy
from gpuclust.io.models import Saved, read_model, write_model
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.tables.writers import write_text
from gpuclust.measures.metrics import check_metric

#: The algorithms that work block by block.
STREAMING = ("KMeans", "ISODATA", "Birch", "CLARA", "CURE")
_TREE_COLUMNS = ("left", "right", "height", "size")

Writers = dict[Path | None, Callable[[Path], object]]


def cluster(
    job: Job,
    algorithm: str,
    params: dict[str, Any],
    *,
    classifying: Classifying | None = None,
    names: str | None = None,
    tree: Path | None = None,
    scheduler: str | None = None,
) -> None:
    """Run the estimator of this name, with these parameters, as `job` says."""
    metric = params.get("metric", "euclidean")
    _check(job, metric, params, tree, scheduler)
    model = _build(job, algorithm, params, classifying)
    with progress(), ExitStack() as stack:
        dataset = open_input(
            job.input, "categories" if algorithm == "ROCK" else cells_for(metric, job.features)
        )
        _check_output(job.out, dataset)
        row_names = dataset.row_names(names) if names else None
        loaded = load(dataset, job, algorithm in STREAMING, (scheduler, stack) if scheduler else None)
        with _in_terms_of_options(params):
            model.fit(loaded.rows)
        clusterer = getattr(model, "clusterer_", model)
        census = Census(dataset, model.n_clusters_, loaded.steps, job.backend, bool(job.out.plot))
        centers = getattr(clusterer, "medoid_indices_", getattr(clusterer, "center_indices_", None))
        if centers is not None:
            census.watch(np.asarray(centers) if loaded.numbers is None else loaded.numbers[centers])
        if row_names is None and (
            centers is not None or (job.out.plot and hasattr(clusterer, "linkage_matrix_"))
        ):
            row_names = dataset.row_names()
        writers: Writers = {
            job.save: partial(_save, model, loaded.steps, dataset),
            tree: partial(_write_tree, clusterer),
        }
        labeller = (
            _predicted(model, census) if loaded.numbers is not None else partial(_fitted, model.labels_)
        )
        _write(job.out, census, labeller, clusterer, writers, _leaves(clusterer, loaded, row_names))
    summary = summarize(census, clusterer, model.backend_)
    if loaded.numbers is not None:
        summary["notes"].append(f"Fitted on a sample of {len(loaded.numbers):,}; all are labelled.")
    if centers is not None and row_names is not None:
        summary["center_names"] = [row_names[row] for row in census.center_rows]
    _report(summary, dataset, job.out, [job.save, tree])


def run_predict(path: Path, source: Input, out: Output, backend: str) -> None:
    check_outputs([out.output, out.plot], [path, *source.files])
    check_plot(out.plot)
    saved = read_model(path, backend)
    *steps, (_, model) = getattr(saved.model, "steps", [("model", saved.model)])
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which cannot label new rows.")
    clusterer = getattr(model, "clusterer_", model)
    cells = cells_for(getattr(clusterer, "metric", ""), Features())
    coded = any(type(step).__name__ == "Coding" for _, step in steps)
    cells = (
        "categories" if type(model).__name__ == "ROCK" else cells if coded or cells == "matrix" else "numbers"
    )
    with progress():
        dataset = open_input(source, cells)
        count = len(saved.features) if saved.features else saved.model.n_features_in_
        match_features(dataset, saved.features or [], saved.named, count, bool(source.columns))
        _check_output(out, dataset)
        for part in (model, *(step for _, step in steps)):
            vars(part).pop("feature_names_in_", None)  # They have been matched; the rows come without them.
        census = Census(dataset, model.n_clusters_, steps, backend, bool(out.plot))
        _write(out, census, _predicted(model, census), None, {})
    _report(summarize(census, clusterer, get_backend(backend).name, fitted=False), dataset, out, [])


def _check(job: Job, metric: str, params: dict[str, Any], tree: Path | None, scheduler: str | None) -> None:
    """All that can be refused before the input is read."""
    check_outputs([job.out.output, job.out.plot, job.save, tree, params.get("checkpoint")], job.input.files)
    check_plot(job.out.plot)
    check_metric(metric, params.get("metric_params"))
    if tree is not None:
        check_suffix(tree, (".npy", ".csv"), "a tree")
    if metric == "precomputed" and (job.sample or job.features != Features()):
        raise ValueError("A precomputed matrix cannot be sampled, scaled, weighted or binarised.")
    if scheduler and job.sample:
        raise ValueError("Give --scheduler or --sample, not both: a sample is fitted on this machine.")
    get_backend(job.backend)


def _check_output(out: Output, dataset: Dataset) -> None:
    if out.output is not None:
        check_suffix(out.output, dataset.suffixes, f"the labels of {dataset.name}")
        dataset.check_output(out.output)


def _build(job: Job, algorithm: str, params: dict[str, Any], classifying: Classifying | None) -> Any:
    model = getattr(gpuclust, algorithm)(**params, backend=job.backend)
    if "random_state" in model.get_params():
        model.set_params(random_state=job.seed)
    if classifying is not None and classifying != Classifying():
        if classifying.classify is None:
            raise ValueError("--reject and --regularization need --classify.")
        options = given(reject=classifying.reject, regularization=classifying.regularization)
        return BySignature(model, classifying.classify, **options, backend=job.backend)
    if not hasattr(model, "predict") and (job.sample or job.save):
        return ByNearestRow(model, backend=job.backend)
    return model


@contextmanager
def _in_terms_of_options(params: dict[str, Any]) -> Iterator[None]:
    """An estimator's refusal, with its parameters under the names that the user typed."""
    options = {name: "--" + name.replace("_", "-") for name in (*params, "regularization")}
    options |= {"n_clusters": "-k", "target_clusters": "-k"}

    def option(match: re.Match[str]) -> str:
        return options[match[1]] + " " * bool(match[2]) if match[2] or "_" in match[1] else match[0]

    try:
        yield
    except ValueError as error:
        message = re.sub(rf"\b({'|'.join(options)})\b(=?)", option, str(error))
        raise ValueError(message.replace("n_samples=", "").replace(" of X ", " of the data ")) from error


def _fitted(labels: Any, rows: Any, kept: np.ndarray, start: int) -> np.ndarray:
    return np.asarray(labels[start : start + len(kept)])[kept]


def _predicted(model: Any, census: Census) -> Labeller:
    return lambda rows, kept, start: model.predict(census.transform(rows))


def _leaves(clusterer: Any, loaded: Loaded, row_names: Sequence[str] | None) -> list[str] | None:
    """The names of the rows that a tree was built on."""
    if row_names is None or not hasattr(clusterer, "linkage_matrix_"):
        return None
    numbers = (
        loaded.rows.user_rows(np.arange(loaded.rows.n_rows)) if loaded.numbers is None else loaded.numbers
    )
    return [row_names[row] for row in numbers]


def _write(
    out: Output,
    census: Census,
    labeller: Labeller,
    clusterer: Any,
    writers: Writers,
    leaves: list[str] | None = None,
) -> None:
    """Label all rows and write every output; they appear together."""
    dataset, labels = census.dataset, census.labels(labeller)
    with staged() as put:
        if out.output is not None:
            put(out.output, lambda draft: dataset.write(draft, labels, plots.colors(census.k)))
        deque(labels, maxlen=0)
        for path, write in writers.items():
            if path is not None:
                put(path, write)
        if out.plot is not None:
            title = f"{type(clusterer).__name__} on {dataset.name}" if clusterer else dataset.name
            put(out.plot, lambda draft: plots.save(draft, panels(census, clusterer, leaves), title))


def _save(model: Any, steps: list[tuple[str, Any]], dataset: Dataset, path: Path) -> None:
    if dataset.named and len(dataset.shape) == 1:  # So that Python checks a DataFrame's columns too.
        (steps[0][1] if steps else model).feature_names_in_ = np.array(dataset.features, object)
    write_model(
        path, Saved(Pipeline([*steps, ("model", model)]) if steps else model, dataset.features, dataset.named)
    )


def _write_tree(clusterer: Any, path: Path) -> None:
    Z = np.asarray(clusterer.linkage_matrix_)
    if path.suffix.lower() == ".npy":
        write_npy(path, Z.shape, np.float64, [Z])
    else:
        write_text(
            path, _TREE_COLUMNS, ((int(a), int(b), height, int(size)) for a, b, height, size in Z.tolist())
        )


def _report(summary: dict[str, Any], dataset: Dataset, out: Output, others: list[Path | None]) -> None:
    if out.json:
        print_json(summary)
    else:
        unit = "pixel" if len(dataset.shape) == 2 else "row"
        print_summary(summary, dataset.name, unit, [out.output, out.plot, *others])
