"""dbscan, hdbscan, optics, meanshift and outliers."""

from typing import Annotated, Literal

from gpuclust.cli.hierarchies import TreeFile
from gpuclust.cli.options import Distance, Job, Names, given, option, without

MinSamples = Annotated[
    int | None,
    option("The rows around a core row, itself included; default: from the data.", min=1, metavar="N"),
]
MinClusterSize = Annotated[
    int | None, option("Smaller groups are noise; default: from the data.", min=2, metavar="N")
]


def dbscan(
    *,
    eps: Annotated[
        float | None, option("The radius, in km under haversine; default: from the data.", min=0, metavar="D")
    ] = None,
    min_samples: MinSamples = None,
    distance: Distance,
    job: Job,
) -> None:
    """DBSCAN: clusters of any shape that are dense enough, and noise."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "DBSCAN", given(eps=eps, min_samples=min_samples) | distance.params)


def hdbscan(
    *,
    min_cluster_size: MinClusterSize = None,
    min_samples: MinSamples = None,
    selection: Annotated[
        Literal["eom", "leaf"],
        option("Keep the most stable clusters (eom) or the finest (leaf).", metavar="HOW"),
    ] = "eom",
    join_within: Annotated[
        float, option("Do not part clusters that are nearer than this.", min=0, metavar="D")
    ] = 0,
    tree: TreeFile = None,
    distance: Distance,
    job: Job,
) -> None:
    """HDBSCAN: clusters of any shape and of unlike densities, and noise."""
    from gpuclust.cli.pipeline import cluster

    params = given(min_cluster_size=min_cluster_size, min_samples=min_samples)
    params |= {"cluster_selection_method": selection, "cluster_selection_epsilon": join_within}
    cluster(job, "HDBSCAN", params | distance.params, tree=tree)


def optics(
    *,
    min_samples: Annotated[
        int, option("The rows around a core row, itself included.", min=2, metavar="N")
    ] = 5,
    max_eps: Annotated[float | None, option("Reach no further than this.", min=0, metavar="D")] = None,
    xi: Annotated[
        float | None, option("Take the finest valleys with sides this steep.", min=0, max=1, metavar="X")
    ] = None,
    eps: Annotated[float | None, option("Or the valleys under this level.", min=0, metavar="D")] = None,
    min_cluster_size: MinClusterSize = None,
    distance: Distance,
    job: Job,
) -> None:
    """OPTICS: a plot that shows clusters of every density as valleys."""
    from gpuclust.cli.pipeline import cluster

    params = given(
        min_samples=min_samples, max_eps=max_eps, xi=xi, eps=eps, min_cluster_size=min_cluster_size
    )
    cluster(job, "OPTICS", params | distance.params)


def meanshift(
    *,
    bandwidth: Annotated[
        float | None, option("The radius of the mean; default: from the data.", min=0, metavar="D")
    ] = None,
    bin_seeding: Annotated[
        bool, option("Start from a grid, not from every row: much faster.", "--bin-seeding", metavar=" ")
    ] = False,
    noise: Annotated[
        bool, option("Label -1 the rows with no peak within the bandwidth.", "--noise", metavar=" ")
    ] = False,
    job: Job,
) -> None:
    """Mean shift: a cluster around each peak of the density."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "MeanShift", given(bandwidth=bandwidth, bin_seeding=bin_seeding, cluster_all=not noise))


@without("report", "heatmap", "stability")
def outliers(
    *,
    method: Annotated[
        Literal["lof", "knn", "mcd"],
        option(
            "lof (sparser than its neighbours), knn (far from them) or mcd (from the bulk).", metavar="NAME"
        ),
    ] = "lof",
    k: Annotated[
        int | None, option("The neighbours; default 20 for lof, 5 for knn.", "-k", min=1, metavar="K")
    ] = None,
    contamination: Annotated[
        float | None,
        option("Flag this share of the rows; default: by a threshold.", min=0, max=0.5, metavar="S"),
    ] = None,
    within: Annotated[
        float | None, option("knn: flag rows with under K others this near.", min=0, metavar="D")
    ] = None,
    beyond: Annotated[
        float | None, option("Or those with this share of all rows further off.", min=0, max=1, metavar="P")
    ] = None,
    support_fraction: Annotated[
        float | None, option("mcd: the share of the rows that is trusted.", min=0.5, max=1, metavar="S")
    ] = None,
    distance: Distance,
    job: Job,
    names: Names = None,
) -> None:
    """Score and flag each row of a table, or map the anomalies of a scene."""
    from gpuclust.cli.outliers import run_outliers

    params = given(n_neighbors=k, contamination=contamination, radius=within, p=beyond)
    run_outliers(job, method, params | given(support_fraction=support_fraction), distance, names)
