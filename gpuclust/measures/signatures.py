"""Class signatures: counts, means and covariances, and what analysts do with them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.jobs import likelihoods
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_choice, check_number
from gpuclust.data.inputs import as_source
from gpuclust.data.names import check_names, column_names
from gpuclust.data.source import Block, Source
from gpuclust.errors import Class, InputError, Parameter
from gpuclust.measures.labels import labels_for, read_labels
from gpuclust.measures.mahalanobis import check_classes
from gpuclust.progress import showing
from gpuclust.stats.moments import Moments
from gpuclust.stats.whitening import Whitening, whiten

RULES = ("likelihood", "mahalanobis", "euclidean")


class Signatures:
    """The count, mean and covariance of each of k classes, held on the host.

    Parameters
    ----------
    counts : array-like of shape (k,)
    means : array-like of shape (k, d)
    covariances : array-like of shape (k, d, d)
        With divisor count − 1.
    classes : array-like of shape (k,), optional
        The label of each class; by default 0 to k − 1.
    noise : array-like of shape (k, d), optional
        The variance that the rounding of the rows accounts for. `from_labels` sets it, so that a float32
        column which is the sum of two others is not taken for a feature of its own.
    features : list of str, optional
        The names of the columns. `classify` refuses a table that has them in another order.

    Attributes
    ----------
    counts, means, covariances, classes, noise, features
        The parameters, as checked copies on the host.

    References
    ----------
    J. A. Richards, Remote Sensing Digital Image Analysis, Springer.

    Examples
    --------
    >>> from gpuclust import Signatures
    >>> tight_and_wide = Signatures.from_labels([[-1], [0], [1], [0], [10], [20]], [0, 0, 0, 1, 1, 1])
    >>> tight_and_wide.classify([[4]]).tolist(), tight_and_wide.classify([[4]], "euclidean").tolist()
    ([1], [0])
    """

    def __init__(
        self,
        counts: Any,
        means: Any,
        covariances: Any,
        classes: Any = None,
        noise: Any = None,
        features: Any = None,
    ) -> None:
        self.means, self.covariances = check_classes(means, covariances)
        k = len(self.means)
        self.counts = np.array(to_numpy(counts))
        self.classes = np.arange(k) if classes is None else np.array(to_numpy(classes))
        self.noise = np.zeros_like(self.means) if noise is None else np.array(noise, np.float64)
        self.features = None if features is None else [str(each) for each in features]
        for name, shape in ("counts", (k,)), ("classes", (k,)), ("noise", self.means.shape):
            if getattr(self, name).shape != shape:
                raise ValueError(
                    f"{name} must have shape {shape} to match the means, not {getattr(self, name).shape}."
                )
        if self.counts.dtype.kind not in "iuf" or not np.all((self.counts >= 1) & np.isfinite(self.counts)):
            raise ValueError("counts must be numbers, 1 or more.")

    def __repr__(self) -> str:
        return f"<Signatures of {len(self.means)} classes in {self.means.shape[1]} features>"

    @classmethod
    def from_labels(
        cls, X: Any, labels: Any, *, backend: str | Backend = "auto", verbose: bool = False
    ) -> "Signatures":
        """Measure the classes of labelled rows.

        `labels` is one label per row (numbers or text), or a fitted model, which then labels the rows block
        by block. Rows with a negative, masked or missing label are left out, as are classes with no row.
        """
        with showing(verbose):
            labels = labels_for(X, labels)
            source, classes, codes = read_labels(as_source(X, backend), labels)
            found = Moments.unweighted(source, codes, len(classes) + 1)
        used = np.flatnonzero(found.counts[:-1])
        if not len(used):
            raise ValueError("No row has a label: each is negative.")
        found = found[used]
        counts = found.counts.astype(np.int64)
        return cls(counts, found.means, found.covariances, classes[used], found.noise, column_names(X))

    def classify(
        self,
        X: Any,
        rule: str = "likelihood",
        *,
        reject: float | None = None,
        regularization: float = 0.0,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> Any:
        """The class of each row, the first in a tie; -1 (None among text) if it is masked or rejected.

        Parameters
        ----------
        X : array-like of shape (n, d)
        rule : {"likelihood", "mahalanobis", "euclidean"}
            The greatest Gaussian likelihood with equal priors, the least Mahalanobis distance under each
            class's own covariance, or the nearest mean.
        reject : float from 0 to 1, optional
            Reject a row that lies further from its class than all but this share of a Gaussian class would.
        regularization : float from 0 to 1
            Move each covariance this far toward the pooled one, which mends classes that are singular.
        backend : {"auto", "cuda", "cpu", "portable"}
        verbose : bool
        """
        decide = self._decision(rule, reject, regularization)
        with showing(verbose):
            labels = self._source(X, backend).map(decide)
        if self.classes.dtype.kind in "iu":
            return labels
        return np.append(self.classes.astype(object), [None])[to_numpy(labels)]

    def separability(self, *, regularization: float = 0.0) -> np.ndarray:
        """The (k, k) Jeffries-Matusita distances, 2(1 − e^−B) for Bhattacharyya's B: from 0 to 2."""
        features, covariances, factors = self._factor(regularization)
        means = self.means[:, features]
        k = len(self.means)
        bhattacharyya = np.zeros((k, k))
        for i in range(k - 1):
            mixed = whiten((covariances[i] + covariances[i + 1 :]) / 2, "A mean of two covariances")
            gaps = np.einsum("kd,kdr->kr", means[i + 1 :] - means[i], mixed.whiteners)
            shapes = (
                mixed.log_determinants - (factors.log_determinants[i] + factors.log_determinants[i + 1 :]) / 2
            )
            bhattacharyya[i, i + 1 :] = np.maximum((gaps**2).sum(axis=1) / 8 + shapes / 2, 0)
        return 2 * np.abs(np.expm1(-bhattacharyya - bhattacharyya.T))

    def _decision(self, rule: str, reject: float | None, regularization: float) -> Callable[[Block], Array]:
        """What gives a block's rows their classes or, if those are not whole numbers, the places of those."""
        check_choice("rule", rule, RULES)
        share = 0.0 if reject is None else check_number("reject", reject, 0, 1)
        whiteners = None
        offsets = np.zeros(len(self.means))
        limit = np.inf
        if rule != "euclidean" or share:
            features, _, factors = self._factor(regularization)
            whiteners = np.zeros((*self.means.shape, len(features)))
            whiteners[:, features] = factors.whiteners
            offsets = factors.log_determinants if rule == "likelihood" else offsets
            limit = float(special.chdtri(len(features), share))
        whole = self.classes.dtype.kind in "iu"
        names = self.classes if whole else np.arange(len(self.means))
        names = names.astype(np.int32 if np.abs(names).max() < 2**31 else np.int64)
        return partial(_decide, self.means, whiteners, None if rule == "euclidean" else offsets, limit, names)

    def _source(self, X: Any, backend: str | Backend) -> Source:
        check_names(X, self.features)
        source = as_source(X, for_job(backend, partial(likelihoods, k=len(self.means))))
        if source.n_features != self.means.shape[1]:
            raise ValueError(
                f"X has {source.n_features} features, but the signatures have {self.means.shape[1]}."
            )
        return source

    def _factor(self, regularization: float) -> tuple[np.ndarray, np.ndarray, Whitening]:
        """The free features, and the classes' covariances over those with their factors, all of full rank.

        A pseudo-inverse would not do here: it makes rows far off a flat class look near to it.
        """
        share = check_number("regularization", regularization, 0, 1)
        name = "The covariance of class {}"
        d = self.means.shape[1]
        factors = whiten(self.covariances, name, self.noise, labels=self.classes)
        if not share and (factors.ranks == d).all():
            return np.arange(d), self.covariances, factors
        weights = (self.counts - 1) / max((self.counts - 1).sum(), 1)
        pooled = np.einsum("k,kij->ij", weights, self.covariances).astype(self.covariances.dtype)
        features = self._free_features(pooled, weights @ self.noise)
        covariances = ((1 - share) * self.covariances + share * pooled)[:, features][:, :, features]
        factors = whiten(covariances, name, self.noise[:, features], labels=self.classes)
        if (factors.ranks < len(features)).any():
            flat = np.argmax(factors.ranks < len(features))
            raise InputError(
                "The covariance of ",
                Class(self.classes[flat]),
                f" ({self.counts[flat]} rows) is singular: "
                f"its rank is {factors.ranks[flat]} of {len(features)}. Raise ",
                Parameter("regularization"),
                ", say to 0.01, or use the euclidean rule.",
            )
        return features, covariances, factors

    def _free_features(self, pooled: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Features of which, in every class alike, the others are a linear function."""
        gaps = self.means - self.means[0]
        both = np.stack([pooled, pooled + gaps.T @ gaps / len(gaps)]).astype(pooled.dtype)
        within, overall = whiten(
            both, "The pooled covariance", np.stack([noise, self.noise.max(axis=0)])
        ).ranks
        if overall > within or not within:
            raise InputError(
                "The covariances of ",
                Class(self.classes[0]),
                " and of every other are singular: some feature does not vary "
                "within any class. Leave it out, or use the euclidean rule.",
            )
        spreads = np.sqrt(np.where(np.diag(pooled) > 0, np.diag(pooled), 1))
        return np.sort(linalg.qr(pooled / spreads / spreads[:, None], mode="r", pivoting=True)[1][:within])


def _decide(
    means: np.ndarray,
    whiteners: np.ndarray | None,
    offsets: np.ndarray | None,
    limit: float,
    names: np.ndarray,
    block: Block,
) -> Array:
    """Each row's class, by least squared distance + offset or, without offsets, by nearest mean.

    It is -1 where the squared Mahalanobis distance to that class is over `limit`.
    """
    backend = block.backend
    xp = block.backend.xp
    centers = block.backend.asarray(means)
    if whiteners is None:
        return xp.take(backend.asarray(names), backend.nearest_center(block.rows, centers))
    factors = backend.asarray(whiteners)
    if offsets is not None:
        codes, squares = backend.nearest_mahalanobis(block.rows, centers, factors, backend.asarray(offsets))
    else:
        codes = backend.nearest_center(block.rows, centers)
        squares = backend.zeros(block.rows.shape[0], xp.float64)
        for piece in backend.pieces(codes.shape[0], len(means)):
            to_all = backend.squared_mahalanobis(block.rows[piece, :], centers, factors)
            squares[piece] = xp.take_along_axis(to_all, codes[piece][:, None], axis=1)[:, 0]
    return xp.where(squares > limit, -1, xp.take(backend.asarray(names), codes))
