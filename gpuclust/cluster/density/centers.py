"""The centres of HDBSCAN's clusters. In both kinds, a row counts by how firmly it belongs."""

from typing import NamedTuple

import numpy as np

from gpuclust.data.source import ArraySource, Block
from gpuclust.errors import Parameter
from gpuclust.measures.effort import require_time
from gpuclust.space import Space
from gpuclust.space.ranks import Collapsed
from gpuclust.stats.means import given, means_by_label


class Members(NamedTuple):
    rows: Collapsed
    #: By distinct row: its label, and its probability, which is 0 for noise.
    labels: np.ndarray
    strengths: np.ndarray

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    def centroids(self) -> np.ndarray:
        """The weighted means of the rows as the user gave them."""
        source, inverse = self.rows.space.source, self.rows.inverse
        if not self.n_clusters:
            return np.empty((0, source.n_features))
        weights = source.backend.asarray(self.strengths[inverse])
        weighted = ArraySource(Block(source.backend, source.rows, weights), source.extent)
        labeller = given(np.maximum(self.labels, 0)[inverse])
        return means_by_label(weighted, labeller, self.n_clusters)[1]

    def medoids(self) -> np.ndarray:
        """The rows of least weighted distance to the rest of their clusters; the lowest rank in a tie."""
        space, counts = self.rows.space, self.rows.counts
        sizes = np.bincount(self.labels + 1)
        advice = "Use ", Parameter("store_centers", "centroid"), "."
        require_time(space, float(np.square(sizes[1:], dtype=float).sum()), "Finding the medoids", advice)
        clusters = np.split(np.argsort(self.labels, kind="stable"), np.cumsum(sizes)[:-1])[1:]
        weights = self.strengths * counts
        by_rank = self.rows.rows_by_rank()
        ends = np.cumsum(counts)
        medoids = np.empty((len(clusters), space.source.n_features))
        for label, members in enumerate(clusters):
            best = members[_most_central(space.subset(members), weights[members])]
            copies = space.backend.to_host(space.source.take(by_rank[ends[best] - counts[best] : ends[best]]))
            # Under cosine and its like, unequal rows can be one item. The input's order must not choose.
            medoids[label] = copies[np.lexsort(copies.T[::-1])[0]]
        return medoids


def _most_central(cluster: Space, weights: np.ndarray) -> int:
    """The host adds the distances up, so that every backend gives the same row."""
    sums = np.empty(cluster.n)
    for piece in cluster.backend.pieces(cluster.n, cluster.n):
        distances = np.ascontiguousarray(cluster.backend.to_host(cluster.block(piece)))
        sums[piece] = (distances * weights).sum(axis=1)
    return int(sums.argmin())
