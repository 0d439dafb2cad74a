"""Whether the clusters of a table are real, and what they are: profiles, stability and pictures."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gpuclust import plots
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.metrics import Metric
from gpuclust.cli.kinds import spelled, with_codes_as_text
from gpuclust.cli.labelling import Census
from gpuclust.cli.loading import Loaded
from gpuclust.cluster.hierarchy.agglomerative import grow
from gpuclust.cluster.selection.stability import resampled_jaccards
from gpuclust.cluster.selection.trials import Items, metric_of
from gpuclust.data.sampling import on_host
from gpuclust.data.source import Source
from gpuclust.graph.ordering import optimally_ordered
from gpuclust.io.tables.table import Table
from gpuclust.measures.profiles import Profile, Spreads, cross_table, lines_of_numbers, profile, ranked
from gpuclust.measures.scores import widths_of
from gpuclust.plots.canvas import sized
from gpuclust.plots.judging import MOST_ROWS, heat_map_size
from gpuclust.space import Space
from gpuclust.space.reading import as_queries, read_space
from gpuclust.stats.moments import Moments

#: The rows that --stability resamples, and how often.
STABILITY_ROWS, _RESAMPLES = 20_000, 100
#: A cluster that reaches 20 times as far as those of nine rows in ten leaves them a twentieth of the axis.
_FLATTENING, _USUAL_ROWS = 20, 0.9
#: Clusters past so many get no profile.
_MOST_PROFILED = 200


def flattening(spreads: Moments) -> np.ndarray:
    """Which clusters reach so far that the curves of all others would be one line, as a fill value's does."""
    if not spreads.counts.any():
        return np.zeros(len(spreads.counts), bool)
    usual = spreads.means[spreads.counts.argmax()]
    reach = (np.abs(spreads.means - usual) + spreads.deviations).max(axis=1)
    most = np.quantile(reach, _USUAL_ROWS, weights=spreads.counts, method="inverted_cdf")
    return (most > 0) & (reach > _FLATTENING * most)


def profile_of(census: Census) -> Profile | None:
    """Once the census has seen all rows of a table. Numbers need no more than its moments."""
    dataset = census.dataset
    if len(dataset.shape) == 2 or not 1 < census.k <= _MOST_PROFILED or not census.sizes.any():
        return None
    clusters, crossed = list(range(census.k)), {}
    if census.kept_labels and isinstance(dataset, Table):
        labels = np.concatenate(census.kept_labels)
        for title, column in dataset.left_out_categories().items():
            crossed[title] = cross_table(column[labels >= 0], labels[labels >= 0], clusters)
    if census.frame is not None:
        frame, labels = census.frame
        found = profile(with_codes_as_text(frame, census.clusterer), labels)
        return Profile(found.table, pd.Series(census.sizes), crossed)
    if not census.measured or census.on_sphere:
        return ranked([], clusters, census.sizes, crossed)
    moments = census.spreads
    counts = np.broadcast_to(moments.counts[:, None], moments.means.shape)
    far = np.broadcast_to(flattening(moments)[:, None], counts.shape)
    lines = lines_of_numbers(dataset.features, Spreads(counts, moments.means, moments.squares), far)
    return ranked([lines], clusters, census.sizes, crossed)


def stability_of(model: Any, loaded: Loaded, seed: int) -> np.ndarray:
    clusterer, rows, rng = getattr(model, "clusterer_", model), loaded.rows, np.random.default_rng(seed)
    metric, params = metric_of(clusterer)
    if isinstance(rows, Source) and metric != "precomputed":
        some = np.sort(rng.choice(rows.n_rows, min(rows.n_rows, STABILITY_ROWS), replace=False))
        items = Items(on_host(rows.backend.to_host(rows.take(some))), metric, params)
        if hasattr(clusterer, "labels_"):
            labels = to_numpy(clusterer.labels_)[rows.user_rows(some)]
        else:
            labels = clusterer.predict(items.data)
    else:
        items, some = Items.of(rows, clusterer).sample(STABILITY_ROWS, rng)
        labels = to_numpy(clusterer.labels_)[some]
    return resampled_jaccards(clusterer, items, labels, clusterer.n_clusters_, _RESAMPLES, None, rng)


class Shown:
    """The rows of a table that the census has kept for pictures, or some of them, and their distances."""

    def __init__(self, census: Census, palette: np.ndarray) -> None:
        self._census, self._palette = census, palette
        numbers = np.concatenate(census.shown_numbers)
        some = np.random.default_rng(0).permutation(len(numbers))[:MOST_ROWS]
        some = some[np.argsort(numbers[some])]
        self._numbers, self.labels = numbers[some], np.concatenate(census.shown_labels)[some]
        if census.dataset.categorical:
            self._rows = census.shown_rows[0].iloc[some]
        else:
            self._rows = np.concatenate(census.shown_rows)[some]
        self._of = f" of {len(some):,} rows" * (len(some) < census.dataset.n_rows - census.n_left_out)

    @staticmethod
    def possible(census: Census) -> bool:
        """Not for an image, and not where the rows alone do not give their distances."""
        plain = len(census.dataset.shape) == 1 and (census.measured or census.dataset.categorical)
        return plain and sum(map(len, census.shown_labels)) > 2

    @cached_property
    def _space(self) -> Space:
        census = self._census
        rows = self._rows if census.dataset.categorical else census.transform(self._rows)
        if fitted := getattr(census.clusterer, "metric_", None):
            return as_queries(rows, Metric(**fitted), "cpu", rows.shape[1])
        return read_space(rows, *metric_of(census.clusterer), "cpu", among=False)

    @cached_property
    def _names(self) -> list[str]:
        names = self._census.row_names or self._census.dataset.row_names()
        return [names[row] for row in self._numbers.tolist()]

    def plane(self) -> np.ndarray:
        """Points whose distances are most like those of the rows: classical scaling."""
        from sklearn.utils.extmath import randomized_svd

        squares = self._space.block() ** 2
        products = (squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares) / 2
        directions, sizes, _ = randomized_svd(products, 2, random_state=0)
        return directions * np.sqrt(sizes)

    def silhouettes(self) -> list[Callable[..., Any]]:
        """No panel, if there are too few clusters."""
        if len(np.unique(self.labels[self.labels >= 0])) < 2:
            return []
        widths = widths_of(self._space, self.labels)
        return [
            partial(
                plots.silhouettes, widths, self.labels, title=f"Silhouettes{self._of}", palette=self._palette
            )
        ]

    def distances(self) -> Callable[..., Any]:
        return partial(
            plots.ordered_distances, self._space.block(), self.labels, self._names, palette=self._palette
        )

    def heat_map(self, fitted: bool) -> Callable[..., Any]:
        """Its rows have the model's own tree, if that is of just these."""
        census = self._census
        tree = getattr(census.clusterer, "linkage_matrix_", None) if fitted else None
        if tree is None or len(tree) + 1 != len(self.labels) or self._of:
            tree = optimally_ordered(grow(self._space, "average"), self._space)
        frame = pd.DataFrame(self._rows, columns=census.dataset.features).replace("", None)
        frame = with_codes_as_text(frame, census.clusterer)
        for title, levels in census.orders.items():
            frame[title] = pd.Categorical(spelled(frame[title]), levels, ordered=True)
        panel = partial(plots.heat_map, frame, self.labels, self._names, tree=tree, palette=self._palette)
        return sized(panel, heat_map_size(*frame.shape))
