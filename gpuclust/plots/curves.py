"""Curves: the clusters' means by feature, ISODATA's history, and the choice of K."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.plots.canvas import MOST_LISTED, axes, colors, literal

_BLUE, _ORANGE, _GREEN, _RED = colors(4) / 255


def profiles(
    means: Any,
    deviations: Any = None,
    features: Sequence[str] | None = None,
    *,
    title: str = "Spectra",
    unit: str = "mean",
    palette: Any = None,
    ax: Any = None,
) -> Any:
    """A line through each cluster's (k, d) `means`: its spectrum. `deviations` shade around it."""
    means, ax = to_numpy(means), axes(ax, title)
    k, d = means.shape
    for label, color in enumerate((colors(k) if palette is None else np.asarray(palette)[:k]) / 255):
        ax.plot(
            means[label],
            color=color,
            marker="o" * (d <= 30),
            markersize=3.5,
            linewidth=1.6 if k <= 50 else 0.5,
        )
        if deviations is not None and k <= MOST_LISTED:
            spread = to_numpy(deviations)[label]
            ax.fill_between(
                range(d), means[label] - spread, means[label] + spread, color=color, alpha=0.12, lw=0
            )
    places = range(0, d, -(-d // 25))
    names = [literal(place if features is None else features[place], 20) for place in places]
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if len("".join(names)) > 48 else {}
    ax.set_xticks(places, names, **slanted)
    ax.set_ylabel(unit)
    ax.grid(axis="y", alpha=0.25)
    return ax


def history(model: Any, *, ax: Any = None) -> Any:
    """A fitted `ISODATA`'s clusters, splits, merges, drops and moved rows at each iteration."""
    steps, ax = model.history_, axes(ax, "ISODATA's history")
    iterations, counts = ([step[key] for step in steps] for key in ("iteration", "n_clusters"))
    ax.plot(iterations, counts, color=_BLUE, marker=".", label="clusters")
    bottom = np.zeros(len(steps))
    for key, color in (("splits", _GREEN), ("merges", _ORANGE), ("drops", _RED)):
        events = np.array([step[key] for step in steps])
        if events.any():
            ax.bar(iterations, events, 0.7, bottom, color=color, label=key)
            bottom = bottom + events
    target = model.target_clusters or model.target_clusters_
    ax.axhline(target, color="#888888", linestyle="--", linewidth=0.8, label="target", zorder=0)
    ax.set(
        xlabel="iteration",
        ylabel="clusters",
        ylim=(0, 1.25 * max(*counts, target, bottom.max())),
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    second = ax.twinx()
    moved = np.array([step["moved"] for step in steps])
    second.plot(iterations, np.maximum(moved, 1), color="#555555", linewidth=1, label="rows that moved")
    second.set(yscale="log", ylabel="rows that moved", ylim=(max(moved.min(), 1) / 2, moved.max() * 4 + 1))
    second.spines["top"].set_visible(False)
    handles = [*ax.get_legend_handles_labels()[0], *second.lines]
    ax.legend(handles=handles, frameon=False, ncols=3, loc="upper right", fontsize=8)
    return ax


def elbow(choice: Any, *, ax: Any = None) -> Any:
    """The SSE and the silhouette against K, from what `choose_k` returns, with their choices marked."""
    ks, sse = np.asarray(choice.ks), np.asarray(choice.sse)
    ax = axes(ax, "No K stands out" if choice.k is None else f"K = {choice.k}, by the {choice.criterion}")
    _circle(ax, choice, "elbow", sse, _BLUE)
    ax.plot(ks, sse, color=_BLUE, marker="o", markersize=4)
    ax.set(xlabel="K", yscale="log" if sse.min() > 0 else "linear")
    ax.set_ylabel(choice.dispersion, color=_BLUE)
    ax.xaxis.get_major_locator().set_params(integer=True)
    if choice.k is not None:
        ax.axvline(choice.k, color="#888888", linestyle="--", linewidth=0.8)
    if choice.silhouette is not None:
        second = ax.twinx()
        second.plot(ks, choice.silhouette, color=_ORANGE, marker="s", markersize=4)
        _circle(second, choice, "silhouette", choice.silhouette, _ORANGE)
        second.set_ylabel("silhouette", color=_ORANGE)
        second.spines["top"].set_visible(False)
    return ax


def criteria(choice: Any, *, ax: Any = None) -> Any:
    """As `elbow`, for the gap statistic with its standard errors, and the BIC."""
    ax = second = axes(ax, "Each criterion's choice is circled")
    ax.set_xlabel("K")
    ax.xaxis.get_major_locator().set_params(integer=True)
    if choice.gap is not None:
        ax.errorbar(
            choice.ks, choice.gap, choice.gap_error, color=_GREEN, marker="o", markersize=4, capsize=2
        )
        ax.set_ylabel("gap", color=_GREEN)
        _circle(ax, choice, "gap", choice.gap, _GREEN)
    if choice.bic is not None:
        second = ax if choice.gap is None else ax.twinx()
        second.plot(choice.ks, choice.bic, color=_RED, marker="s", markersize=4)
        second.set_ylabel("BIC", color=_RED)
        second.spines["top"].set_visible(False)
        _circle(second, choice, "bic", choice.bic, _RED)
    return ax


def _circle(ax: Any, choice: Any, criterion: str, curve: np.ndarray, color: Any) -> None:
    chosen = choice.ks == choice.preferred.get(criterion)
    ax.plot(choice.ks[chosen], curve[chosen], "o", markersize=13, fillstyle="none", color=color)
