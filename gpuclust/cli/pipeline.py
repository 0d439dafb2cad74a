"""The one path of all clustering commands: check, read, fit, label, write, summarise."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.cli.advice import note_dominant_feature
from gpuclust.cli.judging import STABILITY_ROWS, stability_of
from gpuclust.cli.kinds import note_kinds, note_what_could_stay, with_columns
from gpuclust.cli.labelling import Census, as_fitted, check_incomplete, require_labelling_time
from gpuclust.cli.loading import Loaded, cells_for, files_of, load, open_input
from gpuclust.cli.options import Classifying, Features, Job, given
from gpuclust.cli.probabilities import check_probabilities_output, write_probabilities
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.cli.results import Writers, check_formats, check_labels_output, report, write_results
from gpuclust.cli.saving import save_for_predict
from gpuclust.cli.sparse import cluster_sparse
from gpuclust.cli.summary import describe_fit, summarize
from gpuclust.cli.terminal import progress
from gpuclust.cluster.labellers import ByNearestRow, BySignature
from gpuclust.cluster.numbering import dark_to_bright
from gpuclust.data.source import Source
from gpuclust.extras import require
from gpuclust.graph.newick import newick
from gpuclust.graph.ordering import order_leaves
from gpuclust.io.dataset import Dataset, write_npy
from gpuclust.io.outputs import check_outputs, check_suffix
from gpuclust.io.ranges import EvenSample
from gpuclust.io.sparse import SparseFile
from gpuclust.io.tables.writers import write_text
from gpuclust.space.metrics import check_metric

_NEWICK = (".nwk", ".newick", ".tre")


def cluster(
    job: Job,
    algorithm: str,
    params: dict[str, Any],
    *,
    classifying: Classifying | None = None,
    names: str | None = None,
    tree: Path | None = None,
    scheduler: str | None = None,
    probabilities: Path | None = None,
    ordered: bool = False,
    incomplete: bool = False,
) -> None:
    """Run the estimator of this name, with these parameters, as `job` says.

    `ordered` puts the leaves of its tree in the optimal order, and `incomplete` labels rows with gaps too.
    """
    check_job(job, params, tree, scheduler, probabilities)
    estimator = getattr(gpuclust, algorithm)
    if estimator._by_feature and replace(job.features, pca=None) != Features():
        raise ValueError(
            f"{algorithm} cuts each feature on its own, and takes no --scale, --weights or --binarize."
        )
    _build(job, estimator, params, classifying)  # So that a fault of the options is told before any reading.
    with progress():
        cells = cells_for(estimator, params.get("metric"), job.features)
        dataset = open_input(job.input, cells, sparse=algorithm == "KMeans")
    if isinstance(dataset, SparseFile):
        others = bool(scheduler or names or incomplete) or classifying != Classifying()
        cluster_sparse(job, _build(job, estimator, params, None), dataset, others)
        return
    with progress():
        job, params = with_columns(dataset, job, params)
        model = _build(job, estimator, params, classifying)
        check_labels_output(job.out, dataset, params.get("n_clusters") or 1)
        check_probabilities_output(probabilities, dataset)
        row_names = dataset.row_names(names) if names else None
        with ExitStack() as stack:
            if scheduler:
                stack.enter_context(
                    require("gpuclust.data.dask_source", "dask", "--scheduler").connect(scheduler)
                )
            loaded = load(dataset, job, streams=estimator._streams, on_dask=bool(scheduler))
            if incomplete:
                check_incomplete(dataset, model, loaded.steps)
            if params.get("metric") == "precomputed":
                check_matrix(dataset, loaded)
            if not estimator._reads_categories and not estimator._by_feature:
                note_dominant_feature(dataset, loaded.rows, params.get("metric", "euclidean"), job.features)
            with in_terms_of_options(params, dataset.first_label):
                if loaded.sampled and isinstance(model, ByNearestRow):
                    require_labelling_time(model, loaded.n_whole, loaded.rows)
                _fit(model, loaded, image=len(dataset.shape) == 2)
            if loaded.sampled:
                require_labelling_time(model, loaded.n_whole)
            if ordered:
                _order_leaves(getattr(model, "clusterer_", model), loaded)
            jaccards = stability_of(model, loaded, job.seed) if job.stability else None
        note_kinds(dataset, model, loaded.rows)
        census = Census(dataset, model, loaded.steps, job.backend, job.out)
        census.held = None if incomplete else loaded.held
        census.labels_incomplete, census.row_names = incomplete, row_names
        census.sample = EvenSample() if job.save and census.measured else None
        _name_rows(
            census,
            loaded,
            row_names,
            drawn=job.out.draws or (tree is not None and tree.suffix.lower() in _NEWICK),
        )
        # Dask's labels are lazy, and the last pass reads the rows here in any case.
        predicts = loaded.sampled or scheduler or not hasattr(model, "labels_")
        labeller = census.predicted if predicts else as_fitted(model.labels_, dataset)
        writers: Writers = {
            job.save: partial(save_for_predict, census, loaded.steps, job.input),
            tree: partial(_write_tree, census),
            probabilities: partial(write_probabilities, census),
        }
        summary = write_results(
            job.out, census, labeller, writers, partial(_describe, census, loaded, jaccards), fitted=True
        )
    report(summary, dataset, job.out, [job.save, tree, probabilities])


def _describe(census: Census, loaded: Loaded, jaccards: np.ndarray | None) -> dict[str, Any]:
    note_what_could_stay(census.dataset, census.n_left_out)
    summary = summarize(census, census.model.backend_) | describe_fit(census)
    if loaded.sampled:
        summary["notes"].append(f"Fitted on a sample of {len(loaded.row_numbers()):,}; all are labelled.")
    if jaccards is not None:
        summary["stability"] = [None if np.isnan(each) else each for each in jaccards.tolist()]
        fitted = loaded.n_whole if loaded.numbers is None else len(loaded.numbers)
        summary["notes"] += [f"Stability is of {STABILITY_ROWS:,} random rows."] * (fitted > STABILITY_ROWS)
    return summary


def _order_leaves(model: Any, loaded: Loaded) -> None:
    options = {"metric_params": model.metric_params, "backend": model.backend}
    model.linkage_matrix_ = order_leaves(model, loaded.rows, model.metric, **options)


def check_job(
    job: Job,
    params: dict[str, Any],
    tree: Path | None = None,
    scheduler: str | None = None,
    probabilities: Path | None = None,
) -> None:
    """All that can be refused before the input is read."""
    check_outputs(
        [
            *job.out.files,
            job.save,
            tree,
            probabilities,
            params.get("checkpoint"),
        ],
        files_of(job.input),
    )
    check_formats(job.out)
    check_metric(params.get("metric", "euclidean"), params.get("metric_params"))
    if job.save is not None:  # --save out.csv is most likely meant for -o.
        check_suffix(job.save, (".npz",), "a model")
    if tree is not None:
        check_suffix(tree, (".npy", ".csv", *_NEWICK), "a tree")
    if params.get("metric") == "precomputed" and (job.sample or job.features != Features()):
        raise ValueError("A precomputed matrix cannot be sampled, scaled, weighted, binarised or reduced.")
    if scheduler and job.stability:
        raise ValueError("Give --scheduler or --stability, not both: resamples are fitted on this machine.")
    if scheduler and job.sample:
        raise ValueError("Give --scheduler or --sample, not both: a sample is fitted on this machine.")
    if not scheduler:
        get_backend(for_job(job.backend))


def check_matrix(dataset: Dataset, loaded: Loaded) -> None:
    if dataset.n_rows != len(dataset.chosen):
        shape = f"{dataset.n_rows:,} rows and {len(dataset.chosen):,} columns of numbers"
        raise ValueError(f"A precomputed matrix must be square, and {dataset.name} has {shape}.")
    if loaded.n_whole < dataset.n_rows:
        row = int(np.argmin(loaded.rows.kept))
        raise ValueError(f"A precomputed matrix must be complete, and {dataset.place(row)} lacks a value.")


def _build(job: Job, estimator: type, params: dict[str, Any], classifying: Classifying | None) -> Any:
    model = estimator(**params, backend=job.backend)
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


def _fit(model: Any, loaded: Loaded, image: bool) -> None:
    """The classes of an image are numbered from dark to bright."""
    number = partial(dark_to_bright, source=loaded.rows, restore=loaded.restore, labels=not loaded.held)
    if not image or not isinstance(loaded.rows, Source):
        model.fit(loaded.rows)
    elif isinstance(model, BySignature):
        model.fit(loaded.rows, number=number)
    else:
        number(model.fit(loaded.rows))


def _name_rows(census: Census, loaded: Loaded, names: Sequence[str] | None, drawn: bool) -> None:
    """Give the census the names of the rows that are centres, or the leaves of a tree that is drawn."""
    clusterer, dataset = census.clusterer, census.dataset
    centers = getattr(clusterer, "medoid_indices_", getattr(clusterer, "center_indices_", None))
    if centers is not None:
        rows = np.asarray(centers) if loaded.numbers is None else loaded.numbers[centers]
        census.watch(rows, names or dataset.row_names())
    if drawn and hasattr(clusterer, "linkage_matrix_"):
        names = names or dataset.row_names()
        census.leaf_names = [names[row] for row in loaded.row_numbers().tolist()]


def _write_tree(census: Census, path: Path) -> None:
    Z = np.asarray(census.clusterer.linkage_matrix_)
    if path.suffix.lower() in _NEWICK:
        path.write_text(newick(Z, census.leaf_names) + "\n", encoding="utf-8")
    elif path.suffix.lower() == ".npy":
        write_npy(path, Z.shape, np.float64, [Z])
    else:
        merges = ((int(left), int(right), height, int(size)) for left, right, height, size in Z.tolist())
        write_text(path, ("left", "right", "height", "size"), merges)
