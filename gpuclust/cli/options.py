"""The options that commands share, in groups. A command takes a group as one parameter."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

#: The Earth's mean radius, as the IUGG gives it.
_EARTH_KM = 6371.0088


def _in(panel: str) -> Callable[..., Any]:
    return lambda text, *names, **more: typer.Option(*names, help=text, rich_help_panel=panel, **more)


option, _input, _scene, _features, _output, _running = map(
    _in, ("Algorithm", "Input", "Scene", "Features", "Output", "Running")
)

Clusters = Annotated[int, option("How many clusters.", "-k", "--clusters", min=1, metavar="K")]
Backend = Annotated[
    Literal["auto", "cuda", "cpu", "portable"], _running("auto, cuda, cpu or portable.", metavar="NAME")
]
Seed = Annotated[int, _running("The seed of all random choices.", min=0, metavar="N")]
Sample = Annotated[int | None, _running("Fit on N random rows, not on all.", min=1, metavar="N")]
Json = Annotated[bool, _output("Print the summary as one JSON object.", "--json", metavar=" ")]
Plot = Annotated[Path | None, _output("Draw the result: .png, .svg or .pdf.", metavar="FILE")]
Names = Annotated[str | None, _output("The column that names the rows.", metavar="COLUMN")]
Matrix = Annotated[Path, _output("The matrix: .npy, .csv, .tsv or .xlsx.", "-o", "--output", metavar="FILE")]
Probabilities = Annotated[
    Path | None, _output("Write the memberships, as a table's columns or a raster's bands.", metavar="FILE")
]
PairList = Annotated[
    Path | None, _output("The pairs: .csv, .tsv, .xlsx or .npy.", "-o", "--output", metavar="FILE")
]


def written(text: str) -> Any:
    """The option -o."""
    return _output(text, "-o", "--output", metavar="FILE")


@dataclass(frozen=True)
class Input:
    """The files to read, and how."""

    files: Annotated[
        list[Path],
        typer.Argument(
            help="A table, a .npy array, a raster or photo, or one raster per band.", metavar="FILE"
        ),
    ]
    columns: Annotated[
        list[str] | None,
        _input(
            "The features: names, numbers from 1 or ranges, as in a,b,5-7.",
            "--columns",
            "--bands",
            metavar="LIST",
        ),
    ] = None
    exclude: Annotated[list[str] | None, _input("Columns or bands to leave out.", metavar="LIST")] = None
    nodata: Annotated[
        list[str] | None, _input("Numbers or text that mark a missing value, as in -99,none.", metavar="LIST")
    ] = None
    header_row: Annotated[int | None, _input("The row of column names; 0 for none.", min=0, metavar="N")] = (
        None
    )
    skip_rows: Annotated[
        str | None, _input("The rows that are not data, as in 26,27; 0 for none.", metavar="LIST")
    ] = None
    complete_rows: Annotated[
        bool, _input("Go on even if most rows lack a value.", "--complete-rows", metavar=" ")
    ] = False
    separator: Annotated[str | None, _input("A character, or tab, or space.", metavar="CHAR")] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, _input("The decimal sign: point or comma.", metavar="SIGN")
    ] = None
    encoding: Annotated[str | None, _input("Such as utf-8, cp1250 or gbk.", metavar="NAME")] = None
    sheet: Annotated[str | None, _input("A workbook's sheet: its name or number.", metavar="NAME")] = None
    values: Annotated[
        Literal["physical", "stored"] | None,
        _input("A raster's values: physical (by its scale and offset) or stored.", metavar="KIND"),
    ] = None
    palette: Annotated[
        Literal["colors", "indices"] | None,
        _input("What a palette gives: colors or indices.", metavar="KIND"),
    ] = None
    band_axis: Annotated[
        Literal["first", "last"] | None,
        _input("Where a 3-D array has its bands: first or last.", metavar="AXIS"),
    ] = None
    mask: Annotated[Path | None, _scene("Leave out this raster's pixels other than 0.", metavar="FILE")] = (
        None
    )
    mask_values: Annotated[str | None, _scene("Or those of these values, as in 3,8-10.", metavar="LIST")] = (
        None
    )
    mask_bits: Annotated[str | None, _scene("Or those with any of these bits, from 0.", metavar="LIST")] = (
        None
    )
    aoi: Annotated[Path | None, _scene("Read only inside these polygons.", metavar="FILE")] = None
    resolution: Annotated[
        float | None, _scene("A pixel's size; default: the finest band's.", metavar="SIZE")
    ] = None


@dataclass(frozen=True)
class Features:
    """What is done to the features first."""

    scale: Annotated[
        Literal["minmax", "zscore"] | None, _features("One scale for all: minmax or zscore.", metavar="HOW")
    ] = None
    weights: Annotated[
        str | None, _features("Multiply the scaled features: 1,2,0.5 or name=2,other=0.5.", metavar="LIST")
    ] = None
    binarize: Annotated[float | None, _features("Values above T become 1, the rest 0.", metavar="T")] = None
    pca: Annotated[int | None, _features("Then keep N principal components.", min=1, metavar="N")] = None


@dataclass(frozen=True)
class Output:
    """Where the results go."""

    output: Annotated[
        Path | None,
        _output("The class map, or the table with a cluster column.", "-o", "--output", metavar="FILE"),
    ] = None
    plot: Plot = None
    json: Json = False
    report: Annotated[
        Path | None, _output("Describe the clusters: .html, .txt, .csv or .json.", metavar="FILE")
    ] = None
    heatmap: Annotated[
        Path | None, _output("Draw a table as a heat map, with dendrograms.", metavar="FILE")
    ] = None

    @property
    def files(self) -> list[Path | None]:
        return [self.output, self.plot, self.report, self.heatmap]

    @property
    def draws(self) -> bool:
        return bool(self.plot or self.heatmap or self.page)

    @property
    def page(self) -> bool:
        """Whether the report is a page."""
        return self.report is not None and self.report.suffix.lower() in (".html", ".htm")


@dataclass(frozen=True)
class Job:
    """What every clustering command takes."""

    input: Input
    features: Features
    out: Output
    save: Annotated[Path | None, _output("Save the model, for gpuclust predict: .npz.", metavar="FILE")] = (
        None
    )
    sample: Sample = None
    seed: Seed = 0
    backend: Backend = "auto"
    stability: Annotated[
        bool, _running("Refit on 100 resamples, and give each cluster's Jaccard.", "--stability", metavar=" ")
    ] = False


@dataclass(frozen=True)
class Kinds:
    """The columns of a mixed table that are not what they look like."""

    nominal: Annotated[
        list[str] | None, _features("Numbers that are codes of categories.", metavar="LIST")
    ] = None
    ordinal: Annotated[
        list[str] | None, _features("Ordered levels, as in size=small,medium,large.", metavar="COLUMN")
    ] = None
    asymmetric: Annotated[
        list[str] | None, _features("Traits whose shared absence says nothing.", metavar="LIST")
    ] = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: columns for name, columns in vars(self).items() if columns}


@dataclass(frozen=True)
class Distance:
    """A metric and its parameters."""

    metric: Annotated[
        str,
        option(
            "euclidean, manhattan, cosine, mahalanobis, gower (mixed columns and gaps), hamming, jaccard, "
            "haversine (degrees in, km out), dtw, precomputed, or any other of gpuclust.cdist.",
            metavar="NAME",
        ),
    ] = "euclidean"
    p: Annotated[float | None, option("The power of minkowski.", "-p", "--p", metavar="P")] = None
    radius: Annotated[int | None, option("How far dtw may warp, in steps.", min=0, metavar="N")] = None
    kinds: Kinds = Kinds()

    @property
    def params(self) -> dict[str, Any]:
        """As estimators take them."""
        for name, value, owner in (("-p", self.p, "minkowski"), ("--radius", self.radius, "dtw")):
            if value is not None and self.metric != owner:
                raise ValueError(f"{name} needs --metric {owner}.")
        if self.metric == "gower":
            return {"metric": self.metric, "metric_params": self.kinds.given or None}
        if self.kinds.given:
            raise ValueError("--nominal, --ordinal and --asymmetric need --metric gower.")
        if self.metric == "haversine":
            return {"metric": self.metric, "metric_params": {"degrees": True, "sphere_radius": _EARTH_KM}}
        return {"metric": self.metric, "metric_params": given(p=self.p, radius=self.radius) or None}


@dataclass(frozen=True)
class Classifying:
    """A second labelling, by the clusters' signatures."""

    classify: Annotated[
        Literal["likelihood", "mahalanobis", "euclidean"] | None,
        option("Label anew by signatures: likelihood, mahalanobis or euclidean.", metavar="RULE"),
    ] = None
    reject: Annotated[
        float | None,
        option("With --classify, leave rows this improbable unclassed.", min=0, max=1, metavar="P"),
    ] = None
    regularization: Annotated[
        float | None,
        option("With --classify, move covariances this far to the pooled one.", min=0, max=1, metavar="R"),
    ] = None


LabelIncomplete = Annotated[
    bool, option("Label a row with gaps from its other values.", "--label-incomplete", metavar=" ")
]
Scheduler = Annotated[str | None, _running("Run on the Dask cluster at this address.", metavar="ADDRESS")]
Checkpoint = Annotated[
    Path | None, _running("Keep the fit's state here, and resume from it.", metavar="FILE")
]


def given(**values: Any) -> dict[str, Any]:
    """Without the options that were left out, so that the library's defaults hold."""
    return {name: value for name, value in values.items() if value is not None}


def without(*names: str) -> Callable[[Any], Any]:
    """Marks a command as not having these options of its groups."""

    def mark(command: Any) -> Any:
        command.without = names
        return command

    return mark


def flattened(command: Callable[..., Any]) -> Callable[..., Any]:
    """`command` as typer needs it: with the options of its groups as parameters of its own."""
    absent = getattr(command, "without", ())

    @wraps(command)
    def flat(**values: Any) -> Any:
        return _call(command, values)

    leaves = [leaf.replace(kind=leaf.KEYWORD_ONLY) for leaf in _leaves(command) if leaf.name not in absent]
    flat.__signature__ = inspect.Signature(leaves)  # type: ignore[attr-defined]
    flat.__annotations__ = {leaf.name: leaf.annotation for leaf in leaves}
    return flat


def _leaves(function: Any) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(function).parameters.values():
        yield from _leaves(each.annotation) if is_dataclass(each.annotation) else [each]


def _call(function: Any, values: dict[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    return function(
        **{
            p.name: _call(p.annotation, values)
            if is_dataclass(p.annotation)
            else values.get(p.name, p.default)
            for p in parameters
        }
    )
