"""CURE's clusters, for `merging.merge_least`. A merge costs the least squared distance of representatives."""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu import simd
from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel

_SLACK = 1 - 1e-9  # Far more than the rounding of a distance, so that a bound never hides the closest.


class Represented(NamedTuple):
    """m clusters of weighted points. A union takes the number of its lower part."""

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
    #: When each cluster was made, as SciPy numbers clusters; -1 once gone. `born[m]` is the next number.
    born: np.ndarray
    #: Work space: a mean, a cluster's points, and a distance for each point or cluster.
    mean: np.ndarray
    members: np.ndarray
    gaps: np.ndarray


def describe(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray, c: int, shrink: float
) -> Represented:
    """The clusters that `labels` (0..m-1, or -1 for none) name, with up to `c` representatives each."""
    n, d = points.shape
    m = int(labels.max()) + 1
    state = Represented(
        points,
        weights,
        shrink,
        first=np.full(m, -1, np.int64),
        following=np.empty(n, np.int64),
        representatives=np.zeros((m, c, d)),
        used=np.empty(m, np.int64),
        means=np.zeros((d, m)),
        reach=np.zeros(m),
        born=np.arange(m + 1),
        mean=np.empty(d),
        members=np.empty(n, np.int64),
        gaps=np.empty(n),
    )
    _describe_all(state, labels)
    return state


@lean_helper
def nearest(state: Represented, i: int) -> tuple[int, float]:
    """The closest of the older clusters. The means and reaches rule most out unseen."""
    born, reach = state.born, state.reach
    m = len(reach)
    bounds = state.gaps[:m]
    for other in range(m):
        bounds[other] = 0.0
    for feature in range(len(state.means)):
        line = state.means[feature]
        own = line[i]
        for other in range(m):
            bounds[other] += (line[other] - own) ** 2
    own_born, own_reach = born[i], reach[i]
    for other in range(m):
        bound = np.sqrt(bounds[other]) * _SLACK - reach[other] - own_reach
        bounds[other] = bound if (born[other] >= 0) & (born[other] < own_born) else np.inf
    partner = _first_least(bounds)
    if bounds[partner] == np.inf:
        return partner, np.inf
    least = _between(state, i, partner)
    limit = np.sqrt(least)
    bounds[partner] = np.inf
    for other in range(m):
        if bounds[other] < limit:
            gap = _between(state, i, other)
            if gap < least:
                partner, least = other, gap
                limit = np.sqrt(gap)
    return partner, least


@lean_helper
def join(state: Represented, i: int, j: int) -> float:
    """CURE has no use for the cost, and gets 0."""
    last = state.first[i]
    while state.following[last] >= 0:
        last = state.following[last]
    state.following[last] = state.first[j]
    state.born[i] = state.born[-1]
    state.born[j] = -1
    state.born[-1] += 1
    _describe(state, i)
    return 0.0


@inline
def rank(state: Represented, i: int, j: int) -> int:
    return i


@lean_kernel
def _describe_all(state: Represented, labels: np.ndarray) -> None:
    for point in range(len(labels) - 1, -1, -1):
        if labels[point] >= 0:
            state.following[point] = state.first[labels[point]]
            state.first[labels[point]] = point
    for cluster in range(len(state.first)):
        _describe(state, cluster)


@lean_helper
def _describe(state: Represented, cluster: int) -> None:
    """Pick and shrink representatives: the point furthest from the mean, and then from those before."""
    points = state.points
    mean = state.mean
    members = state.members
    gaps = state.gaps
    _, c, d = state.representatives.shape
    size = _gather(state, cluster)
    state.used[cluster] = min(c, size)
    reach, pick = 0.0, 0
    for number in range(state.used[cluster]):
        before = pick
        furthest = -1.0
        for member in range(size):
            if number == 0:
                gap = _squared(points, members[member], mean, 0, d)
            else:
                gap = _squared(points, members[member], points, before, d)
            gaps[member] = min(gaps[member], gap) if number > 1 else gap
            if gaps[member] > furthest:
                furthest, pick = gaps[member], members[member]
        for feature in range(d):
            value = points[pick, feature]
            state.representatives[cluster, number, feature] = value + state.shrink * (mean[feature] - value)
        reach = max(reach, _squared(state.representatives, cluster * c + number, mean, 0, d))
    state.reach[cluster] = np.sqrt(reach)


@inline
def _gather(state: Represented, cluster: int) -> int:
    """List a cluster's points and find their mean, as an offset from the first. Returns their count."""
    points, mean = state.points, state.mean
    for feature in range(len(mean)):
        mean[feature] = 0.0
    size, weight = 0, 0.0
    origin = point = state.first[cluster]
    while point >= 0:
        for feature in range(len(mean)):
            mean[feature] += (points[point, feature] - points[origin, feature]) * state.weights[point]
        state.members[size] = point
        size += 1
        weight += state.weights[point]
        point = state.following[point]
    for feature in range(len(mean)):
        state.means[feature, cluster] = mean[feature] = points[origin, feature] + mean[feature] / weight
    return size


@inline
def _between(state: Represented, i: int, j: int) -> float:
    chosen = state.representatives
    _, c, d = chosen.shape
    least = np.inf
    for a in range(i * c, i * c + state.used[i]):
        for b in range(j * c, j * c + state.used[j]):
            least = min(least, _squared(chosen, a, chosen, b, d))
    return least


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


@inline
def _first_least(values: np.ndarray) -> int:
    whole = len(values) // simd.LANES64 * simd.LANES64
    lows = simd.splat(np.inf)
    for start in range(0, whole, simd.LANES64):
        lows = simd.minimum(simd.load(values, start), lows)
    least = simd.least(lows)
    for index in range(whole, len(values)):
        least = min(least, values[index])
    for index in range(len(values)):
        if simd.at(values, index) == least:
            break
    return index
