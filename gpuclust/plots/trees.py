"""Dendrograms that stay readable at any number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.extras import require
from gpuclust.graph.cuts import cut
from gpuclust.plots.canvas import axes, colors, literal, text_size

_ABOVE_THE_CUT = (0.3, 0.3, 0.3)
#: Up to so many rows each has a leaf. Of more, so many leaves are drawn.
MOST_LEAVES, _FEW_LEAVES = 400, 50


def dendrogram_size(n: int) -> tuple[float, float] | None:
    """The inches that the names of so many leaves need; None if any axes will do."""
    return (max(0.1 * n, 11), 5.5) if _FEW_LEAVES < n <= MOST_LEAVES else None


def dendrogram(
    tree: Any,
    names: Sequence[str] | None = None,
    *,
    n_clusters: int | None = None,
    max_leaves: int | None = None,
    palette: Any = None,
    ax: Any = None,
) -> Any:
    """The tree of a fitted `Agglomerative` or `DIANA`, or a linkage matrix, with its clusters coloured.

    Every leaf is named, up to 400. Of more rows, or of more than `max_leaves`, only the last merges are
    drawn, and a leaf then gives its count of rows.
    """
    Z = to_numpy(getattr(tree, "linkage_matrix_", tree))
    n, k = len(Z) + 1, n_clusters or getattr(tree, "n_clusters_", 1)
    names = None if names is None else list(names)
    if names is not None and len(names) != n:
        raise ValueError(f"names must have one entry for each of the tree's {n} rows, not {len(names)}.")
    most = max_leaves or (n if n <= MOST_LEAVES else _FEW_LEAVES)
    children, first = Z[:, :2].astype(np.int64), max(n - most, 0)  # The first merge drawn.
    lines, leaves = branches(Z, first)
    labels, palette = cut(Z, n_clusters=k), (colors(k) if palette is None else np.asarray(palette)) / 255
    if k == getattr(tree, "n_clusters_", None) and hasattr(tree, "labels_"):  # They may be numbered anew.
        own = to_numpy(tree.labels_)
        labels = own[own >= 0] if np.count_nonzero(own >= 0) == n else labels
    members = list(range(n))  # A row of each node.
    for left in children[:, 0].tolist():
        members.append(members[left])

    def color(node: int) -> Any:
        return palette[labels[members[node]]] if node < 2 * n - k else _ABOVE_THE_CUT

    strokes = [color(child) for child in children[first:].ravel().tolist()]
    ax = axes(
        ax,
        "Dendrogram" + f": the last {n - 1 - first} merges of {n:,} rows" * (first > 0),
        dendrogram_size(len(leaves)),
    )
    collection = require("matplotlib.collections", "plot", "Drawing").LineCollection
    ax.add_collection(collection(lines, colors=strokes, linewidths=1.4 if len(leaves) <= 100 else 0.9))
    if 1 < k <= n - first - 1:
        ax.axhline(Z[n - k - 1 : n - k + 1, 2].mean(), color="#888888", linestyle="--", linewidth=0.8)
    ticks = [
        f"{Z[node - n, 3]:,.0f} rows" if node >= n else literal(node if names is None else names[node], 22)
        for node in leaves
    ]
    inches = ax.get_position().width * ax.figure.get_size_inches()[0]
    ax.set_xticks(range(len(leaves)), ticks, rotation=90, size=text_size(1.1 * inches, len(leaves)))
    ax.set(xlim=(-0.7, len(leaves) - 0.3), ylim=(0, 1.04 * Z[:, 2].max(initial=0) or 1), ylabel="height")
    ax.tick_params(axis="x", length=0)
    return ax


def branches(Z: np.ndarray, first: int = 0) -> tuple[list[Any], list[int]]:
    """From merge `first` on, three points (place, height) from each child to its parent; and the leaves."""
    n, children = len(Z) + 1, Z[:, :2].astype(np.int64)
    leaves, lines = _leaves(children, first), []
    places = {node: (float(place), 0.0) for place, node in enumerate(leaves)}
    for merge in range(first, n - 1):
        height, middle = Z[merge, 2], sum(places[child][0] for child in children[merge]) / 2
        places[n + merge] = middle, height
        lines += [[places[child], (places[child][0], height), (middle, height)] for child in children[merge]]
    return lines, leaves


def _leaves(children: np.ndarray, first: int) -> list[int]:
    """From left to right, the nodes that merge `first` and the later ones start from."""
    n, leaves = len(children) + 1, []
    waiting = [2 * n - 2]
    while waiting:
        node = waiting.pop()
        if node < n + first:
            leaves.append(node)
        else:
            waiting += children[node - n, ::-1].tolist()
    return leaves
