"""predict, distances and neighbors."""

from pathlib import Path
from typing import Annotated

import typer

from gpuclust.cli.options import (
    Backend,
    Classifying,
    Distance,
    Features,
    Input,
    Job,
    Json,
    LabelIncomplete,
    Matrix,
    Names,
    Output,
    PairList,
    Plot,
    Probabilities,
    option,
)


def predict(
    model: Annotated[Path, typer.Argument(help="A file from --save or gpuclust.save.", metavar="MODEL")],
    input: Input,
    out: Output,
    classifying: Classifying,
    force: Annotated[
        bool, option("Label data even if it is plainly unlike the model's.", "--force", metavar=" ")
    ] = False,
    probabilities: Probabilities = None,
    label_incomplete: LabelIncomplete = False,
    backend: Backend = "auto",
) -> None:
    """Label new data with a saved model, or with saved Signatures. Columns are matched by name."""
    from gpuclust.cli.predicting import run_predict

    run_predict(model, input, out, classifying, force, probabilities, label_incomplete, backend)


def distances(
    *,
    distance: Distance,
    to: Annotated[Path | None, option("Measure to the rows of this file instead.", metavar="FILE")] = None,
    condensed: Annotated[
        bool, option("Only the upper triangle, as SciPy's pdist.", "--condensed", metavar=" ")
    ] = False,
    input: Input,
    features: Features,
    output: Matrix,
    plot: Plot = None,
    json: Json = False,
    names: Names = None,
    backend: Backend = "auto",
) -> None:
    """Write the matrix of distances between all rows."""
    from gpuclust.cli.matrices import run_distances

    job = Job(input, features, Output(None, plot, json), backend=backend)
    run_distances(job, output, distance, to, condensed, names)


def neighbors(
    *,
    k: Annotated[
        int | None, option("How many neighbours of each row. By default 5.", "-k", min=1, metavar="K")
    ] = None,
    within: Annotated[
        float | None, option("List all pairs this close instead; 0 gives the duplicates.", min=0, metavar="D")
    ] = None,
    distance: Distance,
    to: Annotated[Path | None, option("Search the rows of this file instead.", metavar="FILE")] = None,
    input: Input,
    features: Features,
    output: PairList = None,
    json: Json = False,
    names: Names = None,
    backend: Backend = "auto",
) -> None:
    """List each row's nearest rows, or all near-duplicates."""
    from gpuclust.cli.neighbors import run_neighbors

    job = Job(input, features, Output(output, None, json), backend=backend)
    run_neighbors(job, distance, k, within, to, names)
