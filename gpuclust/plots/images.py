"""Pictures made of pixels: a scene, its class map, and a matrix of distances."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.extras import require
from gpuclust.plots.canvas import GREY, axes, colors, legend, literal

#: The most pixels drawn along a side.
MOST_PIXELS = 1200
#: The most rows of a matrix that are named.
MOST_NAMED = 50


def stride(shape: Sequence[int]) -> int:
    """Every how many-th pixel is drawn."""
    return math.ceil(max(shape[:2]) / MOST_PIXELS)


def display_bands(count: int) -> list[int]:
    """Red, green and blue, if three bands are a photo and more run from blue up; grey for fewer."""
    return [0] if count < 3 else [0, 1, 2] if count == 3 else [2, 1, 0]


def scene(image: Any, bands: Sequence[int] | None = None, *, title: str = "Scene", ax: Any = None) -> Any:
    """A (height, width, bands) image, each shown band stretched from its 2nd to its 98th percentile.

    `bands` are the positions of red, green and blue, or of one band for grey. Masked pixels are clear.
    """
    image = np.atleast_3d(image if isinstance(image, np.ndarray) else to_numpy(image))
    step = stride(image.shape)
    shown = image[::step, ::step, list(bands or display_bands(image.shape[2]))]
    values = np.ma.filled(shown.astype(np.float64), np.nan)
    valid = np.isfinite(values).all(axis=2)
    pixels = np.zeros((*valid.shape, 4))
    if valid.any():
        low, high = np.percentile(values[valid], [2, 98], axis=0)
        pixels[valid, :3] = np.clip((values[valid] - low) / np.where(high > low, high - low, 1), 0, 1)
    pixels[..., 3] = valid
    return _show(axes(ax, literal(title, 70)), pixels)


def class_map(
    labels: Any,
    *,
    sizes: Any = None,
    n_noise: int = 0,
    first_label: int = 0,
    palette: Any = None,
    names: Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """(height, width) labels from 0; negative ones are clear.

    The legend has `names`, or counts from `first_label`.

    With `n_noise`, the count of the pixels that are noise, those labelled -1 are grey.
    """
    labels = to_numpy(labels)
    if labels.ndim != 2:
        raise ValueError(f"labels must have the shape (height, width), not {labels.shape}.")
    step = stride(labels.shape)
    shown = np.maximum(labels[::step, ::step].astype(np.int64), -2)
    sizes = np.bincount(labels[labels >= 0]) if sizes is None else np.asarray(sizes)
    palette = colors(len(sizes)) if palette is None else np.asarray(palette)[: len(sizes)]
    table = np.zeros((len(sizes) + 2, 4), np.uint8)
    table[:-2, :3], table[:-2, 3] = palette, 255
    if n_noise:
        table[-1] = *bytes.fromhex(GREY[1:]), 255
    ax = _show(axes(ax, "Classes"), table[shown])
    legend(ax, sizes, first_label, palette, n_noise, names)
    return ax


def anomaly_map(scores: Any, threshold: float, *, ax: Any = None) -> Any:
    """A detector's (height, width) scores: from white to dark grey up to the threshold, and red above it."""
    scores = to_numpy(scores)
    shown = scores[:: stride(scores.shape), :: stride(scores.shape)]
    usual = shown[shown <= threshold]
    low, ax = np.quantile(usual, 0.02) if len(usual) else 0, axes(ax, "Anomalies")
    shades = require("matplotlib.colors", "plot", "Drawing").LinearSegmentedColormap
    shades = shades.from_list("scores", ["#f4f4f4", "#707070"]).with_extremes(over="#e31a1c")
    high = max(threshold, np.nextafter(low, np.inf))
    image = ax.imshow(np.minimum(shown, 2 * high + 1), shades, vmin=low, vmax=high, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), extend="max", label="score")
    ax.set_axis_off()
    return ax


def distances(matrix: Any, names: Sequence[str] | None = None, *, shape: Any = None, ax: Any = None) -> Any:
    """A matrix of distances as a heat map. `shape` is that of the whole, if `matrix` is thinned from it."""
    step, (height, width), ax = stride(matrix.shape), shape or matrix.shape, axes(ax, "Distances")
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    aspect = "equal" if height == width else "auto"
    image = ax.imshow(to_numpy(matrix[::step, ::step]), extent=extent, aspect=aspect, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    if names is not None and height == width == len(names) <= MOST_NAMED:
        ax.set_xticks(range(width), map(literal, names), rotation=90)
        ax.set_yticks(range(height), map(literal, names))
    return ax


def confusion(agreement: Any, *, ax: Any = None) -> Any:
    """What `compare` returns. The shade is a cell's share of its line, a class of the reference."""
    counts, k = agreement.confusion, len(agreement.classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = axes(ax, f"Accuracy {agreement.accuracy:.1%}, kappa {agreement.kappa:.3f}")
    ax.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.set(xlabel="labelled", ylabel="reference")
    if k <= MOST_NAMED:
        ax.set_xticks(
            range(k), map(literal, agreement.classes), rotation=40, ha="right", rotation_mode="anchor"
        )
        ax.set_yticks(range(k), map(literal, agreement.classes))
    for line, column in np.argwhere(counts) if k <= 15 else ():
        color = "white" if shares[line, column] > 0.55 else "black"
        ax.text(
            column,
            line,
            f"{counts[line, column]:,}",
            ha="center",
            va="center",
            color=color,
            size=min(9, 90 / k),
        )
    return ax


def _show(ax: Any, pixels: np.ndarray) -> Any:
    ax.imshow(pixels, interpolation="nearest")
    ax.set_axis_off()
    return ax
