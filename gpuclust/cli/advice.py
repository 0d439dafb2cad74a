"""Tells the user of one feature that rules all distances."""

from typing import Any

import numpy as np

from gpuclust.cli.options import Features
from gpuclust.data.wild import wild_beyond
from gpuclust.io.dataset import Dataset
from gpuclust.io.tables.table import Table

#: The metrics under which a feature counts for more the larger its unit makes it.
_BY_MAGNITUDE = ("euclidean", "sqeuclidean", "manhattan", "cityblock", "chebyshev", "minkowski")
#: Past this share of the variance, a feature spreads over four times as far as all others together.
_NEARLY_ALL = 0.95
#: So many of the widest features are searched for wild values.
_MOST_WILD_FEATURES = 32
_SAMPLE_VALUES = 1 << 18  # Plenty to compare variances, and nothing beside a fit.


def note_dominant_feature(dataset: Dataset, rows: Any, metric: str, features: Features) -> None:
    """Add a note if the rows, a `Source`, are unscaled and one feature decides their distances."""
    if metric not in _BY_MAGNITUDE or dataset.categorical or features != Features():
        return
    count = min(rows.n_rows, max(100, _SAMPLE_VALUES // len(dataset.chosen)))
    spaced = np.linspace(0, rows.n_rows - 1, count).astype(np.int64)
    sample = rows.backend.to_host(rows.take(spaced)).astype(np.float64)
    variances = sample.var(axis=0)
    total, wildest = variances.sum(), int(variances.argmax())
    for feature in np.argsort(-variances)[:_MOST_WILD_FEATURES]:
        variances[feature] = _tame_variance(sample[:, feature])
    if variances.sum() < total / 2 and isinstance(dataset, Table):
        values = sample[:, wildest]
        far = values[np.abs(values - np.median(values)).argmax()]
        dataset.notes.append(
            f"{dataset.features[wildest]} holds {far:.15g}, far beyond its other values. "
            "If that marks a missing "
            f"value, pass --nodata={far:.15g}."
        )
    widest = int(variances.argmax())
    if variances[widest] > _NEARLY_ALL * variances.sum() and np.count_nonzero(variances) > 1:
        share = variances[widest] / variances.sum()
        dataset.notes.append(
            f"{dataset.features[widest]} holds {share:.1%} of the variance, so it decides the result nearly "
            "alone. To let all features count, pass --scale zscore."
        )


def _tame_variance(values: np.ndarray) -> float:
    """Without the wild values, which no scaling would mend."""
    from_middle = np.abs(values - np.median(values))
    return float(values[from_middle <= wild_beyond(from_middle)].var())
