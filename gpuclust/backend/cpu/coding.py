"""Rows as the integer codes that the screened searches multiply. See `gpuclust_cpu.kernels.codes`."""

import math

import numpy as np

from gpuclust.backend.cpu.search import frame_of, padded
from gpuclust_cpu import threads
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import codes
from gpuclust_cpu.kernels.frame import Frame
from gpuclust_cpu.kernels.products import BYTE_OFFSET
from gpuclust_cpu.kernels.sweep import BAND, Side
from gpuclust_cpu.simd import LANES32, LANES64, aligned

#: The values that are moved into the frame at once, so that they stay in the cache.
_STAGED = 1 << 16


class Coding:
    """Codes of 8 or 16 bits, in a frame that lies amid some rows. The features' weights go into the frame."""

    def __init__(self, amid: np.ndarray, weights: np.ndarray | None, bits: int) -> None:
        self._weights = weights
        self._word = np.uint32 if bits == 8 else np.int32
        self._offset = BYTE_OFFSET * 0x01010101 if bits == 8 else 0
        self._n_words = math.ceil(amid.shape[1] * bits / 32)
        sample = amid[:: -(-len(amid) // 63)].astype(np.float64)
        self._origin = frame_of(sample, sample.dtype).shift[: amid.shape[1]]
        self.scale = frame_of(self._moved(sample), sample.dtype).scale

    def side(self, rows: np.ndarray, hubs_first: bool) -> Side:
        """The rows' codes, with no groups and no costs."""
        book = self._book(rows)
        order = _hubs_first(book.terms[:, 1]) if hubs_first else np.arange(len(rows))
        order = np.pad(order, (0, -len(rows) % BAND), "edge")
        table = book.table[order]
        words = table[:, :-1].view(self._word).reshape(-1, LANES32, self._n_words).transpose(0, 2, 1)
        strips = np.bitwise_xor(words, self._word(self._offset), out=aligned(words.shape, self._word))
        factors, norms, misses = np.ascontiguousarray(book.terms[order, :3].T)
        nothing = np.empty(0, np.float32)
        return Side(order, table, strips, factors, norms, misses, nothing, nothing, nothing)

    def _moved(self, rows: np.ndarray) -> np.ndarray:
        """The three float64 roundings here are far less than a miss has to spare."""
        moved = rows - self._origin
        if self._weights is not None:
            moved *= np.sqrt(self._weights)
        return moved

    def _book(self, rows: np.ndarray) -> codes.Codebook:
        n, d = rows.shape
        book = codes.Codebook(np.empty((n, self._n_words + 1), np.int32), np.empty((n, 4), np.float32))
        frame = Frame(np.zeros(padded(d, LANES64)), self.scale)
        step = padded(_STAGED // d + 1, LANES32)

        def pack(_worker: int, start: int, stop: int) -> None:
            words = aligned((1, self._n_words, LANES32), self._word)
            space = codes.Codes(words, aligned((1, codes.TERMS), np.float32))
            values, numbers = aligned((len(frame.shift), LANES32), np.float32), np.empty(LANES32, np.int64)
            for first in range(start, stop, step):
                moved = read_only(self._moved(rows[first : min(first + step, stop)]))
                part = codes.Codebook(book.table[first:], book.terms[first:])
                codes.pack(moved, frame, part, space, values, numbers, 0, len(moved))

        threads.run(pack, n, threads.grain_for(n, 10 * d, step))
        return book


def _hubs_first(norms: np.ndarray) -> np.ndarray:
    """An order in which ceilings fall early.

    With many features, the rows nearest the middle are most rows' neighbours, so they come first. Ranks 2^i
    to 2^(i + 1) are shuffled: on a sorted line of rows, each would be nearer than the one before it.
    """
    ranked = np.argsort(norms)
    rng = np.random.default_rng(0)
    for power in range(6, len(ranked).bit_length()):
        rng.shuffle(ranked[1 << power : 2 << power])
    return ranked
