"""The haversine metric: great-circle distances, from the chords between unit vectors.

Chords order pairs as their arcs do, so every search is a Euclidean one whose answer is then converted.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric, greatest_within
from gpuclust.backend.portable.search import Cost, Groups, Index, Neighbors, Pairs

_HALVINGS = 3
#: The Taylor coefficients of 2 asin(c / 2) / c, in c². After the halvings, the next adds under 1e-19.
_SERIES = [math.comb(2 * n, n) / (16**n * (2 * n + 1)) for n in range(12)]


def arcs(xp: Any, metric: Metric, chords: Array) -> Array:
    """2 asin(chord / 2) over the metric's divisor; inf for inf.

    No two libraries round `asin` alike. These steps are rounded the same everywhere, and none of them makes a
    longer chord's arc the shorter.
    """
    part = xp.where(chords < 2, chords, 2.0)
    for _ in range(_HALVINGS):  # The chord of half the arc.
        part = part / xp.sqrt(2 + xp.sqrt(4 - part * part))
    squares, total = part * part, xp.zeros_like(part)
    for coefficient in reversed(_SERIES):
        total *= squares
        total += coefficient
    return xp.where(chords < math.inf, part * total * 2**_HALVINGS / metric.divisor, math.inf)


class ArcIndex(Index):
    """`chords` is a Euclidean index of the same rows. Arcs that round alike keep their chords' order."""

    def __init__(self, chords: Index, metric: Metric) -> None:
        super().__init__(chords.backend, chords.rows, metric)
        self._chords = chords
        self._arcs = partial(arcs, self.backend.xp, metric)

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        indices, distances = self._chords.nearest(queries, k, groups)
        for piece in self.backend.pieces(distances.shape[0], 32 * k):  # These stay in a core's cache.
            distances[piece, :] = self._arcs(distances[piece, :])
        return Neighbors(indices, distances)

    def count_within(self, queries: Array, radii: Array) -> Array:
        return self._chords.count_within(queries, self._longest_chords(radii))

    def within(self, queries: Array, radii: Array) -> Iterator[Pairs]:
        for pairs in self._chords.within(queries, self._longest_chords(radii)):
            yield pairs._replace(distances=self._arcs(pairs.distances))

    def sum_within(self, queries: Array, radius: float, values: Array, enough: int | None = None) -> Array:
        return self._chords.sum_within(queries, self._longest_chord(radius), values, enough)

    def components_within(self, radius: float, among: np.ndarray) -> np.ndarray | None:
        return self._chords.components_within(self._longest_chord(radius), among)

    def cheapest_other(
        self, askers: Array, groups: Array, cost: Cost | None = None, limits: Array | None = None
    ) -> tuple[Array, Array]:
        xp = self.backend.xp
        # No chord is longer than its arc, but for rounding.
        chord_limits = None if limits is None else limits * (self.metric.divisor * (1 + 1e-12))
        indices, chords = self._chords.cheapest_other(askers, groups, cost, chord_limits)
        lengths = self._arcs(chords)
        if limits is None:
            return indices, lengths
        return xp.where(lengths <= limits, indices, -1), xp.where(lengths <= limits, lengths, math.inf)

    def _longest_chord(self, radius: float) -> float:
        return float(greatest_within(partial(arcs, np, self.metric), np.array([radius]))[0])

    def _longest_chords(self, radii: Array) -> Array:
        distinct, inverse = np.unique(self.backend.to_host(radii), return_inverse=True)
        return self.backend.asarray(greatest_within(partial(arcs, np, self.metric), distinct)[inverse])
