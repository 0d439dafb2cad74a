"""What all pictures share: colours, axes, text that stays text, and pages of several panels."""

import colorsys
import io
import math
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.data.wild import wild_beyond
from gpuclust.extras import require

FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
GREY = "#9a9a9a"
#: The most clusters that a legend lists.
MOST_LISTED = 24

_BOLD = "2166ac f28e2b 3a9d45 d62f35 8e63b8 f2d43f 35c0cf 8c5a3c f08fc0 a6d96a 14305c 9ecae1 0b5130 8a1552"
_EARTH = "0b4724 35802f a6d96a 8f9440 7d4f35 c98552 bd4a45 e8a0a0 f2d27a 35c0cf 2a72b8 1b3a85 a5cfe8 9a8fb0"
#: Those that are installed draw the characters that matplotlib's own font lacks.
_WIDE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei")


def colors(n_clusters: int) -> np.ndarray:
    """An (n_clusters, 3) uint8 RGB table. A cluster's colour does not depend on how many there are."""
    return _table(_BOLD, n_clusters)


def natural_colors(means: np.ndarray) -> np.ndarray:
    """Distinct colours for classes of these (k, 3) mean red, green and blue, each as like its own as can be.

    So water tends to come out blue, and forest green.
    """
    from scipy.optimize import linear_sum_assignment

    if len(means) > 256:
        return colors(len(means))
    choices = _table(_EARTH, max(len(means), len(_EARTH.split())))
    from_middle = np.abs(means - np.median(means, axis=0)).max(axis=1)
    tame = means[from_middle <= wild_beyond(from_middle)]  # A fill value's class would make all others alike.
    low, span = tame.min(axis=0), np.ptp(tame, axis=0)
    looks = 0.2 + 0.75 * np.clip((means - low) / np.where(span > 0, span, 1), 0, 1)
    grey = looks.mean(axis=1, keepdims=True)
    looks = grey + 3 * (looks - grey)  # Real ground is much greyer than a palette.
    return choices[linear_sum_assignment(((looks[:, None] - choices / 255) ** 2).sum(axis=2))[1]]


def _table(first: str, count: int) -> np.ndarray:
    table = [tuple(bytes.fromhex(code)) for code in first.split()[:count]]
    for n in range(len(table), count):  # Irrational steps keep neighbours far apart.
        color = colorsys.hsv_to_rgb(n * 0.618034 % 1, 0.4 + n * 0.754878 % 0.55, 0.55 + n * 0.569840 % 0.43)
        table.append(tuple(round(255 * channel) for channel in color))
    return np.array(table, np.uint8).reshape(-1, 3)


def axes(ax: Any, title: str | None = None, size: tuple[float, float] | None = None) -> Any:
    """`size` is that of a new figure, in inches."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plot", "Drawing").subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    if title is not None:
        ax.set_title(title, loc="left", fontsize=11)
    return ax


def text_size(inches: float, count: int) -> float:
    """The points at which so many names fit side by side."""
    return float(np.clip(62 * inches / max(count, 1), 2, 9))


def sized(panel: Callable[..., Any], size: tuple[float, float] | None) -> Callable[..., Any]:
    """The panel, marked so that `save` gives it a line of its own, of so many inches."""
    panel = partial(panel)
    vars(panel)["size"] = size
    return panel


def literal(text: Any, most: int = 28) -> str:
    """A user's text, shortened, with nothing that matplotlib would take for mathematics or cannot draw."""
    shown = "".join(" " if unicodedata.category(each) == "Cc" else each for each in str(text))
    return (shown if len(shown) <= most else shown[: most - 1] + "…").replace("$", r"\$")


def legend(
    ax: Any,
    sizes: np.ndarray,
    first_label: int,
    palette: np.ndarray,
    n_noise: int = 0,
    names: Sequence[str] | None = None,
) -> None:
    """The clusters' numbers or names, and sizes, beside the axes."""
    if len(sizes) <= MOST_LISTED and (len(sizes) or n_noise):
        patch = require("matplotlib.patches", "plot", "Drawing").Patch
        handles = [
            patch(
                color=color / 255,
                label=f"{first_label + label if names is None else literal(names[label])}  ({size:,})",
            )
            for label, (color, size) in enumerate(zip(palette, sizes, strict=True))
        ]
        if n_noise:
            handles.append(patch(color=GREY, label=f"noise  ({n_noise:,})"))
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "labelspacing": 0.3, "handlelength": 1}
        ax.legend(handles=handles, frameon=False, fontsize=8, **place)


def save(path: str | Path, panels: Sequence[Callable[..., Any]], title: str = "") -> None:
    """Call each panel with `ax=`, on one page, and write it. It needs no display, and no pyplot."""
    matplotlib = require("matplotlib", "plot", "Drawing")
    installed = require("matplotlib.font_manager", "plot", "Drawing").get_font_names()
    fonts = ["DejaVu Sans", *(font for font in _WIDE_FONTS if font in installed)]
    large = [panel for panel in panels if getattr(panel, "size", None)]
    small = [panel for panel in panels if panel not in large]
    columns = 2 if len(small) == 4 else min(max(len(small), 1), 3)
    usual = (9, 6) if len(panels) == 1 else (5.8 * columns, 4.9)
    sizes = [vars(panel)["size"] for panel in large] + [usual] * math.ceil(len(small) / columns)
    widths, heights = zip(*sizes, strict=True)
    size = max(widths), sum(heights)
    with matplotlib.rc_context({"font.family": fonts, "font.size": 9, "text.usetex": False}):
        figure = require("matplotlib.figure", "plot", "Drawing").Figure(size, layout="constrained")
        grid = figure.add_gridspec(len(sizes), columns, height_ratios=heights)
        for line, panel in enumerate(large):
            panel(ax=figure.add_subplot(grid[line, :]))
        for place, panel in enumerate(small, len(large) * columns):
            panel(ax=figure.add_subplot(grid[place]))
        figure.suptitle(literal(title, 100), fontsize=13)
        with warnings.catch_warnings(record=True) as caught:
            picture = io.BytesIO()  # On a full disk, matplotlib's PDF writer fails again as it cleans up.
            figure.savefig(picture, format=Path(path).suffix[1:].lower() or None, dpi=130)
    Path(path).write_bytes(picture.getvalue())
    glyphs = "No font that is installed has all characters of the names; Noto Sans CJK has most."
    for message in dict.fromkeys(
        glyphs if "Glyph" in str(each.message) else str(each.message) for each in caught
    ):
        warnings.warn(message, stacklevel=2)  # matplotlib gives one for each character.
