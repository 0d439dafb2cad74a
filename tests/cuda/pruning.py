"""Counts the pairs that the tensor path scores in a fit. docs/cuda-kernels.md has the command and a result.

Its arguments are a .npy table with more than 16 features, k, and the number of iterations.
"""

import sys

import numpy as np

from gpuclust.backend.cuda.tensor import TILE
from gpuclust.backend.dispatch import get_backend
from gpuclust.data.inputs import in_memory


def shares_scored(X, k, iterations):
    """For each assignment from k random rows on: the pairs scored, padding included, as a share of all."""
    backend = get_backend("cuda")
    source = in_memory(X, backend)
    assigner = backend.assigner(source.rows, None, source.grid)
    centers = backend.asarray(X[np.random.default_rng(0).choice(len(X), k, replace=False)], np.float64)
    for _ in range(iterations + 1):
        centers, _ = backend.move_centers(assigner.step(centers).sums, centers)
        yield backend.to_host(assigner.screen.reaches).sum() * 32 * TILE / (len(X) * k)


if __name__ == "__main__":
    shares = []
    for share in shares_scored(np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])):
        print(f"assignment {len(shares)}: {share:.1%}", flush=True)
        shares.append(share)
    print(f"all: {np.mean(shares):.1%}")
