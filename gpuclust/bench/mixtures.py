"""Mixtures of normal groups, for the benchmark and the tests."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist


class Mixture(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    centers: np.ndarray


def normal_groups(
    n: int,
    d: int,
    k: int,
    *,
    spread: float = 1,
    gap: float | None = None,
    dtype: Any = np.float64,
    seed: Any = 0,
) -> Mixture:
    """Standard-normal noise about k normal centres: of deviation `spread`, or the closest two `gap` apart."""
    rng = np.random.default_rng(seed)
    centers = rng.standard_normal((k, d), dtype)
    centers *= spread if gap is None else gap / pdist(centers).min()
    labels = rng.integers(k, size=n)
    rows = centers[labels]
    rows += rng.standard_normal((n, d), dtype)
    return Mixture(rows, labels, centers)


def noisy_groups(n: int, d: int) -> np.ndarray:
    """30 Gaussian groups and 5% of uniform noise, in random order."""
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, 100, (30, d))[rng.integers(30, size=n)] + 2 * rng.normal(size=(n, d))
    noise = rng.random(n) < 0.05
    rows[noise] = rng.uniform(0, 100, (np.count_nonzero(noise), d))
    return rows
