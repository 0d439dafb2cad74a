"""Text as numbers, for the Hamming metrics, which ask only whether two values are equal."""

from typing import Any

import numpy as np
import pandas as pd


def has_text(X: Any) -> bool:
    """Whether X is a host table with a column that is not numeric."""
    if isinstance(X, np.ndarray) and (X.dtype.kind not in "OUST" or np.ma.is_masked(X)):
        return False
    return isinstance(X, np.ndarray | pd.DataFrame | list | tuple) and np.ndim(X) == 2 and bool(_split(X)[1])


def encode(X: Any, words: np.ndarray | None = None) -> tuple[pd.DataFrame, np.ndarray]:
    """X with each text replaced by its place among `words` (default: X's own), or by -1; and the words.

    A missing text is a value like any other, the empty one.
    """
    frame, columns = _split(X)
    texts = frame.iloc[:, columns].to_numpy(object, na_value="").astype(str)
    words = np.unique(texts) if words is None else words
    codes = pd.Index(words).get_indexer(texts.ravel()).reshape(texts.shape)
    for place, column in enumerate(columns):
        frame.isetitem(column, codes[:, place])
    return frame, words


def _split(X: Any) -> tuple[pd.DataFrame, list[int]]:
    frame = pd.DataFrame(X, copy=True).infer_objects()
    return frame, [at for at, dtype in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
