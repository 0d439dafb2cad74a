"""Categories as numbers, for the Hamming metrics, which ask only whether two values are equal."""

from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.data.source import Block, Source
from gpuclust.data.vectors import as_frame, spread_vectors

#: From here on, float64 no longer tells neighbouring integers apart.
_LARGE = 2**53


def needs_words(X: Any) -> bool:
    """Whether X is a host table that float64 cannot hold: with text, large integers or missing cells.

    NaN in a plain array of floats is no missing cell, but an error, as under every metric.
    """
    if isinstance(X, np.ndarray) and X.dtype.kind not in "OUST":
        return X.ndim == 2 and _has_large_integers(X)
    frame = _frame(X)
    if frame is None:
        return False
    return any(_column_needs_words(column) for _, column in frame.items())


def check_not_rounded(X: Any, source: Source) -> None:
    """Refuse large integers that came as a stream or from a card: `source` has them as float64."""

    def count_large(block: Block) -> Any:
        xp = block.backend.xp
        sizes = xp.abs(xp.astype(block.rows, xp.float64))
        return xp.count_nonzero((sizes >= float(_LARGE)) & (sizes <= 2.0**64))

    if source.extent.peak >= _LARGE and _frame(X) is None and int(source.reduce(count_large)):
        raise ValueError(
            "The data holds numbers from 2^53 up. In a stream, a .npy file, Dask or on a card they are read "
            "as float64, which cannot tell such categories apart. Number the categories from 0, or give a "
            "table that is held in memory."
        )


def encode(X: Any, words: np.ndarray | None = None, name: str = "X") -> tuple[np.ndarray, np.ndarray]:
    """X with each value replaced by its place among `words` (default: X's own), or by -1; and the words.

    Numbers are words too, since the type of a column changes with the rows at hand: 1, 1.0 and "1" are
    one word. A missing value is the empty word. Masked cells stay masked.
    """
    frame = _frame(X)
    if frame is None:
        raise ValueError(f"{name} is measured against text, so it must be a 2D array, list or DataFrame.")
    columns = [pd.factorize(column) for _, column in frame.items()]
    spelled = [spell(values, missing=(places < 0).any()) for places, values in columns]
    words = np.unique(np.concatenate(spelled)) if words is None else words
    known = pd.Index(words)
    codes = np.column_stack(
        [known.get_indexer(texts)[places] for texts, (places, _) in zip(spelled, columns, strict=True)]
    )
    return _masked_as(X, codes), words


def as_numbers(X: Any) -> np.ndarray:
    """New rows that need words, beside fitted ones that did not. What is no number equals none of theirs."""
    frame = pd.DataFrame(_frame(X)).apply(pd.to_numeric, errors="coerce")
    numbers = frame.to_numpy(np.float64, na_value=np.nan)
    return _masked_as(X, np.where(np.isfinite(numbers), numbers, LARGEST_VALUE))


def _column_needs_words(column: pd.Series) -> bool:
    if column.dtype == object and any(isinstance(each, int) and abs(each) >= _LARGE for each in column):
        return True
    column = column.infer_objects()
    return not pd.api.types.is_numeric_dtype(column) or column.hasnans or _has_large_integers(column)


def _has_large_integers(values: Any) -> bool:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return False
    return bool(values.max() >= _LARGE or values.min() <= -_LARGE)


def spell(values: pd.Index, missing: bool) -> np.ndarray:
    """The values as text, and last the empty word, where `factorize`'s -1 for a missing value finds it."""
    plain = [
        int(each) if isinstance(each, float | np.floating) and each.is_integer() else each for each in values
    ]
    return np.fromiter([*plain, ""] if missing else plain, object).astype(str)


def _frame(X: Any) -> pd.DataFrame | None:
    """X as a DataFrame, if it is a table on the host with a row and a column."""
    X = as_frame(spread_vectors(X))
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # With a type of their own, large integers beside a gap would be rounded.
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.ndim != 2 or not X.size:
        return None
    return pd.DataFrame(X.data if np.ma.isMaskedArray(X) else X)


def _masked_as(X: Any, values: np.ndarray) -> np.ndarray:
    return np.ma.array(values, mask=X.mask) if isinstance(X, np.ma.MaskedArray) else values
