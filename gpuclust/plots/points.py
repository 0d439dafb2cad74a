"""Clusters as points in two dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.data.far_groups import tame_rows
from gpuclust.plots.canvas import GREY, MOST_LISTED, axes, colors, legend, literal

MOST_POINTS = 20_000


def clusters(
    X: Any,
    labels: Any,
    features: Sequence[str] | None = None,
    *,
    sizes: Any = None,
    n_noise: int = 0,
    palette: Any = None,
    ax: Any = None,
) -> Any:
    """A scatter of the rows by cluster: on their two features, or else on two principal components.

    One feature gives a histogram. Rows labelled -1 are grey, and masked ones are not drawn. The axes leave
    wild rows outside. Of many rows, `MOST_POINTS` are drawn. `sizes` gives the legend the clusters'
    sizes, if X is only a sample, and `n_noise` gives it a line for the grey rows.
    """
    labels = to_numpy(labels)
    sizes = np.bincount(labels[labels >= 0]) if sizes is None else np.asarray(sizes)
    palette = colors(len(sizes)) if palette is None else np.asarray(palette)[: len(sizes)]
    ax = draw_points(X, labels, features, palette, "Clusters", ax, tagged=True)[0]
    legend(ax, sizes, 0, palette, n_noise)
    return ax


def outliers(X: Any, flags: Any, features: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """As `clusters`, with the rows that a detector's `outliers_` flags in red, and the others grey."""
    labels = to_numpy(flags).astype(np.int32) - 1
    return draw_points(X, labels, features, colors(4)[3:], "Outliers", ax, tagged=False)[0]


def draw_points(
    X: Any,
    labels: np.ndarray,
    features: Sequence[str] | None,
    table: np.ndarray,
    title: str,
    ax: Any,
    tagged: bool,
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Returns the axes, an origin and directions: a row is at directions @ (row − origin)."""
    rows = X if isinstance(X, np.ndarray) else to_numpy(X)
    if rows.ndim != 2 or labels.shape != rows.shape[:1]:
        raise ValueError(f"X must be 2D with a label for each row, not {rows.shape} with {labels.shape}.")
    if features is None:
        features = list(getattr(X, "columns", [f"feature {n}" for n in range(rows.shape[1])]))
    drawn = thinned(labels, MOST_POINTS, np.random.default_rng(0))
    points = np.ma.filled(rows[drawn].astype(np.float64), np.nan)
    whole = np.isfinite(points).all(axis=1)
    points, labels = points[whole], labels[drawn][whole]
    tame = _tame(points)
    ax = axes(ax, title if tame.all() else f"{title} (some far rows lie outside the picture)")
    palette = np.vstack([table / 255, [[0.6] * 3]])  # Label -1 finds grey at the end.
    origin, directions = np.zeros(points.shape[1]), np.eye(2, points.shape[1])
    if points.shape[1] == 1:
        points, labels = points[tame], labels[tame]
        present = np.unique(labels)
        ax.hist([points[labels == each, 0] for each in present], 60, stacked=True, color=palette[present])
        names = [literal(features[0]), "rows"]
    else:
        names = [literal(each) for each in features[:2]]
        if points.shape[1] > 2:
            origin, directions, names = _principal_plane(points[tame])
            points = (points - origin) @ directions.T
        _scatter(ax, points, labels, palette)
        if tagged and len(table) <= MOST_LISTED:
            _tag(ax, points, labels, palette)
        if not tame.all():
            ax.dataLim.update_from_data_xy(points[tame], ignore=True)
            ax.autoscale_view()
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax, origin, directions


def _tame(points: np.ndarray) -> np.ndarray:
    """Which points would not squash the rest. Each of two features has an axis and a scale of its own."""
    if not len(points):
        return np.ones(0, bool)
    tables = np.hsplit(points, 2) if points.shape[1] == 2 else [points]
    return np.logical_and.reduce([tame_rows(table) for table in tables])


def thinned(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of about `most` rows, shuffled, with a few of every cluster however small."""
    sizes = np.bincount(labels + 1)
    chances = np.maximum(
        most / max(len(labels), 1), min(10, most / max(len(sizes), 1)) / np.maximum(sizes, 1)
    )
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < chances[labels + 1]))


def _scatter(ax: Any, points: np.ndarray, labels: np.ndarray, palette: np.ndarray) -> None:
    area, inside = float(np.clip(9000 / max(len(points), 1), 2.5, 36)), labels >= 0
    ax.scatter(*points[~inside].T, area, GREY, marker="x", linewidths=0.5, rasterized=len(points) > 2000)
    ax.scatter(*points[inside].T, area, palette[labels[inside]], linewidths=0, rasterized=len(points) > 2000)


def _tag(ax: Any, points: np.ndarray, labels: np.ndarray, palette: np.ndarray) -> None:
    tag = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 1.2, "alpha": 0.85}
    for label in np.unique(labels[labels >= 0]):
        own = points[labels == label]
        if len(own) >= 10:  # At a row, because the middle of a ring is not in it.
            middle = own[np.argmin(((own - np.median(own, axis=0)) ** 2).sum(axis=1))]
            ax.text(
                *middle,
                label,
                ha="center",
                va="center",
                size=7,
                clip_on=True,
                bbox=tag | {"edgecolor": palette[label]},
            )


def _principal_plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The mean, the first two principal components, and their names."""
    from sklearn.utils.extmath import randomized_svd

    mean, directions = points.mean(axis=0), np.zeros((2, points.shape[1]))
    centred = points - mean
    components = randomized_svd(centred, 2, random_state=0)[2]
    directions[: len(components)] = components
    shares = ((centred @ directions.T) ** 2).sum(axis=0) / ((centred**2).sum() or 1)
    names = [f"principal component {n + 1} ({share:.0%} of the variance)" for n, share in enumerate(shares)]
    return mean, directions, names
