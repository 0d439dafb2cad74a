"""Where the bulk of each feature's values lies, and whether other data is plainly of another kind.

Other units, or another way to store them, multiply or shift all values of a feature. Wild values move only
its ends, and another scene or sample moves some features a little. So the ends are cut off, and it takes a
large factor in one feature, or a smaller one in most.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.io.reading import listing

#: At each end this share of the values is not counted, or in a small table up to this many.
_WILD_SHARE, _WILD_COUNT = 0.05, 5
#: Fewer rows than this could all be wild in one feature.
_FEW_ROWS = 8
#: A feature that is 0 more often than this has too few other values to tell their size.
_MOST_ZEROS = 0.85

#: The factor that counts when most features show it. The least common change of units is 10.
_TOGETHER = 8
#: The factor that counts in every feature when few rows, or only a model's centres, are known.
_ROUGH = 20
#: The factor that counts in one column of a table.
_ALONE = 30
#: And in one band: water is up to a hundred times darker than land in the infrared, and 8 bits are 255.
_BAND_ALONE = 200
#: A shift counts from this many widths of the wider range, if it also changes the median's sign or this much
#: of its size. Kelvin for Celsius does; a later year does not.
_SHIFT_WIDTHS, _SHIFT_FACTOR = 5, 3
#: New rows are those of a rare cluster if its mean is within this share of their median.
_NEAR_MEAN = 0.25


class EvenSample:
    """Every so-manyth of the rows that are added, however they come in blocks."""

    #: When it is full the step grows by a prime that is no common period of rows, such as 2, 7 or 12.
    _GROWTH = 11

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._step = 1
        self._seen = 0

    def add(self, rows: np.ndarray) -> None:
        most = 50_000 if rows.shape[1] <= 100 else 5_000  # Its eleventh still places a 5% end well.
        while (self._seen + len(rows)) / self._step > most:
            self._step *= self._GROWTH
            self._blocks = [self.rows[:: self._GROWTH].copy()] if self._blocks else []
        self._blocks.append(rows[-self._seen % self._step :: self._step].copy())
        self._seen += len(rows)

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate(self._blocks) if self._blocks else np.empty((0, 0))


class Ranges(NamedTuple):
    """Each array is (3, features): the low end, the median and the high end, without the wild values."""

    values: np.ndarray
    #: Of the absolute values other than 0, which is the same in all units; NaN where there are too few.
    sizes: np.ndarray
    #: How many rows they were taken from.
    n_rows: int
    #: (m, features): the means of the clusters that are real, but lie in the ends that were cut off.
    rare: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Ranges":
        values = np.where(np.isfinite(rows), rows, np.nan).astype(np.float64)
        n_values, n_sizes = ((np.abs(values) >= 0).sum(axis=0), (np.abs(values) > 0).sum(axis=0))
        sizes = _bulk(np.where(values == 0, np.nan, np.abs(values)), n_sizes)
        sizes[:, n_sizes <= (1 - _MOST_ZEROS) * n_values] = np.nan
        return cls(_bulk(values, n_values), sizes, len(rows), np.empty((0, rows.shape[1])))

    def with_clusters(self, means: np.ndarray, counts: np.ndarray) -> "Ranges":
        """A cluster of a few rows is taken for wild values."""
        outside = ((means < self.values[0]) | (means > self.values[2])).any(axis=1)
        return self._replace(rare=means[outside & (counts >= _FEW_ROWS)])


def _bulk(values: np.ndarray, n: np.ndarray) -> np.ndarray:
    """`n` counts the values of each column that are not NaN. Those are sorted last."""
    wild = np.maximum((_WILD_SHARE * n).astype(np.intp), np.minimum(_WILD_COUNT, (n + 1) // 4))
    return np.take_along_axis(np.sort(values, axis=0), np.stack([wild, (n - 1) // 2, n - 1 - wild]), axis=0)


def finding(fitted: Ranges, new: Ranges, found: np.ndarray, features: Sequence[str]) -> str:
    """What `strangers` has found, in words."""
    first, *others = (features[index] for index in found)
    here, there = ("{0:.4g} to {2:.4g}".format(*each.values[:, found[0]]) for each in (new, fitted))
    also = f"; so too for {listing(others, 4)}" * bool(others)
    return f"most of {first} is from {here}, and was from {there}{also}"


def strangers(fitted: Ranges, new: Ranges, bands: bool, rough: bool = False) -> np.ndarray:
    """The features that show `new` to be plainly of another kind than `fitted`; most often there are none.

    `bands` says that they are the bands of an image. `rough` says that `fitted` is of a model's centres.
    """
    found = _off_features(fitted, new, bands, rough)
    medians = new.values[1, found]
    like_rare = np.abs(fitted.rare[:, found] - medians) < _NEAR_MEAN * np.abs(medians)
    return found[:0] if like_rare.all(axis=1).any() else found


def _off_features(fitted: Ranges, new: Ranges, bands: bool, rough: bool) -> np.ndarray:
    with np.errstate(all="ignore"):  # A NaN compares as false, and so is no evidence.
        factors = _factors(fitted.sizes, new.sizes)
        shifted = _shifted(fitted.values, new.values)
    judged = ~np.isnan(fitted.sizes[1] + new.sizes[1])
    if rough or min(fitted.n_rows, new.n_rows) < _FEW_ROWS:
        off = factors >= _ROUGH
        enough = judged.sum() * min(fitted.n_rows, new.n_rows) > 1  # One value may always be a wild one.
        return np.flatnonzero(off & enough & off[judged].all())
    off = (factors >= _TOGETHER) | shifted
    most = off[judged].all() if bands else off.sum() > judged.sum() / 2
    if most and off.sum() > 1:
        return np.flatnonzero(off)
    if not bands or judged.sum() == 1:
        return np.flatnonzero((factors >= _ALONE) | shifted)
    # Land is brighter than water, but not far brighter than every band of it.
    outshines = new.sizes[1] >= _TOGETHER * np.nanmax(fitted.sizes[2], initial=0)
    return np.flatnonzero((factors >= _BAND_ALONE) | ((factors >= _ALONE) & outshines))


def _factors(fitted: np.ndarray, new: np.ndarray) -> np.ndarray:
    """By how much both the median and the high end of the sizes have grown, or shrunk."""
    grown = (new[1:] / fitted[1:]).min(axis=0)
    shrunk = (fitted[1:] / new[1:]).min(axis=0)
    # Rows that are like the least of the fitted ones are a part of that data, however small.
    return np.maximum(grown, np.where(new[1] < fitted[0], shrunk, 0))


def _shifted(fitted: np.ndarray, new: np.ndarray) -> np.ndarray:
    gap = np.maximum(new[0] - fitted[2], fitted[0] - new[2])
    width = np.maximum(new[2] - new[0], fitted[2] - fitted[0])
    ratio = new[1] / fitted[1]
    return (
        (width > 0)
        & (gap >= _SHIFT_WIDTHS * width)
        & ((ratio >= _SHIFT_FACTOR) | (ratio <= 1 / _SHIFT_FACTOR))
    )
