"""Turns the options that name the columns of a mixed table into parameters, and tells of that way."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.cli.loading import weights_of
from gpuclust.cli.options import Features, Job
from gpuclust.data.wild import wild_beyond
from gpuclust.io.dataset import UNUSED, Dataset
from gpuclust.io.reading import listing, select
from gpuclust.io.tables.gaps import KEEPING
from gpuclust.io.tables.table import Table
from gpuclust.space.mixed import ASYMMETRIC, INTERVAL, NOMINAL, in_seconds

_KINDS = ("nominal", "ordinal", "asymmetric")
#: So many columns get a note of each sort. And fewer levels than so many may differ by nature.
_MOST_NOTED, _MANY_LEVELS = 3, 20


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
    if isinstance(dataset, Table):
        dataset.of_levels, dataset.of_codes = frozenset(wanted), frozenset(named.get("nominal", ()))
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
        separator = "<" if "<" in levels else ","
        order = [level.strip() for level in levels.split(separator)] if levels else None
        found |= dict.fromkeys(select([name], dataset.columns, dataset.name), order)
    return found


def _kinds_of(model: Any) -> list[str]:
    return getattr(model, "kinds_", None) or getattr(model, "metric_", {}).get("kinds") or []


def with_codes_as_text(frame: pd.DataFrame, model: Any) -> pd.DataFrame:
    """Numbers that the model takes for categories, such as postcodes, have no means."""
    frame = frame.copy(deep=False)
    for place, kind in enumerate(_kinds_of(model)):
        if kind in (NOMINAL, ASYMMETRIC) and frame.iloc[:, place].dtype.kind == "f":
            frame.isetitem(place, spelled(frame.iloc[:, place]).astype(object))
    return frame


def spelled(column: pd.Series) -> pd.Series:
    return column.map(
        lambda cell: str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell), "ignore"
    )


def note_kinds(dataset: Dataset, model: Any, frame: Any) -> None:
    """`note_columns`, for a fitted model of a mixed table."""
    if dataset.categorical and (kinds := _kinds_of(model)):
        note_columns(dataset, frame, kinds, by_range=hasattr(model, "metric_"))


def note_columns(dataset: Dataset, frame: pd.DataFrame, kinds: list[str], by_range: bool) -> None:
    """Say how each column was taken, and name those that will not count as the user expects.

    `by_range` says that numbers are measured against their ranges.
    """
    names: dict[str, list[str]] = {}
    for name, kind in zip(dataset.features, kinds, strict=True):
        names.setdefault(kind, []).append(name)
    dataset.notes.append(" ".join(f"{kind.capitalize()}: {listing(own)}." for kind, own in names.items()))
    doubts = [(_of_spellings, NOMINAL), (_of_many_levels, NOMINAL)]
    if by_range:
        doubts.insert(0, (_of_wild_value, INTERVAL))
    for doubt, kind in doubts:
        notes = {name: note for name in names.get(kind, []) if (note := doubt(frame[name].dropna()))}
        dataset.notes += list(notes.values())[:_MOST_NOTED]
        if others := list(notes)[_MOST_NOTED:]:
            dataset.notes.append(f"The like holds for {listing(others)}.")


def _of_wild_value(column: pd.Series) -> str | None:
    if column.dtype.kind not in "fM" or column.empty:
        return None
    is_date = column.dtype.kind == "M"
    values = (in_seconds(column) if is_date else column).to_numpy()
    from_middle = np.abs(values - np.median(values))
    if from_middle.max() <= wild_beyond(from_middle):
        return None
    cell = column.iloc[from_middle.argmax()]
    far = str(cell.date()) if is_date else repr(float(cell)).removesuffix(".0")  # --nodata needs every digit.
    return (
        f"{column.name} holds {far}, far beyond its other values. That sets its range, so the column "
        f"counts for little. If it marks a missing value, pass --nodata={far}."
    )


def _of_spellings(column: pd.Series) -> str | None:
    first: dict[str, str] = {}
    for level in map(str, column.unique()):
        if (other := first.setdefault(level.casefold(), level)) != level:
            return f"{column.name} has both {other!r} and {level!r}, which count as different levels."
    return None


def _of_many_levels(column: pd.Series) -> str | None:
    count = column.nunique()
    if count <= max(_MANY_LEVELS, len(column) / 2):
        return None
    return (
        f"{column.name} has {count:,} levels in {len(column):,} rows, so nearly all rows differ in it. "
        "Leave it out with --exclude; or, if it holds dates, write them as 2024-01-31."
    )


def note_what_could_stay(dataset: Dataset, n_left_out: int) -> None:
    if not isinstance(dataset, Table) or dataset.reading.cells != "numbers":
        return
    lost = []
    if any(note.startswith(f"{UNUSED} (text)") for note in dataset.notes) and dataset.has_categories():
        lost.append("text columns")
    if n_left_out:
        lost.append("rows with gaps")
    if lost:
        dataset.notes.append(f"To keep {' and '.join(lost)}, {KEEPING}.")
