"""K-means and ISODATA as the book has them, with no regard for speed."""

from itertools import combinations

import numpy as np


def nearest(X, centers):
    return ((X[:, None, :] - np.asarray(centers)[None]) ** 2).sum(axis=2).argmin(axis=1)


def lloyd(X, centers, iterations):
    for _ in range(iterations):
        labels = nearest(X, centers)
        centers = np.array([X[labels == j].mean(axis=0) for j in range(len(centers))])
    return centers, nearest(X, centers)


def isodata(X, centers, K, min_size, max_std, min_distance, L, factor, iterations):
    """Returns the centres, the labels, and how many clusters split, merged and were dropped."""
    splits = merges = drops = 0
    for iteration in range(1, iterations + 1):
        sizes = np.bincount(nearest(X, centers), minlength=len(centers))
        centers = [c for j, c in enumerate(centers) if sizes[j] >= min_size or j == sizes.argmax()]
        drops += len(sizes) - len(centers)
        labels, count = nearest(X, centers), len(centers)
        members = [X[labels == j] for j in range(count)]
        centers = [rows.mean(axis=0) for rows in members]
        spreads = [np.linalg.norm(rows - c, axis=1) for rows, c in zip(members, centers, strict=True)]
        overall = np.concatenate(spreads).mean()
        if iteration == iterations:
            break
        if count <= K / 2 or (iteration % 2 and count < 2 * K):
            wide = [
                j
                for j, rows in enumerate(members)
                if rows.std(axis=0).max() > max_std
                and (count <= K / 2 or (spreads[j].mean() > overall and len(rows) > 2 * min_size + 1))
            ]
            for j in sorted(sorted(wide, key=lambda j: -members[j].std(axis=0).max())[: 2 * K - count]):
                stds = members[j].std(axis=0)
                step = factor * stds * (np.arange(len(stds)) == stds.argmax())
                centers.append(centers[j] - step)
                centers[j] = centers[j] + step
                splits += 1
            if len(centers) > count:
                continue
        pairs = sorted(
            (np.linalg.norm(centers[i] - centers[j]), i, j) for i, j in combinations(range(count), 2)
        )
        merged = set()
        for distance, i, j in pairs[:L]:
            if distance < min_distance and not merged & {i, j} and count - len(merged) // 2 > np.ceil(K / 2):
                centers[i], centers[j] = np.vstack([members[i], members[j]]).mean(axis=0), None
                merged |= {i, j}
                merges += 1
        centers = [c for c in centers if c is not None]
    return np.array(centers), nearest(X, centers), np.array([splits, merges, drops])
