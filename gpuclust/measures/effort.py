"""The one rule by which a job that would take too long is refused before it starts.

Work is counted and never timed, so a busy machine refuses the same jobs as an idle one. Its unit is the
*term*: one feature of one pair of rows. The counts err on the short side.
"""

import os
from collections.abc import Iterator

import numpy as np

from gpuclust.backend.jobs import share_visited
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.sparse import SparseRows
from gpuclust.errors import InputError, Words
from gpuclust.space import Space
from gpuclust_cpu.threads import thread_count

#: The longest estimate that is let through, unless GPUCLUST_MAX_HOURS says otherwise.
MAX_HOURS = 2.0
#: A threshold method has its threshold checked once it has this many centres. The check then costs less
#: than the work so far.
MANY_CENTERS = 100

#: One core's terms a second, from the benchmark's silhouette: 20,000² distances of 20 terms in 0.64 s.
_CORE_TERMS = 1e10
#: Not measured: a term is three operations, and data sheets give the fastest cards 3e13 a second in float64.
_CARD_TERMS = 1e13
#: Work whose pace is set by memory is taken to gain from no more threads than this.
_MEMORY_THREADS = 2
#: What a distance costs beside its features: the square root and the store.
_FINISH_TERMS = 4
#: The rows whose neighbourhoods stand for all.
_PROBES = 32
#: From about this many features a search screens its pairs by products of small integers, and is so many
#: times faster: 15,000² pairs of 384 features take one core 0.25 s.
_SCREENED_FEATURES = 24
_SCREEN_GAIN = 32


def require_time(
    space: Space, count: float, what: str, advice: Words, others: Space | None = None, extra_terms: int = 0
) -> None:
    """Refuse a job of `count` distances from `space` to `others` (default: themselves) that is too long.

    `extra_terms` is what the algorithm spends on each distance in storing it and reading it back.
    """
    hours = _hours(space.backend, count * _terms(space, others or space), thread_count())
    hours += _hours(space.backend, count * extra_terms, min(thread_count(), _MEMORY_THREADS))
    if space.metric.function:  # On one thread of the host, whatever the backend.
        hours = count * _terms(space, space) / _CORE_TERMS / 3600
    if space.metric.term == "dtw":
        advice = advice, " Shorter series, or a small radius, make DTW faster."
    _require_hours(hours, what, advice)


def require_euclidean_time(backend: Backend, count: float, n_features: int, what: str, advice: Words) -> None:
    """As `require_time`, for a method that has no metric and need not hold its rows."""
    _require_hours(_hours(backend, count * (_FINISH_TERMS + n_features), thread_count()), what, advice)


def require_search_time(space: Space, what: str, advice: Words, targets: float | None = None) -> None:
    """Refuse a search that is too long: between the items and `targets` like them (default: as many)."""
    count = float(space.n) * (targets or space.n)
    if _hours(space.backend, count * _terms(space, space), thread_count()) > _max_hours():
        require_time(space, count * _share_visited(space), what, advice)


def require_neighbor_time(space: Space, queries: Space, k: int, what: str) -> None:
    """Refuse a search for the k rows nearest to each query that is too long."""
    count = float(space.n) * queries.n
    dense = not isinstance(space.rows, SparseRows)
    if dense and space.metric.term == "square" and space.rows.shape[1] >= _SCREENED_FEATURES:
        count /= _SCREEN_GAIN
    if _hours(space.backend, count * _terms(space, queries), thread_count()) > _max_hours():
        advice = "Use fewer rows, or fewer features."
        require_time(space, count * _share_visited(space, k), what, advice, queries)


def check_centers(space: Space, threshold: float, name: str, default: bool) -> np.ndarray:
    """Refuse a threshold that makes too many centres. `name` is the parameter that sets it.

    Rows that each have m rows within the threshold need about one centre to m of them (the bound of Caro
    and Wei). A threshold that the user did not give must also leave clusters worth the name. Returns m for
    some rows.
    """
    neighbors = np.array([np.count_nonzero(distances <= threshold) for distances in _probes(space)])
    # Those with the fewest are passed over: one outlier among the probes would stand for n / 32 centres.
    shares = np.sort(1 / neighbors)[: len(neighbors) * 7 // 8]
    centers = space.n * float(shares.mean())
    if default and centers > space.n / 4:
        raise ValueError(
            f"The default {name} would make about {centers:,.0f} clusters of {space.n:,} rows, as few rows "
            f"have another within {threshold:.3g}. Give a larger {name}, or use a method that takes the "
            "number of clusters, such as K-means."
        )
    what = f"Finding about {centers:,.0f} centres among {space.n:,} rows"
    require_search_time(space, what, f"Give a larger {name}, or fewer rows.", centers)
    return neighbors


def _require_hours(hours: float, what: str, advice: Words) -> None:
    if hours > _max_hours():
        length = f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
        raise InputError(
            f"{what} would take {length} or more here. ",
            advice,
            " To run it all the same, set the environment variable GPUCLUST_MAX_HOURS=inf.",
        )


def _max_hours() -> float:
    text = os.environ.get("GPUCLUST_MAX_HOURS")
    try:
        return float(text or MAX_HOURS)
    except ValueError:
        raise ValueError(f"GPUCLUST_MAX_HOURS must be a number, or inf, not {text!r}.") from None


def _hours(backend: Backend, terms: float, threads: int) -> float:
    speed = _CARD_TERMS if backend.name == "cuda" else _CORE_TERMS * threads
    return terms / speed / 3600


def _terms(space: Space, others: Space) -> float:
    """The cost of one distance."""
    metric, width = space.metric, space.rows.shape[1]
    if isinstance(space.rows, SparseRows):  # A merge takes its entries one at a time.
        return _FINISH_TERMS + space.rows.mean_entries * (1 if metric.term == "square" else 40)
    if metric.term == "power":  # Each feature takes a division and a power, and so does the total.
        return 100 + 10 * width
    if metric.term in ("function", "divergence"):  # A call in Python takes a microsecond at the least.
        return 10_000 if metric.function else 20 * width
    if metric.term != "dtw":
        return _FINISH_TERMS + width
    shorter, longer = sorted(float(each.backend.xp.mean(each.rows[:, 0])) for each in (space, others))
    band = longer if metric.radius < 0 else min(longer, 2 * metric.radius + 1 + longer - shorter)
    # A cell of the table is a term for each channel, and half a term to choose its predecessor.
    return _FINISH_TERMS + shorter * band * (metric.channels + 0.5)


def _share_visited(space: Space, k: int = 1) -> float:
    """The share of the rows that the search for a typical one's k neighbours has to measure."""
    return (
        share_visited(_probes(space), k)
        if space.metric.prunable and not isinstance(space.rows, SparseRows)
        else 1.0
    )


def _probes(space: Space) -> Iterator[np.ndarray]:
    """All distances from each of some rows: random ones, as evenly spaced ones may lie on a scene's edge."""
    rows = np.random.default_rng(0).choice(space.n, min(_PROBES, space.n), replace=False)
    for piece in space.backend.pieces(len(rows), space.n):
        yield from space.backend.to_host(space.block(rows[piece], None))
