"""Many queries' walks through a `BoxTree`.

Queries come as records, in the order of their home leaves, so that each finds in the cache what the one
before it read. With many features boxes prune little; then a batch of queries takes the tree one subtree at
a time, beginning with its own.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import lean_kernel
from gpuclust_cpu.sequential.boxsearch import Question, collect, home_leaf, improve
from gpuclust_cpu.sequential.boxtree import FAN, LEAF, MARKS, BoxTree
from gpuclust_cpu.sequential.heaps import drain

#: Up to this many features, boxes prune so well that a query is best left to walk the whole tree.
FEW_FEATURES = 12
#: What stays in a core's second-level cache while a batch of queries passes over it.
CACHED_BYTES = 1 << 19
BATCH = 128


class Subtrees(NamedTuple):
    """The nodes of one level, at which walks start."""

    first: int
    number: int
    #: The leaves under each.
    leaves: int


class Queries(NamedTuple):
    records: np.ndarray
    #: The leaf near which each lies, the greatest distance that it accepts, and its line of the results.
    homes: np.ndarray
    limits: np.ndarray
    lines: np.ndarray


def subtrees(tree: BoxTree) -> Subtrees:
    """The highest level whose subtrees fit the cache; with few features, the root."""
    first, leaves = len(tree.low), 1
    few = tree.leaves.shape[1] - MARKS <= FEW_FEATURES
    while first and (few or leaves * FAN * tree.leaves[0].nbytes <= CACHED_BYTES):
        first = (first - 1) // FAN
        leaves *= FAN
    return Subtrees(first, -(-len(tree.members) // (leaves * LEAF)), leaves)


@lean_kernel
def home_leaves(
    tree: BoxTree, question: Question, queries: np.ndarray, homes: np.ndarray, work: np.ndarray
) -> None:
    for query in range(len(queries)):
        homes[query] = home_leaf(tree, question, queries[query], work)


@lean_kernel
def nearest(
    tree: BoxTree,
    starts: Subtrees,
    question: Question,
    queries: Queries,
    found: tuple[np.ndarray, np.ndarray],
    heaps: np.ndarray,
    work: np.ndarray,
) -> None:
    """Write each query's nearest members within its limit, and their distances, to its line of `found`.

    `heaps` is work space: 2k numbers for each query of a batch.
    """
    records, homes, limits, lines = queries
    for start in range(0, len(records), BATCH):
        batch = range(start, min(start + BATCH, len(records)))
        for query in batch:
            for place in range(0, heaps.shape[1], 2):
                heaps[query - start, place] = limits[query]
                heaps[query - start, place + 1] = np.inf
        for step in range(starts.number):
            root = starts.first + (homes[start] // starts.leaves + step) % starts.number
            for query in batch:
                improve(tree, root, question, records[query], heaps[query - start], work)
        for query in batch:
            drain(heaps[query - start], found[0][lines[query]], found[1][lines[query]])


@lean_kernel
def within(
    tree: BoxTree,
    starts: Subtrees,
    question: Question,
    queries: np.ndarray,
    radii: np.ndarray,
    offsets: np.ndarray,
    found: tuple[np.ndarray, np.ndarray],
    counts: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add to each query's count its members within the radius.

    As many as fit between its offset and the next go to `found`, with their distances.
    """
    for start in range(0, len(queries), BATCH):
        for root in range(starts.first, starts.first + starts.number):
            for query in range(start, min(start + BATCH, len(queries))):
                first, last = offsets[query], offsets[query + 1]
                room = found[0][first:last], found[1][first:last]
                counts[query] = collect(
                    tree, root, question, queries[query], radii[query], room, counts[query], work
                )
