"""Wild rows: the few that lie far beyond all others, such as fill values, hot pixels and typing slips.

Rows are ranked by their distance from the *middle*, the median of each feature. A *fence* stands where that
ranking breaks off: next to no row lies between a third, or a half, of the fence's radius and the fence. A
long tail seldom has such a break. One bad cell hardly adds to a distance over many features, so rows can also
be ranked by their *reach*, the furthest that any one feature lies from the middle.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.sums import Sums
from gpuclust.data.sampling import even_sample, reweighted, total_weight
from gpuclust.data.source import Block, Source

#: This share of the rows, the nearest to the middle, is never wild. It lets 2 rows in a table of 8 be.
_CORE = 0.75
#: A wild row lies this many times as far out as the rest. A slipped decimal point gives about 10. Of tables
#: of 10 normal values 2% have such a row by chance, and of 30 values next to none.
_GAP = 3.0
#: Distances are counted in rings, this many to a gap: each is 7% wider than the last.
_RINGS = 16
#: Up to this share of the rows, or this many, are few. More are a part of the data unless the gap is doubled.
_FEW_SHARE, _FEW_ROWS = 0.01, 3
#: Wild values that all differ may stray into the gap. It counts as empty with one row in 500 there, up to 10
#: and up to as many as lie beyond it, or with a tenth of those. A tail that thins out has more in the gap.
_STRAY_SHARE, _STRAY_ROWS, _STRAYS_TO_WILD = 1 / 500, 10, 0.1
#: A gap of 10 rings, a factor of 2, will do if it is quite empty and so many rows lie in the 10 before it.
#: A long tail does not stop so short: it would put about 3 rows in the gap.
_SHARP_RINGS, _SHARP_ROWS = 10, 30
#: In reach, 5 such rings will do, a factor of 1.4, for one row in 1,000: they find 400 in an 8-bit scene.
_KEEN_RINGS, _KEEN_SHARE = 5, 0.001
#: The middle is taken from this many rows, which puts it within 3% of a standard deviation.
MIDDLE_ROWS = 2_000


class Fence(NamedTuple):
    """Some balls, on the host: (b, d) centres and (b,) radii."""

    centers: np.ndarray
    radii: np.ndarray
    #: The first ball holds no row of greater reach.
    reach: float = math.inf

    def holds(self, block: Block) -> Array:
        """Whether each row lies in one of the balls."""
        inside = _distances(block, self.centers[0]) <= float(self.radii[0])
        if self.reach < math.inf:
            inside = inside & (_reaches(block, self.centers[0]) <= self.reach)
        for center, radius in zip(self.centers[1:], self.radii[1:], strict=True):
            inside = inside | (_distances(block, center) <= float(radius))
        return inside

    def inside(self, source: Source) -> Source:
        """The source with no weight on the rows outside the balls."""
        return reweighted(source, self.holds)

    def outside(self, source: Source) -> Source:
        """The source with no weight on the rows in the balls."""
        return reweighted(source, lambda block: ~self.holds(block))

    def tame(self, labeller: Callable[[Block], Array]) -> Callable[[Block], Array]:
        """The labeller, with -1 for the rows outside the balls."""
        return lambda block: block.backend.xp.where(self.holds(block), labeller(block), -1)

    def plus(self, *others: "Fence") -> "Fence":
        fences = (self, *others)
        centers = np.concatenate([each.centers for each in fences])
        return Fence(centers, np.concatenate([each.radii for each in fences]), self.reach)


def find_fence(source: Source, by_reach: bool = False) -> Fence | None:
    """A ball that holds all rows but the wild ones; None if none is. Weights count rows.

    It takes a pass, and `by_reach` another, which finds milder values.
    """
    sample = even_sample(source, MIDDLE_ROWS)
    middle = np.median(sample, axis=0)
    furthest = 2 * source.extent.peak * math.sqrt(source.n_features)
    edges = _ring_edges(_lengths(sample - middle), furthest)
    if not len(edges):
        return None
    total = total_weight(source)[0]
    radius = _fence_radius(edges, _ring_counts(source, partial(_distances, center=middle), edges), total)
    reach = math.inf
    if by_reach:
        edges = _ring_edges(np.abs(sample - middle).max(axis=1), furthest)
        beyond = _beyond(_ring_counts(source, partial(_reaches, center=middle), edges))
        reach = min(
            _sharp_end(edges, beyond, _SHARP_RINGS, max(_FEW_SHARE * total, _FEW_ROWS)),
            _sharp_end(edges, beyond, _KEEN_RINGS, max(_KEEN_SHARE * total, _FEW_ROWS)),
        )
    return None if radius == reach == math.inf else Fence(middle[None], np.array([radius]), reach)


def _ring_counts(source: Source, measure: Callable[[Block], Array], edges: np.ndarray) -> np.ndarray:
    """The weight of the rows in each ring but the first, by their distances under `measure`."""

    def count_by_ring(block: Block) -> Sums:
        backend, xp = block.backend, block.backend.xp
        distances = measure(block)
        # Only the outer rows matter. Row 0 comes along, since a sum needs some row.
        outer = distances > float(edges[0])
        outer[0] = True
        rows = xp.nonzero(outer)[0]
        rings = xp.astype(xp.searchsorted(backend.asarray(edges), xp.take(distances, rows)), xp.int32)
        weights = xp.ones_like(rows, dtype=xp.float64)
        if block.weights is not None:
            weights = xp.take(block.weights, rows)
        return backend.sum_exactly(weights[:, None], rings, len(edges) + 1)

    return source.backend.to_host(source.reduce(count_by_ring).values(source.backend))[:, 0]


def wild_beyond(distances: np.ndarray) -> float:
    """The radius of the fence, given all rows' distances from some middle; inf if no row is wild."""
    edges = _ring_edges(distances, distances.max(initial=0))
    counts = np.bincount(np.searchsorted(edges, distances), minlength=len(edges) + 1)
    return _fence_radius(edges, counts, len(distances))


def may_be_wild(sample: np.ndarray, least: float, greatest: float) -> bool:
    """A quick test, from a sample and the range, that lets pass nearly every feature with no wild value."""
    middle = np.median(sample)
    distances = np.abs(sample - middle)
    # A gap holds under 1% of the rows, so a fence stands a gap further out than the other 99%.
    furthest = max(greatest - middle, middle - least)
    return (
        bool(furthest > _GAP ** (_SHARP_RINGS / _RINGS) * np.quantile(distances, 0.99))
        or wild_beyond(distances) < math.inf
    )


def _distances(block: Block, center: np.ndarray) -> Array:
    backend = block.backend
    one_label = backend.zeros(block.rows.shape[0], backend.xp.int32)
    return backend.xp.sqrt(backend.squared_errors(block.rows, backend.asarray(center[None]), one_label))


def _reaches(block: Block, center: np.ndarray) -> Array:
    backend, xp = block.backend, block.backend.xp
    middle = backend.asarray(center)
    pieces = backend.pieces(*block.rows.shape)
    return xp.concat(
        [xp.max(xp.abs(xp.astype(block.rows[piece, :], xp.float64) - middle), axis=1) for piece in pieces]
    )


def _lengths(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def _ring_edges(distances: np.ndarray, furthest: float) -> np.ndarray:
    """Radii from that of the core to two gaps past `furthest`; none if every row lies at the middle."""
    if not distances.any():
        return np.empty(0)
    # Rows at the very middle, such as the zeros of sparse data, say nothing about how far the rest may lie.
    core = np.quantile(distances, _CORE, method="inverted_cdf")
    core = core or np.quantile(distances[distances > 0], _CORE, method="inverted_cdf")
    gaps = math.log(furthest, _GAP) - math.log(core, _GAP) + 2
    # Half a ring out, so that no rounding decides where the core's last row falls.
    return core * _GAP ** ((np.arange(math.ceil(gaps * _RINGS) + 1) + 0.5) / _RINGS)


def _fence_radius(edges: np.ndarray, counts: np.ndarray, total: float) -> float:
    """Where the fence stands, or inf. `counts[i]` rows lie between edges i - 1 and i."""
    beyond, most = _beyond(counts), max(_FEW_SHARE * total, _FEW_ROWS)
    few = beyond <= most
    rings = np.arange(len(edges) - 2 * _RINGS)  # Each may be the one at which the ordinary rows end.

    wild = beyond[rings + np.where(few[rings + _RINGS], _RINGS, 2 * _RINGS)]
    allowed = np.maximum(np.minimum(min(_STRAY_SHARE * total, _STRAY_ROWS), wild), _STRAYS_TO_WILD * wild)
    breaks = np.flatnonzero((wild > 0) & (beyond[rings] - wild <= allowed))
    radius = math.inf
    if len(breaks):
        # The first break may cut into the ordinary rows' tail. Take the emptiest gap before the same rows.
        same = rings[breaks[0] :]
        same = same[beyond[same + _RINGS] >= (1 - _STRAYS_TO_WILD) * wild[breaks[0]]]
        radius = edges[same[np.argmin(beyond[same] - beyond[same + _RINGS])] + _RINGS]
    return min(float(radius), _sharp_end(edges, beyond, _SHARP_RINGS, most))


def _beyond(counts: np.ndarray) -> np.ndarray:
    """How many rows lie beyond each edge."""
    return np.cumsum(counts[::-1])[::-1][1:]


def _sharp_end(edges: np.ndarray, beyond: np.ndarray, gap: int, most: float) -> float:
    """The edge after `gap` crowded rings and as many empty ones, with up to `most` rows beyond; or inf."""
    ends = np.arange(gap, len(edges) - 2 * _RINGS)
    crowded = beyond[ends - gap] - beyond[ends] >= _SHARP_ROWS
    empty = beyond[ends] == beyond[ends + gap]
    sharp = ends[crowded & empty & (beyond[ends] <= most) & (beyond[ends] > 0)]
    return float(edges[sharp + gap].min(initial=math.inf))
