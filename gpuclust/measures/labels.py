"""Labels from users, matched to the rows of a source."""

from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.measures.covariances import Labeller


def kept_rows(source: Source) -> np.ndarray | None:
    """Which of the user's rows are not masked; None may stand for all. Of many blocks this takes a pass."""
    if isinstance(source, ArraySource):
        return source.kept
    marks = source.map(
        lambda block: block.backend.full(block.rows.shape[0], 1, block.backend.xp.uint8), fill=0
    )
    return to_numpy(marks).astype(bool)


def encode_labels(labels: Any, source: Source) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and an int32 code for each row of the source.

    A row whose label is negative, masked or missing gets the code `len(classes)`.
    """
    values = to_numpy(labels)
    kept = source.kept if isinstance(source, ArraySource) else None
    if kept is None and values.ndim == 1 and len(values) > source.n_rows:
        kept = kept_rows(source)
    n = source.n_rows if kept is None else len(kept)
    if values.shape != (n,):
        raise ValueError(f"labels must have shape ({n},), one for each row, not {values.shape}.")
    if values.dtype == object:
        values = pd.Series(values).infer_objects().to_numpy()
    named = values >= 0 if values.dtype.kind in "if" else ~pd.isna(values)
    if isinstance(labels, np.ma.MaskedArray):
        named &= ~np.ma.getmaskarray(labels)
    if kept is not None:
        values, named = values[kept], named[kept]
    if not named.any():
        raise ValueError("No row has a label: each is negative, masked or missing.")
    found, classes = pd.factorize(values[named].astype(values.dtype.newbyteorder("="), copy=False), sort=True)
    codes = np.full(len(values), len(classes), np.int32)
    codes[named] = found
    if classes.dtype.kind == "f" and (classes < 2**53).all() and (classes % 1 == 0).all():
        classes = classes.astype(np.int64)
    return (classes.astype(str) if classes.dtype == object else classes), codes


def labeller_of(labels: Any, source: Source) -> tuple[np.ndarray, Labeller]:
    """The classes, and a function that codes a block's rows as `encode_labels` does.

    `labels` is an array, a fitted model, or a function from a block to integer labels.
    """
    if hasattr(labels, "predict"):
        model = labels
        return np.arange(model.n_clusters_), _coded(
            lambda block: model.predict(ArraySource(block, source.extent, native=True)), model.n_clusters_
        )
    if callable(labels):
        k = 1 + source.reduce(lambda block: int(block.backend.xp.max(labels(block))), max)
        return np.arange(k), _coded(labels, k)
    classes, codes = encode_labels(labels, source)
    return classes, lambda block: block.backend.asarray(
        codes[block.start : block.start + block.rows.shape[0]]
    )


def _coded(label: Labeller, k: int) -> Labeller:
    def code(block: Block) -> Array:
        labels = block.backend.asarray(label(block), block.backend.xp.int32)
        return block.backend.xp.where(labels < 0, k, labels)

    return code
