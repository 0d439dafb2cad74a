"""Mean shift's climb: seeds move to the mean of the rows around them, until they rest on a mode."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backend.dispatch import get_backend
from gpuclust.cluster.threshold.leader import lead
from gpuclust.progress import task
from gpuclust.space import Space
from gpuclust.space.ranks import Collapsed, ranked

#: Whole numbers of steps are kept modulo 2 to this power, which int64's own wrapping respects.
_BITS = 62


class Lattice(NamedTuple):
    """Values as whole numbers of a fine step, so that their sums are exact and need no order.

    Only the lowest 62 bits are kept. A ball's rows are near its centre, so the sum of their offsets from that
    fits, and a far fill value costs no precision.
    """

    step: float

    @classmethod
    def within(cls, reach: float, n_rows: int) -> "Lattice":
        """The finest on which so many offsets of up to `reach` add up to under 2⁶⁰."""
        return cls(math.ldexp(1.0, max(math.frexp(reach)[1] + n_rows.bit_length() - 60, -1000)))

    def whole(self, values: np.ndarray) -> np.ndarray:
        return (np.fmod(values, self.step * 2.0**_BITS) / self.step).astype(np.int64)

    def means(self, centers: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """From the sums of `whole` rows near these centres. Equal sets of rows give the very same mean."""
        offsets = sums - counts * self.whole(centers)
        offsets = offsets << (64 - _BITS) >> (64 - _BITS)  # The lowest 62 bits, with their sign.
        steps = (2 * offsets + counts) // (2 * counts)  # The mean offset, rounded.
        on_lattice = centers - np.fmod(centers, self.step)
        return on_lattice + steps * self.step


class Modes(NamedTuple):
    points: np.ndarray
    #: How many rows lie within the bandwidth of each.
    supports: np.ndarray

    def some(self, which: np.ndarray | slice) -> "Modes":
        return Modes(self.points[which], self.supports[which])


def climb(rows: Collapsed, seeds: np.ndarray, bandwidth: float, max_iter: int) -> tuple[Modes, int]:
    """Where the seeds end, by falling support and then by rank; and the most steps that one took.

    Seeds that meet go on as one. A mode within the bandwidth of an earlier one that is kept is left out.
    """
    backend = rows.space.backend
    points = backend.to_host(rows.space.rows).astype(np.float64)
    reach = min(bandwidth, 2 * max(np.abs(points).max(), np.abs(seeds).max()))
    lattice = Lattice.within(reach, len(rows.inverse))
    values = backend.asarray(np.column_stack([rows.counts, lattice.whole(points) * rows.counts[:, None]]))
    ends = []
    with task("Mean shift", len(seeds)) as advance:
        for n_iter in range(1, max_iter + 1):
            before = len(seeds)
            sums = sums_around(rows, seeds, bandwidth, values)
            seeds, sums = seeds[sums[:, 0] > 0], sums[sums[:, 0] > 0]
            # A ball of no width holds only copies of its seed, which the lattice would round out of it.
            means = lattice.means(seeds, sums[:, 1:], sums[:, :1]) if bandwidth else seeds
            rests = (means == seeds).all(axis=1) | (n_iter == max_iter)
            ends.append(Modes(means, sums[:, 0]).some(rests))
            if rests.all():
                break
            seeds = distinct(means[~rests])
            advance(before - len(seeds))
    modes = Modes(*map(np.concatenate, zip(*ends, strict=True)))
    if len(modes.points):
        modes = _strongest(modes, bandwidth)
    return modes, n_iter


def sums_around(rows: Collapsed, points: np.ndarray, bandwidth: float, values: np.ndarray) -> np.ndarray:
    backend = rows.space.backend
    return backend.to_host(rows.space.sum_within(Space(backend, backend.asarray(points)), bandwidth, values))


def _strongest(modes: Modes, bandwidth: float) -> Modes:
    points, _, inverse = ranked(on_host(modes.points))
    supports = np.zeros(len(points), np.int64)
    np.maximum.at(supports, inverse, modes.supports)
    ordered = Modes(points, supports).some(np.argsort(-supports, kind="stable"))
    return ordered.some(lead(on_host(ordered.points), bandwidth, default=False)[0])


def distinct(points: np.ndarray) -> np.ndarray:
    return points[on_host(points).distinct().firsts]


def on_host(points: np.ndarray) -> Space:
    return Space(get_backend("cpu"), points)
