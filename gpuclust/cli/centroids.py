"""kmeans, isodata and choose-k."""

from typing import Annotated, Literal

from gpuclust.cli.hierarchies import Linkage
from gpuclust.cli.options import (
    Backend,
    Checkpoint,
    Classifying,
    Clusters,
    Distance,
    Features,
    Input,
    Job,
    Json,
    Kinds,
    LabelIncomplete,
    Output,
    Plot,
    Sample,
    Scheduler,
    Seed,
    given,
    option,
    without,
)

Start = Annotated[
    Literal["k-means++", "random", "maxmin"], option("The start: k-means++, random or maxmin.", metavar="HOW")
]
Iterations = Annotated[int | None, option("The most iterations.", min=1, metavar="N")]
Restarts = Annotated[int | None, option("Keep the best of N starts.", min=1, metavar="N")]


def kmeans(
    *,
    k: Clusters = 8,
    init: Start = "k-means++",
    n_init: Restarts = None,
    max_iter: Iterations = None,
    tol: Annotated[
        float | None, option("Stop when centres move less than this share.", min=0, metavar="T")
    ] = None,
    metric: Annotated[
        Literal["euclidean", "cosine", "mahalanobis"],
        option("euclidean, cosine or mahalanobis.", metavar="NAME"),
    ] = "euclidean",
    refine: Annotated[
        bool, option("Leave local minima by adding and removing centres.", "--refine", metavar=" ")
    ] = False,
    classifying: Classifying,
    job: Job,
    scheduler: Scheduler = None,
    checkpoint: Checkpoint = None,
    label_incomplete: LabelIncomplete = False,
) -> None:
    """K-means: k compact clusters, at any size of data."""
    from gpuclust.cli.pipeline import cluster

    params = given(n_clusters=k, init=init, n_init=n_init, max_iter=max_iter, tol=tol, checkpoint=checkpoint)
    cluster(
        job,
        "KMeans",
        params | {"metric": metric, "refine": refine},
        classifying=classifying,
        scheduler=scheduler,
        incomplete=label_incomplete,
    )


def isodata(
    *,
    k: Annotated[
        int | None,
        option("Classes to aim at; default 8, or amid a range.", "-k", "--clusters", min=1, metavar="K"),
    ] = None,
    min_clusters: Annotated[
        int | None, option("The fewest classes; default k/2.", min=1, metavar="N")
    ] = None,
    max_clusters: Annotated[int | None, option("The most classes; default 2k.", min=1, metavar="N")] = None,
    initial_clusters: Annotated[int | None, option("Start with N; default k.", min=1, metavar="N")] = None,
    min_size: Annotated[int | None, option("Drop smaller classes.", min=1, metavar="N")] = None,
    max_std: Annotated[float | None, option("Split classes that spread more.", min=0, metavar="S")] = None,
    min_distance: Annotated[
        float | None, option("Merge centres that are nearer.", min=0, metavar="D")
    ] = None,
    max_merges: Annotated[int | None, option("The most merges in an iteration.", min=0, metavar="N")] = None,
    split_factor: Annotated[
        float | None, option("A split's step, in deviations.", min=0, metavar="F")
    ] = None,
    init: Annotated[
        Literal["auto", "k-means++", "random", "maxmin"],
        option("The start: auto, k-means++, random or maxmin.", metavar="HOW"),
    ] = "auto",
    max_iter: Iterations = None,
    tol: Annotated[
        float | None, option("Stop when under this share of rows moves.", min=0, metavar="T")
    ] = None,
    classifying: Classifying,
    job: Job,
    scheduler: Scheduler = None,
    checkpoint: Checkpoint = None,
    label_incomplete: LabelIncomplete = False,
) -> None:
    """ISODATA: about k classes, split and merged as the data needs.

    For a range, give --min-clusters and --max-clusters alone. Thresholds that are left out come from the
    data. A few rows far beyond all others, such as fill values, are put in no class.
    """
    from gpuclust.cli.pipeline import cluster

    counts = given(min_clusters=min_clusters, max_clusters=max_clusters, initial_clusters=initial_clusters)
    rules = given(min_size=min_size, max_std=max_std, min_distance=min_distance, max_merges=max_merges)
    loop = given(init=init, max_iter=max_iter, tol=tol, split_factor=split_factor, checkpoint=checkpoint)
    params = {"target_clusters": k} | counts | rules | loop
    cluster(job, "ISODATA", params, classifying=classifying, scheduler=scheduler, incomplete=label_incomplete)


@without("asymmetric", "scale", "weights", "binarize", "pca")
def kprototypes(
    *,
    k: Clusters = 8,
    gamma: Annotated[
        float | None, option("What a mismatch costs, in variances; default 1.", min=0, metavar="G")
    ] = None,
    n_init: Restarts = None,
    max_iter: Iterations = None,
    kinds: Kinds,
    job: Job,
) -> None:
    """K-prototypes and k-modes: K-means for long tables of numbers, categories and gaps."""
    from gpuclust.cli.pipeline import cluster

    cluster(
        job, "KPrototypes", given(n_clusters=k, gamma=gamma, n_init=n_init, max_iter=max_iter) | kinds.given
    )


Method = Literal[
    "kmeans",
    "kprototypes",
    "pam",
    "clara",
    "agglomerative",
    "diana",
    "mixture",
    "fuzzy",
    "birch",
    "cure",
    "chameleon",
    "rock",
]


def choose_k(
    *,
    least: Annotated[int, option("The least K to try.", "--min", min=1, metavar="K")] = 1,
    most: Annotated[int, option("The greatest K to try.", "--max", min=2, metavar="K")] = 12,
    method: Annotated[
        Method | None,
        option("A command that takes -k; default: kmeans, or with a --metric pam.", metavar="NAME"),
    ] = None,
    linkage: Annotated[Linkage | None, option("For agglomerative.", metavar="NAME")] = None,
    criterion: Annotated[
        Literal["elbow", "silhouette", "gap", "bic"] | None,
        option("Which decides: elbow, silhouette, gap or bic.", metavar="NAME"),
    ] = None,
    distance: Distance,
    input: Input,
    features: Features,
    plot: Plot = None,
    json: Json = False,
    sample: Sample = None,
    seed: Seed = 0,
    backend: Backend = "auto",
) -> None:
    """Try a range of K, and say which the elbow, silhouette, gap and BIC prefer."""
    from gpuclust.cli.choosing import run_choose_k

    job = Job(input, features, Output(None, plot, json), None, sample, seed, backend)
    run_choose_k(job, least, most, method, linkage, criterion, distance)
