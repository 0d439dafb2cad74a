"""The last pass over an input: its labels for the writer, and what the summary and the pictures need."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from functools import reduce
from typing import Any

import numpy as np

from gpuclust.backend.dispatch import get_backend
from gpuclust.data.spreads import Spreads
from gpuclust.io import dataset
from gpuclust.io.dataset import LEFT_OUT, Dataset, present
from gpuclust.plots.images import display_bands, stride
from gpuclust.plots.points import MOST_POINTS, thinned
from gpuclust.progress import task

#: `labeller(rows, kept, start)` labels the whole rows of the block that begins at row `start`.
Labeller = Callable[[Any, np.ndarray, int], Any]


class Census:
    """What is in each cluster. It fills as `labels` runs."""

    def __init__(
        self, dataset: Dataset, k: int, steps: Sequence[tuple[str, Any]], backend: str, preview: bool
    ) -> None:
        self.dataset, self.k, self._steps = dataset, k, steps
        self._backend, self._preview = get_backend(backend), preview
        self.sizes, self.n_outliers, self.n_left_out = np.zeros(k, np.int64), 0, 0
        #: In the input's own units, and in those in which the rows were clustered.
        self.spreads = self.scaled = Spreads.none(k, len(dataset.chosen))
        #: For categories: each cluster's commonest value of each feature.
        self.modes: list[list[str]] = []
        #: Some of the rows, or of an image every so many pixels, and their labels.
        self.shown_rows: list[Any] = []
        self.shown_labels: list[np.ndarray] = []
        self.watch(np.empty(0, np.int64))

    def watch(self, rows: np.ndarray) -> None:
        """Keep the values of the rows with these numbers, which are the clusters' centres."""
        self.center_rows, self.center_values = rows, np.zeros((len(rows), len(self.dataset.chosen)))

    def transform(self, rows: Any) -> Any:
        """Rows as the model sees them."""
        return reduce(lambda rows, step: step[1].transform(rows), self._steps, rows)

    def labels(self, labeller: Labeller) -> Iterator[np.ndarray]:
        """The labels of each block of the dataset."""
        start, rng = 0, np.random.default_rng(0)
        with task("Labelling", self.dataset.n_rows) as advance:
            for block in self.dataset.blocks():
                rows, kept = present(block)
                labels = np.full(len(kept), LEFT_OUT, np.int32)
                if len(rows):
                    labels[kept] = found = np.asarray(labeller(rows, kept, start), np.int32)
                    self._count(rows, found)
                self.n_left_out += len(kept) - len(rows)
                if not self.dataset.categorical:
                    here = (start <= self.center_rows) & (self.center_rows < start + len(kept))
                    self.center_values[here] = np.ma.getdata(block)[self.center_rows[here] - start]
                if self._preview and len(self.dataset.shape) == 2:
                    self._keep_pixels(np.ma.getdata(block), labels, start)
                elif self._preview and len(rows):
                    drawn = thinned(found, -(-MOST_POINTS * len(kept) // self.dataset.n_rows), rng)
                    self.shown_rows.append(rows.take(drawn, axis=0))
                    self.shown_labels.append(found[drawn])
                start += len(kept)
                del block, rows  # Or they would stay while the next block is read.
                yield labels
                advance(len(kept))

    def _count(self, rows: Any, labels: np.ndarray) -> None:
        counts = np.bincount(labels + 1, minlength=self.k + 1)
        self.sizes, self.n_outliers = self.sizes + counts[1:], self.n_outliers + int(counts[0])
        if self.dataset.categorical:  # Categories come in one block.
            groups = dict(list(rows.groupby(labels)))
            self.modes = [
                [_commonest(cells) for _, cells in groups.get(n, rows[:0]).items()] for n in range(self.k)
            ]
            return
        step = max(1, dataset.BLOCK_BYTES // (8 * rows.shape[1]))  # Scaled rows are float64.
        for piece in (slice(start, start + step) for start in range(0, len(rows), step)):
            self.spreads += self._measure(rows[piece], labels[piece])
            self.scaled = (
                self.scaled + self._measure(self.transform(rows[piece]), labels[piece])
                if self._steps
                else self.spreads
            )

    def _measure(self, rows: np.ndarray, labels: np.ndarray) -> Spreads:
        backend = self._backend
        with_outliers = Spreads.of(backend, backend.asarray(rows), backend.asarray(labels + 1), self.k + 1)
        return Spreads(*(part[1:] for part in astuple(with_outliers)))

    def _keep_pixels(self, pixels: np.ndarray, labels: np.ndarray, start: int) -> None:
        width, step = self.dataset.shape[1], stride(self.dataset.shape)
        grid = np.s_[-(start // width) % step :: step, ::step]
        self.shown_rows.append(pixels.reshape(-1, width, pixels.shape[1])[grid][..., self.shown_bands].copy())
        self.shown_labels.append(labels.reshape(-1, width)[grid].copy())

    @property
    def shown_bands(self) -> list[int]:
        """The features that a picture of the scene takes for red, green and blue, or for grey."""
        roles = self.dataset.roles
        colored = [roles.index(color) for color in ("red", "green", "blue") if color in roles]
        return colored if len(colored) == 3 else display_bands(len(self.dataset.chosen))


def _commonest(cells: Any) -> str:
    counts = Counter(cell for cell in cells if cell != "")
    return counts.most_common(1)[0][0] if counts else ""
