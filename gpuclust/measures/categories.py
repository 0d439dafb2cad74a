"""Text as numbers, for the Hamming metrics, which ask only whether two values are equal."""

from typing import Any

import numpy as np
import pandas as pd


def has_text(X: Any) -> bool:
    """Whether X is a host table with a column that is not numeric."""
    if (isinstance(X, np.ndarray) and X.dtype.kind not in "OUST") or not _is_host_table(X):
        return False
    return not all(map(pd.api.types.is_numeric_dtype, _frame(X).infer_objects().dtypes))


def encode(X: Any, words: np.ndarray | None = None, name: str = "X") -> tuple[np.ndarray, np.ndarray]:
    """X with each value replaced by its place among `words` (default: X's own), or by -1; and the words.

    Numbers are words too, since the type of a column changes with the rows at hand: 1, 1.0 and "1" are
    one word. A missing value is the empty word. Masked cells stay masked.
    """
    if not _is_host_table(X):
        raise ValueError(f"{name} is measured against text, so it must be a 2D array, list or DataFrame.")
    columns = [pd.factorize(column) for _, column in _frame(X).items()]
    spelled = [_spell(values, missing=(places < 0).any()) for places, values in columns]
    words = np.unique(np.concatenate(spelled)) if words is None else words
    known = pd.Index(words)
    codes = np.column_stack(
        [known.get_indexer(texts)[places] for texts, (places, _) in zip(spelled, columns, strict=True)]
    )
    return (np.ma.array(codes, mask=X.mask) if np.ma.is_masked(X) else codes), words


def _spell(values: pd.Index, missing: bool) -> np.ndarray:
    """The values as text, and last the empty word, where `factorize`'s -1 for a missing value finds it."""
    plain = [
        int(each) if isinstance(each, float | np.floating) and each.is_integer() else each for each in values
    ]
    return np.fromiter([*plain, ""] if missing else plain, object).astype(str)


def _is_host_table(X: Any) -> bool:
    shape = np.shape(X) if isinstance(X, np.ndarray | pd.DataFrame | list | tuple) else ()
    return len(shape) == 2 and 0 not in shape


def _frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X.data if np.ma.isMaskedArray(X) else X)
