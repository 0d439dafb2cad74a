"""The launch code of kernels/draws.cu."""

import math

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays

_RUN = 256  # As in the kernels.
#: Each sample of the keys is this many times as dense as the one before.
_DENSER = 64


def plus_plus(backend: CudaArrays, X: Array, weights: Array, uniforms: Array) -> Array:
    """As `Centroids.plus_plus`, with no wait for the card."""
    xp, (n, d), (restarts, k, t) = backend.xp, X.shape, uniforms.shape
    chosen = backend.empty((restarts, k), xp.int64)
    closest = backend.empty((restarts, n), xp.float64)
    factors = backend.empty(restarts, xp.float64)
    run_sums = backend.empty((restarts, -(-n // _RUN)), xp.int64)
    trials = backend.empty((restarts, t), xp.int64)
    values = backend.empty((restarts, t, d), xp.float64)
    after = backend.empty((restarts, t, n), xp.float64)
    outcomes = backend.empty((restarts, t), xp.int64), backend.empty((restarts, t), xp.float64)
    problem = X, n, d, weights, restarts, t
    chances = closest, factors, run_sums

    def take_best(tried: int, center: int) -> None:
        given = n, weights, restarts, t, tried, trials, *outcomes, after, center, k
        backend.run("take_best_trial", 32 * run_sums.size, *given, chosen, *chances)

    take_best(0, 0)
    for center in range(k):
        draws = uniforms, center, k, *chances
        backend.run("draw_trials", 32 * trials.size, *problem, *draws, trials, values, *outcomes)
        tried = t if center else 1  # Nothing to be greedy about yet.
        tries = tried, values, center, closest, factors
        backend.run("try_trials", restarts * tried * (n + 31), *problem, *tries, after, *outcomes)
        take_best(tried, center + 1)
    return chosen


def largest(backend: CudaArrays, keys: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `Centroids.largest`, on the host.

    The winners of a sample set a bar that only a few keys of a denser one pass, until the sample is all keys.
    """
    n = keys.shape[0]
    room = min(2 * _DENSER * (count + 8), n)  # Twice what is expected to pass, and more where luck matters.
    stride = 1
    while n > stride * room:
        stride *= _DENSER
    bar = -math.inf, n
    while True:
        indices, found = _passing(backend, keys, stride, bar, room)
        winners = np.lexsort((indices, -found))[:count]
        if stride == 1:
            return indices[winners], found[winners]
        bar = found[winners[-1]], indices[winners[-1]]
        stride //= _DENSER


def _passing(
    backend: CudaArrays, keys: Array, stride: int, bar: tuple[float, int], room: int
) -> tuple[np.ndarray, np.ndarray]:
    """The indices and values of every `stride`-th key that reaches the bar: a key, and its index for ties."""
    listed = backend.zeros(1 + 2 * room, backend.xp.float64)
    backend.run("list_keys", -(-keys.size // stride), keys, keys.size, stride, *bar, room, listed)
    listed = backend.to_host(listed)
    passed = int(listed.view(np.int64)[0])
    if passed > room:
        return _passing(backend, keys, stride, bar, passed)
    indices, found = listed[1 : 1 + 2 * passed].reshape(passed, 2).T
    return indices.astype(np.int64), found
