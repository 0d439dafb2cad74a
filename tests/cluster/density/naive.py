"""The density methods by their definitions, on the whole matrix D of rows that are sorted by rank."""

import numpy as np
from scipy.sparse.csgraph import connected_components


def by_rank(X):
    return X[np.lexsort(X.T[::-1])]


def renumbered(labels):
    numbers = {-1: -1}
    return np.array([numbers.setdefault(label, len(numbers) - 1) for label in np.asarray(labels).tolist()])


def dbscan(D, eps, min_samples, weights=1):
    core = np.flatnonzero(((eps >= D) * weights).sum(axis=1) >= min_samples)
    if not len(core):
        return np.full(len(D), -1), core
    parts = connected_components(D[np.ix_(core, core)] <= eps)[1]
    to_cores = D[:, core]
    return renumbered(np.where(to_cores.min(axis=1) <= eps, parts[to_cores.argmin(axis=1)], -1)), core


def mutual_reachability(D, min_samples):
    cores = np.sort(D, axis=1)[:, min_samples - 1]
    return np.maximum(D, np.maximum.outer(cores, cores)), cores


def tree_weights(M):
    """Prim's."""
    nearest, outside, weights = M[0].copy(), np.arange(1, len(M)), []
    while len(outside):
        row = outside[nearest[outside].argmin()]
        weights.append(nearest[row])
        nearest, outside = np.minimum(nearest, M[row]), outside[outside != row]
    return np.sort(weights)


def hdbscan(D, size, min_samples):
    M = mutual_reachability(D, min_samples)[0]
    levels = np.unique(tree_weights(M))[::-1]

    def follow(rows, born, first):
        """The best summed stability from a cluster down, and the clusters that give it."""
        stability, left = 0.0, rows
        for place in range(first, len(levels)):
            density = 1 / levels[place] if levels[place] else np.inf
            parts = connected_components(M[np.ix_(left, left)] < levels[place])[1]
            large = [left[parts == part] for part in np.flatnonzero(np.bincount(parts) >= size)]
            staying = len(large[0]) if len(large) == 1 else 0
            stability += (len(left) - staying) * (density - born)
            if not staying:
                below = [follow(each, density, place + 1) for each in large]
                total = sum(each[0] for each in below)
                if born and stability >= total:
                    return stability, [rows]
                return total, [cluster for each in below for cluster in each[1]]
            left = large[0]
        raise AssertionError("The lowest level leaves single rows.")

    labels = np.full(len(D), -1)
    for label, rows in enumerate(follow(np.arange(len(D)), 0.0, 0)[1]):
        labels[rows] = label
    return renumbered(labels)


def optics(D, min_samples, max_eps=np.inf):
    cores = np.sort(D, axis=1)[:, min_samples - 1]
    cores[cores > max_eps] = np.inf
    reachability, predecessor, ordering = np.full(len(D), np.inf), np.full(len(D), -1), []
    waiting = np.arange(len(D))
    while len(waiting):
        row = waiting[reachability[waiting].argmin()]
        ordering.append(row)
        waiting = waiting[waiting != row]
        offered = np.maximum(D[row, waiting], cores[row])
        better = (offered < reachability[waiting]) & (offered <= max_eps)
        reachability[waiting[better]], predecessor[waiting[better]] = offered[better], row
    return np.array(ordering), reachability, cores, predecessor


def mean_shift(X, bandwidth):
    supports = {}
    for seed in X:
        while True:
            near = np.linalg.norm(X - seed, axis=1) <= bandwidth
            before, seed = seed, X[near].mean(axis=0)
            if (before == seed).all():
                break
        supports[tuple(seed)] = near.sum()
    centers = []
    for mode in sorted(supports, key=lambda mode: (-supports[mode], mode)):
        if all(np.linalg.norm(np.subtract(mode, kept)) > bandwidth for kept in centers):
            centers.append(mode)
    return np.array(centers)
