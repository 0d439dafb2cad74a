"""The one rule by which a job that would take too long is refused before it starts.

Work is counted and never timed, so a busy machine refuses the same jobs as an idle one. Its unit is the
*term*: one feature of one pair of rows. The counts err on the short side.
"""

import os

import numpy as np

from gpuclust.backend.portable import Backend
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
#: A tree of boxes is taken to visit the rows within this many times the distance to the nearest. That is
#: about 3^d rows of even data, and no more than a row's own cluster where clusters lie far apart.
_TREE_REACH = 3


def require_time(
    items: Space, count: float, what: str, advice: str, others: Space | None = None, extra_terms: int = 0
) -> None:
    """Refuse a job of `count` distances from `items` to `others` (default: themselves) that is too long.

    `extra_terms` is what the algorithm spends on each distance in storing it and reading it back.
    """
    hours = _hours(items.backend, count * _terms(items, others or items), thread_count())
    hours += _hours(items.backend, count * extra_terms, min(thread_count(), _MEMORY_THREADS))
    if items.metric.term == "dtw":
        advice += " Shorter series, or a small radius, make DTW faster."
    _require_hours(hours, what, advice)


def require_euclidean_time(backend: Backend, count: float, n_features: int, what: str, advice: str) -> None:
    """As `require_time`, for a method that has no metric and need not hold its rows."""
    _require_hours(_hours(backend, count * (_FINISH_TERMS + n_features), thread_count()), what, advice)


def require_search_time(items: Space, what: str, advice: str, targets: float | None = None) -> None:
    """Refuse a search that is too long: between the items and `targets` like them (default: as many)."""
    count = float(items.n) * (targets or items.n)
    if _hours(items.backend, count * _terms(items, items), thread_count()) > _max_hours():
        require_time(items, count * _share_visited(items), what, advice)


def check_centers(items: Space, threshold: float, name: str, default: bool) -> None:
    """Refuse a threshold that makes too many centres. `name` is the parameter that sets it.

    Rows that each have m rows within the threshold need about one centre to m of them (the bound of Caro
    and Wei). A threshold that the user did not give must also leave clusters worth the name.
    """
    neighbors = np.array(
        [np.count_nonzero(_distances_from(items, row) <= threshold) for row in _probes(items)]
    )
    # Those with the fewest are passed over: one outlier among the probes would stand for n / 32 centres.
    shares = np.sort(1 / neighbors)[: len(neighbors) * 7 // 8]
    centers = items.n * float(shares.mean())
    if default and centers > items.n / 4:
        raise ValueError(
            f"The default {name} would make about {centers:,.0f} clusters of {items.n:,} rows, as few rows "
            f"have another within {threshold:.3g}. Give a larger {name}, or use a method that takes the "
            "number of clusters, such as K-means."
        )
    what = f"Finding about {centers:,.0f} centres among {items.n:,} rows"
    require_search_time(items, what, f"Give a larger {name}, or fewer rows.", centers)


def _require_hours(hours: float, what: str, advice: str) -> None:
    if hours > _max_hours():
        length = f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
        raise ValueError(
            f"{what} would take {length} or more here. {advice} "
            "To run it all the same, set the environment variable GPUCLUST_MAX_HOURS=inf."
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


def _terms(items: Space, others: Space) -> float:
    """The cost of one distance."""
    metric, width = items.metric, items.rows.shape[1]
    if metric.term == "power":  # Each feature takes a division and a power, and so does the total.
        return 100 + 10 * width
    if metric.term != "dtw":
        return _FINISH_TERMS + width
    shorter, longer = sorted(float(each.backend.xp.mean(each.rows[:, 0])) for each in (items, others))
    band = longer if metric.radius < 0 else min(longer, 2 * metric.radius + 1 + longer - shorter)
    # A cell of the table is a term for each channel, and half a term to choose its predecessor.
    return _FINISH_TERMS + shorter * band * (metric.channels + 0.5)


def _share_visited(items: Space) -> float:
    """The share of the items that the search for a typical one's neighbour has to measure."""
    if items.metric.term not in ("square", "absolute", "peak"):  # Only these have a tree.
        return 1.0
    visited = []
    for row in _probes(items):
        distances = _distances_from(items, row)
        nearest = distances.min(where=distances > 0, initial=np.inf)
        visited.append(np.count_nonzero((distances > 0) & (distances <= _TREE_REACH * nearest)))
    return float(np.median(visited)) / items.n


def _probes(items: Space) -> list[int]:
    """The same rows each time. Evenly spaced ones could all lie on the edge of a scene."""
    return np.random.default_rng(0).choice(items.n, min(_PROBES, items.n), replace=False).tolist()


def _distances_from(items: Space, row: int) -> np.ndarray:
    return items.backend.to_host(items.block(slice(row, row + 1), None))[0]
