"""Turns the options that name the columns of a mixed table into parameters, and tells of that way."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust.cli.loading import weights_of
from gpuclust.cli.options import Features, Job
from gpuclust.data.wild import wild_beyond
from gpuclust.io.dataset import UNUSED, Dataset
from gpuclust.io.reading import listing, select
from gpuclust.io.tables.gaps import KEEPING
from gpuclust.io.tables.table import Table

_KINDS = ("nominal", "ordinal", "asymmetric")


def with_columns(dataset: Dataset, job: Job, params: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
    """The parameters with positions for the columns as they were typed. Gower takes --weights as its own."""
    gower = params.get("metric") == "gower"
    own = dict(params.get("metric_params") or {}) if gower else dict(params)
    named = {kind: _columns(dataset, own[kind]) for kind in _KINDS if own.get(kind)}
    wanted = {column for columns in named.values() for column in columns}
    if wanted - set(dataset.chosen):  # Such as a code, which is no feature unless it is named.
        if job.input.columns or job.input.exclude:
            absent = listing([dataset.columns[column] for column in sorted(wanted - set(dataset.chosen))])
            raise ValueError(f"{absent} is given a kind, but --columns or --exclude leaves it out.")
        dataset.use(sorted({*dataset.chosen, *wanted}))
    for kind, columns in named.items():
        places = {dataset.chosen.index(column): order for column, order in columns.items()}
        own[kind] = places if kind == "ordinal" else list(places)
    if not gower:
        return job, own
    if job.features.weights is not None:
        own["w"] = weights_of(job.features.weights, dataset.features)
    return replace(job, features=Features()), params | {"metric_params": own or None}


def _columns(dataset: Dataset, typed: list[str]) -> dict[int, list[str] | None]:
    """Each column, with the order of its levels if one is given, as in size=small,medium,large."""
    found: dict[int, list[str] | None] = {}
    for entry in typed:
        name, _, levels = (entry, "", "") if entry in dataset.columns else entry.partition("=")
        order = (
            [level.strip() for level in re.split("<" if "<" in levels else ",", levels)] if levels else None
        )
        found |= dict.fromkeys(select([name], dataset.columns, dataset.name), order)
    return found


def note_kinds(dataset: Dataset, model: Any, frame: Any) -> None:
    """Say how each column was taken, and name a value that rules its column's range."""
    kinds = getattr(model, "kinds_", None) or getattr(model, "metric_", {}).get("kinds")
    if not kinds or not dataset.categorical:
        return
    parts = {
        kind: [name for name, own in zip(dataset.features, kinds, strict=True) if own == kind]
        for kind in kinds
    }
    dataset.notes.append(" ".join(f"{kind.capitalize()}: {listing(names)}." for kind, names in parts.items()))
    for name in parts.get("interval", []) if hasattr(model, "metric_") else []:
        values = frame[name].dropna().to_numpy()
        if values.dtype.kind == "f" and len(values):
            from_middle = np.abs(values - np.median(values))
            if np.count_nonzero(from_middle > wild_beyond(from_middle)):
                far = values[from_middle.argmax()]
                dataset.notes.append(
                    f"{name} holds {far:g}, far beyond its other values. That sets its range, so the column "
                    f"counts for little. If it marks a missing value, pass --nodata={far:g}."
                )


def note_what_could_stay(dataset: Dataset, n_left_out: int) -> None:
    if isinstance(dataset, Table) and dataset.reading.cells == "numbers":
        texts = (
            any(note.startswith(f"{UNUSED} (text)") for note in dataset.notes) and dataset.has_categories()
        )
        if lost := " and ".join(["text columns"] * texts + ["rows with gaps"] * bool(n_left_out)):
            dataset.notes.append(f"To keep {lost}, {KEEPING}.")
