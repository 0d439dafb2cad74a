"""What choose-k does."""

import math
from functools import partial
from typing import Any

from gpuclust import plots
from gpuclust.cli.advice import note_dominant_feature
from gpuclust.cli.loading import files_of, load, open_input
from gpuclust.cli.options import Job
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.summary import counted, describe_data, figure, print_heading, print_json, print_written
from gpuclust.cli.terminal import print_table, progress
from gpuclust.cluster.centroids.choose_k import choose_k
from gpuclust.io.outputs import check_outputs, staged


def run_choose_k(job: Job, least: int, most: int) -> None:
    if most < least + 2:
        raise ValueError(f"A bend takes three values of K or more, so --max must be at least {least + 2}.")
    check_outputs([job.out.plot], files_of(job.input))
    check_plot(job.out.plot)
    with progress():
        dataset = open_input(job.input)
        loaded = load(dataset, job)
        note_dominant_feature(dataset, loaded.rows, "euclidean", job.features)
        if (n := loaded.rows.n_rows) < most:
            raise ValueError(f"--max {most} is more than the {counted(n, 'row')} to cluster.")
        choice = choose_k(loaded.rows, range(least, most + 1), random_state=job.seed, backend=job.backend)
    if job.out.plot is not None:
        with staged() as put:
            put(job.out.plot, lambda draft: plots.save(draft, [partial(plots.elbow, choice)], dataset.name))
    summary = describe_data(dataset, loaded.n_whole, choice.backend)
    scores = [None if math.isnan(score) else score for score in choice.silhouette.tolist()]
    summary |= {"k": choice.k, "ks": choice.ks.tolist(), "sse": choice.sse.tolist(), "silhouette": scores}
    summary["notes"] += [f"Worked on a sample of {n:,}."] * loaded.sampled
    if choice.n_wild:
        summary["notes"].append(f"Left out as far beyond all others: {counted(choice.n_wild, 'row')}.")
    summary["notes"] += [f"Silhouettes are of {choice.silhouette_rows:,} random rows."] * (
        choice.silhouette_rows < n - choice.n_wild
    )
    if job.out.json:
        print_json(summary)
    else:
        _print(summary, dataset.name)
        print_written([job.out.plot])


def _print(summary: dict[str, Any], name: str) -> None:
    ks, bend = summary["ks"], summary["k"]
    print_heading(f"KMeans on {name}: {counted(summary['n_rows'], 'row')}", summary)
    lines = [
        [k, figure(sse), "" if score is None else f"{score:.3f}", "<- bend" * (k == bend)]
        for k, sse, score in zip(ks, summary["sse"], summary["silhouette"], strict=True)
    ]
    print_table(["K", "SSE", "silhouette", ""], lines, 4)
    if bend is None:
        print(f"\nThe SSE has no bend from K = {ks[0]} to {ks[-1]}: there are no clear clusters, or more.")
    else:
        print(f"\nThe SSE bends at K = {bend}.")
