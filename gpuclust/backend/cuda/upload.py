"""Streams host blocks to the card, so that each is copied while the one before it is worked on."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array


class _Buffer:
    """Pinned host memory, which the card can read while the host goes on."""

    def __init__(self, cupy: Any, stream: Any) -> None:
        self._cupy, self._stream = cupy, stream
        self._bytes = np.empty(0, np.uint8)
        self._copied: Any = None

    def send(self, block: np.ndarray) -> tuple[Array, Any]:
        """Start to copy a block. Returns its array on the card, and the event after which that is whole."""
        if self._copied is not None:
            self._copied.synchronize()
        if self._bytes.size < block.nbytes:
            self._bytes = np.frombuffer(
                self._cupy.cuda.alloc_pinned_memory(block.nbytes), np.uint8, block.nbytes
            )
        staged = self._bytes[: block.nbytes].view(block.dtype).reshape(block.shape)
        staged[...] = block
        array = self._cupy.empty(block.shape, block.dtype)
        # CuPy's pool hands out memory that work already queued on the current stream may still read.
        self._stream.wait_event(self._cupy.cuda.get_current_stream().record())
        array.set(staged, self._stream)
        self._copied = self._stream.record()
        return array, self._copied


def overlapped(cupy: Any, blocks: Iterable[np.ndarray]) -> Iterator[Array]:
    """Each block on the card, ready for the current stream. It reads one block ahead."""
    stream = cupy.cuda.Stream(non_blocking=True)
    buffers = _Buffer(cupy, stream), _Buffer(cupy, stream)
    sent: list[tuple[Array, Any]] = []

    def oldest() -> Array:
        array, copied = sent.pop(0)
        cupy.cuda.get_current_stream().wait_event(copied)
        return array

    try:
        for block, buffer in zip(blocks, cycle(buffers)):
            sent.append(buffer.send(block))
            if len(sent) == 2:
                yield oldest()
        if sent:
            yield oldest()
    finally:
        stream.synchronize()  # No memory may go back to a pool with a copy in flight.
