"""Pictures that judge a clustering: silhouettes, distances in cluster order, and a clustered heat map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.hierarchy.agglomerative import linkage
from gpuclust.data.far_groups import tame_rows
from gpuclust.graph.cuts import checked_tree
from gpuclust.graph.ordering import leaf_runs, optimally_ordered, order_leaves
from gpuclust.measures.agreement import coded
from gpuclust.plots.canvas import GREY, MOST_LISTED, axes, colors, literal, text_size
from gpuclust.plots.images import distances
from gpuclust.plots.trees import MOST_LEAVES, branches
from gpuclust.space import as_space
from gpuclust.space.mixed import NOMINAL, Columns, read_table

#: The most rows and columns of a heat map, and the levels of a category that get a column.
MOST_ROWS, _MOST_COLUMNS, _MOST_LEVELS = 1500, 500, 6
#: The standard deviations at which its colours end.
_REACH = 2.5


def silhouettes(
    widths: Any, labels: Any, *, title: str = "Silhouettes", palette: Any = None, ax: Any = None
) -> Any:
    """Each row's width, as `silhouette(..., per_row=True)` gives it, from the widest down in each cluster."""
    widths = to_numpy(widths)
    labels, names = _numbered(labels, len(widths))
    used = ~np.isnan(widths) & (labels >= 0)
    widths, labels = widths[used], labels[used]
    clusters = np.unique(labels)
    palette = (colors(clusters.max() + 1) if palette is None else np.asarray(palette)) / 255
    ax = axes(ax, f"{title}: mean {widths.mean():.2f}")
    top, middles, texts = 0.0, [], []
    for label in clusters:
        own = np.sort(widths[labels == label])[::-1]
        ax.stairs(
            own, top + np.arange(len(own) + 1), orientation="horizontal", fill=True, color=palette[label]
        )
        middles.append(top + len(own) / 2)
        texts.append(f"{literal(names[label]) if names else label}: {own.mean():.2f}")
        top += len(own) + 0.15 * len(widths) / len(clusters)
    ax.axvline(widths.mean(), color="#555555", linestyle="--", linewidth=0.8)
    shown = slice(None if len(clusters) <= MOST_LISTED else 0)
    ax.set_yticks(middles[shown], texts[shown])
    ax.set(xlim=(min(widths.min(), 0) - 0.02, 1), ylim=(top, 0), xlabel="width", ylabel="cluster: mean width")
    return ax


def ordered_distances(
    matrix: Any, labels: Any, names: Sequence[str] | None = None, *, palette: Any = None, ax: Any = None
) -> Any:
    """A square matrix with each cluster's rows together, the most central first. Noise comes last."""
    matrix = to_numpy(matrix)
    labels = _numbered(labels)[0]
    if matrix.shape != (len(labels),) * 2:
        raise ValueError(f"matrix must be square, with a line for each of the {len(labels)} labels.")
    within = np.nansum(matrix, axis=1, where=labels[:, None] == labels)
    order = np.lexsort((within, labels, labels < 0))
    ax = distances(
        matrix[np.ix_(order, order)], None if names is None else [list(names)[row] for row in order], ax=ax
    )
    ax.images[0].set_clim(0, np.nanquantile(matrix, 0.99) or 1)
    ax.set_title("Distances, by cluster", loc="left", fontsize=11, pad=14)
    _strip(ax.inset_axes((0, 1.005, 1, 0.025)), labels[order][None], palette)
    return ax


def heat_map(
    X: Any,
    labels: Any = None,
    names: Sequence[str] | None = None,
    *,
    tree: Any = None,
    metric: Any = None,
    metric_params: dict[str, Any] | None = None,
    palette: Any = None,
    ax: Any = None,
) -> Any:
    """A table in standard deviations, with its rows and its columns each in the order of a dendrogram.

    `tree` is the rows' linkage matrix, or a model that has one. By default it is average linkage under
    `metric`, which is Gower's for a table with categories or gaps, and else Euclidean on the standardised
    columns. `labels` colour a strip beside the rows. A category has a column for each common level, and a gap
    is grey. Of more than `MOST_ROWS` rows a sample is drawn, and of very many columns those that vary most.
    """
    table = read_table(X)
    frame, n = table.frame, len(table.frame)
    if labels is not None:
        labels = _numbered(labels, n if table.kept is None else len(table.kept))[0]
    rows = np.sort(np.random.default_rng(0).permutation(n)[:MOST_ROWS])
    if n < 2:
        raise ValueError("A heat map needs two rows or more.")
    values, features, n_columns = _standardised(frame.iloc[rows])
    if tree is None or n > MOST_ROWS:
        plain = not np.isnan(values).any() and all(dtype.kind in "iuf" for dtype in frame.dtypes)
        measured = values if plain and metric is None else frame.iloc[rows]
        metric = metric or ("minkowski" if plain else "gower")
        tree = linkage(measured, "average", metric, metric_params=metric_params)
        tree = optimally_ordered(tree, as_space(measured, metric, metric_params))
    tree = checked_tree(getattr(tree, "linkage_matrix_", tree))
    if len(tree) + 1 != len(rows):
        raise ValueError(f"The tree has {len(tree) + 1:,} leaves, and X has {n:,} rows.")
    by_column = np.nan_to_num(values).T
    column_tree = order_leaves(linkage(by_column, "average", "minkowski"), by_column, "minkowski")
    down, across = (np.argsort(leaf_runs(each)[: len(each) + 1, 0]) for each in (tree, column_tree))

    parts = {"rows": (len(rows), n), "columns": (len(features), n_columns)}
    cuts = [f"{some:,} of {total:,} {what}" for what, (some, total) in parts.items() if some < total]
    title = f"Heat map of {' and '.join(cuts)}" if cuts else "Heat map"
    inches = heat_map_size(n, len(features))
    ax = axes(ax, title, size=inches)
    ax.set_axis_off()
    head = 1 / inches[1]  # The columns' tree gets an inch, however many rows there are.
    body = 1 - head
    cells = ax.inset_axes((0.15, 0, 0.85, body), facecolor=GREY)
    shades = {"cmap": "RdBu_r", "vmin": -_REACH, "vmax": _REACH}
    image = cells.imshow(values[np.ix_(down, across)], **shades, aspect="auto", interpolation="nearest")
    shown = table.user_rows(rows[down])
    row_names = None if names is None else np.array(list(names), object)[shown]
    _name(cells, row_names, [features[place] for place in across], ax)
    _margin(ax.inset_axes((0, 0, 0.125, body)), tree, sideways=True)
    _margin(ax.inset_axes((0.15, body + 0.04 * head, 0.85, 0.96 * head)), column_tree, sideways=False)
    if labels is not None:
        _strip(ax.inset_axes((0.128, 0, 0.018, body)), labels[shown][:, None], palette)
    key = ax.inset_axes((0.01, body + 0.65 * head, 0.11, 0.12 * head))
    bar = ax.figure.colorbar(image, cax=key, orientation="horizontal")
    bar.set_label("standard deviations", size=7)
    return ax


def heat_map_size(n_rows: int, n_columns: int) -> tuple[float, float]:
    """In inches, with room for the names."""
    n_named = n_rows if n_rows <= MOST_LEAVES else 0
    width = np.clip(4 + 0.2 * n_columns, 9, 20)
    height = np.clip(3 + 0.11 * n_named, 8, 30)
    return float(width), float(height)


def _numbered(labels: Any, n: int | None = None) -> tuple[np.ndarray, list[Any] | None]:
    """Labels of any kind, or a model's, as numbers with -1 for none; and their names, if they have such."""
    labels = getattr(labels, "labels_", labels)
    codes, names = coded(labels)
    if n is not None and len(codes) != n:
        raise ValueError(f"labels must have one entry for each of the {n:,} rows, not {len(codes):,}.")
    if all(type(name) is int for name in names):  # A cluster keeps its number, and so its colour.
        return np.array([*names, -1])[codes], None
    return codes, names


def _standardised(frame: pd.DataFrame) -> tuple[np.ndarray, list[str], int]:
    """The columns to draw, by their values that are not wild; their names; and of how many they are."""
    columns, drawn, features = Columns.of(frame), [], []
    values = columns.values(read_table(frame))
    for title, column, kind, levels in zip(frame.columns, values.T, *columns, strict=True):
        if kind != NOMINAL:
            drawn.append(column)
            features.append(str(title))
            continue
        common = pd.Series(column).value_counts().index[: 1 if len(levels) == 2 else _MOST_LEVELS]
        drawn += [np.where(np.isnan(column), np.nan, column == level) for level in common]
        features += [f"{title} = {levels[int(level)]}" for level in common]
    variances = pd.DataFrame(drawn).var(axis=1).fillna(0).to_numpy()
    widest = np.sort(np.argsort(-variances, kind="stable")[:_MOST_COLUMNS])
    standardised = np.column_stack([_in_deviations(drawn[place]) for place in widest])
    return standardised, [features[place] for place in widest], len(drawn)


def _in_deviations(column: np.ndarray) -> np.ndarray:
    known = column[~np.isnan(column)]
    if not len(known):
        return column
    tame = known[tame_rows(known[:, None])] if len(np.unique(known)) > 2 else known
    return np.clip((column - tame.mean()) / (tame.std() or 1), -4 * _REACH, 4 * _REACH)


def _name(cells: Any, rows: np.ndarray | None, features: list[str], page: Any) -> None:
    width, height = page.get_position().size * page.figure.get_size_inches()
    step = math.ceil(len(features) / 150)
    size = text_size(0.7 * width, len(features[::step]))
    cells.set_xticks(range(0, len(features), step), map(literal, features[::step]), rotation=90, size=size)
    named = [] if rows is None or len(rows) > MOST_LEAVES else list(map(literal, rows))
    cells.set_yticks(range(len(named)), named, size=text_size(0.85 * height, len(named)))
    cells.yaxis.tick_right()
    cells.tick_params(length=0)
    cells.spines[:].set_visible(False)


def _margin(ax: Any, Z: np.ndarray, sideways: bool) -> None:
    lines = np.array(branches(Z)[0]).reshape(-1, 3, 2)
    places, heights = (-0.5, len(Z) + 0.5), (0, 1.02 * Z[:, 2].max(initial=0) or 1)
    # One line, with a gap after each branch.
    broken = np.pad(lines, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    along, up = broken.reshape(-1, 2).T
    if sideways:
        ax.plot(up, along, color="#444444", linewidth=0.6)
        ax.set(xlim=heights[::-1], ylim=places[::-1])
    else:
        ax.plot(along, up, color="#444444", linewidth=0.6)
        ax.set(xlim=places, ylim=heights)
    ax.set_axis_off()


def _strip(ax: Any, labels: np.ndarray, palette: Any) -> None:
    palette = colors(labels.max() + 1) if palette is None else np.asarray(palette)
    table = np.vstack([palette, list(bytes.fromhex(GREY[1:]))]).astype(np.uint8)
    ax.imshow(table[np.maximum(labels, -1)], aspect="auto", interpolation="nearest")
    ax.set_axis_off()
