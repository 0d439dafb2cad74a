"""What sets each cluster apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.data.sampling import on_host
from gpuclust.data.wild import wild_beyond
from gpuclust.measures.agreement import coded, count_pairs
from gpuclust.measures.labels import tame_labels
from gpuclust.space.mixed import INTERVAL, Columns, Table, places, read_table
from gpuclust.stats.means import given
from gpuclust.stats.moments import Moments

#: A column of more levels than this names things, and its rarer levels are put together.
_MOST_LEVELS = 30
_FIELDS = ["cluster", "feature", "level", "inside", "outside", "effect"]


@dataclass(frozen=True)
class Profile:
    """What `profile` returns. Its docstring tells of each field."""

    table: pd.DataFrame
    sizes: pd.Series
    cross_tables: dict[Any, pd.DataFrame]

    def top(self, count: int = 3) -> pd.DataFrame:
        """The first lines of each cluster."""
        return self.table.groupby("cluster", sort=False).head(count).reset_index(drop=True)

    def sentences(self, count: int = 3) -> dict[Any, str]:
        """For each cluster, those lines in words."""
        return {
            cluster: "; ".join(map(_phrase, lines.itertuples()))
            for cluster, lines in self.top(count).groupby("cluster", sort=False)
        }

    def __str__(self) -> str:
        return "\n".join(
            f"{cluster} ({self.sizes[cluster]:,} rows): {text}" for cluster, text in self.sentences().items()
        )


def in_words(line: Any) -> tuple[str, str, str]:
    """A line of a profile's table: what it is of, and its values inside and outside."""
    if not pd.isna(line.level):
        return f"{line.feature} = {line.level}", f"{line.inside:.0%}", f"{line.outside:.0%}"
    if isinstance(line.inside, pd.Timestamp | pd.Timedelta):
        return str(line.feature), str(line.inside.round("s")), str(line.outside.round("s"))
    # Three digits, or as many as tell the two apart.
    size, gap = max(abs(line.inside), abs(line.outside)), abs(line.inside - line.outside)
    digits = min(3 + max(int(np.log10(size / gap)), 0), 15) if gap else 3
    inside, outside = (f"{float(f'{value:.{digits}g}'):,.15g}" for value in (line.inside, line.outside))
    return str(line.feature), inside, outside


def _phrase(line: Any) -> str:
    what, inside, outside = in_words(line)
    return f"{what} {'in ' * (not pd.isna(line.level))}{inside} (others {outside})"


def profile(frame: Any, labels: Any, *, left_out: Any = None) -> Profile:
    """For each cluster, the features that most set it apart from the other rows, in their own units.

    Parameters
    ----------
    frame : DataFrame or array-like of shape (n, d)
        Numbers, dates and categories, with gaps. A missing or wild value counts in no mean.
    labels : array-like of shape (n,), or a fitted model
        Rows with a negative, masked or missing label are left out.
    left_out : sequence of column names, or DataFrame, optional
        Columns that had no part in the clustering. They get cross-tables instead.

    Returns
    -------
    Profile
        `table` has a line for each cluster and feature, the most telling first: the mean `inside` the cluster
        and `outside` it, or for a category the shares of its most telling `level`; and the `effect`, their
        difference in standard deviations of all rows. `top(count)` has each cluster's first lines, and
        `sentences(count)` puts those in words. `sizes` counts rows, and `cross_tables` has a DataFrame of
        counts for each column left out. Numbers of many values are cut at their quartiles there.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import profile
    >>> frame = pd.DataFrame({"age": [20, 24, 60, 66], "pet": ["cat", "dog", "dog", "dog"]})
    >>> profile(frame, [0, 0, 1, 1]).sentences()[0]
    'age 22 (others 63); pet = cat in 50% (others 0%)'
    """
    table = read_table(frame, "frame")
    if hasattr(labels, "fit"):
        labels = labels.labels_ if hasattr(labels, "labels_") else tame_labels(labels, frame)
    n_given = len(table.frame if table.kept is None else table.kept)
    if np.shape(labels) != (n_given,):
        raise ValueError(f"labels must have shape ({n_given},), one for each row, not {np.shape(labels)}.")
    codes, clusters = coded(labels)
    codes = codes if table.kept is None else codes[table.kept]
    features, others = table.frame, pd.DataFrame()
    if hasattr(left_out, "columns"):
        others = read_table(left_out, "left_out").frame
        if len(others) != n_given:
            raise ValueError(f"left_out has {len(others):,} rows, and frame {n_given:,}.")
        others = others if table.kept is None else others[table.kept]
    elif named := places(features, left_out, "left_out"):
        others, features = (
            features.iloc[:, named],
            features.iloc[:, np.delete(np.arange(features.shape[1]), named)],
        )
    used = codes >= 0
    if not used.any():
        raise ValueError("No row has a label: each is negative, masked or missing.")
    lines = _lines(features[used], codes[used], len(clusters))
    crossed = {title: cross_table(column[used], codes[used], clusters) for title, column in others.items()}
    return ranked(lines, clusters, np.bincount(codes[used], minlength=len(clusters)), crossed)


def ranked(
    lines: list[pd.DataFrame], clusters: list[Any], sizes: np.ndarray, crossed: dict[Any, pd.DataFrame]
) -> Profile:
    """`lines` know a cluster by its place."""
    table = (
        pd.concat(lines, ignore_index=True)[_FIELDS].dropna(subset="effect")
        if lines
        else pd.DataFrame(columns=_FIELDS)
    )
    table = table.iloc[np.lexsort((-table["effect"].abs().to_numpy(float), table["cluster"].to_numpy(int)))]
    table["cluster"] = pd.Index(clusters).take(table["cluster"].to_numpy(int))
    return Profile(table.reset_index(drop=True), pd.Series(sizes, clusters), crossed)


def contrasts(counts: np.ndarray, means: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each cluster's (k, d) moments: the means of the other rows, and the effects.

    NaN where there are none.
    """
    with np.errstate(all="ignore"):
        total = counts.sum(axis=0)
        # About the largest cluster's mean, an offset costs no digits.
        first = means[counts.argmax(axis=0), np.arange(means.shape[1])]
        sums = counts * (means - first)
        outside = first + (sums.sum(axis=0) - sums) / np.where(total > counts, total - counts, np.nan)
        between = counts * (means - first - sums.sum(axis=0) / total) ** 2
        deviation = np.sqrt((squares + between).sum(axis=0) / total)
        return outside, np.where(counts > 0, (means - outside) / deviation, np.nan)


def lines_of_numbers(
    features: Any, counts: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> pd.DataFrame:
    outside, effects = contrasts(np.broadcast_to(counts, means.shape), means, squares)
    k, d = means.shape
    names = {
        "cluster": np.repeat(np.arange(k), d),
        "feature": np.tile(np.array(features, object), k),
        "level": None,
    }
    return pd.DataFrame(
        names | {"inside": means.ravel(), "outside": outside.ravel(), "effect": effects.ravel()}
    )


def _lines(frame: pd.DataFrame, codes: np.ndarray, k: int) -> list[pd.DataFrame]:
    columns = Columns.of(frame)
    values, lines = columns.values(Table(frame, None), "frame"), []
    numeric = np.flatnonzero(np.array(columns.kinds) == INTERVAL)
    if len(numeric):
        found = lines_of_numbers(frame.columns[numeric], *_moments(values[:, numeric], codes, k))
        lines.append(_with_dates(found, frame.dtypes.iloc[numeric]))
    for place, levels in enumerate(columns.levels):
        if levels:
            lines.append(_lines_of_levels(frame.columns[place], levels, values[:, place], codes, k))
    return lines


def _moments(values: np.ndarray, codes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (k, d) counts, means and squares of the values that are there and are not wild."""
    present = np.abs(values) <= LARGEST_VALUE
    for column, marks in zip(values.T, present.T, strict=True):
        from_middle = np.abs(column[marks] - np.median(column[marks])) if marks.any() else np.empty(0)
        tame = from_middle <= wild_beyond(from_middle)
        if np.count_nonzero(~tame) <= max(3, len(tame) / 100) and len(tame) > 10:  # More are a group.
            marks[marks] = tame
    counts, means, squares = np.zeros((3, k, values.shape[1]))
    whole = present.all(axis=0)
    for some in [np.flatnonzero(whole)] * int(whole.any()) + np.flatnonzero(~whole)[:, None].tolist():
        labels = np.where(present[:, some[0]], codes, k)
        found = Moments.of(
            on_host(np.where(present[:, some], values[:, some], 0)), given(labels), k + 1, diagonal=True
        )[:k]
        counts[:, some], means[:, some], squares[:, some] = found.counts[:, None], found.means, found.squares
    return counts, means, squares


def _with_dates(lines: pd.DataFrame, types: pd.Series) -> pd.DataFrame:
    """Dates and durations were measured in seconds."""
    for title, dtype in types.items():
        if dtype.kind in "Mm":
            lines = lines.astype({"inside": object, "outside": object})
            own, convert = lines["feature"] == title, pd.to_datetime if dtype.kind == "M" else pd.to_timedelta
            for side in "inside", "outside":
                lines.loc[own, side] = pd.Series(
                    convert(lines.loc[own, side].astype(float), unit="s"), dtype=object
                )
    return lines


def _lines_of_levels(
    title: Any, levels: list[str], values: np.ndarray, codes: np.ndarray, k: int
) -> pd.DataFrame:
    """A level is a feature of 0 and 1. Each cluster gets the line of the level that it has most more of."""
    present = ~np.isnan(values)
    places = values[present].astype(int)
    common = np.argsort(-np.bincount(places, minlength=len(levels)), kind="stable")[:_MOST_LEVELS]
    held = np.array([np.bincount(codes[present][places == level], minlength=k) for level in common]).T
    counts = np.bincount(codes[present], minlength=k)[:, None]
    shares = held / np.maximum(counts, 1)
    lines = lines_of_numbers([title] * len(common), counts, shares, counts * shares * (1 - shares))
    lines["level"] = np.tile(np.array(levels, object)[common], k)
    return lines.sort_values("effect", ascending=False, kind="stable").drop_duplicates("cluster")


def cross_table(column: pd.Series, codes: np.ndarray, clusters: list[Any]) -> pd.DataFrame:
    """The rows of each cluster (lines) at each level (columns). A missing cell is a level too."""
    if column.dtype.kind in "iufMm" and column.nunique() > 12:
        column = pd.qcut(column, 4, duplicates="drop")
    places, levels = pd.factorize(column.mask(column.astype(object) == ""), sort=True)
    common = np.sort(
        np.argsort(-np.bincount(places + 1, minlength=len(levels) + 1)[1:], kind="stable")[:_MOST_LEVELS]
    )
    slots = np.full(len(levels) + 1, len(common) + 1)
    slots[common], slots[-1] = np.arange(1, len(common) + 1), len(common) + 2
    counts = count_pairs(codes + 1, slots[places], len(clusters), len(common) + 2)[1:, 1:]
    titles = [*(levels[at] for at in common), "(other)", "(missing)"]
    table = pd.DataFrame(
        counts, pd.Index(clusters, name="cluster"), pd.Index(titles, object, name=column.name)
    )
    return table.loc[:, counts.any(axis=0)]


def association(counts: np.ndarray) -> float:
    """Cramér's V of a cross-table, from 0 to 1."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)] if counts.size else counts
    if min(counts.shape) < 2:
        return 0.0
    shares = counts**2.0 / np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return float(np.sqrt(max(shares.sum() - 1, 0) / (min(counts.shape) - 1)))
