"""The host's merging, pair by pair, with progress and with chances for Ctrl-C."""

from collections.abc import Callable
from typing import Any

from gpuclust.graph.merges import Merges
from gpuclust_cpu.sequential.merging import Chain, Queue, State, follow_chain, merge_least

#: The host's work between two chances for Ctrl-C, in numbers read.
EFFORT = 10**9


def merge_greedily(
    state: Callable[[int], State],
    search: Chain | Queue,
    count: int,
    width: int,
    advance: Callable[[int], Any],
) -> Merges:
    """Up to `count` merges, in the order in which they are made. They are fewer if no more pairs can merge.

    `state(left)` gives the clusters when so many are left. It is asked again after a sixteenth of them have
    gone, so that it can renew an index. A merge reads about `width` numbers for each cluster.
    """
    run = follow_chain if isinstance(search, Chain) else merge_least
    merges = Merges.empty(count)
    done = stop = 0
    while done == stop < count:
        left = len(search[0]) - done
        stop = min(done + 32 + min(left // 16, EFFORT // (left * width)), count)
        reached = run(state(left), search, done, stop, *merges)
        advance(reached - done)
        done = reached
    return Merges(merges.pairs[:done], merges.heights[:done])
