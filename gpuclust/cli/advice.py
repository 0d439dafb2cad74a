"""What the loaded rows show that the user has to hear of: too few of them, or one feature that rules."""

from typing import Any

import numpy as np

from gpuclust.cli.options import Features
from gpuclust.data.wild import wild_beyond
from gpuclust.io.dataset import Dataset
from gpuclust.io.reading import listing, ranges

#: The metrics under which a feature counts for more the larger its unit makes it.
_BY_MAGNITUDE = ("euclidean", "sqeuclidean", "manhattan", "cityblock", "chebyshev", "minkowski")
#: Past this share of the variance, a feature spreads over four times as far as all others together.
_NEARLY_ALL = 0.95
#: So many of the widest features are searched for wild values.
_MOST_WILD_FEATURES = 32
_SAMPLE_VALUES = 1 << 18  # Plenty to compare variances, and nothing beside a fit.


def too_few_rows(table: Dataset, n_whole: int) -> str:
    """The refusal of a table in which most rows lack a value. It names the columns to blame."""
    gaps = np.concatenate([np.packbits(np.isnan(np.asarray(block)), axis=0) for block in table.blocks()])
    counts = np.bitwise_count(gaps).sum(axis=0)
    order = np.argsort(-counts.astype(np.int64), kind="stable")
    # The rows that are left out if each feature is the emptiest to stay.
    lost = np.bitwise_count(np.bitwise_or.accumulate(gaps[:, order[::-1]], axis=1)).sum(axis=0)[::-1]
    blamed = order[: max(1, np.count_nonzero(2 * lost > table.n_rows))]
    names = listing([f"{table.features[at]!r} ({counts[at]:,})" for at in blamed])
    remedy = f"Leave out such columns, as with --exclude {ranges(sorted(table.chosen[at] for at in blamed))}"
    return (
        f"{table.n_rows - n_whole:,} of the {table.n_rows:,} rows of {table.name} lack a value, most often "
        f"in {names}. {remedy}{', or pass --complete-rows to cluster the rest' * bool(n_whole)}."
    )


def note_dominant_feature(dataset: Dataset, rows: Any, metric: str, features: Features) -> None:
    """Add a note if the rows, a `Source`, are unscaled and one feature decides their distances."""
    if metric not in _BY_MAGNITUDE or dataset.categorical or features != Features():
        return
    count = min(rows.n_rows, max(100, _SAMPLE_VALUES // len(dataset.chosen)))
    spaced = np.linspace(0, rows.n_rows - 1, count).astype(np.int64)
    sample = rows.backend.to_host(rows.take(spaced)).astype(np.float64)
    variances = sample.var(axis=0)
    for feature in np.argsort(-variances)[:_MOST_WILD_FEATURES]:
        variances[feature] = _tame_variance(sample[:, feature])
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
