"""CURE's merging: clusters are as far apart as their closest representatives.

Each cluster notes the closest of the clusters that are older than itself, so every pair is some cluster's
concern. A note whose partner has since merged is still a lower bound, and is renewed only when it is the
least of all.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu import simd
from gpuclust_cpu.compiling import helper, inline, kernel, lean_helper

_SLACK = 1 - 1e-9  # Far more than the rounding of a distance, so that a bound never hides the closest.


class Clusters(NamedTuple):
    """m clusters of weighted points. A union takes the lower of its two places."""

    points: np.ndarray
    weights: np.ndarray
    shrink: float
    #: The points of cluster i are first[i], following[first[i]], and so on until -1.
    first: np.ndarray
    following: np.ndarray
    #: (m, c, features), of which cluster i uses `used[i]`.
    representatives: np.ndarray
    used: np.ndarray
    #: (features, m), and how far from its mean a cluster's representatives reach.
    means: np.ndarray
    reach: np.ndarray
    #: When the cluster was made, as SciPy numbers clusters; -1 once its place is empty.
    born: np.ndarray
    #: The note: the squared distance, the partner's place, and when that partner was made.
    gap: np.ndarray
    partner: np.ndarray
    partner_born: np.ndarray


def describe(points: np.ndarray, weights: np.ndarray, labels: np.ndarray, c: int, shrink: float) -> Clusters:
    """The clusters that `labels` (0..m-1, or -1 for none) name, with `c` representatives and no notes yet."""
    m, d = int(labels.max()) + 1, points.shape[1]
    first, used, partner, partner_born = (np.full(m, -1, np.int64) for _ in range(4))
    following, shapes = np.empty(len(points), np.int64), (np.zeros((m, c, d)), used, np.zeros((d, m)))
    notes = np.zeros(m), partner, partner_born
    clusters = Clusters(points, weights, shrink, first, following, *shapes, np.zeros(m), np.arange(m), *notes)
    _describe_all(clusters, labels)
    return clusters


@inline
def _squared(a: np.ndarray, i: int, b: np.ndarray, j: int, d: int) -> float:
    """Between runs of `d` numbers: number i of `a`, and number j of `b`."""
    if d <= 4:
        total = 0.0
        for feature in range(d):
            total += (simd.at(a, i * d + feature) - simd.at(b, j * d + feature)) ** 2
        return total
    sums = simd.splat(0.0)
    for start in range(0, d, simd.LANES64):
        gaps = simd.load64(a, i * d + start, d - start) - simd.load64(b, j * d + start, d - start)
        sums += gaps * gaps
    return simd.total(sums)


@kernel
def _describe_all(clusters: Clusters, labels: np.ndarray) -> None:
    for point in range(len(labels) - 1, -1, -1):
        if labels[point] >= 0:
            clusters.following[point] = clusters.first[labels[point]]
            clusters.first[labels[point]] = point
    members, room = np.empty(len(labels), np.int64), np.empty(len(labels))
    for place in range(len(clusters.first)):
        _describe(clusters, place, members, room)


@helper
def _describe(clusters: Clusters, place: int, members: np.ndarray, room: np.ndarray) -> None:
    """Find the mean, and pick representatives: each point is the furthest from those before it."""
    points, (_, c, d) = clusters.points, clusters.representatives.shape
    mean, size, weight = np.zeros(d), 0, 0.0
    origin = point = clusters.first[place]
    while point >= 0:
        for feature in range(d):
            mean[feature] += (points[point, feature] - points[origin, feature]) * clusters.weights[point]
        members[size] = point
        size, weight, point = size + 1, weight + clusters.weights[point], clusters.following[point]
    for feature in range(d):
        clusters.means[feature, place] = mean[feature] = points[origin, feature] + mean[feature] / weight
    clusters.used[place], reach, pick = min(c, size), 0.0, -1
    for number in range(clusters.used[place]):
        before, furthest = pick, -1.0
        for member in range(size):
            gap = _squared(points, members[member], points if number else mean[None, :], max(before, 0), d)
            room[member] = min(room[member], gap) if number > 1 else gap
            if room[member] > furthest:
                furthest, pick = room[member], members[member]
        for feature in range(d):
            value = points[pick, feature]
            clusters.representatives[place, number, feature] = value + clusters.shrink * (
                mean[feature] - value
            )
        reach = max(reach, _squared(clusters.representatives, place * c + number, mean, 0, d))
    clusters.reach[place] = np.sqrt(reach)


@inline
def _between(clusters: Clusters, i: int, j: int) -> float:
    chosen, least = clusters.representatives, np.inf
    _, c, d = chosen.shape
    for a in range(i * c, i * c + clusters.used[i]):
        for b in range(j * c, j * c + clusters.used[j]):
            least = min(least, _squared(chosen, a, chosen, b, d))
    return least


@lean_helper
def _renew(clusters: Clusters, place: int, bounds: np.ndarray) -> None:
    """Note the closest older cluster. The means and reaches rule most out unseen."""
    m, born, reach = len(clusters.born), clusters.born, clusters.reach
    for other in range(m):
        bounds[other] = 0.0
    for feature in range(len(clusters.means)):
        line = clusters.means[feature]
        own = line[place]
        for other in range(m):
            bounds[other] += (line[other] - own) ** 2
    own_born, own_reach = born[place], reach[place]
    for other in range(m):
        bound = np.sqrt(bounds[other]) * _SLACK - reach[other] - own_reach
        bounds[other] = bound if (born[other] >= 0) & (born[other] < own_born) else np.inf
    partner, least = _first_least(bounds), np.inf
    if bounds[partner] < np.inf:
        least = _between(clusters, place, partner)
        limit, bounds[partner] = np.sqrt(least), np.inf
        for other in range(m):
            if bounds[other] < limit:
                gap = _between(clusters, place, other)
                if gap < least:
                    partner, least, limit = other, gap, np.sqrt(gap)
    clusters.gap[place], clusters.partner[place], clusters.partner_born[place] = least, partner, born[partner]


@inline
def _first_least(values: np.ndarray) -> int:
    whole, lows = len(values) // simd.LANES64 * simd.LANES64, simd.splat(np.inf)
    for start in range(0, whole, simd.LANES64):
        lows = simd.minimum(simd.load(values, start), lows)
    least = simd.least(lows)
    for index in range(whole, len(values)):
        least = min(least, values[index])
    for index in range(len(values)):
        if simd.at(values, index) == least:
            break
    return index


@kernel
def merge(clusters: Clusters, merges: np.ndarray, start: int, stop: int) -> None:
    """Do merges `start` to `stop`, and write the two places of each, the lower first, to `merges`."""
    m, n = len(clusters.born), len(clusters.points)
    bounds, members, room = np.empty(m), np.empty(n, np.int64), np.empty(n)
    for step in range(start, stop):
        place = _first_least(clusters.gap)
        while clusters.born[clusters.partner[place]] != clusters.partner_born[place]:
            _renew(clusters, place, bounds)
            place = _first_least(clusters.gap)
        kept, gone = min(place, clusters.partner[place]), max(place, clusters.partner[place])
        last = clusters.first[kept]
        while clusters.following[last] >= 0:
            last = clusters.following[last]
        clusters.following[last] = clusters.first[gone]
        clusters.born[kept], clusters.born[gone], clusters.gap[gone] = m + step, -1, np.inf
        merges[step, 0], merges[step, 1] = kept, gone
        _describe(clusters, kept, members, room)
        _renew(clusters, kept, bounds)
