"""Labels from users, matched to the rows of a source."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.arrays import Array, with_dlpack
from gpuclust.data.checks import is_sparse
from gpuclust.data.inputs import is_dask
from gpuclust.data.names import column_names
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.stats.means import Labeller


class Labelled(NamedTuple):
    """Rows with classes."""

    source: Source
    #: Sorted, on the host.
    classes: np.ndarray
    #: Each row's place in `classes`, or `len(classes)` if its label is negative, masked or missing.
    codes: Labeller


def labels_for(X: Any, labels: Any) -> Any:
    """What to give `read_labels` for X. A model labels X here, unless it can do so block by block.

    Blocks lack the names of the columns, which a model checks, and only gpuclust's estimators read them.
    """
    if hasattr(labels, "predict") and (column_names(X) or is_sparse(X) or not hasattr(labels, "backend_")):
        return tame_labels(labels, X)
    return labels


def has_fence(model: Any) -> bool:
    """Whether the fit has met wild rows, which then count in no mean and no score either."""
    return getattr(model, "fence_radii_", None) is not None


def tame_labels(model: Any, X: Any) -> Any:
    """The labels that the model predicts, with -1 for its wild rows."""
    return model.predict(X, reject_wild=True) if has_fence(model) else model.predict(X)


def read_labels(source: Source, labels: Any) -> Labelled:
    """`labels` is one for each of the user's rows, or a fitted model."""
    if hasattr(labels, "fit"):
        check_is_fitted(labels)
        if hasattr(labels, "predict"):
            return _predicted(source, labels)
        labels = labels.labels_
    numbers, names = _as_numbers(labels)
    source = source.labelled(numbers)
    xp = source.backend.xp
    values = source.backend.to_host(
        source.reduce(_distinct, lambda a, b: xp.unique_values(xp.concat([a, b])))
    )
    values = np.sort(values)
    if not len(values):
        raise ValueError("No row has a label: each is negative, masked or missing.")

    def codes(block: Block) -> Array:
        xp, given = block.backend.xp, _labels_of(block)
        places = xp.astype(xp.searchsorted(block.backend.asarray(values), given), xp.int32)
        return xp.where(given >= 0, places, len(values))

    classes = values if names is None else names[values]
    if classes.dtype.kind == "f" and (classes < 2**53).all() and (classes % 1 == 0).all():
        classes = classes.astype(np.int64)
    return Labelled(source, classes, codes)


def _labels_of(block: Block) -> Array:
    return block.backend.asarray(block.labels)


def _distinct(block: Block) -> Array:
    labels = _labels_of(block)
    return block.backend.xp.unique_values(labels[labels >= 0])


def _as_numbers(labels: Any) -> tuple[Any, np.ndarray | None]:
    """Labels that every backend can hold and, if they had to be coded for that, what the codes stand for."""
    labels = with_dlpack(labels)
    if is_dask(labels) or (hasattr(labels, "__dlpack__") and not isinstance(labels, np.ndarray)):
        return labels, None
    values = np.asarray(labels)
    if values.dtype.kind == "U" and isinstance(labels, list | tuple):
        values = np.array(labels, object)  # Or a NaN among texts would be the text "nan".
    if values.ndim != 1 or (values.dtype.kind in "iuf" and not np.ma.is_masked(labels)):
        return values.astype(values.dtype.newbyteorder("="), copy=False), None
    column = pd.Series(values, dtype=object)[
        ~np.ma.getmaskarray(labels) if np.ma.is_masked(labels) else slice(None)
    ]
    column = column.dropna().infer_objects()
    column = column[column >= 0] if column.dtype.kind in "if" else column
    found, names = pd.factorize(column, sort=True)
    codes = np.full(len(values), -1, np.int32)
    codes[column.index] = found
    return codes, np.array(names.tolist())


def _predicted(source: Source, model: Any) -> Labelled:
    """The model is copied without names, which blocks lack, and labels, as it may go to other processes."""
    model, extent, k = copy(model), source.extent, model.n_clusters_
    if model.n_features_in_ != source.n_features:
        raise ValueError(f"X has {source.n_features} features, but the model has {model.n_features_in_}.")
    for name in "labels_", "feature_names_in_":
        vars(model).pop(name, None)

    def codes(block: Block) -> Array:
        backend = block.backend
        labels = tame_labels(model, ArraySource(Block(backend, block.rows), extent, native=True))
        labels = backend.asarray(labels, backend.xp.int32)
        return backend.xp.where(labels < 0, k, labels)

    return Labelled(source, np.arange(k), codes)
