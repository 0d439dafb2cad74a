"""Point sets with known clusters, for the benchmark, the tests and the gallery. Noise is labelled -1."""

import numpy as np

Labelled = tuple[np.ndarray, np.ndarray]


def _ellipse(rng: np.random.Generator, n: int, center: tuple[float, float], a: float, b: float) -> np.ndarray:
    angle, radius = rng.uniform(0, 2 * np.pi, n), np.sqrt(rng.random(n))
    return np.column_stack([a * radius * np.cos(angle), b * radius * np.sin(angle)]) + center


def _shuffled(rng: np.random.Generator, clusters: list[np.ndarray], noise: list[np.ndarray]) -> Labelled:
    names = [*range(len(clusters)), *[-1] * len(noise)]
    labels = np.repeat(names, [len(group) for group in clusters + noise])
    order = rng.permutation(len(labels))
    return np.concatenate(clusters + noise)[order], labels[order]


def grid_of_blobs(n: int, seed: int = 0) -> Labelled:
    """100 Gaussian blobs that touch, on a 10 × 10 grid, as in the BIRCH paper's first set."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(100, size=n)
    return 4 * np.sqrt(2) * np.column_stack(np.divmod(labels, 10)) + rng.normal(size=(n, 2)), labels


def unequal_discs(n: int, seed: int = 0) -> Labelled:
    """After the CURE paper's first set: a large disc, two small, two ellipses with a chain, and outliers."""
    rng, unit = np.random.default_rng(seed), n // 100
    discs = [(56, (0, 0), 3, 3), (5, (4.8, 0.95), 0.7, 0.7), (5, (4.8, -0.95), 0.7, 0.7)]
    ellipses = [(15, (-1.1, 4.9), 2, 0.8), (15, (3.9, 4.9), 2, 0.8)]
    clusters = [_ellipse(rng, share * unit, *shape) for share, *shape in discs + ellipses]  # type: ignore[arg-type]
    chain = np.column_stack([rng.uniform(0.9, 1.9, unit // 2), rng.normal(4.9, 0.02, unit // 2)])
    return _shuffled(rng, clusters, [chain, rng.uniform(-4, 7, (n - 96 * unit - len(chain), 2))])


def noisy_shapes(n: int, seed: int = 0) -> Labelled:
    """A ring around a disc, two interlocked hooks and a wave, in a tenth of uniform noise."""
    rng, unit = np.random.default_rng(seed), n // 100

    def arc(share: int, center: tuple[float, float], radius: float, start: float, stop: float) -> np.ndarray:
        angle, reach = rng.uniform(start, stop, share * unit), radius + rng.uniform(-0.3, 0.3, share * unit)
        return reach[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + center

    along = rng.uniform(0, 12, 24 * unit)
    wave = np.column_stack([along, 0.6 * np.sin(1.5 * along) + rng.uniform(-0.35, 0.35, len(along)) + 1])
    clusters = [arc(28, (2.8, 5.5), 2.3, 0, 2 * np.pi), _ellipse(rng, 10 * unit, (2.8, 5.5), 1, 1), wave]
    clusters += [
        arc(14, (8.2, 5.7), 1.7, -0.2, np.pi + 0.2),
        arc(14, (9.9, 5.3), 1.7, np.pi - 0.2, 2 * np.pi + 0.2),
    ]
    return _shuffled(rng, clusters, [rng.uniform((-0.5, -0.5), (12.5, 8.8), (n - 90 * unit, 2))])
