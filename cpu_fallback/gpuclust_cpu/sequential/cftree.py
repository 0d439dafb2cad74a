"""BIRCH's CF-tree, in flat arrays.

An entry is BETULA's (count, mean, summed squared deviations), whose updates do not cancel. A node keeps its
entries' means feature by feature, so that one vector measures a row against several entries. Each lane adds
its terms in the order of the features, so the tree is the same on every processor.
"""

import sys
from typing import NamedTuple

import numpy as np

from gpuclust_cpu import simd
from gpuclust_cpu.compiling import inline, kernel, lean_helper, lean_kernel, read_only

#: The places in `Tree.tallies`.
ROOT, HEIGHT, NODES, SUBCLUSTERS = range(4)

_STEP = 2 * simd.LANES64  # Entries measured at once. It divides 16.
_SLOTS = np.arange(16.0)
_MAX_HEIGHT = 64  # Every node but the root has two entries or more.
_LEAST_GROWTH = 1.02
_PIECE = 1 << 18  # Numbers per call of the kernel, which Ctrl-C cannot stop.


class Tree(NamedTuple):
    """Nodes of up to `branching` entries, with room for one more until they are split."""

    #: (nodes, features, slots); inf in an empty slot.
    means: np.ndarray
    #: (nodes, slots). Only leaves keep `deviations`; only other nodes have `children`, which is -1 in leaves.
    counts: np.ndarray
    deviations: np.ndarray
    children: np.ndarray
    #: (nodes,): how many slots are in use.
    fill: np.ndarray
    tallies: np.ndarray
    branching: int
    #: The largest squared radius, which is deviations / count, that absorbing may give a leaf's entry.
    limit: float


class Entries(NamedTuple):
    """Subclusters, or rows, which have a count of 1 and no deviations."""

    means: np.ndarray
    counts: np.ndarray
    deviations: np.ndarray


def empty(n_features: int, branching: int, limit: float, nodes: int = 4) -> Tree:
    shape = nodes, -(-(branching + 1) // 16) * 16
    means = simd.aligned((nodes, n_features, shape[1]), np.float64)
    means.fill(np.inf)
    fill = np.zeros(nodes, np.int64)
    tallies = np.array([0, 1, 1, 0], np.int64)
    children = np.full(shape, -1, np.int64)
    return Tree(means, np.zeros(shape), np.zeros(shape), children, fill, tallies, branching, limit)


def copy(tree: Tree, spare: int = 0) -> Tree:
    """The same tree in new arrays, with room for `spare` more nodes."""
    used = int(tree.tallies[NODES])
    new = empty(tree.means.shape[1], int(tree.branching), float(tree.limit), used + spare)
    for target, source in zip(new[:5], tree[:5], strict=True):
        target[:used] = source[:used]
    new.tallies[:] = tree.tallies
    return new


def subclusters(tree: Tree) -> Entries:
    """The entries of all leaves."""
    node, slot = np.nonzero((tree.children < 0) & (np.arange(tree.counts.shape[1]) < tree.fill[:, None]))
    return Entries(tree.means[node, :, slot], tree.counts[node, slot], tree.deviations[node, slot])


def add_rows(tree: Tree, rows: np.ndarray, most: int) -> Tree:
    """Insert rows in order, and rebuild the tree whenever it has over `most` subclusters.

    The result does not depend on how the rows are divided among calls. `tree` is used up.
    """
    step = max(1, _PIECE // rows.shape[1])
    for start in range(0, len(rows), step):
        piece = np.asarray(rows[start : start + step], np.float64)
        entries = Entries(piece, np.ones(len(piece)), np.zeros(len(piece)))
        done = 0
        while done < len(piece):
            tree, done = _fill(tree, entries, done, most)
            while tree.tallies[SUBCLUSTERS] > most:
                tree = _rebuilt(tree)
    return tree


def _fill(tree: Tree, entries: Entries, done: int, most: int) -> tuple[Tree, int]:
    """Insert entries from `done` on, until none is left or the tree has over `most`."""
    entries = Entries(*map(read_only, entries))
    scratch = np.zeros((_MAX_HEIGHT, 2), np.int64), np.empty(tree.branching + 1)
    while True:
        done = _insert(tree, entries, done, most, *scratch)
        if done == len(entries.counts) or tree.tallies[SUBCLUSTERS] > most:
            return tree, done
        tree = copy(tree, int(tree.tallies[NODES] + tree.tallies[HEIGHT]) + 1)


def _rebuilt(tree: Tree) -> Tree:
    """A smaller tree, under a limit at which three subclusters in four can join another in their leaf."""
    entries, unions = subclusters(tree), _least_unions(tree)
    rank = 3 * len(unions) // 4
    limit = max(float(np.partition(unions, rank)[rank]), tree.limit * _LEAST_GROWTH, sys.float_info.min)
    smaller = empty(tree.means.shape[1], tree.branching, limit, len(tree.fill))
    return _fill(smaller, entries, 0, len(unions))[0]


@inline
def _squared_gap(means: np.ndarray, node: int, a: int, b: int) -> float:
    total = 0.0
    for feature in range(means.shape[1]):
        gap = means[node, feature, a] - means[node, feature, b]
        total += gap * gap
    return total


@inline
def _nearest(means: np.ndarray, node: int, fill: int, rows: np.ndarray, row: int) -> tuple[int, float]:
    """The node's first slot of least squared distance from the row, and that distance."""
    _, d, slots = means.shape
    best = simd.splat(np.inf)
    index = simd.splat(0.0)
    for first in range(0, fill, _STEP):
        low = high = simd.splat(0.0)
        for feature in range(d):
            x = simd.splat(simd.at(rows, row * d + feature))
            offset = (node * d + feature) * slots + first
            a = simd.load(means, offset) - x
            b = simd.load(means, offset + simd.LANES64) - x
            low, high = low + a * a, high + b * b
        lanes = simd.where_less(high, low, simd.load(_SLOTS, simd.LANES64), simd.load(_SLOTS, 0))
        low = simd.minimum(high, low)
        index = simd.where_less(low, best, lanes + simd.splat(float(first)), index)
        best = simd.minimum(low, best)
    least = simd.least(best)
    return int(simd.least(simd.where_less(simd.splat(least), best, simd.splat(np.inf), index))), least


@inline
def _absorb(tree: Tree, node: int, slot: int, entries: Entries, row: int) -> None:
    tree.counts[node, slot] += entries.counts[row]
    share = entries.counts[row] / tree.counts[node, slot]
    for feature in range(entries.means.shape[1]):
        mean = tree.means[node, feature, slot]
        tree.means[node, feature, slot] = mean + (entries.means[row, feature] - mean) * share


@lean_kernel
def _insert(tree: Tree, entries: Entries, start: int, most: int, path: np.ndarray, lean: np.ndarray) -> int:
    """Insert entries until the tree is too large or short of nodes. Returns the first that is left."""
    tallies = tree.tallies
    for row in range(start, len(entries.counts)):
        if tallies[SUBCLUSTERS] > most or tallies[NODES] + tallies[HEIGHT] + 1 > len(tree.fill):
            return row
        node = tallies[ROOT]
        depth = tallies[HEIGHT] - 1
        for level in range(depth):
            slot, _ = _nearest(tree.means, node, tree.fill[node], entries.means, row)
            _absorb(tree, node, slot, entries, row)
            path[level, 0], path[level, 1] = node, slot
            node = tree.children[node, slot]
        slot, gap = _nearest(tree.means, node, tree.fill[node], entries.means, row)
        held = tree.counts[node, slot]
        brought = entries.counts[row]
        deviations = tree.deviations[node, slot] + entries.deviations[row]
        deviations += gap * (held * brought / (held + brought))
        if held > 0 and deviations <= tree.limit * (held + brought):
            _absorb(tree, node, slot, entries, row)
            tree.deviations[node, slot] = deviations
            continue
        slot = tree.fill[node]
        for feature in range(entries.means.shape[1]):
            tree.means[node, feature, slot] = entries.means[row, feature]
        tree.counts[node, slot] = brought
        tree.deviations[node, slot] = entries.deviations[row]
        tree.fill[node] += 1
        tallies[SUBCLUSTERS] += 1
        while tree.fill[node] > tree.branching:
            depth -= 1
            node = _split(tree, node, path[depth, 0] if depth >= 0 else -1, path[depth, 1], lean)
    return len(entries.counts)


@lean_helper
def _split(tree: Tree, node: int, parent: int, place: int, lean: np.ndarray) -> int:
    """Split the node that is entry `place` of `parent` (-1 for the root). Returns its parent."""
    tallies = tree.tallies
    size = tree.fill[node]
    sibling = tallies[NODES]
    tallies[NODES] += 1
    staying = _lean(tree, node, lean)
    tree.fill[node] = 0
    for slot in range(size):
        rank = 0
        for other in range(size):
            rank += (lean[other] < lean[slot]) | ((lean[other] == lean[slot]) & (other < slot))
        home = node if rank < staying else sibling
        to = tree.fill[home]
        tree.fill[home] += 1
        tree.counts[home, to], tree.deviations[home, to] = (
            tree.counts[node, slot],
            tree.deviations[node, slot],
        )
        tree.children[home, to] = tree.children[node, slot]
        for feature in range(tree.means.shape[1]):
            mean = tree.means[node, feature, slot]
            tree.means[node, feature, slot] = np.inf
            tree.means[home, feature, to] = mean
    for slot in range(tree.fill[node], size):
        tree.children[node, slot] = -1
    if parent < 0:
        parent = tallies[NODES]
        place = 0
        tallies[ROOT], tree.fill[parent] = parent, 1
        tallies[NODES] += 1
        tallies[HEIGHT] += 1
    _summarise(tree, node, parent, place)
    _summarise(tree, sibling, parent, tree.fill[parent])
    tree.fill[parent] += 1
    return parent


@lean_helper
def _lean(tree: Tree, node: int, lean: np.ndarray) -> int:
    """How far each entry leans from the first of the two furthest apart to the second.

    Returns how many go with the first. Each side gets at least a quarter, and two.
    """
    size = tree.fill[node]
    widest = -1.0
    first = 0
    second = 0
    for a in range(size):
        for b in range(a):
            gap = _squared_gap(tree.means, node, a, b)
            if gap > widest:
                widest = gap
                first = b
                second = a
    staying = 0
    for slot in range(size):
        lean[slot] = _squared_gap(tree.means, node, slot, first) - _squared_gap(
            tree.means, node, slot, second
        )
        staying += lean[slot] <= 0
    least = max(2, size // 4)
    return min(max(staying, least), size - least)


@inline
def _summarise(tree: Tree, node: int, parent: int, place: int) -> None:
    """Make entry `place` of `parent` stand for the node."""
    count = 0.0
    for slot in range(tree.fill[node]):
        count += tree.counts[node, slot]
    for feature in range(tree.means.shape[1]):
        origin = tree.means[node, feature, 0]
        total = 0.0
        for slot in range(tree.fill[node]):
            total += (tree.means[node, feature, slot] - origin) * tree.counts[node, slot]
        tree.means[parent, feature, place] = origin + total / count
    tree.counts[parent, place], tree.children[parent, place] = count, node


@kernel
def _least_unions(tree: Tree) -> np.ndarray:
    """For each subcluster, the least squared radius of its union with another in its leaf."""
    least = np.empty(tree.tallies[SUBCLUSTERS])
    gaps = np.empty(tree.counts.shape[1])
    found = 0
    for node in range(tree.tallies[NODES]):
        size = tree.fill[node] if tree.children[node, 0] < 0 else 0
        counts, deviations = tree.counts[node], tree.deviations[node]
        for a in range(size):
            gaps[:] = 0.0
            for feature in range(tree.means.shape[1]):
                own = tree.means[node, feature, a]
                for b in range(size):
                    gaps[b] += (tree.means[node, feature, b] - own) ** 2
            gaps[a] = np.inf
            count = counts[a]
            deviation = deviations[a]
            radius = np.inf
            for b in range(size):
                share = 1 / (count + counts[b])
                gaps[b] = (deviation + deviations[b] + gaps[b] * (count * counts[b] * share)) * share
            for b in range(size):
                radius = min(radius, gaps[b])
            least[found] = radius
            found += 1
    return least
