"""What rasters and arrays share: numbers that are read in strips of whole lines, with some values missing."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.io import dataset
from gpuclust.io.dataset import UNUSED, Dataset
from gpuclust.io.reading import listing


class Strip(NamedTuple):
    #: (rows, features).
    rows: np.ndarray
    #: (features, rows): where a value is missing. None if none can be.
    lacking: np.ndarray | None


class StripDataset(Dataset):
    """A row, or pixel, that lacks a value in any chosen feature is left out."""

    #: Whether to go on even if gaps in some features cost most of the rows.
    _complete_rows = False

    @property
    def noun(self) -> str:
        return "band" if len(self.shape) == 2 else "column"

    @property
    def line_length(self) -> int:
        return self.n_rows // self.shape[0]

    @abstractmethod
    def _strip(self, features: Sequence[int], top: int, bottom: int) -> Strip:
        """The lines from `top` up to `bottom`."""

    def _lines_per_strip(self) -> int:
        return max(1, dataset.BLOCK_BYTES // (self.line_length * len(self.chosen) * self.dtype.itemsize))

    def _spans(self) -> list[tuple[int, int]]:
        height, step = self.shape[0], self._lines_per_strip()
        return [(top, min(top + step, height)) for top in range(0, height, step)]

    def parts(self) -> list[Callable[[], np.ndarray]]:
        return [partial(self._part, *span) for span in self._spans()]

    def _part(self, top: int, bottom: int) -> np.ndarray:
        return self._block(self._strip(self.chosen, top, bottom), top)

    def _block(self, strip: Strip, top: int) -> np.ndarray:
        missing = None if strip.lacking is None else np.logical_or.reduce(strip.lacking)
        return self._masked(strip.rows, top * self.line_length, missing)

    def blocks(self) -> Iterator[np.ndarray]:
        """After the last, it refuses if gaps in some of the features have cost most of the rows."""
        lacking = np.zeros(len(self.chosen), np.int64)
        n_empty = n_left_out = 0
        for top, bottom in self._spans():
            strip = self._strip(self.chosen, top, bottom)
            if strip.lacking is not None and strip.lacking.any():
                lacking += [np.count_nonzero(feature) for feature in strip.lacking]
                n_empty += int(np.count_nonzero(strip.lacking.all(axis=0)))
                n_left_out += int(np.count_nonzero(strip.lacking.any(axis=0)))
            yield self._block(strip, top)
            del strip  # Or it would stay while the next is read.
        # What lacks every feature, such as the collar of a scene, was never data.
        self._check_loss(self.n_rows - n_empty, n_left_out - n_empty, lacking - n_empty)

    def _check_loss(self, n_rows: int, n_lost: int, lacking: np.ndarray) -> None:
        if not n_lost or n_lost <= n_rows / 2 or (self._complete_rows and n_lost < n_rows):
            return
        worst = np.flatnonzero(lacking >= lacking.max() / 2)
        blamed = listing([f"{self.features[index]} ({lacking[index]:,})" for index in worst])
        unit = "pixels" if len(self.shape) == 2 else "rows"
        go_on = ", or pass --complete-rows to cluster the rest" * (n_lost < n_rows)
        raise ValueError(
            f"{n_lost:,} of the {n_rows:,} {unit} of {self.name} that hold data lack a value in {blamed}. "
            f"Leave such a {self.noun} out with --exclude{go_on}."
        )

    def _leave_out_empty(self) -> None:
        """Take the features that have no value at all from the chosen, unless that is all of them."""
        empty, middle = self.chosen, self.shape[0] // 2
        for top, bottom in [(middle, middle + 1), *self._spans()]:  # One line settles it for most files.
            lacking = self._strip(empty, top, bottom).lacking
            empty = [] if lacking is None else np.compress(lacking.all(axis=1), empty).tolist()
            if not empty:
                return
        if empty != self.chosen:
            self._leave_out(empty, "no valid value")

    def _leave_out(self, features: Sequence[int], reason: str) -> None:
        if features:
            self.chosen = [index for index in self.chosen if index not in features]
            self.notes.append(f"{UNUSED} ({reason}): {listing([self.columns[n] for n in features], 20)}.")
