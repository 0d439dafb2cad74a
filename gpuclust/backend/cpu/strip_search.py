"""The host side of `gpuclust_cpu.kernels.strips`: what fits in memory, and when the rows are sorted."""

import math

import numpy as np

from gpuclust.backend.cpu.search import Moves, Search, frame_of, padded
from gpuclust.backend.portable.centroids import Allocate
from gpuclust_cpu.kernels import codes, sorting, strips
from gpuclust_cpu.kernels.products import MULTIPLIES_BYTES
from gpuclust_cpu.kernels.screening import Sheet
from gpuclust_cpu.kernels.slack import LANES16, MOST_TICKS
from gpuclust_cpu.simd import LANES32, aligned
from gpuclust_cpu.threads import grain_for, run

#: Below these, a coarse screen saves less than its codes and a second screen cost.
_COARSE_FEATURES, _COARSE_CENTERS = 128, 100
#: From this many centres, even a poor order saves more than a sort costs.
_MANY_CENTERS = 500
#: A cluster's rows are sorted into this many shells around its centre.
_SHELLS = 32
#: A tick is 2⁻¹⁴ of the usual cluster's radius, so slacks reach four such radii or more.
_TICK_BITS = 14
#: A frame is outdated once the centres lie this many of their usual distances from its origin, which costs
#: the codes 4 bits, or once their spread has changed by this many powers of two.
_OFF_CENTER, _OFF_SCALE = 16, 20
#: That is checked only if a centre has moved this far in the frame, as none does late in a fit.
_JUMP = 0.25


def _room(X: np.ndarray, k: int, on_heap: bool) -> float:
    """The bytes of a strip's codes and slacks, if a fit is to stay within 1.5 times X, or 64 MB.

    A fit also takes about 32 bytes a row for labels, order and distances, and 56 for each centre's feature.
    """
    allowed = max(1.4 * X.nbytes, 56e6 if on_heap else 0)
    return LANES32 * ((allowed - 56 * k * X.shape[1]) / len(X) - 32)


class StripSearch(Search):
    """Keeps 12 bytes a row, and as much of its codes and slacks as there is `_room` for."""

    def __init__(self, X: np.ndarray, k: int, allocate: Allocate | None) -> None:
        super().__init__(X, allocate)
        n, d = X.shape
        self._n_strips = -(-n // LANES32)
        coarse = MULTIPLIES_BYTES and d >= _COARSE_FEATURES and k >= _COARSE_CENTERS
        self._n_words = -(-d // 4) if coarse else 0, -(-d // 2)
        room = _room(X, k, allocate is aligned) if self._repeated else 0
        code_bytes = 4 * (LANES32 * sum(self._n_words) + codes.TERMS * (1 + coarse))
        kept = code_bytes + k / 2 <= room  # Slacks save more, so codes must leave room for some.
        coarse_codes, fine_codes = self._codes(self._n_strips if kept else 0, self._allocate)
        # With no room at all, slacks still get 8 bytes a row, and at most 16 strips share them.
        slack_bytes = max(room - kept * code_bytes, 8 * LANES32, k / 8)
        self._rows = strips.Rows(
            order=np.empty(0, np.uint32),
            labels=self._zeros((self._n_strips * LANES32,), np.int32),
            reach=self._zeros((self._n_strips * LANES32 if self._repeated else 0,), np.float32),
            coarse=coarse_codes,
            fine=fine_codes,
            slack=np.empty((0, 0), np.uint16),
            debts=np.empty((0, 2), np.uint16),
            band=math.ceil(2 * k / slack_bytes) if self._repeated else 1,
            tick=1.0,
        )
        #: The steps in the present frame, and whether the rows have been sorted in it.
        self._steps, self._sorted = 0, False
        #: Since the rows were sorted: how many changed label, and how many centres a strip has listed.
        self._strays, self._listed = 0, 0.0

    def step(self, centers: np.ndarray) -> Moves:
        (n, d), k = self._X.shape, len(centers)
        drift = self._drift(centers)
        if self._steps and self._frame_is_outdated(centers, drift):
            self._steps, self._sorted = 0, False
        encoded = self._steps > 0
        if not encoded:
            self._frame = frame_of(centers, self._X.dtype)
        elif self._sorting_pays(drift, k):
            self._sort()
            encoded = False
        if len(self._rows.order) and self._rows.slack.shape[1] < k:
            bands = -(-self._n_strips // self._rows.band)
            slack, debts = (self._zeros((bands, width), np.uint16) for width in (padded(k, LANES16), 2))
            self._rows = self._rows._replace(slack=slack, debts=debts)
        cost = d * k / 8 + 30
        # Not kept from step to step: a stream has a search for every block.
        own = [(self._codes(1, aligned), self._scratch(k)) for _ in self._workers(cost)]
        coarse, fine = (self._pack(centers, width, own) for width in range(2))
        packed = strips.Centers(centers, coarse, fine, self._ticks(drift if encoded else None))
        with_rows = [(self._rows_with(*space), scratch) for space, scratch in own]
        size = padded(min(-(-n // (64 * len(own))), math.ceil(1e8 / cost)), self._rows.band * LANES32)
        moves = self._run(strips.assign, cost, size, (self._X, self._frame, packed, encoded), with_rows)
        self._steps += 1
        if encoded:
            self._strays += moves.total
            self._listed += sum(int(scratch.scored[0]) for _, scratch in own) / self._n_strips
        return moves

    def labels(self) -> np.ndarray:
        labels, order = self._rows.labels[: len(self._X)], self._rows.order
        if not len(order):
            return labels.copy() if self._repeated else labels
        unsorted = np.empty_like(labels)
        sorting.unsort(labels, order, unsorted)
        return unsorted

    def _frame_is_outdated(self, centers: np.ndarray, drift: np.ndarray | None) -> bool:
        """A random start may have most of its centres on a fill value, which they leave in the next step."""
        if drift is not None and drift.max() < _JUMP:
            return False
        old, new = self._frame, frame_of(centers, self._X.dtype)
        off_center = math.sqrt(np.square(new.shift - old.shift).sum()) * new.scale
        return off_center > _OFF_CENTER or abs(math.log2(new.scale / old.scale)) > _OFF_SCALE

    def _sorting_pays(self, drift: np.ndarray | None, k: int) -> bool:
        """A sort costs a step with no slacks. Rows that then change cluster loosen those of their strip."""
        if self._sorted:
            return self._listed >= 3 * k and 8 * self._strays >= len(self._X)
        if self._steps > 1 or drift is None or k >= _MANY_CENTERS:
            return True
        # The first move from random rows is about as long as a row's reach, and unsorts the rows again.
        reach = self._rows.reach[:: -(-len(self._X) // 1000)]
        return bool(np.median(drift) < 0.5 * np.median(reach))

    def _sort(self) -> None:
        rows, n = self._rows, len(self._X)
        k = int(rows.labels.max()) + 1
        places, radii = np.empty(n, np.uint32), np.zeros(k, np.float32)
        sorting.sort_rows(rows.labels, rows.reach, radii, np.zeros((k, _SHELLS), np.int64), places)
        order = rows.order if len(rows.order) else self._zeros((n,), np.uint32)
        order[:] = order.take(places) if len(rows.order) else places
        rows.labels[:n] = rows.labels.take(places)
        rows.labels[n:] = rows.labels[n - 1]
        radius = np.median(radii[radii > 0]) if radii.any() else 1.0
        self._rows = rows._replace(order=order, tick=math.ldexp(1.0, math.frexp(radius)[1] - _TICK_BITS))
        self._sorted, self._strays, self._listed = True, 0, 0.0

    def _ticks(self, drift: np.ndarray | None) -> np.ndarray:
        """See `strips.Centers.drift`."""
        if drift is None or not len(self._rows.slack):
            return np.empty(0, np.uint16)
        ticks = np.zeros(self._rows.slack.shape[1], np.uint16)
        ticks[: len(drift)] = np.ceil(np.minimum(drift.astype(np.float64) / self._rows.tick, MOST_TICKS))
        return ticks

    def _codes(self, n_strips: int, allocate: Allocate) -> list[codes.Codes]:
        """Room for coarse and for fine codes."""
        return [
            codes.Codes(
                np.asarray(allocate((n_strips, n_words, LANES32), word)),
                np.asarray(allocate((n_strips, codes.TERMS if n_words else 0), np.float32)),
            )
            for n_words, word in zip(self._n_words, (np.uint32, np.int32), strict=True)
        ]

    def _rows_with(self, coarse: codes.Codes, fine: codes.Codes) -> strips.Rows:
        """The rows, with a worker's space for one strip if they keep no codes."""
        return self._rows if len(self._rows.fine.words) else self._rows._replace(coarse=coarse, fine=fine)

    def _pack(
        self, centers: np.ndarray, width: int, own: list[tuple[list[codes.Codes], strips.Scratch]]
    ) -> codes.Codebook:
        """The centres' coarse codes (`width` 0) or fine ones (1)."""
        k, d = centers.shape
        book = codes.Codebook(np.empty((k, self._n_words[width] + 1), np.int32), np.empty((k, 4), np.float32))

        def work(worker: int, start: int, stop: int) -> None:
            spaces, scratch = own[worker]
            codes.pack(
                centers, self._frame, book, spaces[width], scratch.values, scratch.numbers, start, stop
            )

        if self._n_words[width]:
            run(work, k, grain_for(k, 10 * d, LANES32), len(own))
        return book

    def _scratch(self, k: int) -> strips.Scratch:
        size = padded(k, LANES16) + LANES32
        listed, finalists, ticks, contested = np.zeros((4, size), np.int32)
        misses, gaps, coarse_gaps = np.zeros((3, size), np.float32)
        sheet = Sheet(aligned((size, LANES32), np.float32), misses, gaps, contested)
        return strips.Scratch(
            values=aligned((len(self._frame.shift), LANES32), np.float32),
            numbers=np.empty(LANES32, np.int64),
            winners=np.empty(LANES32, np.int32),
            listed=listed,
            finalists=finalists,
            ticks=ticks,
            sheet=sheet,
            coarse_sheet=sheet._replace(gaps=coarse_gaps),
            scored=np.zeros(1, np.int64),
        )
