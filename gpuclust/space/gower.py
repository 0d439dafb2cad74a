"""Gower's distance (1971).

It is the weighted mean, over the columns that two rows can be compared in, of a number's difference over its
range, or of a category's mismatch.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.jobs import Rows
from gpuclust.backend.metrics import ABSENT, MISSING, Metric
from gpuclust.backend.portable import Backend
from gpuclust.data.source import ArraySource, Block
from gpuclust.errors import InputError, Row
from gpuclust.space.base import Space
from gpuclust.space.metrics import checked_weights
from gpuclust.space.mixed import Columns, Table, places, read_table

#: The pairs of patterns that are compared at a time.
_PIECE = 1 << 22


def gower_space(X: Any, unfitted: Metric, params: dict[str, Any], backend: str | Backend) -> Space:
    """X, under the ranges and levels of its own columns."""
    table = read_table(X)
    columns = Columns.of(table.frame, *(params.get(kind) for kind in ("nominal", "ordinal", "asymmetric")))
    columns.warn_of_numbers_as_text(table.frame, params.get("nominal"))
    values = columns.values(table)
    least = np.nan_to_num(np.fmin.reduce(values, axis=0))
    greatest = np.nan_to_num(np.fmax.reduce(values, axis=0))
    scales = np.where(greatest > least, greatest - least, 1)
    metric = replace(unfitted, kinds=columns.kinds, levels=columns.levels, origin=least, scales=scales)
    if params.get("w") is not None:
        metric = replace(metric, weights=checked_weights(_by_column(params["w"], table.frame), len(scales)))
    return _space(table, values, metric, backend)


def gower_queries(X: Any, metric: Metric, backend: str | Backend, name: str) -> Space:
    """New rows. One may lie beyond a range, and then differs by more than 1."""
    table = read_table(X, name)
    return _space(table, columns_of(metric).values(table, name), metric, backend)


def columns_of(metric: Metric) -> Columns:
    return Columns(metric.kinds or [], metric.levels or [])


def _by_column(w: Any, frame: pd.DataFrame) -> Any:
    """A mapping names some columns, and the rest have 1."""
    if not isinstance(w, Mapping):
        return w
    weights = np.ones(frame.shape[1])
    weights[places(frame, w, "w")] = list(w.values())
    return weights


def _space(table: Table, values: np.ndarray, metric: Metric, backend: str | Backend) -> Space:
    rows = columns_of(metric).prepared(values, np.asarray(metric.origin), np.asarray(metric.scales))
    chosen = get_backend(backend, rows=Rows.of(rows))
    space = Space(chosen, chosen.asarray(rows), metric)
    space.source = ArraySource(Block(chosen, space.rows), None, table.kept)
    return space


def check_comparable(space: Space, queries: Space | None = None, name: str = "X", kept: bool = False) -> None:
    """Refuse two rows that have no column to be compared in: two of the space, or one of it and a query.

    `name` is that of the queries. `kept` says that the space holds a model's rows, which have no numbers.
    """
    if space.metric.name != "gower":
        return
    own, others = _states(space), _states(queries or space)
    if ((own == 2).all(axis=0) & (others > 0).all(axis=0)).any():  # As in most tables.
        return
    firsts, second_firsts = (_patterns(states, twice=queries is None) for states in (own, others))
    for piece in np.array_split(second_firsts, -(-len(firsts) * len(second_firsts) // _PIECE)):
        ours, theirs = own[firsts], others[piece]
        counts = _shared(theirs == 2, ours > 0) + _shared(theirs > 0, ours == 2)
        lacking = (counts == 0) & ((piece[:, None] != firsts) | (queries is not None))
        if lacking.any():
            query, row = np.argwhere(lacking)[0]
            other = f"row {space.source.user_rows(firsts[row])}{'' if queries is None else ' of X'}"
            other = "a row of the model" if kept else other
            raise InputError(
                Row(int((queries or space).source.user_rows(piece[query])), name),
                f" has nothing to compare with {other}: in every column one of them lacks a value, or both "
                "lack an asymmetric trait. Leave one of them out.",
            )


def _states(space: Space) -> np.ndarray:
    """Of each cell that has weight: 0 if it is missing, 1 if a trait is absent, and else 2."""
    rows, weights = space.backend.to_host(space.rows), space.metric.weights
    states = (rows != MISSING).astype(np.int8) + ((rows != MISSING) & (rows != ABSENT))
    return np.ascontiguousarray(states if weights is None else states[:, weights > 0])


def _patterns(states: np.ndarray, twice: bool) -> np.ndarray:
    """The first row of each pattern of states and, if `twice`, the last, so that a pattern meets itself."""
    patterns = states.view(f"V{states.shape[1]}")[:, 0]
    firsts = np.unique(patterns, return_index=True)[1]
    lasts = len(states) - 1 - np.unique(patterns[::-1], return_index=True)[1]
    return np.union1d(firsts, lasts if twice else firsts)


def _shared(marks: np.ndarray, others: np.ndarray) -> np.ndarray:
    return marks.astype(np.float32) @ others.astype(np.float32).T
