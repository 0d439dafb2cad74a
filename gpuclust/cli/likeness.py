"""Refuses to label data that is plainly of another kind than the model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backend.arrays import to_numpy
from gpuclust.io.dataset import Dataset
from gpuclust.io.models import Saved
from gpuclust.io.ranges import EvenSample, Ranges, finding, strangers
from gpuclust.io.reading import listing
from gpuclust.space.categories import encode
from gpuclust.space.metrics import BOOLEAN
from gpuclust.space.mixed import Columns, read_table

#: Categories are of another kind if fewer rows than this share any value with a centre.
_LEAST_KNOWN = 0.05
#: Places are refused by the metric if they are no degrees, and may lie anywhere.
_FREE_OF_UNITS = ("cosine", "correlation", "jensenshannon", *BOOLEAN, "precomputed", "haversine")
#: Mixed columns are judged from so many rows, and a median may lie so many ranges or deviations off.
_FEW_ROWS, _FAR_SCALES = 8, 10
_OF_MIXED = ("kinds", "levels", "origin", "scales")
_GO_ON = "or --force to label it all the same."


def check_bands(saved: Saved, dataset: Dataset) -> None:
    """The model's bands must not be bad in this scene, unless they were in its own."""
    known = saved.origin.bad_bands if saved.origin else []
    if bad := [name for name in dataset.bad_bands if name not in known]:
        raise ValueError(
            f"The model needs {listing(bad)}, which {dataset.name} lists as bad. Pass other --bands, {_GO_ON}"
        )


def check_values(saved: Saved, model: Any, steps: list[Any], dataset: Dataset, sample: EvenSample) -> None:
    """`model` is the saved estimator, and `steps` the transformers before it."""
    rows = sample.rows
    if not len(rows):
        return
    if dataset.categorical:
        _check_words(model, dataset, rows)
        _check_mixed(model, dataset, rows)
        return
    if is_free_of_units(model, steps):
        return
    fitted = saved.ranges or _ranges_of_centers(model, steps)
    if fitted is None or fitted.values.shape[1] != rows.shape[1]:  # Series may have any length.
        return
    new, bands = Ranges.of(rows), len(dataset.shape) == 2
    if len(found := strangers(fitted, new, bands, rough=saved.ranges is None)):
        scales = "--values if a scale or an offset is amiss, " * bands
        raise ValueError(
            f"{dataset.name} is not like the model's data: {finding(fitted, new, found, dataset.features)}. "
            f"Convert it to the model's units, or pass --nodata if those values mark missing ones, {scales}"
            f"{_GO_ON}"
        )


def is_free_of_units(model: Any, steps: Sequence[Any]) -> bool:
    """Whether a row's size plays no part, or its numbers are no measurements."""
    return not steps and getattr(model, "metric", None) in _FREE_OF_UNITS


def _check_words(model: Any, dataset: Dataset, rows: np.ndarray) -> None:
    """A row that shares nothing with any centre is a tie, and would go to the first. ROCK gives it none."""
    words = getattr(model, "metric_", {}).get("words")
    if (
        words is not None
        and len(rows) > 1
        and (encode(rows, words)[0] >= 0).any(axis=1).mean() < _LEAST_KNOWN
    ):
        raise ValueError(
            f"{dataset.name} is not like the model's data: hardly a row has any of its values, such as "
            f"{listing(words.tolist(), 4)}. Spell them as it does, {_GO_ON}"
        )


def _check_mixed(model: Any, dataset: Dataset, rows: np.ndarray) -> None:
    """A column of numbers must lie near the model's, and one of categories have some of its levels."""
    fitted = getattr(model, "metric_", None) or {name: getattr(model, f"{name}_", None) for name in _OF_MIXED}
    if not fitted.get("kinds") or len(rows) < _FEW_ROWS:
        return
    columns = Columns(fitted["kinds"], fitted["levels"])
    values = pd.DataFrame(columns.values(read_table(rows)))
    far = np.abs(values.median() - fitted["origin"]) > _FAR_SCALES * fitted["scales"]
    unknown = values.min() >= [np.inf if levels is None else len(levels) for levels in columns.levels]
    if strange := np.compress((far & columns.measured) | unknown, dataset.features).tolist():
        raise ValueError(
            f"{dataset.name} is not like the model's data: {listing(strange)} is in other units, or has none "
            f"of its levels. Write it as the model's was, {_GO_ON}"
        )


def _ranges_of_centers(model: Any, steps: list[Any]) -> Ranges | None:
    """For a model that Python saved, which has no more than its centres to tell of its data."""
    if hasattr(model, "signatures_"):
        centers = model.signatures_.means
    else:
        centers = getattr(model, "cluster_centers_", getattr(model, "representatives_", None))
    if not hasattr(centers, "shape") or len(centers) < 2:  # One centre may be 0 among rows of any size.
        return None
    centers = to_numpy(centers)
    for step in reversed(steps):
        if not hasattr(step, "inverse_transform"):
            return None
        centers = step.inverse_transform(centers)
    sizes = _cluster_sizes(model, len(centers))
    # Each centre counts as its rows do, in thousandths, so that the cluster of a wild row is cut off.
    ranges = Ranges.of(np.repeat(centers, np.ceil(1000 * sizes / sizes.sum()).astype(int), axis=0))
    return ranges.with_clusters(centers, sizes)


def _cluster_sizes(model: Any, k: int) -> np.ndarray:
    if hasattr(model, "signatures_"):
        return model.signatures_.counts
    if not hasattr(model, "labels_"):
        return np.ones(k)
    sizes = np.bincount(to_numpy(model.labels_) + 1, minlength=model.n_clusters_ + 1)[1:]
    return sizes[to_numpy(getattr(model, "representative_labels_", np.arange(k)))]
