"""The k best (distance, member) pairs so far: 2k float64 numbers, kept as a heap with the worst on top."""

import numpy as np

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.simd import at, put

#: Up to so many pairs are kept in falling order, which is a heap too. An insertion then mispredicts one
#: branch, and not one at each level.
_SORTED = 64


@inline
def before(distance: float, member: float, other_distance: float, other_member: float) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (member < other_member))


@inline
def replace_worst(heap: np.ndarray, distance: float, member: float) -> None:
    size = len(heap) // 2
    if size > _SORTED:
        _sink(heap, size, distance, member)
        return
    hole = 0
    while hole + 1 < size and before(distance, member, *_pair(heap, hole + 1)):
        _write(heap, hole, *_pair(heap, hole + 1))
        hole += 1
    _write(heap, hole, distance, member)


@inline
def drain(heap: np.ndarray, members: np.ndarray, distances: np.ndarray) -> None:
    """Write the pairs, the best first. A place whose member is still inf gives -1 and inf."""
    size = len(heap) // 2
    for rank in range(size - 1, -1, -1):
        distance, member = _pair(heap, 0 if size > _SORTED else size - 1 - rank)
        members[rank] = int(member) if member < np.inf else -1
        distances[rank] = distance if member < np.inf else np.inf
        if size > _SORTED:
            _sink(heap, rank, *_pair(heap, rank))


@inline
def _sink(heap: np.ndarray, size: int, distance: float, member: float) -> None:
    """Replace the top of a heap of `size` pairs."""
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        left, right = _pair(heap, child), _pair(heap, min(child + 1, size - 1))
        child += before(left[0], left[1], right[0], right[1])
        if not before(distance, member, *_pair(heap, child)):
            break
        _write(heap, hole, *_pair(heap, child))
        hole = child
    _write(heap, hole, distance, member)


@inline
def _pair(heap: np.ndarray, place: int) -> tuple[float, float]:
    return at(heap, 2 * place), at(heap, 2 * place + 1)


@inline
def _write(heap: np.ndarray, place: int, distance: float, member: float) -> None:
    put(heap, 2 * place, distance)
    put(heap, 2 * place + 1, member)
