"""What choose-k does."""

import math
from functools import partial
from typing import Any

import gpuclust
from gpuclust import plots
from gpuclust.cli.advice import note_dominant_feature
from gpuclust.cli.kinds import note_columns, note_what_could_stay, with_columns
from gpuclust.cli.loading import cells_for, files_of, load, open_input
from gpuclust.cli.options import Distance, Job
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.cli.summary import counted, describe_data, figure, print_heading, print_json, print_written
from gpuclust.cli.terminal import print_table, progress
from gpuclust.cluster.selection.choose_k import Choice, choose_k
from gpuclust.cluster.selection.trials import metric_of
from gpuclust.io.dataset import Dataset
from gpuclust.io.outputs import check_outputs, staged
from gpuclust.space.mixed import Columns

_ESTIMATORS = {
    "kmeans": "KMeans",
    "kprototypes": "KPrototypes",
    "pam": "PAM",
    "clara": "CLARA",
    "agglomerative": "Agglomerative",
    "diana": "DIANA",
    "mixture": "GaussianMixture",
    "fuzzy": "FuzzyCMeans",
    "birch": "Birch",
    "cure": "CURE",
    "chameleon": "Chameleon",
    "rock": "ROCK",
}
_CURVES = {"sse": "SSE", "silhouette": "silhouette", "gap": "gap", "bic": "BIC"}


def run_choose_k(
    job: Job,
    least: int,
    most: int,
    method: str | None,
    linkage: str | None,
    criterion: str | None,
    distance: Distance,
) -> None:
    if most < least + 2:
        raise ValueError(f"A bend takes three values of K or more, so --max must be at least {least + 2}.")
    check_outputs([job.out.plot], files_of(job.input))
    check_plot(job.out.plot)
    method = method or ("agglomerative" if linkage else "kmeans" if distance.metric == "euclidean" else "pam")
    kind = getattr(gpuclust, _ESTIMATORS[method])
    params = _parameters(kind, linkage, distance)
    with progress():
        dataset = open_input(job.input, cells_for(kind, params.get("metric"), job.features))
        job, params = with_columns(dataset, job, params)
        loaded = load(dataset, job)
        note_dominant_feature(dataset, loaded.rows, distance.metric, job.features)
        if (n := len(loaded.row_numbers())) < most:
            raise ValueError(f"--max {most} is more than the {counted(n, 'row')} to cluster.")
        estimator = None if method == "kmeans" and not params else kind(**params, backend=job.backend)
        options: dict[str, Any] = {
            "estimator": estimator,
            "criterion": criterion,
            "random_state": job.seed,
            "backend": job.backend,
        }
        with in_terms_of_options((), dataset.first_label):
            choice = choose_k(loaded.rows, range(least, most + 1), **options)
        _note_kinds(dataset, estimator, loaded.rows)
    if job.out.plot is not None:
        with staged() as put:
            put(job.out.plot, lambda draft: plots.save(draft, _panels(choice), dataset.name))
    note_what_could_stay(dataset, dataset.n_rows - loaded.n_whole)
    summary = describe_data(dataset, loaded.n_whole, choice.backend) | _summary(choice)
    summary["notes"] += [f"Worked on a sample of {n:,}."] * loaded.sampled
    if choice.n_wild:
        summary["notes"].append(f"Left out as far beyond all others: {counted(choice.n_wild, 'row')}.")
    summary["notes"] += [
        f"The {_CURVES[name]} is of {rows:,} random rows."
        for name, rows in choice.sampled.items()
        if summary[name]
    ]
    if summary["bic"] and None in summary["bic"]:
        summary["notes"].append("A K has no BIC where a component has too few rows for its covariance.")
    if job.out.json:
        print_json(summary)
    else:
        _print(summary, f"{kind.__name__} on {dataset.name}: {counted(summary['n_rows'], 'row')}", choice)
        print_written([job.out.plot])


def _note_kinds(dataset: Dataset, estimator: Any, frame: Any) -> None:
    metric, params = metric_of(estimator)
    if metric == "gower":
        named = {kind: columns for kind, columns in (params or {}).items() if kind != "w"}
        note_columns(dataset, frame, Columns.of(frame, **named).kinds, by_range=hasattr(estimator, "metric"))


def _parameters(kind: type, linkage: str | None, distance: Distance) -> dict[str, Any]:
    known, name = kind().get_params(), kind.__name__
    params = {} if distance == Distance() else distance.params
    if getattr(kind, "_reads_mixed", False) and distance.metric in ("euclidean", "gower"):
        params = distance.kinds.given
    if linkage or ("linkage" in known and distance.metric != "euclidean"):
        params["linkage"] = linkage or "average"
    for parameter in params.keys() - known.keys() - {"metric_params"}:
        raise ValueError(f"{name} takes no --{parameter}. Choose another --method.")
    return params


def _summary(choice: Choice) -> dict[str, Any]:
    curves = {name: getattr(choice, name) for name in (*_CURVES, "gap_error")}
    lists = {
        name: None if curve is None else [None if math.isnan(value) else value for value in curve.tolist()]
        for name, curve in curves.items()
    }
    chosen = {
        "k": choice.k,
        "criterion": choice.criterion,
        "preferred": choice.preferred,
        "sharp": choice.sharp,
    }
    return chosen | {"ks": choice.ks.tolist()} | lists


def _panels(choice: Choice) -> list[Any]:
    panels = [partial(plots.elbow, choice)]
    if choice.gap is not None or choice.bic is not None:
        panels.append(partial(plots.criteria, choice))
    return panels


def _print(summary: dict[str, Any], title: str, choice: Choice) -> None:
    print_heading(title, summary)
    names = [name for name in _CURVES if summary[name]]
    lines = []
    for place, k in enumerate(summary["ks"]):
        cells = [_cell(name, summary[name][place]) for name in names]
        fans = [_CURVES.get(name, name) for name, preferred in choice.preferred.items() if preferred == k]
        lines.append([k, *cells, ", ".join(fans)])
    print_table(
        ["K", *(choice.dispersion if name == "sse" else _CURVES[name] for name in names), "preferred by"],
        lines,
        len(names) + 2,
    )
    print(f"\n{choice.verdict}")


def _cell(curve: str, value: float | None) -> str:
    if value is None:
        return ""
    return figure(value) if curve in ("sse", "bic") else f"{value:z.3f}"
