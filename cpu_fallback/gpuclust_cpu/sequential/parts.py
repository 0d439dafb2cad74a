"""CHAMELEON's sequential steps: taking a cut graph apart, tidying the parts, and merging them."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import kernel

_TICKS = 1000  # METIS takes whole weights. An edge of its piece's geometric mean weight gets this many.
_MOST_TICKS = 1e6


class Pieces(NamedTuple):
    """Connected graphs, one after another. Piece p has the vertices from edges[p] to edges[p + 1]."""

    edges: np.ndarray
    #: Each vertex's number in the graph that was cut.
    vertices: np.ndarray
    #: Compressed rows, in which neighbours are numbered within their piece.
    starts: np.ndarray
    neighbors: np.ndarray
    #: The logarithms of the weights, and the weights for METIS.
    logs: np.ndarray
    ticks: np.ndarray


@kernel
def pieces(starts: np.ndarray, neighbors: np.ndarray, logs: np.ndarray, sides: np.ndarray) -> Pieces:
    """What is connected once the edges between different sides are gone. Vertices come breadth first."""
    n, room = len(sides), len(neighbors)
    edges = np.zeros(n + 1, np.int64)
    order = np.empty(n, np.int64)
    new_starts = np.zeros(n + 1, np.int64)
    new_neighbors = np.empty(room, np.int64)
    new_logs = np.empty(room)
    ticks = np.empty(room, np.int64)
    position = np.full(n, -1, np.int64)
    count = 0
    found = 0
    kept = 0
    for seed in range(n):
        if position[seed] >= 0:
            continue
        first = head = found
        order[found] = seed
        position[seed] = 0
        total = 0.0
        found += 1
        while head < found:
            vertex = order[head]
            for edge in range(starts[vertex], starts[vertex + 1]):
                other = neighbors[edge]
                if sides[other] != sides[vertex]:
                    continue
                if position[other] < 0:
                    order[found] = other
                    position[other] = found - first
                    found += 1
                new_neighbors[kept], new_logs[kept] = position[other], logs[edge]
                kept += 1
                total += logs[edge]
            head += 1
            new_starts[head] = kept
        usual = total / (kept - new_starts[first])
        for edge in range(new_starts[first], kept):
            ticks[edge] = 1 + int(min(_TICKS * np.exp(new_logs[edge] - usual), _MOST_TICKS))
        count += 1
        edges[count] = found
    return Pieces(edges[: count + 1], order, new_starts, new_neighbors, new_logs, ticks)


@kernel
def settle(
    starts: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, loops: np.ndarray, parts: np.ndarray
) -> int:
    """Move each vertex in turn to the part that it is most strongly tied to. Returns how many moved.

    A vertex's loop ties it to its own part, and the last vertex of a part stays. Each move lightens the cut.
    """
    sizes = np.zeros(len(parts), np.int64)
    ties = np.zeros(len(parts))
    moved = 0
    for part in parts:
        sizes[part] += 1
    for vertex in range(len(parts)):
        own = best = parts[vertex]
        ties[own] = loops[vertex]
        for edge in range(starts[vertex], starts[vertex + 1]):
            ties[parts[neighbors[edge]]] += weights[edge]
        strongest = ties[own]
        ties[own] = 0.0
        for edge in range(starts[vertex], starts[vertex + 1]):
            part = parts[neighbors[edge]]
            if ties[part] > strongest:
                best = part
                strongest = ties[part]
            ties[part] = 0.0
        if best != own and sizes[own] > 1:
            sizes[own] -= 1
            sizes[best] += 1
            parts[vertex] = best
            moved += 1
    return moved


class Bond(NamedTuple):
    """Some edges: how many, and their summed closeness."""

    edges: float
    closeness: float

    def plus(self, other: "Bond", times: int = 1) -> "Bond":
        return Bond(self.edges + times * other.edges, self.closeness + times * other.closeness)


def merge_parts(bonds: list[dict[int, Bond]], alpha: float, even: bool = False) -> list[tuple[int, int]]:
    """Merge the most similar clusters until no edges join any. Returns a part from each side of each merge.

    `bonds[i][j]` holds the edges from part i to part j, and `bonds[i][i]` those within i, once from each
    end. It is used up. The parts are few, so this needs no compiling.

    The paper compares the edges between two clusters with a bisection of each. Here a geometric mean of
    their inner edges stands in for that. It leans to the smaller, so that a narrow end can join a long shape;
    without the larger, that one would swallow the parts one by one in many dimensions. Closeness is relative
    to the sparser cluster, so noise joins its neighbours early instead of being left over as a cluster.

    With `even`, the edges between are divided by the product of the inner ones, as in average linkage. Where
    many edges are chance, their number grows with that product, and any less favours the largest cluster.
    """
    inner = [own.pop(part) for part, own in enumerate(bonds)]
    versions = [0] * len(bonds)
    merges = []

    def offer(i: int, j: int) -> tuple[float, int, int, int, int]:
        a = inner[i]
        b = inner[j]
        between = bonds[i][j]
        usual = a.edges * b.edges if even else min(a.edges, b.edges) ** 0.75 * max(a.edges, b.edges) ** 0.25
        interconnectivity = between.edges / usual
        closeness = between.closeness / between.edges / min(a.closeness / a.edges, b.closeness / b.edges)
        return -math.log(interconnectivity) - alpha * math.log(closeness), i, j, versions[i], versions[j]

    heap = sorted(offer(i, j) for i, own in enumerate(bonds) for j in own if i < j)
    while heap:
        _, i, j, *offered = heapq.heappop(heap)
        if offered != [versions[i], versions[j]]:
            continue
        inner[i] = inner[i].plus(inner[j]).plus(bonds[i].pop(j), 2)
        for other, bond in bonds[j].items():
            if other != i:
                del bonds[other][j]
                bonds[i][other] = bonds[other][i] = bond.plus(bonds[i].get(other, Bond(0.0, 0.0)))
        versions[i] += 1
        versions[j] = -1
        merges.append((i, j))
        for other in bonds[i]:
            heapq.heappush(heap, offer(min(i, other), max(i, other)))
    return merges
