"""The last pass over an input: its labels for the writer, and what the summary and the pictures need."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.cli.loading import restored
from gpuclust.cli.options import Output
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.data.source import ArraySource, Block
from gpuclust.io.areas import AreaCount
from gpuclust.io.dataset import LEFT_OUT, Dataset, as_series, present
from gpuclust.io.ranges import EvenSample
from gpuclust.io.tables.table import Table
from gpuclust.measures.effort import require_search_time
from gpuclust.measures.labels import has_fence
from gpuclust.outliers.base import Detector
from gpuclust.outliers.neighborhoods import NeighborDetector
from gpuclust.plots.images import display_bands, stride
from gpuclust.plots.points import MOST_POINTS, thinned
from gpuclust.progress import task
from gpuclust.space import Space
from gpuclust.space.reading import read_space
from gpuclust.stats.means import given
from gpuclust.stats.moments import Moments
from gpuclust.stats.scaling import Scaling

#: `labeller(rows, kept, start)` labels the whole rows of the block that begins at row `start`.
Labeller = Callable[[Any, np.ndarray, int], Any]

_PIECE_VALUES = 1 << 22  # Scaled rows are float64, so a block is scaled in pieces.
#: The rows of a table whose labels are kept, for cross-tables.
_MOST_KEPT = 100_000
#: Separability factors a matrix for each pair of classes. Past this many operations it is left out.
_MOST_WORK = 3e10


def has_separability(k: int, d: int) -> bool:
    return k > 1 and k * k * (d**3 + 300_000) <= _MOST_WORK


def measured(
    backend: Backend, rows: np.ndarray, labels: np.ndarray, k: int, diagonal: bool = True
) -> Moments:
    """The moments of k clusters, without the rows labelled -1."""
    source = ArraySource(Block(backend, backend.asarray(rows)))
    return Moments.of(source, given(labels + 1), k + 1, diagonal=diagonal)[1:]


def as_fitted(values: Any, dataset: Dataset) -> Labeller:
    """The `Labeller` that reads off the labels, or the scores, of a model that was fitted to all rows."""
    if dataset.categorical or dataset.uneven:  # It was given the whole rows alone.
        left = iter(values.tolist())
        return lambda rows, kept, start: list(islice(left, len(rows)))
    return lambda rows, kept, start: values[start : start + len(kept)][
        slice(None) if len(rows) == len(kept) else kept
    ]


def require_labelling_time(model: Any, n_rows: int, fitted_rows: Any = None) -> None:
    """Refuse rows that would take too long to label. `predict` sees them a block at a time, and cannot tell.

    Before a fit that will keep all its rows as centres, `fitted_rows` are those.
    """
    if not isinstance(model, ExemplarClusterer | NeighborDetector) or model.metric == "precomputed":
        return
    if fitted_rows is None:
        if not len(model.prepared_centers_):  # Every row was noise.
            return
        backend = get_backend(for_job(model.backend))
        centers = Space(backend, backend.asarray(model.prepared_centers_), Metric(**model.metric_))
    else:
        centers = read_space(fitted_rows, model.metric, model.metric_params, model.backend)
    what = f"Labelling {n_rows:,} rows by the nearest of {centers.n:,}"
    advice = "Fit on a smaller --sample, or use a method that has a few centres, such as clara or kmeans."
    require_search_time(centers, what, advice, n_rows)


class Census:
    """What is in each of a fitted model's clusters. It fills as `labels` runs.

    `steps` are the transformers that come before the model. It keeps what the outputs need.
    """

    def __init__(
        self, dataset: Dataset, model: Any, steps: Sequence[tuple[str, Any]], backend: str, out: Output
    ) -> None:
        self.dataset, self.model = dataset, model
        self.k = 1 if isinstance(model, Detector) else model.n_clusters_
        #: What found the clusters. Saved signatures come without that, and stand for it.
        self.clusterer = getattr(model, "clusterer_", getattr(model, "signatures_", model))
        self._steps, self._backend, self._preview = steps, get_backend(for_job(backend)), out.draws
        #: Whether the features are measurements, which have means.
        precomputed = getattr(self.clusterer, "metric", None) == "precomputed"
        self.measured = not (dataset.categorical or dataset.uneven or precomputed)
        self.sizes, self.n_outliers, self.n_left_out = np.zeros(self.k, np.int64), 0, 0
        #: Rows beyond the model's fence. They count in `sizes`, but not in the spreads.
        self.n_wild = 0
        #: In the input's own units, and in those in which the rows were clustered.
        self.spreads = Moments.none(self.k, len(dataset.chosen))
        d = len(self.clustered_features)
        self.scaled = Moments.none(self.k, d, diagonal=not (out.report and has_separability(self.k, d)))
        self.areas = AreaCount(getattr(dataset, "grid", None), self.k)
        #: Whether rows are latitudes and longitudes; and then the sines and cosines of the longitudes.
        self.on_sphere = getattr(self.clusterer, "metric", None) == "haversine"
        self._turns = Moments.none(self.k, 2)
        #: For categories: each cluster's commonest value of each feature, or the mean of a number.
        self.modes: list[list[Any]] = []
        #: And their whole rows, with the labels.
        self.frame: tuple[Any, np.ndarray] | None = None
        #: Of a table that is not too long, the labels of each block.
        self.kept_labels: list[np.ndarray] = []
        #: Set this to have rows with gaps labelled from their other values; and how many were.
        self.labels_incomplete, self.n_incomplete = False, 0
        #: Some of the rows, or of an image every so many pixels, and their labels.
        self.shown_rows: list[Any] = []
        self.shown_labels: list[np.ndarray] = []
        self.shown_numbers: list[np.ndarray] = []
        self.row_names: Sequence[str] | None = None
        #: Set this to have it filled with rows from all over the data.
        self.sample: EvenSample | None = None
        #: Set this to what `held_blocks` gives, and the dataset is not read again.
        self.held: Any = None
        self.leaf_names: list[str] | None = None
        self.watch(np.empty(0, np.int64), [])

    def watch(self, rows: np.ndarray, names: Sequence[str]) -> None:
        """Keep the values of the rows with these numbers, which are the clusters' centres."""
        self.center_rows, self.center_names = rows, [names[row] for row in rows.tolist()]
        self.center_values = np.empty((len(rows), len(self.dataset.chosen)), object)

    @property
    def clustered_features(self) -> list[str]:
        """The names of the features as the model sees them."""
        counts = [step.n_components for _, step in self._steps if hasattr(step, "n_components")]
        return [f"PC{number + 1}" for number in range(counts[0])] if counts else self.dataset.features

    @property
    def orders(self) -> dict[str, list[str]]:
        """The levels of each feature that the model takes for ordinal."""
        metric = getattr(self.clusterer, "metric_", {})
        kinds, levels = (
            getattr(self.clusterer, f"{name}_", None) or metric.get(name) or []
            for name in ("kinds", "levels")
        )
        return {
            name: own
            for name, kind, own in zip(self.dataset.features, kinds, levels, strict=False)
            if kind == "ordinal"
        }

    def restore(self, centers: Any) -> np.ndarray:
        """Centres in the input's own features."""
        reduced = self.clustered_features != self.dataset.features
        return restored(self._steps, np.asarray(centers)) if reduced else np.asarray(centers)

    @property
    def means(self) -> np.ndarray:
        """Of each cluster. That of longitudes is taken around the circle, so 179° and -179° give 180°."""
        if not self.on_sphere:
            return self.spreads.means
        return np.column_stack([self.spreads.means[:, 0], np.degrees(np.arctan2(*self._turns.means.T))])

    @property
    def shown_bands(self) -> list[int]:
        """The features that a picture of the scene takes for red, green and blue, or for grey."""
        roles = self.dataset.roles
        colored = [roles.index(color) for color in ("red", "green", "blue") if color in roles]
        return colored if len(colored) == 3 else display_bands(len(self.dataset.chosen))

    def transform(self, rows: Any) -> Any:
        """Rows as the model sees them."""
        return reduce(lambda rows, step: step[1].transform(rows), self._steps, rows)

    def predicted(self, rows: Any, kept: np.ndarray, start: int) -> np.ndarray:
        """The `Labeller` that asks the model. A detector answers with scores."""
        ask = self.model.outlier_scores if isinstance(self.model, Detector) else self.model.predict
        if self.dataset.categorical:
            if hasattr(self.model, "feature_names_in_"):
                return ask(rows)
            mixed = isinstance(self.dataset, Table) and self.dataset.reading.cells == "mixed"
            return ask(rows.set_axis(range(rows.shape[1]), axis=1) if mixed else rows.to_numpy(str))
        if self.dataset.uneven:
            return ask(as_series(rows))
        return np.concatenate([ask(self.transform(rows[piece])) for piece in _pieces(rows)])

    def labels(self, labeller: Labeller) -> Iterator[np.ndarray]:
        """The labels of each block of the dataset."""
        start = 0
        with task("Labelling", self.dataset.n_rows) as advance:
            for block in self.held or self.dataset.blocks():
                rows, kept = block if self.held else present(block)
                labels = self._label(
                    rows, np.ones(len(rows), bool) if kept is None else kept, labeller, start
                )
                if self.labels_incomplete and len(rows) < len(labels):
                    self._label_incomplete(np.ma.getdata(block), labels)
                if len(self.dataset.shape) == 1 and self.dataset.n_rows <= _MOST_KEPT:
                    self.kept_labels.append(labels)
                del block, rows  # Or they would stay while the next are read.
                yield labels
                start += len(labels)
                advance(len(labels))

    def _label(self, rows: Any, kept: np.ndarray, labeller: Labeller, start: int) -> np.ndarray:
        labels = np.full(len(kept), LEFT_OUT, np.int32)
        self.n_left_out += len(kept) - len(rows)
        if len(rows):
            found = np.asarray(labeller(rows, kept, start), np.int32)
            labels[slice(None) if len(rows) == len(kept) else kept] = found
            self._count(rows, found)
            self.areas.add(labels, start)
            if self.sample is not None:
                self.sample.add(np.asarray(rows))
        if (here := (start <= self.center_rows) & (self.center_rows < start + len(kept))).any():
            values = np.asarray(rows)[np.cumsum(kept)[self.center_rows[here] - start] - 1]
            self.center_values[here] = (
                _plain(values) if self.dataset.categorical else values.astype(np.float64)
            )
        if self._preview and len(self.dataset.shape) == 2:
            self._keep_pixels(rows, kept, labels, start)
        elif self._preview and len(rows):
            most = min(MOST_POINTS, 4 * _PIECE_VALUES // rows.shape[1])
            drawn = thinned(found, -(-most * len(kept) // self.dataset.n_rows), np.random.default_rng(start))
            shown = rows.take(drawn, axis=0)
            self.shown_rows.append(_stretched(shown) if self.dataset.uneven else shown)
            self.shown_labels.append(found[drawn])
            self.shown_numbers.append(start + np.flatnonzero(kept)[drawn])
        return labels

    def _label_incomplete(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """In place. Such rows count in the sizes, but in no mean."""
        places = np.flatnonzero((labels == LEFT_OUT) & ~np.isnan(rows).all(axis=1))
        if len(places):
            gaps = np.isnan(rows[places])
            scaled = np.where(gaps, np.nan, self.transform(np.where(gaps, 0, rows[places])))
            labels[places] = self.model.predict(scaled, allow_missing=True)
            self.sizes = self.sizes + np.bincount(labels[places], minlength=self.k)
            self.n_left_out -= len(places)
            self.n_incomplete += len(places)

    def _count(self, rows: Any, labels: np.ndarray) -> None:
        counts = np.bincount(labels + 1, minlength=self.k + 1)
        self.sizes, self.n_outliers = self.sizes + counts[1:], self.n_outliers + int(counts[0])
        if self.dataset.categorical:  # Categories come in one block.
            self.frame = rows, labels
            groups = np.split(np.argsort(labels, kind="stable"), counts.cumsum()[:-1])
            self.modes = [[_typical(cells) for _, cells in rows.iloc[group].items()] for group in groups[1:]]
        for piece in _pieces(rows) if self.measured else ():
            scaled, members = self.transform(rows[piece]), labels[piece]
            if has_fence(self.clusterer):
                wild = self.clusterer.predict(scaled, reject_wild=True) < 0
                self.n_wild += int(np.count_nonzero(wild))
                members = np.where(wild, -1, members)
            measure = partial(measured, self._backend, labels=members, k=self.k)
            self.scaled += measure(scaled, diagonal=self.scaled.scatter.ndim == 2)
            self.spreads = self.spreads + measure(rows[piece]) if self._steps else self.scaled
            if self.on_sphere:
                longitudes = np.radians(rows[piece][:, 1], dtype=np.float64)
                self._turns += measure(np.column_stack([np.sin(longitudes), np.cos(longitudes)]))

    def _keep_pixels(self, rows: np.ndarray, kept: np.ndarray, labels: np.ndarray, start: int) -> None:
        width, step = self.dataset.shape[1], stride(self.dataset.shape)
        grid = np.s_[-(start // width) % step :: step, ::step]
        shown = kept.reshape(-1, width)[grid]
        pixels = np.zeros((*shown.shape, len(self.shown_bands)), rows.dtype)
        pixels[shown] = rows[np.cumsum(kept).reshape(-1, width)[grid][shown] - 1][:, self.shown_bands]
        self.shown_rows.append(pixels)
        self.shown_labels.append(labels.reshape(-1, width)[grid].copy())


def _pieces(rows: np.ndarray) -> Iterator[slice]:
    step = max(1, _PIECE_VALUES // rows.shape[1])
    return (slice(start, start + step) for start in range(0, len(rows), step))


def _stretched(rows: np.ndarray) -> np.ndarray:
    """Padded series, each resampled to the full width, so that they can be drawn as points."""
    steps = np.linspace(0, 1, rows.shape[1])
    return np.array([np.interp(steps, np.linspace(0, 1, len(each)), each) for each in as_series(rows)])


def _typical(cells: pd.Series) -> Any:
    if cells.dtype.kind in "fMm":
        return _plain(np.array([cells.mean()], object))[0]
    counts = Counter(cells.dropna().tolist())
    del counts[""]
    return counts.most_common(1)[0][0] if counts else ""


def _plain(cells: np.ndarray) -> np.ndarray:
    """Floats, text and None, as JSON has them."""

    def plain(cell: Any) -> Any:
        return None if pd.isna(cell) else float(cell) if isinstance(cell, float) else str(cell)

    return np.frompyfunc(plain, 1, 1)(cells)


def check_incomplete(dataset: Dataset, model: Any, steps: Sequence[tuple[str, Any]]) -> None:
    """Refuse --label-incomplete where it cannot be done."""
    if not isinstance(dataset, Table):
        raise ValueError(f"--label-incomplete is for tables, and {dataset.name} is none.")
    if not hasattr(model, "_restricted") or not all(isinstance(step, Scaling) for _, step in steps):
        raise ValueError(
            "--label-incomplete needs the centres of kmeans, isodata or mixture, with no --classify or --pca."
        )
