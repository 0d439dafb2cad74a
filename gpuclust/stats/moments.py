"""Counts, means and scatter by label. They come from exact sums, so no backend or cut changes a bit."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backend.arrays import Array, free_host_memory, is_half, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import ONES, Grid, Sums
from gpuclust.data.source import Block, Source
from gpuclust.stats.means import Labeller, as_integers, exact_means, means_by_label, weights_in

#: Covariances that need fewer bytes are taken to fit: asking would be a real share of their time.
_FEW_BYTES = 1 << 26
#: A row of this many values outweighs the cost of starting on it.
_WIDE_ROW = 512


@dataclass(frozen=True)
class Moments:
    """The first two moments of k labels, on the host. A label with no row has zeros throughout."""

    #: (k,) float64: the rows, or their total weight.
    counts: np.ndarray
    means: np.ndarray
    #: The summed products of the rows' differences from their mean: (k, d, d), or (k, d) diagonals alone.
    scatter: np.ndarray
    #: The relative rounding of the rows as they are stored; 0 for integers. Only full matrices come with it.
    precision: float = 0.0

    @classmethod
    def of(cls, source: Source, labeller: Labeller, k: int, *, diagonal: bool = False) -> "Moments":
        """Measure the rows of a source, under its weights."""
        if diagonal or source.weight_extent is not None:
            counts, means = means_by_label(source, labeller, k)
            return cls(counts, means, scatter_about(source, labeller, means, diagonal=diagonal))
        return cls.unweighted(source, labeller, k)

    @classmethod
    def unweighted(cls, source: Source, labeller: Labeller, k: int) -> "Moments":
        """Full matrices, with every row counted once.

        Products of integers and of float32 values are exact in float64, so one pass of exact sums gives
        n Σxy − Σx Σy with no cancellation. Float64 products are rounded: such rows are summed first, and
        their products are then taken about the means.
        """
        d, extent = source.n_features, source.extent
        grid = Grid.covering(extent.union(ONES))
        square_grid = Grid.covering(extent.times(extent))
        # The digits, Python's integers made of them, and the matrices that are factored.
        if (needed := k * d * d * (8 * square_grid.places + 64)) > _FEW_BYTES:
            what = f"Measuring {k:,} × {d:,} × {d:,} covariances"
            require_memory(needed, free_host_memory(), what, "Use fewer classes or features.")

        def add_up(block: Block) -> tuple[Sums, Sums, int, int]:
            """The sums and the products, and whether the block is of float64 and of float32."""
            backend, xp = block.backend, block.backend.xp
            labels = labeller(block)
            sums = backend.sum_by_label(block.rows, labels, k, None, grid)
            if block.rows.dtype == xp.float64:
                return sums, sums, 1, 0
            origin = backend.zeros((k, d), xp.float64)
            products = backend.scatter_by_label(block.rows, origin, labels, None, square_grid)
            return sums, products, 0, int(block.rows.dtype == xp.float32)

        sums, products, doubles, singles = source.reduce(add_up)
        counts, means = weights_in(sums), exact_means(sums)
        if doubles:
            return cls(counts, means, scatter_about(source, labeller, means, weighted=False), 2.0**-52)
        return cls(counts, means, unpack(_centered(sums, products), d), 2.0**-23 if singles else 0.0)

    @classmethod
    def none(cls, k: int, d: int, *, diagonal: bool = True) -> "Moments":
        """The moments of no rows."""
        return cls(np.zeros(k), np.zeros((k, d)), np.zeros((k, d) if diagonal else (k, d, d)))

    def __getitem__(self, labels: slice | np.ndarray) -> "Moments":
        return Moments(self.counts[labels], self.means[labels], self.scatter[labels], self.precision)

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of the rows of both, by Chan's update, which never cancels. Full ones need two such."""
        counts = self.counts + other.counts
        share = (other.counts / np.where(counts > 0, counts, 1))[:, None]
        gaps = other.means - self.means
        pulls, means = gaps * share * self.counts[:, None], self.means + gaps * share
        if self.scatter.ndim == other.scatter.ndim == 3:
            between = pulls[:, :, None] * gaps[:, None, :]
            between = (between + between.mT) / 2
            return Moments(counts, means, self.scatter + other.scatter + between, other.precision)
        return Moments(counts, means, self.squares + other.squares + pulls * gaps)

    @property
    def squares(self) -> np.ndarray:
        """The (k, d) summed squared differences from the means."""
        return self.scatter if self.scatter.ndim == 2 else np.diagonal(self.scatter, axis1=1, axis2=2)

    @property
    def deviations(self) -> np.ndarray:
        """The (k, d) standard deviations, with the count as the divisor."""
        return np.sqrt(self.squares / np.where(self.counts > 0, self.counts, 1)[:, None])

    @property
    def covariances(self) -> np.ndarray:
        """The (k, d, d) covariances, with count − 1 as the divisor."""
        return self.scatter / np.maximum(self.counts - 1, 1)[:, None, None]

    @property
    def noise(self) -> np.ndarray:
        """For `whiten`: the (k, d) variances that the rounding of the rows accounts for."""
        variances = self.squares / np.maximum(self.counts - 1, 1)[:, None]
        return self.precision**2 * (self.means**2 + variances)


def scatter_about(
    source: Source, labeller: Labeller, centers: np.ndarray, *, diagonal: bool = False, weighted: bool = True
) -> np.ndarray:
    """Each label's scatter about its centre, which lies within the range of the rows. It takes one pass."""
    gaps = source.extent.gaps()
    weight_extent = source.weight_extent if weighted else None
    grid = Grid.covering(gaps.times(gaps).times(weight_extent or ONES))

    def add_up(block: Block) -> Sums:
        backend = block.backend
        weights = block.weights if weighted else None
        return backend.scatter_by_label(
            block.rows, backend.asarray(centers), labeller(block), weights, grid, diagonal
        )

    scatter = source.backend.to_host(source.reduce(add_up).values(source.backend))
    return scatter if diagonal else unpack(scatter, source.n_features)


def spread_by_label(
    block: Block, centers: Array, labels: Array, grid: Grid, root_grid: Grid
) -> tuple[Sums, Sums]:
    """Per label, unweighted: the diagonal scatter, and in one column the rows' distances to the centre."""
    backend = block.backend
    squares = backend.scatter_by_label(block.rows, centers, labels, None, grid, diagonal=True)
    distances = backend.xp.sqrt(backend.squared_errors(block.rows, centers, labels))
    sums = backend.sum_by_label(distances[:, None], labels, centers.shape[0], None, root_grid)
    return squares, Sums(root_grid, sums.digits[..., :1])


def column_ends(backend: Backend, rows: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value."""
    xp = backend.xp
    n, d = rows.shape
    if is_half(rows):  # NumPy compares them slowly, and only some cards have instructions for it.
        ends = [column_ends(backend, xp.astype(rows[piece, :], xp.float32)) for piece in backend.pieces(n, d)]
        lows, highs = map(xp.stack, zip(*ends, strict=True))
        return xp.min(lows, axis=0), xp.max(highs, axis=0)
    # NumPy reduces narrow rows one at a time, so runs of them are first laid side by side.
    run = max(min(n, _WIDE_ROW // d), 1)
    whole = n - n % run
    wide = xp.reshape(rows[:whole, :], (-1, run * d))
    low, high = (
        end(xp.concat([xp.reshape(end(wide, axis=0), (run, d)), rows[whole - 1 :, :]]), axis=0)
        for end in (xp.min, xp.max)
    )
    return low, high


def unpack(triangles: np.ndarray, d: int) -> np.ndarray:
    """The (k, d, d) symmetric matrices whose lower triangles `scatter_by_label` lists."""
    first, second = np.tril_indices(d)
    matrices = np.empty((len(triangles), d, d))
    matrices[:, first, second] = matrices[:, second, first] = triangles
    return matrices


def _centered(sums: Sums, products: Sums) -> np.ndarray:
    """The lower triangles of Σxy − Σx Σy / n, in integers until the last division."""
    totals, one = as_integers(sums)
    raw, square_one = as_integers(products)
    first, second = np.tril_indices(totals.shape[1] - 1)
    divisors = np.maximum(totals[:, -1:], one) * one
    centered = raw * divisors - totals[:, first] * totals[:, second] * square_one
    return (centered / (divisors * square_one)).astype(np.float64)
