"""The tests' handle on the simulated card: its plug, its settings and its counts."""

import ctypes
import gc
import re
import threading
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

from gpuclust.backend.cuda.diagnosis import forget
from tests.cuda.simulated import build, hooks
from tests.cuda.simulated.assembler import assemble

CAPACITY = 2 << 30
MULTIPROCESSORS = 1  # So that small inputs already make each block stride over several batches.

_Assembler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
_COUNTS = (
    "starts modules launches fills copies waits bytes_to_card bytes_to_host pinned_bytes allocated_bytes"
)


class _Settings(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("plugged_in", "backwards", "capacity", "multiprocessors")),
        ("assemble", _Assembler),
    )


class _Counts(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in _COUNTS.split())


class SimulatedCard:
    """Until it is plugged in, the process behaves as one with no driver.

    Attributes
    ----------
    settings
        `backwards` reverses the order of blocks, warps and lanes, and looks for races in shared memory.
        `capacity` is in bytes, and `multiprocessors` is what new backends are told.
    """

    def __init__(self):
        self._library = ctypes.CDLL(build.library())
        self._counts = _Counts.in_dll(self._library, "counts")
        self._listings = threading.local()
        self._assembler = _Assembler(self._assemble)
        self._attached = False
        self._peak = 0
        self._kernels = []
        self.settings = _Settings.in_dll(self._library, "settings")
        self.settings.assemble = self._assembler

    @contextmanager
    def plugged_in(self):
        """While this lasts gpuclust finds a card, with the default settings."""
        if not self._attached:
            hooks.attach(self._library, self._note_use)
            self._attached = True
        self.settings.backwards = False
        self.settings.capacity = CAPACITY
        self.settings.multiprocessors = MULTIPROCESSORS
        self.settings.plugged_in = True
        forget()
        try:
            yield self
        finally:
            self.settings.plugged_in = False
            forget()

    def leave_free(self, size):
        """Lower the capacity until only `size` more bytes fit."""
        import cupy

        gc.collect()
        cupy.get_default_memory_pool().free_all_blocks()
        self.settings.capacity = self._counts.allocated_bytes + size

    @contextmanager
    def counting(self):
        """Yields an object that gets, at the end, what happened meanwhile.

        That is `launches`, `fills`, `copies`, `waits` of the host, `starts` of the driver, `bytes_to_card`,
        `bytes_to_host` and `pinned_bytes`; the `modules` loaded, and the names of their `kernels`; and by how
        much the arrays on the card grew, as `peak_bytes` and `held_bytes`.
        """
        import cupy

        pool = cupy.get_default_memory_pool()
        gc.collect()
        before = _Counts.from_buffer_copy(self._counts)
        self._peak = held = pool.used_bytes()
        loaded = len(self._kernels)
        found = SimpleNamespace()
        yield found
        for name in _COUNTS.split():
            setattr(found, name, getattr(self._counts, name) - getattr(before, name))
        found.kernels = self._kernels[loaded:]
        found.peak_bytes = self._peak - held
        found.held_bytes = pool.used_bytes() - held

    def _note_use(self, used):
        self._peak = max(self._peak, used)

    def _assemble(self, ptx):
        """The address of the listing, which lasts until this thread asks for the next."""
        try:
            listing = assemble(ptx.decode())
        except Exception as error:  # It cannot pass through the driver, which raises it anew.
            listing = f"error the simulated card cannot read this PTX: {error!r}"
        self._kernels += re.findall(r"^kernel (\S+)", listing, re.MULTILINE)
        self._listings.latest = ctypes.create_string_buffer(listing.encode())
        return ctypes.addressof(self._listings.latest)


@cache
def simulated_card():
    """The process's one simulated card."""
    return SimulatedCard()
