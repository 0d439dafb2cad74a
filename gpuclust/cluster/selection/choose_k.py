"""Choosing the number of clusters, by the elbow, the silhouette, the gap and the BIC."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backend import jobs
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.cluster.hierarchy.base import TreeClusterer
from gpuclust.cluster.medoids.clara import CLARA
from gpuclust.cluster.mixtures.gaussian_mixture import GaussianMixture
from gpuclust.cluster.selection.gap import gaps, has_reference, preferred_by_gap
from gpuclust.cluster.selection.trials import Items, copy_of, unwrapped
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, generator
from gpuclust.data.far_groups import wild_fence
from gpuclust.data.source import ArraySource
from gpuclust.graph.cuts import cut
from gpuclust.measures.scores import dispersion, sse, widths_of
from gpuclust.progress import showing, task

CRITERIA = ("elbow", "silhouette", "gap", "bic")
#: A bend is sharp where the SSE falls this many times more slowly than just before.
_SHARP = 2.0
#: From this silhouette on, Kaufman and Rousseeuw speak of a reasonable structure, and up to the next of none.
REASONABLE, NONE = 0.5, 0.25
#: And past this, of a strong one.
_STRONG = 0.7
#: About how many passes a refined K-means takes, for the choice of backend.
_PASSES = 100
#: The rows and the sets of noise of the gap: when it is only reported, and when it chooses.
_GAP_ROWS, _REFERENCES = (1000, 5000), (10, 30)
#: The rows of a BIC that is only reported; and the features past which its covariances are diagonal.
_BIC_ROWS, _FULL_FEATURES = 2000, 20


@dataclass(frozen=True)
class Choice:
    """The result of `choose_k`, whose docstring tells of each field."""

    k: int | None
    ks: np.ndarray
    sse: np.ndarray
    silhouette: np.ndarray
    silhouette_rows: int
    backend: str
    n_wild: int = 0
    gap: np.ndarray | None = None
    gap_error: np.ndarray | None = None
    bic: np.ndarray | None = None
    preferred: dict[str, int] = field(default_factory=dict)
    criterion: str | None = None
    sharp: bool = False
    #: For each curve that is of a sample, its rows.
    sampled: dict[str, int] = field(default_factory=dict)
    #: What to call `sse`.
    dispersion: str = "SSE"

    @property
    def verdict(self) -> str:
        """What each criterion prefers, and why `k` was chosen."""
        k = self.preferred
        lines = [f"The elbow is at K = {k['elbow']}, and is {'sharp' if self.sharp else 'not sharp'}."]
        if "silhouette" in k:
            best = float(np.nanmax(self.silhouette))
            lines.append(f"The silhouette is highest at K = {k['silhouette']}: {_structure(best)}.")
        if k.get("gap") == 1:
            lines.append("The gap prefers K = 1: clusters are no tighter than those of noise.")
        elif k.get("gap") == self.ks[-1]:
            lines.append(f"The gap still rises at K = {k['gap']}.")
        elif "gap" in k:
            lines.append(f"The gap prefers K = {k['gap']}.")
        if "bic" in k:
            lines.append(f"The BIC of a Gaussian mixture is least at K = {k['bic']}.")
        return "\n".join([*lines, self._decision()])

    def _decision(self) -> str:
        if self.k is None:
            text = f"No K from {self.ks[0]} to {self.ks[-1]} stands out."
            if (self.silhouette >= REASONABLE).any():
                text += " In one feature, noise too has such a silhouette."
            return text
        text = f"Chosen by the {'BIC' if self.criterion == 'bic' else self.criterion}: K = {self.k}."
        if self.k == self.ks[-1]:
            text += " That is the last one tried, so try more."
        return text


def _structure(silhouette: float) -> str:
    """With a third decimal if two would round it onto the border between two words."""
    decimals = 3 if round(silhouette, 2) in (NONE, REASONABLE, _STRONG) else 2
    if silhouette >= REASONABLE:
        strength = "a strong" if silhouette > _STRONG else "a reasonable"
    else:
        strength = "a weak" if silhouette > NONE else "no substantial"
    return f"{silhouette:.{decimals}f}, {strength} structure"


def choose_k(
    X: Any,
    ks: Iterable[int] = range(1, 13),
    *,
    estimator: Any = None,
    criterion: str | None = None,
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    silhouette_rows: int | None = 20_000,
    random_state: Any = 0,
    backend: str | Backend = "auto",
    verbose: bool = False,
) -> Choice:
    """Fit for each K, and say which the elbow, the silhouette, the gap statistic and the BIC prefer.

    Under the Euclidean metric the wild rows, the few far beyond all others, are left out. Each would add a
    cluster or hide the bend.

    Parameters
    ----------
    X : array-like
        As the estimator takes it, in memory.
    ks : iterable of int, default=range(1, 13)
        The numbers of clusters to try.
    estimator : clusterer or Pipeline, optional
        Any that takes a number of clusters. Its own metric judges it. By default a refined K-means.
    criterion : {"elbow", "silhouette", "gap", "bic"}, optional
        By default the BIC for a mixture. Otherwise a sharp elbow; failing that the silhouette, if that is
        0.5 or more (in several features), or over 0.25 where the gap finds clusters; and failing that none.
    metric, metric_params
        With no estimator: for any metric but the Euclidean, k-medoids is fitted under it.
    silhouette_rows : int or None, default=20_000
        The silhouette costs the square of the rows, so past this many it is taken over so many random ones
        (None: never).
    random_state : int or numpy.random.Generator, default=0
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    Choice
        `k` is the K chosen, or None; `criterion` is what chose it. `preferred` has each criterion's own K,
        and `verdict` says it all in words. The curves over `ks` are `sse` (under other metrics, the distances
        within each cluster over twice its size), `silhouette`, `gap` with `gap_error`, and `bic`; the last
        three are None where they have no meaning. `sampled` has the rows of those that are of a sample.

    Examples
    --------
    >>> from gpuclust import choose_k
    >>> choose_k([[x + dx] for x in (0, 10, 20) for dx in (0, 0.1, 0.2, 0.3)], range(1, 6)).k
    3
    """
    tried, rng = _checked(ks), generator(random_state)
    if criterion is not None:
        check_choice("criterion", criterion, CRITERIA)
    most = None if silhouette_rows is None else check_count("silhouette_rows", silhouette_rows, 3)
    quick = None
    if estimator is None and metric == "euclidean" and not metric_params:
        estimator, quick = KMeans(refine=True), KMeans(n_init=3)
    elif estimator is None:
        estimator = CLARA(
            metric=metric, metric_params=metric_params, sample_size=max(2000, 20 * int(tried[-1]))
        )
    elif metric != "euclidean" or metric_params:
        raise ValueError("Give the metric to the estimator, and not to choose_k as well.")
    estimator, X = unwrapped(estimator, X)
    job = partial(jobs.nearest_centers, k=int(tried.mean()), passes=_PASSES * len(tried))
    whole = Items.of(X, estimator, for_job(backend, job))
    check_enough_rows(whole.n, int(tried[-1]), "max(ks)")
    items = _without_wild(whole, int(tried[-1]))
    if (criterion == "gap" and not has_reference(items)) or (criterion == "bic" and not _is_euclidean(items)):
        raise ValueError(
            f"The {criterion} has no meaning under the metric {items.metric!r}. Use the silhouette."
        )

    # Too few distinct rows show as an SSE of 0, and need no warning.
    with showing(verbose), warnings.catch_warnings(action="ignore"):
        curves = _Curves(items, tried, rng)
        curves.fit(estimator, most)
        if has_reference(items):
            curves.add_gap(quick or estimator, chooses=criterion == "gap")
        if _is_euclidean(items) and curves.bic is None:
            curves.add_bic(None if criterion == "bic" else _BIC_ROWS)
    preferred, sharp = curves.preferred()
    if criterion is not None and criterion not in preferred:
        raise ValueError(f"The {criterion} could not be computed for any K.")
    criterion = criterion or _deciding(preferred, sharp, curves, isinstance(estimator, GaussianMixture))
    return Choice(
        preferred[criterion] if criterion else None,
        tried,
        curves.sse,
        curves.silhouette,
        min(items.n, most or items.n),
        curves.backend,
        whole.n - items.n,
        curves.gap,
        curves.gap_error,
        curves.bic,
        preferred,
        criterion,
        sharp,
        {name: rows for name, rows in curves.rows.items() if rows < items.n},
        "SSE" if _is_euclidean(items) else "dispersion",
    )


def _checked(ks: Any) -> np.ndarray:
    if not isinstance(ks, Iterable):
        raise ValueError(f"ks must list the numbers of clusters to try, such as range(1, 13), not {ks!r}.")
    tried = np.unique([check_count("Each of ks", k) for k in ks])
    if len(tried) < 3:
        raise ValueError(f"A bend takes three different ks or more, not {tried.tolist()}.")
    return tried


def _is_euclidean(items: Items) -> bool:
    return items.metric == "euclidean" and not items.params and isinstance(items.data, ArraySource)


def _without_wild(items: Items, least_rows: int) -> Items:
    """The rows that are not wild, if enough are left."""
    if _is_euclidean(items) and (fence := wild_fence(items.data)) is not None:
        tame = np.flatnonzero(items.data.backend.to_host(fence.holds(items.data.block)))
        if len(tame) >= least_rows:
            return items.take(tame)
    return items


def _deciding(preferred: dict[str, int], sharp: bool, curves: "_Curves", mixture: bool) -> str | None:
    if mixture and "bic" in preferred:
        return "bic"
    if sharp and not curves.lumpy_as_noise:
        return "elbow"
    if "silhouette" not in preferred:
        return None
    best = np.nanmax(curves.silhouette)
    if best > NONE and curves.finds_clusters:
        return "silhouette"
    return "silhouette" if best >= REASONABLE and not curves.on_a_line else None


class _Curves:
    """Each criterion's value at each K."""

    gap: np.ndarray | None = None
    gap_error: np.ndarray | None = None
    bic: np.ndarray | None = None

    def __init__(self, items: Items, ks: np.ndarray, rng: np.random.Generator) -> None:
        self._items, self._ks, self._rng = items, ks, rng
        #: How many rows each curve is of.
        self.rows: dict[str, int] = {}

    def fit(self, estimator: Any, most: int | None) -> None:
        items, errors, scores, bics = self._items, [], [], []
        sample, rows = items.sample(most, self._rng)
        space = sample.space()
        with task("Choosing K", len(self._ks)) as advance:
            for model, labels in self._fits(items, estimator):
                own = labels[rows]
                errors.append(_within(items, labels) if _is_euclidean(items) else dispersion(space, own))
                has_widths = 1 < len(np.unique(own[own >= 0])) < sample.n
                scores.append(np.nanmean(widths_of(space, own)) if has_widths else math.nan)
                bics.append(getattr(model, "bic_", None))
                advance()
        self.sse = np.array(errors)
        self.silhouette = np.array(scores)
        self.bic = None if None in bics else np.array(bics)
        self.backend = space.backend.name
        self.rows["silhouette"] = sample.n
        if not _is_euclidean(items):
            self.rows["sse"] = sample.n

    def add_gap(self, estimator: Any, chooses: bool) -> None:
        sample = self._items.sample(max(_GAP_ROWS[chooses], 5 * int(self._ks[-1])), self._rng)[0]

        def dispersions(items: Items) -> np.ndarray:
            measure = partial(_within, items) if _is_euclidean(items) else partial(dispersion, items.space())
            return np.array([measure(labels) for _, labels in self._fits(items, estimator)])

        with task("Gap", _REFERENCES[chooses] + 1) as advance:
            try:
                self.gap, self.gap_error = gaps(sample, dispersions, _REFERENCES[chooses], self._rng, advance)
            except ValueError:  # Shuffled rows may be unfit for the metric, as one of zeros is for an angle.
                if chooses:
                    raise
        self.rows["gap"] = sample.n

    def add_bic(self, most: int | None) -> None:
        sample = self._items.sample(most, self._rng)[0]
        kind = "full" if sample.data.n_features <= _FULL_FEATURES else "diag"
        model = GaussianMixture(self._ks.tolist(), covariance_type=kind, tol=1e-4, random_state=self._rng)
        found = dict(zip(model.fit(sample.data).ks_.tolist(), model.bics_.tolist(), strict=True))
        self.bic, self.rows["bic"] = np.array([found.get(k, math.nan) for k in self._ks.tolist()]), sample.n

    @property
    def on_a_line(self) -> bool:
        """Whether there is one feature. Halving any such cloud gives a silhouette of about 0.6."""
        return getattr(self._items.data, "n_features", 0) == 1

    @property
    def lumpy_as_noise(self) -> bool:
        """Whether the gap and the silhouette find little in a table of categories.

        Any categories make lumps, and so bends, even if they have nothing to do with each other.
        """
        if not isinstance(self._items.data, pd.DataFrame) or (self.silhouette >= REASONABLE).any():
            return False
        return self.preferred()[0].get("gap") == 1

    @property
    def finds_clusters(self) -> bool:
        """Whether the gap does. Where it cannot tell, nothing speaks against them."""
        if self.gap is None or self.gap_error is None:
            return True
        if preferred_by_gap(self._ks, self.gap, self.gap_error) == 1:
            return False
        unclustered = max(self.gap[0], 0) if self._ks[0] == 1 else 0
        return bool((self.gap - 3 * self.gap_error > unclustered).any())

    def preferred(self) -> tuple[dict[str, int], bool]:
        """And whether the elbow is sharp."""
        elbow, sharp = bend(self._ks, self.sse, self._items.n, self.silhouette <= NONE)
        found = {"elbow": elbow}
        if not np.isnan(self.silhouette).all():
            found["silhouette"] = int(self._ks[np.nanargmax(self.silhouette)])
        if self.gap is not None and self.gap_error is not None:
            found["gap"] = preferred_by_gap(self._ks, self.gap, self.gap_error)
        if self.bic is not None and not np.isnan(self.bic).all():
            found["bic"] = int(self._ks[np.nanargmin(self.bic)])
        return found, sharp

    def _fits(self, items: Items, estimator: Any) -> Iterator[tuple[Any, np.ndarray]]:
        """A model and its labels for each K. A tree is grown once."""
        if isinstance(estimator, TreeClusterer):
            model = items.fit(copy_of(estimator, self._rng, 1))[0]
            yield from ((model, cut(model.linkage_matrix_, n_clusters=k)) for k in self._ks.tolist())
        else:
            yield from (items.fit(copy_of(estimator, self._rng, k)) for k in self._ks.tolist())


def _within(items: Items, labels: np.ndarray) -> float:
    return sse(items.data, labels)


def bend(ks: np.ndarray, sse: np.ndarray, n_rows: int, doubtful: np.ndarray) -> tuple[int, bool]:
    """The K at which log SSE turns most sharply, and True; or else that furthest below the SSE's chord.

    Without clusters the SSE falls as a power of K, so slopes are taken against log K, where that is a line.
    `doubtful` marks the Ks at which one steep step is not enough.
    """
    exact = sse <= 1e-24 * sse[0]
    # With nearly a cluster for each row, the SSE of any data is 0.
    if exact.any() and ks[exact][0] <= n_rows / 2:
        return int(ks[exact][0]), True
    if np.count_nonzero(~exact) < 3:
        return int(ks[0]), False
    ks, sse, doubtful = ks[~exact], sse[~exact], doubtful[~exact]
    slopes = -np.diff(np.log(sse)) / np.diff(np.log(ks))
    before = slopes[:-1]
    # One flat step is no bend: the SSE must go on falling slowly.
    after = np.array([slopes[i : i + 3].mean() for i in range(1, len(slopes))])
    turns = before - slopes[1:]
    # Medoids do not minimise this curve, so it can be jagged. In doubt, the last three steps must be steep.
    lately = np.array([slopes[max(i - 3, 0) : i].mean() for i in range(1, len(slopes))])
    steepness = np.where(doubtful[1:-1], np.minimum(before, lately), before)
    sharp = (steepness >= _SHARP * np.maximum(after, slopes[1:])) & (turns > 0)
    if sharp.any():
        return int(ks[1 + np.where(sharp, turns, 0).argmax()]), True
    chord = np.interp(ks, ks[[0, -1]], sse[[0, -1]])
    return int(ks[1 + (chord - sse)[1:-1].argmax()]), False
