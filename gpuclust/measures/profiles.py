"""What sets each cluster apart."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.data.sampling import on_host
from gpuclust.data.wild import wild_beyond
from gpuclust.measures.agreement import coded, count_pairs
from gpuclust.measures.labels import tame_labels
from gpuclust.space.mixed import INTERVAL, Columns, Table, from_seconds, places, read_table, time_kind
from gpuclust.stats.means import given
from gpuclust.stats.moments import Moments

#: A column of more levels than this names things, and its rarer levels are put together.
_MOST_LEVELS = 30
#: In such a column a level tells of a cluster only if it recurs there, in this share of the rows or more.
_TELLING_SHARE = 0.1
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
        return f"{line.feature} = {line.level}", _percent(line.inside), _percent(line.outside)
    if isinstance(line.inside, pd.Timestamp | pd.Timedelta):
        sides = line.inside, line.outside
        if isinstance(line.inside, pd.Timestamp) and abs(line.inside - line.outside).days >= 7:
            inside, outside = (str(side.date()) for side in sides)
        else:
            inside, outside = (str(side.round("s")) for side in sides)
        return str(line.feature), inside, outside
    # Three digits, or as many as tell the two apart.
    size = max(abs(line.inside), abs(line.outside))
    gap = abs(line.inside - line.outside)
    digits = min(3 + max(int(np.log10(size / gap)), 0), 15) if gap else 3
    return str(line.feature), _rounded(line.inside, digits), _rounded(line.outside, digits)


def _percent(share: float) -> str:
    """0% is none, and 100% is all."""
    text = f"{share:.0%}"
    return text if share in (0, 1) else {"0%": "<1%", "100%": ">99%"}.get(text, text)


def _rounded(value: float, digits: int) -> str:
    """Only decimals are dropped, since 3,635 is not 3,640."""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{float(f'{value:.{digits}g}'):z,.15g}"


def _phrase(line: Any) -> str:
    what, inside, outside = in_words(line)
    return f"{what} {'in ' * (not pd.isna(line.level))}{inside} (others {outside})"


def profile(frame: Any, labels: Any, *, left_out: Any = None) -> Profile:
    """For each cluster, the features that most set it apart from the other rows, in their own units.

    Parameters
    ----------
    frame : DataFrame or array-like of shape (n, d)
        Numbers, dates and categories, with gaps. A missing value counts in no mean. Nor does a wild one,
        unless most of its cluster's values are wild.
    labels : array-like of shape (n,), or a fitted model
        Rows with a negative, masked or missing label are left out.
    left_out : sequence of column names, or DataFrame or Series, optional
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
    if hasattr(left_out, "to_frame") and not isinstance(left_out, pd.Index) and len(left_out) == n_given:
        left_out = left_out.to_frame()
    if hasattr(left_out, "columns"):
        others = read_table(left_out, "left_out").frame
        if len(others) != n_given:
            raise ValueError(f"left_out has {len(others):,} rows, and frame {n_given:,}.")
        others = others if table.kept is None else others[table.kept]
    elif named := places(features, left_out, "left_out"):
        others = features.iloc[:, named]
        features = features.iloc[:, np.delete(np.arange(features.shape[1]), named)]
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
    table = pd.DataFrame(columns=_FIELDS)
    if lines:
        table = pd.concat(lines, ignore_index=True)[_FIELDS].dropna(subset="effect")
    table = table.iloc[np.lexsort((-table["effect"].abs().to_numpy(float), table["cluster"].to_numpy(int)))]
    table["cluster"] = pd.Index(clusters).take(table["cluster"].to_numpy(int))
    return Profile(table.reset_index(drop=True), pd.Series(sizes, clusters), crossed)


class Spreads(NamedTuple):
    """For each cluster and feature, (k, d): the values' count, mean, and summed squares about that."""

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray


def contrasts(spreads: Spreads) -> tuple[np.ndarray, np.ndarray]:
    """The (k, d) means of the other rows, NaN where there are none; and the (d,) deviations of all rows."""
    counts, means, squares = spreads
    with np.errstate(all="ignore"):
        total = counts.sum(axis=0)
        # About the largest cluster's mean, an offset costs no digits.
        first = means[counts.argmax(axis=0), np.arange(means.shape[1])]
        sums = counts * (means - first)
        outside = first + (sums.sum(axis=0) - sums) / np.where(total > counts, total - counts, np.nan)
        between = counts * (means - first - sums.sum(axis=0) / total) ** 2
        return outside, np.sqrt((squares + between).sum(axis=0) / total)


def lines_of_numbers(features: Any, spreads: Spreads, far: np.ndarray) -> pd.DataFrame:
    """`far` marks the (k, d) means that are of wild values.

    Such a mean is set against the others, but has no part in what they are set against, or in their scale.
    """
    counts, means, squares = spreads
    outside, usual_deviations = contrasts(Spreads(counts * ~far, means, squares * ~far))
    deviations = np.where(far, contrasts(spreads)[1], usual_deviations)
    with np.errstate(all="ignore"):
        effects = np.where((counts > 0) & (deviations > 0), (means - outside) / deviations, np.nan)
    k, d = means.shape
    return pd.DataFrame(
        {
            "cluster": np.repeat(np.arange(k), d),
            "feature": np.tile(np.array(features, object), k),
            "level": None,
            "inside": means.ravel(),
            "outside": outside.ravel(),
            "effect": effects.ravel(),
        }
    )


def _lines(frame: pd.DataFrame, codes: np.ndarray, k: int) -> list[pd.DataFrame]:
    columns = Columns.of(frame)
    values = columns.values(Table(frame, None), "frame")
    lines = []
    numeric = np.flatnonzero(np.array(columns.kinds) == INTERVAL)
    if len(numeric):
        found = lines_of_numbers(frame.columns[numeric], *tame_spreads(values[:, numeric], codes, k))
        lines.append(_with_dates(found, frame.iloc[:, numeric]))
    for place, levels in enumerate(columns.levels):
        if levels:
            lines.append(_lines_of_levels(frame.columns[place], levels, values[:, place], codes, k))
    return lines


def tame_spreads(values: np.ndarray, codes: np.ndarray, k: int) -> tuple[Spreads, np.ndarray]:
    """Without gaps and wild values. Where most of a cluster's are wild they stay, and it is marked as far."""
    counted = np.abs(values) <= LARGEST_VALUE
    far = np.zeros((k, values.shape[1]), bool)
    for place, column in enumerate(values.T):
        rows = np.flatnonzero(counted[:, place])
        wild = rows[_is_wild(column[rows])]
        if len(wild):
            far[:, place] = 2 * np.bincount(codes[wild], minlength=k) > np.bincount(codes[rows], minlength=k)
            counted[wild, place] = far[codes[wild], place]
    counts, means, squares = np.zeros((3, k, values.shape[1]))
    # The columns without gaps share one pass. Each other has its own, with its gaps in a further cluster.
    whole = counted.all(axis=0)
    batches = [[place] for place in np.flatnonzero(~whole)]
    if whole.any():
        batches.append(list(np.flatnonzero(whole)))
    for batch in batches:
        labels = np.where(counted[:, batch[0]], codes, k)
        source = on_host(np.where(counted[:, batch], values[:, batch], 0))
        found = Moments.of(source, given(labels), k + 1, diagonal=True)[:k]
        counts[:, batch] = found.counts[:, None]
        means[:, batch] = found.means
        squares[:, batch] = found.squares
    return Spreads(counts, means, squares), far


def _is_wild(values: np.ndarray) -> np.ndarray:
    """Ten values are too few to tell, and more than a few far ones are a group."""
    none = np.zeros(len(values), bool)
    if len(values) <= 10:
        return none
    from_middle = np.abs(values - np.median(values))
    wild = from_middle > wild_beyond(from_middle)
    return wild if np.count_nonzero(wild) <= max(3, len(values) / 100) else none


def _with_dates(lines: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Dates and durations were measured in seconds."""
    for title, column in frame.items():
        if time_kind(column):
            lines = lines.astype({"inside": object, "outside": object})
            own = lines["feature"] == title
            for side in "inside", "outside":
                seconds = lines.loc[own, side]
                lines.loc[own, side] = pd.Series(from_seconds(seconds, column), seconds.index, object)
    return lines


def _lines_of_levels(
    title: Any, levels: list[str], values: np.ndarray, codes: np.ndarray, k: int
) -> pd.DataFrame:
    """A level is a feature of 0 and 1. Each cluster gets the line of the level that it has most more of."""
    present = ~np.isnan(values)
    places, codes = values[present].astype(np.int64), codes[present].astype(np.int64)
    # Only the pairs of a cluster and a level that occur, so that many of each cost little.
    pairs, held = np.unique(codes * len(levels) + places, return_counts=True)
    cluster, level = np.divmod(pairs, len(levels))
    size = np.bincount(codes, minlength=k)[cluster]
    total = np.bincount(places, minlength=len(levels))[level]
    inside = held / size
    with np.errstate(all="ignore"):
        outside = (total - held) / (len(places) - size)
        share = total / len(places)
        effect = (inside - outside) / np.sqrt(share * (1 - share))
    names = {"cluster": cluster, "feature": [title] * len(pairs), "level": np.array(levels, object)[level]}
    lines = pd.DataFrame(names | {"inside": inside, "outside": outside, "effect": effect})
    if len(levels) > _MOST_LEVELS:
        lines = lines[(held > 1) & (inside >= _TELLING_SHARE)]
    return lines.sort_values("effect", ascending=False, kind="stable").drop_duplicates("cluster")


def cross_table(column: pd.Series, codes: np.ndarray, clusters: list[Any]) -> pd.DataFrame:
    """The rows of each cluster (lines) at each level (columns). A missing cell is a level too."""
    if column.dtype.kind in "iufMm" and column.nunique() > 12:
        column = pd.qcut(column, 4, duplicates="drop")
    places, levels = pd.factorize(column.mask(column.astype(object) == ""), sort=True)
    totals = np.bincount(places[places >= 0], minlength=len(levels))
    common = np.sort(np.argsort(-totals, kind="stable")[:_MOST_LEVELS])
    titles = [*(levels[at] for at in common), "(other)", "(missing)"]
    # Each level's place among the titles. A missing cell has the place -1, and so finds the last.
    title_of = np.full(len(levels) + 1, len(titles) - 2)
    title_of[common] = np.arange(len(common))
    title_of[-1] = len(titles) - 1
    counts = count_pairs(codes + 1, title_of[places] + 1, len(clusters), len(titles))[1:, 1:]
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
