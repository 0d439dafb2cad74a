"""What kmeans and predict do with a sparse matrix, whose centres are too wide to print."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD

from gpuclust import plots
from gpuclust.cli.options import Features, Job, Output
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.cli.results import check_labels_output
from gpuclust.cli.summary import (
    counted,
    describe_data,
    figures_of,
    print_heading,
    print_json,
    print_written,
    title_of,
)
from gpuclust.cli.terminal import print_table, progress
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.io.dataset import LEFT_OUT
from gpuclust.io.models import Saved, write_model
from gpuclust.io.outputs import staged
from gpuclust.io.sparse import SparseFile
from gpuclust.plots.points import MOST_POINTS, thinned

_TERMS, _CLUSTERS_SHOWN = 8, 40


def cluster_sparse(job: Job, model: KMeans, dataset: SparseFile, others: bool) -> None:
    """`others` says that an option was given which only dense rows take."""
    _check(job.out, dataset, model, others or job.stability or job.features != Features())
    usable = dataset.usable(model.metric)
    rows = usable[0]
    if job.sample is not None and job.sample < rows.shape[0]:
        rows = rows[np.sort(np.random.default_rng(job.seed).choice(rows.shape[0], job.sample, replace=False))]
        dataset.notes.append(f"Fitted on a sample of {job.sample:,}; all are labelled.")
    with progress(), in_terms_of_options(model.get_params(), 0):
        model.fit(rows)
    if job.save and (alone := int(np.count_nonzero(model.cluster_weights_ == 1))):
        dataset.notes.append(
            f"The model file holds {counted(alone, 'row')} of the data, as a cluster's only one."
        )
    _finish(job.out, job.save, model, dataset, usable)


def predict_sparse(out: Output, model: Any, dataset: SparseFile, others: bool) -> None:
    if not isinstance(model, KMeans):
        raise ValueError(
            f"{dataset.name} is a sparse matrix, which only a model of kmeans with no scaling labels."
        )
    _check(out, dataset, model, others)
    model.__dict__.pop("feature_names_in_", None)
    _finish(out, None, model, dataset, dataset.usable(model.metric))


def _check(out: Output, dataset: SparseFile, model: KMeans, others: bool) -> None:
    if others or out != replace(Output(), output=out.output, plot=out.plot, json=out.json):
        raise ValueError(
            f"{dataset.name} is a sparse matrix. Beside K-means' own options, it takes only -o, --plot, "
            "--save, --json, --sample, --seed and --backend."
        )
    check_labels_output(out, dataset, model.n_clusters)


def _finish(
    out: Output, save: Path | None, model: KMeans, dataset: SparseFile, usable: tuple[csr_array, np.ndarray]
) -> None:
    rows, kept = usable
    labels, k = np.full(dataset.n_rows, LEFT_OUT, np.int32), model.n_clusters_
    labels[kept] = model.predict(rows)
    sizes = np.bincount(labels[kept], minlength=k)
    summary = {
        "algorithm": "KMeans",
        **describe_data(dataset, len(kept), model.backend_),
        "n_features": rows.shape[1],
        "n_clusters": k,
        "sizes": sizes.tolist(),
        "top_columns": _telling_columns(model),
        "cost" if model.metric == "cosine" else "sse": -model.score(rows),
        "n_iter": model.n_iter_,
    }
    with staged() as put:
        if out.output is not None:
            put(out.output, lambda draft: dataset.write(draft, [labels], np.empty((0, 3))))
        if save is not None:
            put(save, lambda draft: write_model(draft, Saved(model, None, False), labels=False))
        if out.plot is not None:
            put(
                out.plot,
                lambda draft: plots.save(draft, [_scatter(rows, labels[kept])], f"KMeans on {dataset.name}"),
            )
    if out.json:
        print_json(summary)
    else:
        _print(summary, dataset)
        print_written([*out.files, save])


def _telling_columns(model: KMeans) -> list[list[int]]:
    """For each cluster, those in which its centre most exceeds the mean of all."""
    overall = np.average(model.cluster_centers_, axis=0, weights=model.cluster_weights_)
    found = []
    for center in model.cluster_centers_:
        excess = center - overall
        above = np.flatnonzero(excess > 0)
        found.append(above[np.argsort(-excess[above], kind="stable")[:_TERMS]].tolist())
    return found


def _scatter(rows: csr_array, labels: np.ndarray) -> Any:
    if min(rows.shape) < 3:
        raise ValueError("A picture of a sparse matrix needs three rows and three columns or more.")
    drawn = thinned(labels, MOST_POINTS, np.random.default_rng(0))
    points = TruncatedSVD(3, random_state=0).fit_transform(rows[drawn].astype(np.float64))
    # The first direction is that of the mean, which all documents share.
    return partial(plots.clusters, points[:, 1:], labels[drawn], ["singular vector 2", "singular vector 3"])


def _print(summary: dict[str, Any], dataset: SparseFile) -> None:
    print_heading(title_of(summary, dataset.name, "row"), summary)
    clusters = list(zip(summary["sizes"], summary["top_columns"], strict=True))[:_CLUSTERS_SHOWN]
    cells = (
        [label, f"{size:,}", f"{size / summary['n_rows']:.1%}", " ".join(map(str, columns))]
        for label, (size, columns) in enumerate(clusters)
    )
    print_table(["cluster", "rows", "share", "most telling columns, from 0"], cells, 4)
    hidden = summary["n_clusters"] - len(clusters)
    print(f"(and {counted(hidden, 'more cluster')}, which --json lists)\n" if hidden else "")
    print(", ".join(figures_of(summary)))
