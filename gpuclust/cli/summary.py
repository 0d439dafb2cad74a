"""The summary of a labelling: one dictionary, printed as JSON or as a table."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.cli.labelling import Census
from gpuclust.cli.terminal import print_table, printable
from gpuclust.io.reading import listing

#: The fitted attributes that a summary reports where a model has them, and what a reader calls them.
_DETAILS = {
    "n_iter": "iterations",
    "min_size": "min size",
    "max_std": "max std",
    "min_distance": "min distance",
    "threshold": "threshold",
    "coefficient": "coefficient",
}
_MOST_CLUSTERS = 40


def summarize(census: Census, clusterer: Any, backend: str, fitted: bool = True) -> dict[str, Any]:
    """`fitted` says that the clusterer was fitted to this data, so that its own figures are about it."""
    dataset = census.dataset
    summary: dict[str, Any] = {
        "algorithm": type(clusterer).__name__,
        "n_rows": dataset.n_rows - census.n_left_out,
        "n_left_out": census.n_left_out,
        "n_outliers": census.n_outliers,
        "features": dataset.features,
        "n_clusters": census.k,
        "first_label": dataset.first_label,
        "sizes": census.sizes.tolist(),
        "centers": None,
        "sse": None,
        "backend": backend,
    }
    if dataset.categorical:
        summary["centers"] = census.modes
    elif getattr(clusterer, "metric", None) != "precomputed":
        means = np.where(census.sizes[:, None] > 0, census.spreads.means, None)  # type: ignore[call-overload]
        summary["centers"] = (census.center_values if len(census.center_rows) else means).tolist()
        summary["sse"] = float(census.scaled.squares.sum())
    if len(census.center_rows):
        summary["center_rows"] = census.center_rows.tolist()
    for name in _DETAILS if fitted else ():
        if (value := getattr(clusterer, f"{name}_", None)) is not None:
            summary[name] = np.asarray(value).item()
    if fitted and hasattr(clusterer, "medoid_indices_"):
        summary["cost"] = float(clusterer.inertia_)
    return summary | {"notes": list(dataset.notes)}


def print_json(summary: dict[str, Any]) -> None:
    finite = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in summary.items()}
    print(json.dumps(finite))


def print_summary(summary: dict[str, Any], name: str, unit: str, outputs: Sequence[Path | None]) -> None:
    """`unit` is "row" or "pixel"."""
    k, features = summary["n_clusters"], summary["features"]
    found = counted(k, "class", "classes") if unit == "pixel" else counted(k, "cluster")
    lines = [f"{summary['algorithm']} on {name}: {found} of {counted(summary['n_rows'], unit)}"]
    lines += describe_input(summary, unit)
    if summary["n_outliers"]:
        lines.append(f"In no cluster: {counted(summary['n_outliers'], unit)}.")
    print(*map(printable, lines), "", sep="\n")
    shown = _print_clusters(summary, unit)
    unshown = [counted(k - _MOST_CLUSTERS, "more cluster")] * (k > _MOST_CLUSTERS)
    unshown += [counted(len(features) - shown, "more feature")] * (0 < shown < len(features))
    figures = {"sse": "SSE", "cost": "cost", **_DETAILS}
    details = [
        f"{title} {figure(summary[key])}" for key, title in figures.items() if summary.get(key) is not None
    ]
    print(f"(and {' and '.join(unshown)}, which --json lists)\n" if unshown else "")
    print(", ".join([*details, f"backend {summary['backend']}"]))
    print_written(outputs)


def describe_input(summary: dict[str, Any], unit: str = "row") -> list[str]:
    lines = [f"Features: {listing(summary['features'], 12)}", *summary["notes"]]
    if summary["n_left_out"]:
        lines.append(f"Left out for a missing value: {counted(summary['n_left_out'], unit)}.")
    return lines


def print_written(outputs: Sequence[Path | None]) -> None:
    if any(outputs):
        print(printable("Wrote " + ", ".join(str(path) for path in outputs if path)))


def _print_clusters(summary: dict[str, Any], unit: str) -> int:
    """The table of clusters. Returns how many of the features it had room for."""
    header, centers = ["class" if unit == "pixel" else "cluster", f"{unit}s", "share"], summary["centers"]
    rows = [
        [summary["first_label"] + label, f"{size:,}", f"{size / max(summary['n_rows'], 1):.1%}"]
        for label, size in enumerate(summary["sizes"][:_MOST_CLUSTERS])
    ]
    if "center_names" in summary:
        header.append("centre")
        rows = [[*row, name] for row, name in zip(rows, summary["center_names"], strict=False)]
    fixed = len(header)
    if centers and summary["features"]:
        header += summary["features"][:80]
        columns = [_aligned(column) for column in list(zip(*centers[:_MOST_CLUSTERS], strict=True))[:80]]
        rows = [[*row, *cells] for row, cells in zip(rows, zip(*columns, strict=True), strict=True)]
    return print_table(header, rows, fixed) - fixed


def _aligned(column: Sequence[Any]) -> list[str]:
    """Numbers with one count of decimals, enough to show four digits of how they differ."""
    values = [value for value in column if isinstance(value, float)]
    if not values:
        return [value or "" for value in column]
    peak = max(map(abs, values))
    spread = min(max(values) - min(values) or peak, peak) or 1
    decimals = (
        0 if all(value.is_integer() for value in values) else max(0, 2 - math.floor(math.log10(spread)))
    )
    form = ".6g" if peak >= 1e12 or decimals > 8 else f".{decimals}f"
    return ["" if value is None else format(value, form) for value in column]


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
