"""Whole searches, for a user: refused if they cannot be done, and by the very distances that `cdist` gives.

Results are host arrays, and number the rows as their spaces do.
"""

from collections.abc import Iterator

import numpy as np

from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.backend.portable.sparse import SparseRows
from gpuclust.errors import InputError, Parameter
from gpuclust.measures.effort import require_neighbor_time, require_time
from gpuclust.space import Distinct, Neighbors, Pairs, Space
from gpuclust.space.distinct import find_distinct
from gpuclust.space.near_pairs import TransformedSpace

#: A neighbour is an index and a distance, and there are up to three copies of it at a time.
_NEIGHBOR_BYTES = 48
#: A pair is three numbers. Sorting takes a key, a place in the order and a copy.
_PAIR_BYTES = 64
#: Equal rows are searched once if the typical row has more copies than this. Fewer do no harm, and a search
#: of all rows among themselves has shortcuts of its own.
_HARMLESS_COPIES = 2
#: The queries whose pairs are counted to foresee all. A second, larger sample checks a narrow refusal.
_SAMPLES = 128, 4096
_NARROW = 30
#: Measuring a nearly equal pair again takes about this many terms for each feature, and for 20 more.
_REMEASURE_TERMS = 50


def nearest_rows(space: Space, queries: Space | None, k: int) -> Neighbors:
    """The k rows nearest to each query. Without queries, to each row, itself left out."""
    own = queries is None
    queries = queries or space
    if k > space.n - own:
        available = f"{space.n - own:,} {'other ' * own}rows"
        raise InputError(Parameter("k", k), f" is more than the {available} that can be neighbours.")
    what = f"Finding the {k:,} nearest for each of {queries.n:,} rows"
    require_memory(queries.n * k * _NEIGHBOR_BYTES, free_host_memory(), what, "Ask for fewer.")
    wanted = k + own  # A row's own place is taken out at the end, so that its copies can share one search.

    row_copies = _copies(space)
    query_copies = row_copies if own else _copies(queries)
    # Ties go to the lowest index, so of equal rows only the first few can be anyone's neighbours.
    kept = None if row_copies is None else _first_copies(row_copies, wanted)
    rows = space if kept is None else space.subset(kept)
    asked = queries if query_copies is None else queries.subset(query_copies.firsts)
    require_neighbor_time(rows, asked, wanted, what)

    if isinstance(rows, TransformedSpace):
        indices, distances = _nearest_precisely(rows, rows.subset(asked), wanted)
    else:
        indices, distances = map(space.backend.to_host, rows.nearest(asked, wanted))
    if kept is not None:
        indices = kept[indices]
    if query_copies is not None:
        indices, distances = indices[query_copies.inverse], distances[query_copies.inverse]
    return _without_self(indices, distances) if own else Neighbors(indices, distances)


def close_pairs(space: Space, queries: Space | None, radius: float) -> Pairs:
    """The pairs within the radius, in no order. Without queries, each pair of rows once, the lower first."""
    own = queries is None
    queries = queries or space
    require_neighbor_time(space, queries, 1, f"Finding the pairs within {radius:g} for {queries.n:,} rows")
    room = free_host_memory()
    _foresee_pairs(space, queries, radius, room, own)
    batches, count = [], 0
    for pairs in _within(space, queries, np.full(queries.n, radius)):
        if own:
            pairs = _where(pairs, pairs.queries < pairs.indices)
        batches.append(pairs)
        count += len(pairs.queries)
        _require_room(count, "at least", radius, room)  # A sample can miss a small, dense clump.
    return _joined(batches)


def _copies(space: Space) -> Distinct | None:
    """The sets of equal rows, if they are large enough to matter."""
    if isinstance(space.rows, SparseRows):
        return None
    rows = space.stored if isinstance(space, TransformedSpace) else space.rows
    distinct = find_distinct(space.backend, rows)
    return distinct if distinct.counts[distinct.inverse].mean() > _HARMLESS_COPIES else None


def _first_copies(distinct: Distinct, count: int) -> np.ndarray:
    """The first `count` rows of each set, in rising order."""
    order = np.argsort(distinct.inverse, kind="stable")
    return np.sort(order[_ranks(distinct.counts) < count])


def _ranks(sizes: np.ndarray) -> np.ndarray:
    """Each item's place in its run, for runs of these sizes laid end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _without_self(indices: np.ndarray, distances: np.ndarray) -> Neighbors:
    """Each line less the row itself. Where earlier copies crowded it out, less the last."""
    others = indices != np.arange(len(indices))[:, None]
    if not others[:, 0].any():
        return Neighbors(indices[:, 1:].copy(), distances[:, 1:].copy())
    others[:, -1] &= ~others.all(axis=1)
    shape = len(indices), -1
    return Neighbors(indices[others].reshape(shape), distances[others].reshape(shape))


def _nearest_precisely(space: TransformedSpace, queries: TransformedSpace, k: int) -> Neighbors:
    """The search goes by transformed rows, whose rounding can reorder nearly equal ones.

    So those are measured again. One spare neighbour shows whether a row that was not found could then come
    among the k; if so, all that could are fetched by a radius.
    """
    width = min(k + 1, space.n)
    indices, rough = map(space.backend.to_host, space.nearest(queries, width))
    found = Pairs(np.repeat(np.arange(queries.n), width), indices.ravel(), rough.ravel())
    distances = space.remeasured(queries, found).reshape(rough.shape)
    changed = np.flatnonzero((distances != rough).any(axis=1))
    order = np.lexsort((indices[changed], distances[changed]))
    indices, distances = indices.copy(), distances.copy()
    indices[changed] = np.take_along_axis(indices[changed], order, axis=1)
    distances[changed] = np.take_along_axis(distances[changed], order, axis=1)

    radii = distances[:, k - 1].copy()
    reach = queries.widened(radii)
    doubtful = np.flatnonzero((reach > radii) & (rough[:, -1] <= reach) & (width < space.n))
    if len(doubtful):
        asked = queries.subset(doubtful)
        count = _estimate_pairs(space, asked, reach[doubtful], _SAMPLES[0])
        what = f"Ordering about {count:,.0f} pairs of rows that are equal but for rounding"
        terms = _REMEASURE_TERMS * (20 + space.rows.shape[1])
        require_time(space, count, what, "Drop the rows that are multiples of others.", extra_terms=terms)
        for pairs in _within(space, asked, radii[doubtful]):
            pairs = _where(pairs, np.lexsort((pairs.indices, pairs.distances, pairs.queries)))
            ranks = _ranks(np.unique(pairs.queries, return_counts=True)[1])
            best = _where(pairs, ranks < k)
            places = doubtful[best.queries], ranks[ranks < k]
            indices[places], distances[places] = best.indices, best.distances
    return Neighbors(indices[:, :k], distances[:, :k])


def _within(space: Space, queries: Space, radii: np.ndarray) -> Iterator[Pairs]:
    """`Space.within` on the host, and precise for nearly equal rows."""
    reach = queries.widened(radii) if isinstance(queries, TransformedSpace) else radii
    for batch in space.within(queries, reach):
        pairs = Pairs(*map(space.backend.to_host, batch))
        if isinstance(space, TransformedSpace):
            pairs = pairs._replace(distances=space.remeasured(space.subset(queries), pairs))
            pairs = _where(pairs, pairs.distances <= radii[pairs.queries])
        yield pairs


def _where(pairs: Pairs, wanted: np.ndarray) -> Pairs:
    return Pairs(*(values[wanted] for values in pairs))


def _joined(batches: list[Pairs]) -> Pairs:
    none = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    return Pairs(*map(np.concatenate, zip(none, *batches, strict=True)))


def _foresee_pairs(space: Space, queries: Space, radius: float, room: int, own: bool) -> None:
    """Refuse an answer that a sample of the queries shows to be too large."""
    if space.n * queries.n * _PAIR_BYTES <= room:
        return
    for size in _SAMPLES:
        count = _estimate_pairs(space, queries, np.full(queries.n, radius), size)
        count = (count - space.n) / 2 if own else count
        if not room < count * _PAIR_BYTES < _NARROW * room:
            break
    _require_room(count, "about", radius, room)


def _estimate_pairs(space: Space, queries: Space, radii: np.ndarray, size: int) -> float:
    sample = np.random.default_rng(0).choice(queries.n, min(size, queries.n), replace=False)
    counts = space.backend.to_host(space.count_within(queries.subset(sample), radii[sample]))
    return float(counts.mean()) * queries.n


def _require_room(count: float, roughly: str, radius: float, room: int) -> None:
    what = f"A distance of {radius:g} takes in {roughly} {count:,.0f} pairs. Listing them"
    advice = "Give a smaller one, or ask for a number of neighbours."
    require_memory(int(count * _PAIR_BYTES), room, what, advice)
