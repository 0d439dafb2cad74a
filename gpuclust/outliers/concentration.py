"""The search for the h rows of least covariance determinant, on a sample and on the host.

A *C-step* takes the h rows that are nearest under the last subset's mean and covariance. It never raises the
determinant (Rousseeuw and Van Driessen, 1999). Many starts take their steps together. Rows come standardised.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

#: Random starts: as many as take about this many operations a step, within these limits.
_WORK, _FEWEST_STARTS, _MOST_STARTS = 3e7, 30, 1000
#: After two steps this share of the starts goes on to the end, as the order seldom changes much after that.
_SURVIVORS = 0.05
#: The values of all starts' whitened rows that are held at once.
_PIECE = 1 << 21
MOST_STEPS = 100


class Shapes(NamedTuple):
    """Some means and covariances. A variance under the floor counts as that, so a flat subset has a shape."""

    means: np.ndarray
    #: (s, d), rising; and the (s, d, d) directions that they belong to, as columns.
    variances: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, covariances: np.ndarray, floor: float) -> "Shapes":
        variances, axes = np.linalg.eigh(covariances)
        # Beside a wild row's variance, the others are lost in rounding. They must not pass for flat.
        return cls(means, np.maximum(variances, np.maximum(floor, 1e-14 * variances[:, -1:])), axes)

    @property
    def log_determinants(self) -> np.ndarray:
        return np.log(self.variances).sum(axis=1)

    @property
    def whiteners(self) -> np.ndarray:
        return self.axes / np.sqrt(self.variances)[:, None, :]

    def some(self, which: np.ndarray | slice) -> "Shapes":
        return Shapes(*(each[which] for each in self))


def best_shapes(rows: np.ndarray, h: int, floor: float, count: int, rng: np.random.Generator) -> Shapes:
    """The shapes of up to `count` different subsets at which C-steps end, the least determinant first."""
    n, d = rows.shape
    n_starts = int(np.clip(_WORK / (n * d * d), _FEWEST_STARTS, _MOST_STARTS))
    drawn = rng.random((n_starts, n)).argpartition(d, axis=1)[:, : d + 1]
    shapes = _shapes_of(rows[drawn], floor)
    for _ in range(2):
        shapes = _step(rows, shapes, h, floor)
    n_survivors = max(int(_SURVIVORS * n_starts), count)
    survivors = shapes.some(np.argsort(shapes.log_determinants)[:n_survivors])
    shapes = Shapes(*map(np.concatenate, zip(survivors, _deterministic_starts(rows, floor), strict=True)))
    for _ in range(MOST_STEPS):
        before, shapes = shapes, _step(rows, shapes, h, floor)
        if np.array_equal(before.means, shapes.means):
            break
        shapes = shapes.some(np.unique(shapes.log_determinants, return_index=True)[1])
    return shapes.some(slice(count))


def _step(rows: np.ndarray, shapes: Shapes, h: int, floor: float) -> Shapes:
    parts, size = [], max(_PIECE // rows.size, 1)
    for start in range(0, len(shapes.means), size):
        some = shapes.some(slice(start, start + size))
        white = (rows - some.means[:, None]) @ some.whiteners
        nearest = np.einsum("snd,snd->sn", white, white).argpartition(h - 1, axis=1)[:, :h]
        parts.append(_shapes_of(rows[np.sort(nearest, axis=1)], floor))
    return Shapes(*map(np.concatenate, zip(*parts, strict=True)))


def _shapes_of(subsets: np.ndarray, floor: float) -> Shapes:
    means = subsets.mean(axis=1)
    gaps = subsets - means[:, None]
    return Shapes.of(means, gaps.transpose(0, 2, 1) @ gaps / (subsets.shape[1] - 1), floor)


def _deterministic_starts(rows: np.ndarray, floor: float) -> Shapes:
    """Five of DetMCD's (Hubert, Rousseeuw and Verdonck, 2012): robust axes, and robust spreads on them."""
    n = len(rows)
    ranks = rankdata(rows, axis=0)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    tamed = (
        np.tanh(rows),
        ranks,
        ndtri((ranks - 1 / 3) / (n + 1 / 3)),
        rows / np.where(lengths > 0, lengths, 1),
        rows[np.argsort(lengths[:, 0], kind="stable")[: n // 2 + 1]],
    )
    axes = np.concatenate([_shapes_of(each[None], floor).axes for each in tamed])
    along = rows @ axes
    middles = np.median(along, axis=1, keepdims=True)
    spreads = np.median(np.abs(along - middles), axis=1)
    return Shapes((middles @ axes.transpose(0, 2, 1))[:, 0], np.maximum(spreads**2, floor), axes)
