"""The commands whose centres are rows of the data: leader, maxmin, pam, clara and clarans."""

from typing import Annotated, Literal

from gpuclust.cli.centroids import Restarts
from gpuclust.cli.options import Clusters, Distance, Job, Names, Scheduler, given, option


def leader(
    *,
    threshold: Annotated[
        float | None,
        option("A row this far from all centres is a new one; default: from the data.", min=0, metavar="T"),
    ] = None,
    distance: Distance,
    job: Job,
    names: Names = None,
) -> None:
    """Leader: one pass, with a new cluster for each row that is far from all so far."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "Leader", given(threshold=threshold) | distance.params, names=names)


def maxmin(
    *,
    theta: Annotated[
        float | None, option("Stop at this share of the first distance; default 0.5.", min=0, metavar="T")
    ] = None,
    first: Annotated[int, option("The row to start from, counted from 0.", min=0, metavar="ROW")] = 0,
    distance: Distance,
    job: Job,
    names: Names = None,
) -> None:
    """Max-min: the furthest row becomes the next centre, while it is far enough."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "MaxMin", given(theta=theta, first=first) | distance.params, names=names)


def pam(
    *,
    k: Clusters = 8,
    method: Annotated[
        Literal["fasterpam", "classic"], option("fasterpam or classic.", metavar="NAME")
    ] = "fasterpam",
    n_init: Restarts = None,
    distance: Distance,
    job: Job,
    names: Names = None,
) -> None:
    """PAM: k-medoids under any metric, for up to tens of thousands of rows."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "PAM", given(n_clusters=k, method=method, n_init=n_init) | distance.params, names=names)


def clara(
    *,
    k: Clusters = 8,
    n_samplings: Annotated[int | None, option("How many samples PAM runs on.", min=1, metavar="N")] = None,
    sample_size: Annotated[int | None, option("The rows in each.", min=1, metavar="N")] = None,
    distance: Distance,
    job: Job,
    names: Names = None,
    scheduler: Scheduler = None,
) -> None:
    """CLARA: k-medoids from samples that are scored on all rows, at any size of data."""
    from gpuclust.cli.pipeline import cluster

    params = given(n_clusters=k, n_samplings=n_samplings, sample_size=sample_size)
    cluster(job, "CLARA", params | distance.params, names=names, scheduler=scheduler)


def clarans(
    *,
    k: Clusters = 8,
    n_local: Annotated[int | None, option("Keep the best of N searches.", min=1, metavar="N")] = None,
    max_neighbors: Annotated[
        int | None, option("End a search after N failed swaps.", min=1, metavar="N")
    ] = None,
    distance: Distance,
    job: Job,
    names: Names = None,
) -> None:
    """CLARANS: k-medoids by random swaps, with no matrix of distances."""
    from gpuclust.cli.pipeline import cluster

    params = given(n_clusters=k, n_local=n_local, max_neighbors=max_neighbors)
    cluster(job, "CLARANS", params | distance.params, names=names)
