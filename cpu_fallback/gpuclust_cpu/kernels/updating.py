"""The second half of Lloyd's step: from exact sums to means, with the roundings of the portable form."""

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel


@inline
def _divide(values: np.ndarray, by: float, otherwise: np.ndarray) -> None:
    """In place; see `divided` in gpuclust.backend.portable.centroids."""
    for i in range(len(otherwise)):
        quotient = values[i] / by
        moved = (by > 0) & ((quotient - otherwise[i]) * 0.2 + otherwise[i] != otherwise[i])
        values[i] = quotient if moved else otherwise[i]


@lean_kernel
def move_centers(
    digits: np.ndarray,
    last_unit: float,
    centers: np.ndarray,
    unit_length: bool,
    means: np.ndarray,
    report: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """`digits` may have more columns than the d + 1 in use, and its last place counts `last_unit`."""
    d = centers.shape[1]
    for label in range(start, stop):
        mean, center = means[label], centers[label]
        for feature in range(d):
            mean[feature] = 0.0
        weight, unit = 0.0, last_unit
        for place in range(digits.shape[1] - 1, -1, -1):
            sums = digits[label, place]
            for feature in range(d):
                mean[feature] += sums[feature] * unit
            weight += sums[d] * unit
            unit *= 2.0**31
        _divide(mean, weight, center)
        if unit_length:
            length = 0.0
            for value in mean:
                length += value * value
            _divide(mean, np.sqrt(length), center)
        move = 0.0
        for feature in range(d):
            move += (mean[feature] - center[feature]) * (mean[feature] - center[feature])
        report[0, label] = weight
        report[1, label] = move
