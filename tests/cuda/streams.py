"""A stand-in for CuPy's streams, which does each piece of work as late as the events allow."""

from types import SimpleNamespace

import numpy as np


class Stream:
    def __init__(self, non_blocking=False):
        self.non_blocking, self.queue, self.done = non_blocking, [], 0

    def submit(self, work):
        self.queue.append(work)

    def record(self):
        stop = len(self.queue)
        return SimpleNamespace(synchronize=lambda: self.run(stop))

    def wait_event(self, event):
        self.submit(event.synchronize)

    def synchronize(self):
        self.run(len(self.queue))

    def run(self, stop):
        while self.done < stop:
            work, self.queue[self.done] = self.queue[self.done], None
            self.done += 1
            work()


class EagerStream(Stream):
    """The emulator's kernels run at once, so the stream that they are on does too."""

    def submit(self, work):
        work()


class CardArray(np.ndarray):
    def set(self, host, stream):
        stream.submit(lambda: np.copyto(self, host))


class LazyCupy:
    """As much of CuPy as `overlapped` uses."""

    def __init__(self, current=None):
        self.current, self.streams, self.pinned = current or EagerStream(), [], []
        self.cuda = SimpleNamespace(
            Stream=self._stream, get_current_stream=lambda: self.current, alloc_pinned_memory=self._pin
        )

    def empty(self, shape, dtype):
        return np.full(shape, 123, dtype).view(CardArray)

    def _stream(self, **options):
        self.streams.append(Stream(**options))
        return self.streams[-1]

    def _pin(self, size):
        self.pinned.append(size)
        return bytearray(size + 100)  # The pool rounds up.
