"""The summary of a labelling: one dictionary, printed as JSON or as a table."""

import json
import math
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.cli.kinds import with_codes_as_text
from gpuclust.cli.labelling import Census
from gpuclust.cli.terminal import print_table, printable
from gpuclust.data.wild import wild_beyond
from gpuclust.io.dataset import Dataset
from gpuclust.io.reading import listing
from gpuclust.measures.profiles import Profile, association, tame_spreads
from gpuclust.space.mixed import from_seconds, in_seconds

#: The fitted attributes that a summary reports where a model has them, and what a reader calls them.
_DETAILS = {
    "n_iter": "iterations",
    "splits": "splits",
    "merges": "merges",
    "drops": "drops",
    "min_size": "min size",
    "max_std": "max std",
    "min_distance": "min distance",
    "threshold": "threshold",
    "eps": "eps",
    "min_samples": "min samples",
    "min_cluster_size": "min cluster size",
    "bandwidth": "bandwidth",
    "density": "density",
    "log_likelihood": "log-likelihood",
    "bic": "BIC",
    "objective": "objective",
    "coefficient": "coefficient",
    "least_separability": "least separability (0 to 2)",
}
SET_ASIDE = {
    "n_left_out": "Left out for a missing value",
    "n_incomplete": "Labelled from the values at hand, and left out of the means and the SSE",
    "n_outliers": "In no cluster",
    "n_wild": "Far beyond all others, so labelled but left out of the means and the SSE",
}
_MOST_CLUSTERS = 40
_DATE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?(\+00:00)?")
#: The lines of each cluster's profile that --json has, and the cross-tables that are printed.
_PROFILE_LINES, _CROSS_TABLES = 10, 2


def describe_data(dataset: Dataset, n_whole: int, backend: str) -> dict[str, Any]:
    """What every command's summary has."""
    counts = {"n_rows": n_whole, "n_left_out": dataset.n_rows - n_whole}
    return counts | {"features": dataset.features, "backend": backend, "notes": list(dataset.notes)}


def summarize(census: Census, backend: str) -> dict[str, Any]:
    dataset = census.dataset
    areas = census.areas.total(census.sizes)
    centers: Any = census.modes or None
    if census.measured:
        centers = [
            mean if size else [None] * len(mean)
            for mean, size in zip(census.means.tolist(), census.spreads.counts, strict=True)
        ]
    if centers and len(census.center_rows):
        centers = census.center_values.tolist()
    elif centers and census.frame is not None:
        centers = _mixed_centers(census, *census.frame)
    return {
        "algorithm": type(census.clusterer).__name__,
        **describe_data(dataset, dataset.n_rows - census.n_left_out, backend),
        "n_clusters": census.k,
        "n_outliers": census.n_outliers,
        "n_wild": census.n_wild,
        "n_incomplete": census.n_incomplete,
        "first_label": dataset.first_label,
        "sizes": census.sizes.tolist(),
        "areas_km2": None if areas is None else areas.tolist(),
        "centers": centers,
        "deviations": census.spreads.deviations.tolist() if census.measured else None,
        "sse": float(census.scaled.squares.sum()) if census.measured else None,
    }


def _mixed_centers(census: Census, frame: pd.DataFrame, labels: np.ndarray) -> list[list[Any]]:
    """The census's, but a code has its commonest value, and a wild value counts no more than in a profile."""
    centers = np.array(census.modes, object)
    numeric = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])
    used = labels >= 0
    if not used.any():
        return census.modes
    frame, labels = with_codes_as_text(frame[used], census.clusterer), labels[used]
    for place in np.flatnonzero([dtype.kind in "Mm" for dtype in frame.dtypes]):
        centers[:, place] = _mean_times(frame.iloc[:, place], labels, census.k)
    is_code = np.array([dtype.kind != "f" for dtype in frame.dtypes.iloc[numeric]], bool)
    for place in numeric[is_code]:
        for label, cells in frame.iloc[:, place].groupby(labels):
            centers[label, place] = next(iter(cells.mode()), "")
    measures = numeric[~is_code]
    spreads = tame_spreads(frame.iloc[:, measures].to_numpy(np.float64), labels, census.k)[0]
    means = spreads.means.astype(object)
    means[spreads.counts == 0] = None
    centers[:, measures] = means
    return centers.tolist()


def _mean_times(times: pd.Series, labels: np.ndarray, k: int) -> list[str | None]:
    spreads = tame_spreads(in_seconds(times).to_numpy()[:, None], labels, k)[0]
    means = from_seconds(spreads.means[:, 0], times)
    return [str(mean) if count else None for mean, count in zip(means, spreads.counts[:, 0], strict=True)]


def describe_fit(census: Census) -> dict[str, Any]:
    """What only the fit knows."""
    clusterer, model = census.clusterer, census.model
    values = {name: getattr(clusterer, f"{name}_", None) for name in _DETAILS}
    found = {name: np.asarray(value).item() for name, value in values.items() if value is not None}
    if hasattr(clusterer, "history_"):
        found |= {
            kind: sum(step[kind] for step in clusterer.history_) for kind in ("splits", "merges", "drops")
        }
    if len(census.center_rows):
        found |= {"center_rows": census.center_rows.tolist(), "center_names": census.center_names}
    if hasattr(clusterer, "bics_"):
        found |= {"ks": clusterer.ks_.tolist(), "bics": clusterer.bics_.tolist()}
    if hasattr(clusterer, "shape_"):
        found["shape"] = list(clusterer.shape_)
    if hasattr(clusterer, "subspaces_"):
        features = census.clustered_features
        found["subspaces"] = [[features[at] for at in subspace] for subspace in clusterer.subspaces_]
        found |= {"descriptions": clusterer.describe(features), "members": clusterer.sizes_.tolist()}
    if hasattr(clusterer, "medoid_indices_") or hasattr(clusterer, "kinds_"):
        found["cost"] = float(clusterer.inertia_)
    if getattr(model, "rule", "euclidean") != "euclidean" and census.k > 1:
        apart = model.signatures_.separability(regularization=model.regularization)
        found |= {
            "separability": apart.tolist(),
            "least_separability": apart[np.triu_indices(len(apart), 1)].min().item(),
        }
    return found


def print_json(summary: dict[str, Any]) -> None:
    finite = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in summary.items()}
    print(json.dumps(finite))


def print_summary(summary: dict[str, Any], name: str, unit: str, outputs: Sequence[Path | None]) -> None:
    """`unit` is "row" or "pixel"."""
    k, features = summary["n_clusters"], summary["features"]
    print_heading(title_of(summary, name, unit), summary, unit)
    shown = _print_clusters(summary, unit) if k else 0
    unshown = [counted(k - _MOST_CLUSTERS, "more cluster")] * (k > _MOST_CLUSTERS)
    unshown += [counted(len(features) - shown, "more feature")] * (0 < shown < len(features))
    print(f"(and {' and '.join(unshown)}, which --json lists)\n" if unshown else "")
    for line in _about_the_model(summary, unit):
        print(printable(line))
    _print_profiles(summary)
    print(", ".join(figures_of(summary)))
    print_written(outputs)


def title_of(summary: dict[str, Any], name: str, unit: str) -> str:
    k = summary["n_clusters"]
    found = counted(k, "class", "classes") if unit == "pixel" else counted(k, "cluster")
    return f"{summary['algorithm']} on {name}: {found} of {counted(summary['n_rows'], unit)}"


def figures_of(summary: dict[str, Any]) -> list[str]:
    titles = {"sse": "SSE", "cost": "cost", **_DETAILS}
    details = [
        f"{title} {figure(summary[key])}" for key, title in titles.items() if summary.get(key) is not None
    ]
    return [*details, f"backend {summary['backend']}"]


def describe_profiles(found: Profile | None) -> dict[str, Any]:
    if found is None:
        return {}
    lines: list[list[dict[str, Any]]] = [[] for _ in found.sizes]
    for line in found.top(_PROFILE_LINES).to_dict("records"):
        plain = {
            key: value if isinstance(value, float) or value is None else str(value)
            for key, value in line.items()
        }
        lines[line["cluster"]].append(
            plain | {"cluster": line["cluster"], "level": None if pd.isna(line["level"]) else line["level"]}
        )
    sentences = found.sentences()
    return {
        "profiles": lines,
        "in_words": [sentences.get(cluster, "") for cluster in range(len(lines))],
        "cross_tables": {
            title: {"levels": list(map(str, table.columns)), "counts": table.to_numpy().tolist()}
            for title, table in found.cross_tables.items()
        },
    }


def _print_profiles(summary: dict[str, Any]) -> None:
    """And the cross-tables of the columns that go most with the clusters."""
    if summary["n_clusters"] > _MOST_CLUSTERS or "descriptions" in summary or "labels" in summary:
        return
    if len(summary["features"]) > 2 and any(summary.get("in_words", ())):
        lines = [f"{label}: {text}" for label, text in enumerate(summary["in_words"]) if text]
        print("What sets each apart", *map(printable, lines), "", sep="\n")
    tables = sorted(
        summary.get("cross_tables", {}).items(), key=lambda item: -association(np.array(item[1]["counts"]))
    )
    for title, table in tables[:_CROSS_TABLES]:
        print(printable(f"Against {title}, which was left out"))
        lines_of_counts = (
            [label, *(f"{count:,}" for count in counts)] for label, counts in enumerate(table["counts"])
        )
        shown = print_table(["cluster", *table["levels"]], lines_of_counts, 1) - 1
        print("(and more, which --json lists)\n" if shown < len(table["levels"]) else "")


def _about_the_model(summary: dict[str, Any], unit: str) -> list[str]:
    """Lines on the choice of k, on a map's shape, or on subspaces; with an empty one after them."""
    lines, ks = [], summary.get("ks", ())
    if len(ks) > 1:
        best = ks[np.argmin(summary["bics"])]
        lines.append(
            f"Of k = {ks[0]} to {ks[-1]}, the BIC is least at {best}."
            + " Try a higher range." * (best == ks[-1])
        )
    if "stability" in summary:
        lines.append(
            "Stability is the mean Jaccard under resampling: dissolved up to 0.5, and stable from 0.75."
        )
    if "shape" in summary:
        lines.append("The map has {} lines of {} nodes, numbered line by line.".format(*summary["shape"]))
    for label, text in enumerate(summary.get("descriptions", ())[:_MOST_CLUSTERS]):
        held = counted(summary["members"][label], unit)
        lines.append(
            f"{summary['first_label'] + label}: {textwrap.shorten(text, 300, placeholder=' …')} ({held})"
        )
    return lines and [*lines, ""]


def print_heading(title: str, summary: dict[str, Any], unit: str = "row") -> None:
    features = [f"Features: {listing(summary['features'], 12)}"] if summary["features"] else []
    lines = [title, *features, *summary["notes"]]
    for key, text in SET_ASIDE.items():
        if summary.get(key):
            lines.append(f"{text}: {counted(summary[key], unit)}.")
    print(*map(printable, lines), "", sep="\n")


def print_written(outputs: Sequence[Path | None]) -> None:
    if any(outputs):
        print(printable("Wrote " + ", ".join(str(path) for path in outputs if path)))


def _print_clusters(summary: dict[str, Any], unit: str) -> int:
    """Returns how many of the features it had room for."""
    header, rows, fixed = cluster_table(summary, unit, _MOST_CLUSTERS)
    return print_table(header, rows, fixed) - fixed


def cluster_table(summary: dict[str, Any], unit: str, most: int) -> tuple[list[str], list[list[Any]], int]:
    """The header, a line for up to `most` clusters, and how many columns come before the features."""
    header, centers = ["class" if unit == "pixel" else "cluster", f"{unit}s", "share"], summary["centers"]
    labels = summary.get("labels") or range(summary["first_label"], summary["first_label"] + most)
    rows = [
        [label, f"{size:,}", f"{size / max(summary['n_rows'], 1):.1%}"]
        for label, size in zip(labels, summary["sizes"][:most], strict=False)
    ]
    if summary.get("areas_km2"):
        header.append("km²")
        rows = [[*row, area] for row, area in zip(rows, aligned(summary["areas_km2"]), strict=False)]
    if "stability" in summary:
        header.append("stability")
        rows = [
            [*row, "" if each is None else f"{each:.2f}"]
            for row, each in zip(rows, summary["stability"], strict=False)
        ]
    if "center_names" in summary:
        header.append("centre")
        rows = [[*row, name] for row, name in zip(rows, summary["center_names"], strict=False)]
    fixed = len(header)
    if centers and summary["features"]:
        header += summary["features"][:80]
        columns = [aligned(column) for column in list(zip(*centers[:most], strict=True))[:80]]
        rows = [[*row, *cells] for row, cells in zip(rows, zip(*columns, strict=True), strict=True)]
    return header, rows, fixed


def aligned(column: Sequence[Any]) -> list[str]:
    """Numbers with one count of decimals, enough to show three digits of how they differ."""
    values = [value for value in column if isinstance(value, float)]
    if not values:
        return _short_dates([value or "" for value in column])
    # A fill value's cluster would leave the others no decimals.
    from_middle = np.abs(np.array(values) - np.median(values))
    values = np.array(values)[from_middle <= wild_beyond(from_middle)].tolist()
    peak = max(map(abs, values))
    spread = min(max(values) - min(values) or peak, peak) or 1
    decimals = max(int(peak < 1000), 2 - math.floor(math.log10(spread)))
    if all(value.is_integer() for value in values):
        decimals = 0
    form = ".6g" if decimals > 8 else f"z.{decimals}f"
    return ["" if value is None else format(value, ".6g" if abs(value) >= 1e12 else form) for value in column]


def _short_dates(texts: list[str]) -> list[str]:
    """Dates lose their parts of a second, and their times if all are at midnight or weeks apart."""
    if not any(texts) or not all(_DATE.fullmatch(str(text)) for text in texts if text):
        return texts
    days = pd.to_datetime([text[:10] for text in texts if text], errors="coerce")
    midnight = all(text[11:19] == "00:00:00" for text in texts if text)
    by_day = midnight or days.max() - days.min() >= pd.Timedelta(weeks=2)
    return [text[:10] if by_day else re.sub(r"\.\d+", "", text) for text in texts]


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
