"""Linkages and DIANA as the textbook has them, on a square matrix of distances."""

import numpy as np


def updated(method, x, y, between, n_x, n_y, n):
    """Lance and Williams: the distances of a union, from those of its parts (x, y) to clusters of sizes n."""
    both = n_x + n_y
    squares = {
        "rms_average": (n_x * x**2 + n_y * y**2) / both,
        "centroid": (n_x * x**2 + n_y * y**2) / both - n_x * n_y * between**2 / both**2,
        "median": x**2 / 2 + y**2 / 2 - between**2 / 4,
        "ward": ((n_x + n) * x**2 + (n_y + n) * y**2 - n * between**2) / (both + n),
    }
    plain = {
        "single": np.minimum(x, y),
        "complete": np.maximum(x, y),
        "average": (n_x * x + n_y * y) / both,
        "weighted": (x + y) / 2,
    }
    return plain[method] if method in plain else np.sqrt(np.maximum(squares[method], 0))


class Merging:
    """Clusters, each kept at the place of its first row."""

    def __init__(self, D, method):
        self.D, self.method = np.array(D, float), method
        np.fill_diagonal(self.D, np.inf)
        self.sizes, self.names, self.rows = np.ones(len(D)), list(range(len(D))), []

    def merge(self, i, j):
        D, sizes = self.D, self.sizes
        self.rows.append([*sorted([self.names[i], self.names[j]]), D[i, j], sizes[i] + sizes[j]])
        D[i] = D[:, i] = updated(self.method, D[i], D[j], D[i, j], sizes[i], sizes[j], sizes)
        D[j] = D[:, j] = D[i, i] = np.inf
        sizes[i] += sizes[j]
        self.names[i], self.names[j] = len(D) + len(self.rows) - 1, None


def linkage(D, method):
    """Merge the least pair; in a tie, that of the lowest first rows."""
    state = Merging(D, method)
    for _ in range(len(D) - 1):
        state.merge(*divmod(state.D.argmin(), len(D)))
    return np.array(state.rows)


def kruskal(D):
    """Single linkage; in a tie, the link of the lowest rows."""
    state, firsts = Merging(D, "single"), np.arange(len(D))
    for _, *link in sorted((D[i, j], i, j) for j in range(len(D)) for i in range(j)):
        i, j = sorted(firsts[link])
        if i != j:
            state.merge(i, j)
            firsts[firsts == j] = i
    return np.array(state.rows)


def replay(Z, D, method):
    """Assert that each merge of Z is a least one at its step, and has the right height and size."""
    state = Merging(D, method)
    assert len(Z) == len(D) - 1
    for row in Z:
        lowest = state.D.min()
        state.merge(*sorted(state.names.index(name) for name in row[:2]))
        np.testing.assert_allclose([*row, row[2]], [*state.rows[-1], lowest], rtol=1e-10)


def diana(D):
    """The splits, as {(one part, the other): the diameter of the two together}."""
    splits, waiting = {}, [list(range(len(D)))]
    while waiting:
        rest = waiting.pop()
        diameter = D[np.ix_(rest, rest)].max()
        splinter = [rest.pop(D[np.ix_(rest, rest)].sum(axis=1).argmax())]
        while len(rest) > 1:
            within, across = (D[np.ix_(rest, part)].sum(axis=1) for part in (rest, splinter))
            gains = within * len(splinter) - across * (len(rest) - 1)
            if gains.max() <= 0:
                break
            splinter.append(rest.pop(gains.argmax()))
        splits[frozenset(map(frozenset, (rest, splinter)))] = diameter
        waiting += [sorted(part) for part in (rest, splinter) if len(part) > 1]
    return splits


def splits_of(Z):
    """A linkage matrix in the form of `diana`."""
    clusters, splits = [frozenset([row]) for row in range(len(Z) + 1)], {}
    for a, b, height, size in Z:
        parts = clusters[int(a)], clusters[int(b)]
        clusters.append(parts[0] | parts[1])
        assert size == len(clusters[-1])
        splits[frozenset(parts)] = height
    return splits
