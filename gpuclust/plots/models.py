"""Pictures of mixtures and of self-organising maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.mixtures.gaussians import for_each_component
from gpuclust.plots.canvas import axes, colors, legend
from gpuclust.plots.points import draw_points

#: An ellipse of this many standard deviations holds 95% of a normal distribution in the plane.
_REACH = 2.448
#: The colours of a map's corners, line by line.
_CORNERS = np.array([[[33, 102, 172], [214, 47, 53]], [[58, 190, 120], [250, 215, 60]]])


def ellipses(
    model: Any,
    X: Any,
    labels: Any = None,
    features: Sequence[str] | None = None,
    *,
    sizes: Any = None,
    ax: Any = None,
) -> Any:
    """As `clusters`, with an ellipse that holds 95% of each component of a fitted `GaussianMixture`.

    With one feature, each component's density is drawn over the histogram.
    """
    labels = to_numpy(model.predict(X) if labels is None else labels)
    weights = to_numpy(model.weights_)
    means = to_numpy(model.means_)
    palette = colors(model.n_clusters_)
    covariances = for_each_component(to_numpy(model.covariances_), model.covariance_type, *means.shape)
    ax, origin, plane = draw_points(X, labels, features, palette, "Components", ax, tagged=True)
    ax.autoscale_view()
    ax.set_autoscale_on(False)
    turn = np.linspace(0, 2 * np.pi, 200)
    for weight, mean, covariance, color in zip(weights, means, covariances, palette / 255, strict=True):
        seen = (plane * covariance if covariance.ndim == 1 else plane @ covariance) @ plane.T
        if len(mean) == 1:
            steps = np.linspace(-4, 4, 200)
            deviation = seen[0, 0] ** 0.5
            area = sum(bar.get_width() * bar.get_height() for bar in ax.patches)
            heights = area * weight * np.exp(-(steps**2) / 2) / (deviation * (2 * np.pi) ** 0.5)
            ax.plot(mean + deviation * steps, heights, color=color * 0.6, linewidth=1.2)
            continue
        variances, directions = np.linalg.eigh(seen)
        outline = directions * _REACH * np.sqrt(np.maximum(variances, 0)) @ [np.cos(turn), np.sin(turn)]
        ax.plot(*(outline + (plane @ (mean - origin))[:, None]), color=color * 0.8, linewidth=1.3)
    legend(ax, np.bincount(labels[labels >= 0], minlength=len(means)) if sizes is None else sizes, 0, palette)
    return ax


def bic(model: Any, *, ax: Any = None) -> Any:
    """The BIC of each number of components that a `GaussianMixture` has tried."""
    best = model.ks_[np.argmin(model.bics_)]
    ax = axes(ax, f"The BIC is least at k = {best}")
    ax.plot(model.ks_, model.bics_, color=colors(1)[0] / 255, marker="o", markersize=4)
    ax.axvline(best, color="#888888", linestyle="--", linewidth=0.8)
    ax.set(xlabel="k", ylabel="BIC")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax


def u_matrix(model: Any, *, ax: Any = None) -> Any:
    """A fitted `SOM`'s distances between neighbouring nodes. A dot has each node's colour in `map_colors`."""
    height, width = model.shape_
    ax = axes(ax, "U-matrix: dark ridges part clusters")
    aspect = "equal" if max(height, width) <= 8 * min(height, width) else "auto"
    image = ax.imshow(model.u_matrix_, "Greys", aspect=aspect, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="distance to the neighbours")
    down, across = np.divmod(np.arange(height * width), width)
    area = min((90 / max(height, width)) ** 2, 100)
    ax.scatter(across, down, area, map_colors(model.shape_) / 255, linewidths=0)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return ax


def map_colors(shape: Sequence[int]) -> np.ndarray:
    """A uint8 RGB colour for each node of a map of this shape. Neighbours' colours are alike."""
    down, across = (np.linspace([1, 0], [0, 1], length) for length in shape)
    return np.einsum("hi,wj,ijc->hwc", down, across, _CORNERS).reshape(-1, 3).round().astype(np.uint8)
