"""The CPU's soft memberships."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cpu.search import padded
from gpuclust.backend.portable.memberships import Components, Memberships, Soft, SoftSums
from gpuclust_cpu import threads
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import memberships as kernels
from gpuclust_cpu.simd import LANES64, aligned

#: Rows are added in *chunks*, whose sums are then added in order. Chunks depend on the job's shape alone, so
#: the threads change no bit. So many are at work at a time, if their sums fit in so many bytes.
_CHUNKS, _CHUNK_BYTES = 32, 1 << 26
#: The least and the most operations of a chunk.
_LEAST_WORK, _MOST_WORK = 2e6, 1e9


class CpuMemberships(Soft):
    def soft_sums(self, X: Array, weights: Array | None, model: Components, origins: Array) -> SoftSums:
        k, d = model.means.shape
        n = len(X)
        packed = _packed(model)
        width = padded(d + 1, LANES64)
        shifts = np.zeros((k, width))
        shifts[:, 1 : d + 1] = origins
        total = np.zeros((k, padded(d + 1, kernels.TILE) if model.full else 2, width))
        size = _chunk_rows(n, packed)
        wave = size * int(np.clip(_CHUNK_BYTES // total.nbytes, 2, _CHUNKS))
        scratches = [kernels.Scratch.of(k, d, width) for _ in threads.workers_for(min(n, wave), size)]
        X = read_only(X)
        ones = read_only(np.ones(min(size, n)))

        def add_wave(first: int) -> float:
            count = -(-min(wave, n - first) // size)
            sums = aligned((count, *total.shape), np.float64)
            scores = np.zeros(count)

            def work(worker: int, chunk: int, _stop: int) -> None:
                rows = slice(first + chunk * size, first + (chunk + 1) * size)
                factors = ones if weights is None else read_only(weights[rows])
                scores[chunk] = kernels.add_up(
                    X[rows], factors, packed, shifts, sums[chunk], scratches[worker]
                )

            threads.run(work, count, 1, len(scratches))
            total[...] += sums.sum(axis=0)
            return float(scores.sum())

        score = 0.0
        for first in range(0, n, wave):
            score += add_wave(first)
        if not model.full:
            return SoftSums(total[:, 0, 0], total[:, 0, 1 : d + 1], total[:, 1, 1 : d + 1], np.array([score]))
        lower = np.tril(total[:, 1 : d + 1, 1 : d + 1])
        seconds = lower + np.tril(lower, -1).transpose(0, 2, 1)
        return SoftSums(total[:, 0, 0], total[:, 1 : d + 1, 0], seconds, np.array([score]))

    def memberships(self, X: Array, model: Components, wanted: bool) -> Memberships:
        k, d = model.means.shape
        n = len(X)
        packed = _packed(model)
        found = Memberships(np.empty(n, np.int32), np.empty(n), np.empty((n, k * wanted)))

        def work(_worker: int, start: int, stop: int) -> None:
            scratch = kernels.Scratch.of(k, d, padded(d + 1, LANES64))
            kernels.describe(read_only(X[start:stop]), packed, *(each[start:stop] for each in found), scratch)

        threads.run(work, n, _chunk_rows(n, packed))
        return found


def _packed(model: Components) -> kernels.Components:
    k, d = model.means.shape
    factors = np.zeros((k, padded(d, kernels.TILE) if model.full else 1, d))
    factors[:, :d] = model.whiteners.transpose(0, 2, 1) if model.full else model.whiteners[:, None]
    return kernels.Components(
        read_only(model.means), factors, read_only(model.offsets), float(model.fuzziness)
    )


def _chunk_rows(n: int, model: kernels.Components) -> int:
    cost = model.factors.size + 30 * len(model.means)
    return padded(int(np.clip(n / _CHUNKS, _LEAST_WORK / cost, _MOST_WORK / cost)) + 1, kernels.RUN)
