"""Arrays in maps of temporary files, which the system pages in and out, so that they take no heap."""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

_LEAST_FILE_BYTES = 64 << 20
_ZEROS = memoryview(bytes(4 << 20))
_CACHE_LINE = 64


class Spill:
    """Hands out arrays that share a few files. A file has no name, and goes when its last array does.

    Every byte is written before it is used through the map. A full disk is then an OSError, where a first
    touch through the map would be a SIGBUS.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._file: _File | None = None

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Zeros that start on a cache line."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return self._append((_ZEROS[: size - done] for done in range(0, size, len(_ZEROS))), shape, dtype)

    def store(self, array: np.ndarray) -> np.ndarray:
        """A C-contiguous copy."""
        return self._append([np.ravel(array).view(np.uint8).data], array.shape, array.dtype)

    def _append(self, content: Iterable[memoryview], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not size:
            return np.empty(shape, dtype)
        with self._lock:
            try:
                if self._file is None or not self._file.has_room(size):
                    # Each map holds a descriptor. Files that grow by a quarter hold a terabyte in 50.
                    self._file = _File(max(size, _LEAST_FILE_BYTES, sum(map(len, self._maps)) // 4))
                    self._maps.add(self._file.map)
                return self._file.append(content).view(dtype).reshape(shape)
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"Cannot keep temporary data in {tempfile.gettempdir()}: {error.strerror}. "
                    "Make room there, or set TMPDIR to a folder on a larger disk.",
                ) from error


class _File:
    """A sparse file, mapped whole and filled from the front."""

    def __init__(self, size: int) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (The finalizer closes it.)
        weakref.finalize(self, self._file.close)
        self._file.truncate(size)
        self.map = mmap.mmap(self._file.fileno(), size)
        self._used, self._process = 0, os.getpid()

    def has_room(self, size: int) -> bool:
        """A forked child shares the map, so it leaves the rest of the file to its parent."""
        return self._used + size <= len(self.map) and self._process == os.getpid()

    def append(self, content: Iterable[memoryview]) -> np.ndarray:
        start = end = self._file.seek(self._used)
        for data in content:
            while data:  # A write may take only a part.
                written = self._file.write(data)
                data, end = data[written:], end + written
        self._used = end + -end % _CACHE_LINE
        return np.frombuffer(self.map, np.uint8, end - start, start)


def map_behind(array: Any) -> mmap.mmap | None:
    """The memory map that an array is a view of, if any."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array if isinstance(array, mmap.mmap) else None
