"""Names the columns that cost a table its rows."""

import numpy as np

from gpuclust.io.dataset import Dataset
from gpuclust.io.reading import listing, ranges

KEEPING = "use gpuclust pam --metric gower, or kprototypes"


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
        f"in {names}. {remedy}{', or pass --complete-rows to cluster the rest' * bool(n_whole)}. "
        f"To keep rows with gaps, {KEEPING}."
    )
