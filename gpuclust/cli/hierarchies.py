"""agglomerative, diana, birch, cure, rock and chameleon."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from gpuclust.cli.options import Clusters, Distance, Job, Names, Scheduler, given, option

Linkage = Literal["ward", "single", "complete", "average", "rms_average", "centroid", "median", "weighted"]
SampleSize = Annotated[
    int | None, option("The rows that are merged; the rest are labelled.", min=1, metavar="N")
]
TreeFile = Annotated[
    Path | None,
    typer.Option(
        help="Save the tree: SciPy's matrix as .npy or .csv, or Newick as .nwk.",
        metavar="FILE",
        rich_help_panel="Output",
    ),
]


@dataclass(frozen=True)
class Tree:
    """Where a tree is cut, and where it is saved."""

    k: Annotated[
        int | None, option("Cut into K clusters; default 2.", "-k", "--clusters", min=1, metavar="K")
    ] = None
    threshold: Annotated[float | None, option("Or cut at this height.", min=0, metavar="T")] = None
    tree: TreeFile = None
    optimal_order: Annotated[
        bool, option("Turn branches so that neighbouring leaves are nearest.", "--optimal-order", metavar=" ")
    ] = False

    @property
    def params(self) -> dict[str, Any]:
        if self.threshold is None:
            return given(n_clusters=self.k)
        if self.k is not None:
            raise ValueError("Give -k or --threshold, not both.")
        return {"n_clusters": None, "threshold": self.threshold}


def agglomerative(
    *,
    linkage: Annotated[
        Linkage | None,
        option(", ".join(get_args(Linkage)) + "; default: ward, or under gower average.", metavar="NAME"),
    ] = None,
    cut: Tree,
    distance: Distance,
    job: Job,
    names: Names = None,
) -> None:
    """Merge the closest clusters, from single rows up to a whole tree."""
    from gpuclust.cli.pipeline import cluster

    linkage = linkage or ("average" if distance.metric == "gower" else "ward")
    cluster(
        job,
        "Agglomerative",
        {"linkage": linkage} | cut.params | distance.params,
        names=names,
        tree=cut.tree,
        ordered=cut.optimal_order,
    )


def diana(*, cut: Tree, distance: Distance, job: Job, names: Names = None) -> None:
    """DIANA: split the widest cluster, from all rows down to a whole tree."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "DIANA", cut.params | distance.params, names=names, tree=cut.tree, ordered=cut.optimal_order)


def birch(
    *,
    k: Clusters = 3,
    threshold: Annotated[
        float | None, option("The first radius of a subcluster.", min=0, metavar="T")
    ] = None,
    max_subclusters: Annotated[
        int | None, option("Grow the radius beyond N of them.", min=1, metavar="N")
    ] = None,
    n_passes: Annotated[int | None, option("Refining passes over the rows.", min=0, metavar="N")] = None,
    remove_outliers: Annotated[
        bool, option("Label sparse rows -1.", "--remove-outliers", metavar=" ")
    ] = False,
    job: Job,
    scheduler: Scheduler = None,
) -> None:
    """BIRCH: compact clusters from a bounded summary, at any size of data."""
    from gpuclust.cli.pipeline import cluster

    params = given(n_clusters=k, threshold=threshold, max_subclusters=max_subclusters, n_passes=n_passes)
    cluster(job, "Birch", params | {"remove_outliers": remove_outliers}, scheduler=scheduler)


def cure(
    *,
    k: Clusters = 2,
    n_representatives: Annotated[
        int | None, option("Points that stand for a cluster.", min=1, metavar="N")
    ] = None,
    shrink: Annotated[
        float | None, option("How far they move to its mean.", min=0, max=1, metavar="S")
    ] = None,
    sample_size: SampleSize = None,
    keep_outliers: Annotated[
        bool, option("Skip both steps that remove outliers.", "--keep-outliers", metavar=" ")
    ] = False,
    job: Job,
) -> None:
    """CURE: clusters of unequal size and stretched shape, among outliers."""
    from gpuclust.cli.pipeline import cluster

    params = given(n_clusters=k, n_representatives=n_representatives, shrink=shrink, sample_size=sample_size)
    cluster(job, "CURE", params | {"remove_outliers": not keep_outliers})


def rock(
    *,
    k: Clusters = 2,
    theta: Annotated[float, option("Rows this similar are neighbours.", min=0, max=1, metavar="T")] = 0.5,
    sample_size: SampleSize = None,
    min_size: Annotated[
        int | None, option("Smaller clusters do not count toward k.", min=1, metavar="N")
    ] = None,
    job: Job,
) -> None:
    """ROCK: tables of categories, with missing values, and 0/1 baskets."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "ROCK", given(n_clusters=k, theta=theta, sample_size=sample_size, min_size=min_size))


def chameleon(
    *,
    k: Clusters = 2,
    n_neighbors: Annotated[int | None, option("Each row's links in the graph.", min=1, metavar="N")] = None,
    alpha: Annotated[
        float | None, option("The weight of closeness against links.", min=0, metavar="A")
    ] = None,
    job: Job,
) -> None:
    """CHAMELEON: clusters of any shape and density, from a graph of neighbours."""
    from gpuclust.cli.pipeline import cluster

    cluster(job, "Chameleon", given(n_clusters=k, n_neighbors=n_neighbors, alpha=alpha))
