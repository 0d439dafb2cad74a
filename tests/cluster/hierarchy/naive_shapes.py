"""CURE, ROCK and BIRCH's leaves as the papers have them, and a score."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score


def score(truth, labels):
    """The adjusted Rand index on the rows that are not noise."""
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def representatives(points, c, shrink):
    mean, chosen = points.mean(axis=0), []
    while len(chosen) < min(c, len(points)):
        chosen.append(points[cdist(points, chosen or [mean]).min(axis=1).argmax()])
    return np.array(chosen) + shrink * (mean - np.array(chosen))


def cure_merges(X, c, shrink):
    """Each merge, as the first row of either side."""
    members, shapes, merges = {i: [i] for i in range(len(X))}, dict(enumerate(X[:, None])), []
    while len(members) > 1:
        i, j = min(combinations(members, 2), key=lambda pair: cdist(*map(shapes.get, pair)).min())
        members[i] += members.pop(j)
        shapes[i] = representatives(X[members[i]], c, shrink)
        merges.append([i, j])
    return merges


def similar(a, b, theta):
    return bool(a & b) and len(a & b) / len(a | b) >= theta


def rock_states(sets, theta):
    """The labels before each merge and after the last. In a tie the newest clusters merge first."""
    near = np.array([[similar(a, b, theta) for b in sets] for a in sets], int)
    np.fill_diagonal(near, 0)
    links = near @ near
    np.fill_diagonal(links, 0)
    expected = np.arange(len(sets) + 1.0) ** (1 + 2 * ((1 - theta) / (1 + theta)))
    clusters = [[row] for row in range(len(sets)) if links[row].any()]
    while True:
        labels = np.full(len(sets), -1)
        for label, rows in enumerate(clusters):
            labels[rows] = label
        yield labels
        offers = [
            (links[np.ix_(a, b)].sum() / (expected[len(a + b)] - (expected[len(a)] + expected[len(b)])), j, i)
            for (i, a), (j, b) in combinations(enumerate(clusters), 2)
        ]
        goodness, j, i = max(offers, default=(0, 0, 0))
        if not goodness:
            return
        clusters.append(clusters.pop(j) + clusters.pop(i))


def one_leaf(X, threshold):
    """The subclusters of a CF-tree that never splits."""
    groups = []
    for row in X:
        group = min(groups, key=lambda rows: np.linalg.norm(np.mean(rows, axis=0) - row), default=None)
        if group and np.var([*group, row], axis=0).sum() <= threshold**2:
            group.append(row)
        else:
            groups.append([row])
    return groups
