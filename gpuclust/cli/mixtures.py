"""mixture, fuzzy, som, wavecluster and clique."""

import re
from typing import Annotated, Literal

from gpuclust.cli.centroids import Iterations, Restarts
from gpuclust.cli.options import Clusters, Job, LabelIncomplete, Probabilities, Scheduler, given, option


def mixture(
    *,
    k: Annotated[
        str,
        option(
            "How many components, or a range such as 2-8 to choose from by BIC.",
            "-k",
            "--clusters",
            metavar="K",
        ),
    ] = "1-9",
    covariance: Annotated[
        Literal["full", "tied", "diag", "spherical"], option("full, tied, diag or spherical.", metavar="KIND")
    ] = "full",
    reg_covar: Annotated[
        float | None, option("Add this to each variance; default: from the data.", min=0, metavar="V")
    ] = None,
    n_init: Restarts = None,
    max_iter: Iterations = None,
    tol: Annotated[
        float | None, option("Stop when a row's log-likelihood gains less.", min=0, metavar="T")
    ] = None,
    job: Job,
    probabilities: Probabilities = None,
    scheduler: Scheduler = None,
    label_incomplete: LabelIncomplete = False,
) -> None:
    """Gaussian mixture: tilted, overlapping clusters, with probabilities and a choice of k."""
    from gpuclust.cli.pipeline import cluster

    span = re.fullmatch(r"\s*([1-9]\d{0,4})(?:\s*(?:-|–|:|\.\.)\s*([1-9]\d{0,4}))?\s*", k)
    ks = list(range(int(span[1]), int(span[2] or span[1]) + 1)) if span else []
    if not ks:
        raise ValueError(f"-k takes a number or a rising range, as in 5 or 2-8; not {k!r}.")
    params = given(covariance_type=covariance, reg_covar=reg_covar, n_init=n_init, max_iter=max_iter, tol=tol)
    params["n_components"] = ks if len(ks) > 1 else ks[0]
    cluster(
        job,
        "GaussianMixture",
        params,
        incomplete=label_incomplete,
        scheduler=scheduler,
        probabilities=probabilities,
    )


def fuzzy(
    *,
    k: Clusters = 8,
    m: Annotated[float, option("The fuzziness, above 1.", "-m", "--m", metavar="M")] = 2.0,
    max_iter: Iterations = None,
    tol: Annotated[
        float | None, option("Stop when the objective falls by less than this share.", min=0, metavar="T")
    ] = None,
    job: Job,
    probabilities: Probabilities = None,
    scheduler: Scheduler = None,
) -> None:
    """Fuzzy c-means: K-means in which each row belongs a little to every cluster."""
    from gpuclust.cli.pipeline import cluster

    params = given(n_clusters=k, m=m, max_iter=max_iter, tol=tol)
    cluster(job, "FuzzyCMeans", params, scheduler=scheduler, probabilities=probabilities)


def som(
    *,
    shape: Annotated[
        str | None, option("Its height and width, as in 10x15; default: from the data.", metavar="HxW")
    ] = None,
    max_iter: Annotated[int | None, option("The epochs.", min=1, metavar="N")] = None,
    job: Job,
    scheduler: Scheduler = None,
) -> None:
    """Self-organising map: a sheet of nodes on which neighbours are alike."""
    from gpuclust.cli.pipeline import cluster

    sides = re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", shape or "")
    if shape is not None and not sides:
        raise ValueError(f"--shape takes a height and a width, as in 10x15; not {shape!r}.")
    params = given(shape=sides and (int(sides[1]), int(sides[2])), max_iter=max_iter)
    cluster(job, "SOM", params, scheduler=scheduler)


def wavecluster(
    *,
    cells: Annotated[
        int | None, option("Along each feature; default: from the rows.", min=1, metavar="N")
    ] = None,
    wavelet: Annotated[Literal["spline", "haar"], option("spline or haar.", metavar="NAME")] = "spline",
    levels: Annotated[int, option("How often the grid is smoothed and halved.", min=1, metavar="N")] = 1,
    threshold: Annotated[float, option("Cells above T times the mean are dense.", min=0, metavar="T")] = 1.0,
    min_cluster_size: Annotated[
        int | None, option("Smaller groups are noise; default: from the rows.", min=1, metavar="N")
    ] = None,
    job: Job,
) -> None:
    """WaveCluster: clusters of any shape in a few features, at great speed."""
    from gpuclust.cli.pipeline import cluster

    params = given(cells=cells, wavelet=wavelet, levels=levels, threshold=threshold)
    cluster(job, "WaveCluster", params | given(min_cluster_size=min_cluster_size))


def clique(
    *,
    intervals: Annotated[int, option("Into how many each feature is cut.", min=2, metavar="N")] = 10,
    density: Annotated[
        float | None,
        option("A dense unit's share of the rows; default 1.2 / intervals.", min=0, max=1, metavar="S"),
    ] = None,
    job: Job,
) -> None:
    """CLIQUE: clusters that show in only some columns, described as ranges of those."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "CLIQUE", given(intervals=intervals, density=density))
