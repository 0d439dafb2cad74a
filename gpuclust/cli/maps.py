"""relabel, smooth, compare and report."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gpuclust.cli.options import Backend, Input, Json, Plot, option, written

Map = Annotated[Path, typer.Argument(help="A class map.", metavar="MAP")]
NewMap = Annotated[Path, written("The new map: .tif or .png.")]


def relabel(
    classes: Map,
    legend: Annotated[
        Path, typer.Argument(help="A table with the columns class, name and color.", metavar="LEGEND")
    ],
    output: NewMap,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Merge, name and colour the classes of a map.

    Lines of the legend that have one name make one class. A column named new gives the new numbers, where 0
    drops a class.
    """
    from gpuclust.cli.editing import run_relabel

    run_relabel(classes, legend, output, plot, json)


def smooth(
    classes: Map,
    *,
    majority: Annotated[
        int | None,
        option("Take the commonest class of N × N pixels; by default 3.", min=3, max=255, metavar="N"),
    ] = None,
    sieve: Annotated[
        int | None, option("Then patches of under N pixels join a neighbour.", min=2, metavar="N")
    ] = None,
    diagonals: Annotated[
        bool, option("Pixels that touch at a corner are one patch.", "--diagonals", metavar=" ")
    ] = False,
    nodata: Annotated[str | None, option("Values of the map that are no class.", metavar="LIST")] = None,
    output: NewMap,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Clean a class map with a majority filter, a sieve, or both."""
    from gpuclust.cli.editing import run_smooth

    if not (majority or sieve):
        majority = 3
    run_smooth(classes, majority, sieve, diagonals, nodata, output, plot, json)


def compare(
    labels: Annotated[Path, typer.Argument(help="A class map, or a table.", metavar="FILE")],
    reference: Annotated[
        Path | None, typer.Argument(help="For a map: a raster, points or polygons.", metavar="REFERENCE")
    ] = None,
    *,
    columns: Annotated[
        str | None, option("For a table: the labels and the reference, as in cluster,species.", metavar="A,B")
    ] = None,
    field: Annotated[
        str | None, option("The field that has the reference's classes.", metavar="NAME")
    ] = None,
    nodata: Annotated[
        str | None, option("Classes of the reference that mean unknown.", metavar="LIST")
    ] = None,
    match: Annotated[
        Literal["auto", "none", "one-to-one", "majority"],
        option("How clusters get classes: auto, none, one-to-one or majority.", metavar="HOW"),
    ] = "auto",
    output: Annotated[Path | None, written("The confusion matrix: .csv, .tsv or .xlsx.")] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Assess a map or a column of labels against a reference."""
    from gpuclust.cli.assessing import run_compare
    from gpuclust.cli.options import Output

    run_compare(labels, reference, columns, field, nodata, match, Output(output, plot, json))


def report(
    classes: Map,
    input: Input,
    output: Annotated[Path | None, written("The report: .txt, .csv or .json.")] = None,
    json: Json = False,
    backend: Backend = "auto",
) -> None:
    """Describe the classes of a map in a scene: area, spectra, and the least separable pairs."""
    from gpuclust.cli.class_report import run_report

    run_report(classes, input, output, json, backend)
