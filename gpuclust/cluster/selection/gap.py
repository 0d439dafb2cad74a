"""The gap statistic (Tibshirani, Walther and Hastie, 2001): clusters against those of noise."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpuclust.cluster.selection.trials import Items
from gpuclust.data.sampling import on_host
from gpuclust.data.source import ArraySource
from gpuclust.space.metrics import BOOLEAN
from gpuclust.stats.whitening import one_blas_thread

#: The gap shows clusters if it rises by so many standard errors. Uniform rows stay under 3.
_CLEAR_RISE = 4


def has_reference(items: Items) -> bool:
    """Noise can be made for a table, but not for a matrix of distances or for series."""
    return isinstance(items.data, ArraySource | pd.DataFrame) and items.metric != "dtw"


def gaps(
    items: Items,
    dispersions: Callable[[Items], np.ndarray],
    n_references: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> tuple[np.ndarray, np.ndarray]:
    """For each K: the mean log dispersion of noise less that of the items, and its standard error."""
    logs = []
    for each in range(n_references + 1):
        logs.append(np.log(np.maximum(dispersions(_noise_like(items, rng) if each else items), 1e-300)))
        advance()
    own, references = logs[0], np.array(logs[1:])
    return references.mean(axis=0) - own, references.std(axis=0) * np.sqrt(1 + 1 / n_references)


def preferred_by_gap(ks: np.ndarray, gap: np.ndarray, error: np.ndarray) -> int:
    """The first K whose gap the next does not beat by a standard error.

    That rule stops at once where the first few splits of many clusters gain nothing. So if the gap rises
    clearly, only a K past half of the rise counts.
    """
    settled = np.append(gap[:-1] >= gap[1:] - error[1:], True)
    top = int(gap.argmax())
    if gap[top] - gap[0] > _CLEAR_RISE * max(error[top], error[0]):
        settled &= gap >= (gap[0] + gap[top]) / 2
    return int(ks[settled.argmax()])


def _noise_like(items: Items, rng: np.random.Generator) -> Items:
    """Uniform rows: on the principal axes under the Euclidean metric. Categories are shuffled by column."""
    if isinstance(items.data, pd.DataFrame):
        columns = [_noise_column(column, rng, items.metric == "gower") for _, column in items.data.items()]
        return items._replace(data=pd.concat(columns, axis=1))
    rows = items.data.backend.to_host(items.data.rows).astype(np.float64)
    if items.metric in (*BOOLEAN, "hamming", "hamming_count"):
        return items._replace(data=on_host(rng.permuted(rows, axis=0)))
    if items.metric in ("euclidean", "sqeuclidean") and not items.params:
        with one_blas_thread():
            left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        rows = left * sizes
    return items._replace(data=on_host(rng.uniform(rows.min(axis=0), rows.max(axis=0), rows.shape)))


def _noise_column(column: pd.Series, rng: np.random.Generator, measures: bool) -> pd.Series:
    """Its gaps stay where they are, so that rows stay comparable."""
    column = column.reset_index(drop=True).copy()
    present = np.flatnonzero(column.notna())
    if measures and column.dtype.kind in "iuf" and column.nunique() > 10:  # Fewer values may be codes.
        column = column.astype(np.float64)
        column.iloc[present] = _uniform_like(column.iloc[present].to_numpy(), rng)
    else:
        column.iloc[present] = column.iloc[rng.permutation(present)].to_numpy()
    return column


def _uniform_like(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform values with the same range and, if that allows, the same mean difference of two.

    Over the whole range a bell-shaped column would gain weight against the categories. The clusters that any
    categories make would then be looser in the noise than in the data, and pass for real.
    """
    ranked, n = np.sort(values), len(values)
    least, greatest = ranked[[0, -1]]
    mean_difference = 2 * (2 * np.arange(n) - n + 1) @ (ranked - least) / (n * (n - 1))
    width = min(3 * mean_difference, greatest - least)  # Two uniform values differ by a third of the width.
    noise = least + (greatest - least - width) / 2 + width * rng.random(n)
    noise[rng.choice(n, 2, replace=False)] = least, greatest
    return noise
