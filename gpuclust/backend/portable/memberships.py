"""Soft memberships in k components, and the sums that they weigh. The (n, k) matrix exists only in pieces.

A row's *cost* under a component is its squared whitened distance plus the component's offset. Then:

                    Gaussian                         fuzzy, with the fuzziness m
    membership      ∝ exp(−cost / 2)                 ∝ cost^(−1 / (m − 1)); costs of 0 share it equally
    share           the membership                   the membership to the power m
    score           log Σ exp(−cost / 2)             Σ share × cost

Unlike the other primitives, these are not defined to the bit. A backend has its own exp and log, and adds in
an order of its own, which is the same on every run and at every thread count.
"""

from typing import NamedTuple

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.moments import Scatter

#: A greater squared distance counts as this, so that no infinity is ever taken from another.
FURTHEST = 1e300


class Components(NamedTuple):
    """The arrays are float64."""

    means: Array
    #: (k, d, d) upper triangles W, for distances |(x − mean) W|; or the (k, d) diagonals of diagonal ones.
    whiteners: Array
    offsets: Array
    #: 0 for Gaussians.
    fuzziness: float = 0.0

    @property
    def full(self) -> bool:
        return self.whiteners.ndim == 3


class SoftSums(NamedTuple):
    """Sums over the rows, times their weights. With g = row − the component's origin:"""

    #: (k,) Σ share; (k, d) Σ share × g; and (k, d, d) Σ share × g gᵀ, or its (k, d) diagonals.
    counts: Array
    firsts: Array
    seconds: Array
    #: Σ score, as an array of one number.
    score: Array


class Memberships(NamedTuple):
    #: int32: the first component of least cost.
    labels: Array
    scores: Array
    #: (n, k), or (n, 0) if they were not asked for.
    memberships: Array


class Soft(Scatter):
    """The two halves of an EM step in one pass, and memberships."""

    def soft_sums(self, X: Array, weights: Array | None, model: Components, origins: Array) -> SoftSums:
        xp = self.xp
        k, d = model.means.shape
        sums = [self.zeros(shape, xp.float64) for shape in (k, (k, d), model.whiteners.shape, 1)]
        for piece in self.pieces(X.shape[0], k * d * (d if model.full else 1)):
            _, scores, shares = self.memberships(X[piece, :], model, True)
            shares = shares**model.fuzziness if model.fuzziness else shares
            if weights is not None:
                shares = shares * weights[piece][:, None]
                scores = scores * weights[piece]
            gaps = xp.astype(X[piece, :], xp.float64)[:, None, :] - origins
            weighted = gaps * shares[..., None]
            products = weighted[..., None] * gaps[:, :, None, :] if model.full else weighted * gaps
            for total, terms in zip(sums, (shares, weighted, products, scores), strict=True):
                total += xp.sum(terms, axis=0)
        return SoftSums(*sums)

    def memberships(self, X: Array, model: Components, wanted: bool) -> Memberships:
        """With `wanted` false, only the labels and the scores."""
        xp = self.xp
        k, d = model.means.shape
        parts = []
        for piece in self.pieces(X.shape[0], k * d):
            if model.full:
                squares = self.squared_mahalanobis(X[piece, :], model.means, model.whiteners)
            else:
                white = (xp.astype(X[piece, :], xp.float64)[:, None, :] - model.means) * model.whiteners
                squares = xp.sum(xp.clip(white, -(FURTHEST**0.5), FURTHEST**0.5) ** 2, axis=2)
            costs = xp.clip(squares, max=FURTHEST) + model.offsets
            least = xp.min(costs, axis=1, keepdims=True)
            if model.fuzziness:
                nearness = xp.where(costs > least, least / xp.where(costs > least, costs, 1.0), 1.0)
                ratios = nearness ** (1 / (model.fuzziness - 1))
            else:
                ratios = xp.exp((least - costs) / 2)
            total = xp.sum(ratios, axis=1, keepdims=True)
            scores = least * total ** (1 - model.fuzziness) if model.fuzziness else xp.log(total) - least / 2
            labels = xp.astype(xp.argmin(costs, axis=1), xp.int32)
            parts.append((labels, scores[:, 0], (ratios / total)[:, : k * wanted]))
        return Memberships(*(xp.concat(list(each)) for each in zip(*parts, strict=True)))
