"""How the density methods came to their clusters, and the detectors to their outliers."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.data.wild import wild_beyond
from gpuclust.extras import require
from gpuclust.plots.canvas import MOST_LISTED, axes, colors

_BLUE, _, _, _RED = colors(4) / 255
_DASHED = {"color": "#555555", "linestyle": "--", "linewidth": 0.9}
#: The most bars of a reachability plot, points of a curve, and steps of a cluster's outline.
_BARS, _POINTS, _STEPS = 2000, 5000, 60


def k_distances(model: Any, *, ax: Any = None) -> Any:
    """A fitted `DBSCAN`'s sorted core distances, with its `eps_`. Rows under the line are core rows."""
    curve, ax = model.k_distances_, axes(ax, f"The radius that holds {model.min_samples_:,} rows")
    ax.plot(np.linspace(0, 100, len(curve)), curve, color=_BLUE)
    ax.axhline(model.eps_, label=f"eps = {model.eps_:.4g}", **_DASHED)
    ax.set(xlabel="rows, from the densest (%)", ylabel="distance", ylim=(0, _top(curve, model.eps_)))
    ax.legend(frameon=False, loc="upper left")
    return ax


def reachability(model: Any, *, palette: Any = None, ax: Any = None) -> Any:
    """A fitted `OPTICS`' plot, with the clusters' valleys coloured and noise grey.

    Of many rows, each bar is the highest of a run, so no wall between two valleys is lost.
    """
    ordering, ax = to_numpy(model.ordering_), axes(ax, "Reachability")
    heights, labels = to_numpy(model.reachability_)[ordering], to_numpy(model.labels_)[ordering]
    edges = np.append(np.arange(0, len(heights), -(-len(heights) // _BARS)), len(heights))
    bars = np.maximum.reduceat(heights, edges[:-1])
    level = min(model.eps or model.max_eps, model.max_eps) if model._method == "dbscan" else np.inf
    top = _top(bars, level if level < np.inf else 0, share=0.99)
    table = np.vstack([_palette(model, palette), [[0.6] * 3]])
    fills = table[labels[(edges[:-1] + edges[1:]) // 2]]
    ax.bar(
        edges[:-1],
        np.minimum(bars, top),
        np.diff(edges),
        align="edge",
        color=fills,
        linewidth=0,
        antialiased=False,
    )
    if level < np.inf:
        ax.axhline(level, **_DASHED)
    ax.set(xlabel="rows, in the order of the walk", ylabel="distance", xlim=(0, len(heights)), ylim=(0, top))
    return ax


def condensed_tree(model: Any, *, first_label: int = 0, palette: Any = None, ax: Any = None) -> Any:
    """A fitted `HDBSCAN`'s clusters as the distance falls, each as wide as the rows that it has left.

    The chosen ones, and those within them, are coloured.
    """
    table, ax = to_numpy(model.condensed_tree_), axes(ax, "Condensed tree")
    n = int(table[:, 0].min())
    parents, levels, sizes = table[:, 0].astype(np.int64) - n, table[:, 2], table[:, 3]
    count = len(table) - n + 1
    shown = levels[(levels > 0) & (levels < np.inf)]
    shown = shown if len(shown) else np.ones(1)
    splits = levels[n:][(levels[n:] > 0) & (levels[n:] <= 100 * np.quantile(shown, 0.9))]
    low, high = shown.min() / 1.2, 1.5 * max(splits.max(initial=0), np.quantile(shown, 0.9))
    levels = np.clip(levels, low, high)
    places = _places(parents[n:], sizes[n:], n)
    unmasked = ~np.isnan(to_numpy(model.probabilities_))
    labels = to_numpy(model.labels_)[unmasked][table[:n, 1].astype(np.int64)]
    last_labels = np.full(count, -1)
    last_labels[parents[:n]] = labels
    palette = np.vstack([_palette(model, palette), [[0.72] * 3]])
    outlines = []
    order = np.lexsort((-levels, parents))
    ends = np.cumsum(np.bincount(parents, minlength=count))
    for cluster, lines in enumerate(np.split(order, ends[:-1])):
        birth = levels[n + cluster - 1] if cluster else high
        steps = np.geomspace(birth, levels[lines].min(initial=high), _STEPS)
        staying = np.append(np.cumsum(sizes[lines][::-1])[::-1], 0)
        halves = staying[np.searchsorted(-levels[lines], -steps * (1 + 1e-9))] / 2
        outlines.append(
            np.column_stack([places[cluster] + np.r_[-halves, halves[::-1]], np.r_[steps, steps[::-1]]])
        )
    fills = palette[last_labels]
    collection = require("matplotlib.collections", "plot", "Drawing").PolyCollection
    ax.add_collection(collection(outlines, facecolors=fills, edgecolors=fills, linewidths=0.8))
    ax.hlines(levels[n:], places[1:], places[parents[n:]], color="#555555", linewidth=0.7)
    if model.n_clusters_ <= MOST_LISTED:
        for label in range(model.n_clusters_):
            cluster = int(np.argmax(last_labels == label))
            ax.text(
                places[cluster],
                outlines[cluster][0, 1],
                first_label + label,
                ha="center",
                va="bottom",
                size=8,
            )
    edges = np.concatenate(outlines)[:, 0]
    ax.set(
        yscale="log",
        ylim=(low, high),
        ylabel="distance",
        xticks=[],
        xlim=(edges.min() - n / 50, edges.max() + n / 50),
    )
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("{x:g}" if high < 20 * low else "")
    ax.set_xlabel("a cluster is as wide as its rows")
    return ax


def _places(parents: np.ndarray, sizes: np.ndarray, n: int) -> np.ndarray:
    """The middle of each cluster. Children stand side by side under their parent, with gaps between."""
    count = len(parents) + 1
    widths, below = np.append(n, sizes) + n / (3 * count), np.zeros(count)
    for cluster in range(count - 1, -1, -1):
        widths[cluster] = max(widths[cluster], below[cluster])
        if cluster:
            below[parents[cluster - 1]] += widths[cluster]
    places, used = np.zeros(count), np.zeros(count)
    for cluster, parent in enumerate(parents.tolist(), 1):
        places[cluster] = places[parent] - below[parent] / 2 + used[parent] + widths[cluster] / 2
        used[parent] += widths[cluster]
    return places


def scores(values: Any, threshold: float, *, ax: Any = None) -> Any:
    """A detector's `scores_` from the highest down, with its threshold. NaN is left out."""
    values, ax = to_numpy(values).ravel(), axes(ax, "Scores")
    values = -np.sort(-values[~np.isnan(values)])
    ranks = np.unique(np.geomspace(1, max(len(values), 1), _POINTS).round().astype(np.int64))[: len(values)]
    top = _top(values, threshold, share=None)
    drawn = np.minimum(values[ranks - 1], top)
    fills = np.where((values[ranks - 1] > threshold)[:, None], _RED, [0.6] * 3)
    ax.scatter(100 * ranks / max(len(values), 1), drawn, 9, fills, linewidths=0, clip_on=False)
    ax.axhline(threshold, label=f"threshold {threshold:.4g}", **_DASHED)
    ax.set(xscale="log", xlabel="rows, from the highest score (%)", ylabel="score", ylim=(0, top))
    ax.xaxis.set_major_formatter("{x:g}")
    if (drawn == top).any():
        ax.set_title("Scores (those at the top edge are higher still)", loc="left", fontsize=11)
    ax.legend(frameon=False, loc="upper right")
    return ax


def _top(values: np.ndarray, line: float, share: float | None = 1.0) -> float:
    """An end for an axis that shows a line, and the values but for wild ones and those above a share."""
    finite = values[values < np.inf]
    tame = finite[finite <= max(wild_beyond(finite), 30 * line if share is None else 0)]
    highest = float(np.quantile(tame, share or 1)) if len(tame) else 0.0
    return 1.1 * max(highest, line if line < np.inf else 0) or 1.0


def _palette(model: Any, palette: Any) -> np.ndarray:
    return (colors(model.n_clusters_) if palette is None else np.asarray(palette)[: model.n_clusters_]) / 255
