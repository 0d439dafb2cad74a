"""Which of the mixtures with several numbers of components the BIC may choose from, and what misleads it."""

import warnings
from typing import NamedTuple

import numpy as np

from gpuclust.cluster.mixtures.alternation import Run
from gpuclust.cluster.mixtures.gaussians import Family, Gaussians, flag_steps
from gpuclust.data.source import Source
from gpuclust.data.wild import find_fence


class Candidate(NamedTuple):
    run: Run[Gaussians]
    bic: float

    @property
    def k(self) -> int:
        return len(self.run.model.means)


def least_bic(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda each: each.bic)


def comparable(candidates: list[Candidate], kind: str, source: Source, total: float) -> list[Candidate]:
    """Those whose components have the rows for their covariances; or else the first.

    A component of a few rows collapses onto them, and its likelihood then outweighs any price of parameters.
    """
    if len(candidates) == 1:
        return candidates
    thin_means = [_thin_means(each.run.model, kind, total) for each in candidates]
    if any(map(len, thin_means)) and (fence := find_fence(source)):
        # A far group deserves its component, however few its rows.
        thin_means = [
            means[np.linalg.norm(means - fence.centers[0], axis=1) <= fence.radii[0]] for means in thin_means
        ]
    sound = [each for each, means in zip(candidates, thin_means, strict=True) if not len(means)]
    sound = sound or candidates[:1]
    best = least_bic(candidates)
    if best.bic < least_bic(sound).bic:
        advice = " Diagonal covariances need fewer." if kind in ("full", "tied") else ""
        warnings.warn(
            f"The BIC of k = {best.k} was passed over: a component has too few rows for its covariance."
            + advice,
            stacklevel=3,
        )
    return sound


def warn_of_flags(family: Family, sample: np.ndarray) -> None:
    """Of those with no floor, beside other features. Each of their values is worth components to the BIC."""
    is_flag = flag_steps(sample) > 0
    is_constant = np.ptp(sample, axis=0) == 0
    count = np.count_nonzero(is_flag & (family.floor == 0))
    if count and not (is_flag | is_constant).all():
        features = "1 feature has" if count == 1 else f"{count} features have"
        warnings.warn(
            f"{features} only a few values, and the BIC favours separate components for each value. "
            "Leave flags and codes out unless that is wanted.",
            stacklevel=4,
        )


def _thin_means(model: Gaussians, kind: str, total: float) -> np.ndarray:
    """The means of the components with too few rows.

    d + 1 rows just span d features, and some such sets always lie nearly flat. So it takes one more.
    """
    k, d = model.means.shape
    if kind == "tied":
        return model.means[np.full(k, total - k <= d)]
    needed = d + 2 if kind == "full" else 3
    return model.means[np.round(model.weights * total) < needed]
