"""An emulated card whose arrays, like CuPy's, do not mix with NumPy's, and which counts each read-back."""

import array_api_strict
import numpy as np

from gpuclust.backend.cuda import CudaBackend
from tests.cuda.emulator import EmulatedCard

ARRAY = type(array_api_strict.asarray(0))


class OpaqueCard(EmulatedCard):
    xp = array_api_strict
    device = array_api_strict.Device("device1")

    def launch(self, kernel, blocks, shared, arguments):
        assert not any(isinstance(each, np.ndarray) for each in arguments), f"{kernel.name} got a host array"
        super().launch(kernel, blocks, shared, [getattr(each, "_array", each) for each in arguments])

    def holds(self, array):
        return isinstance(array, ARRAY)

    def adopt(self, array):
        return self.packed(array if self.holds(array) else self._wrap(np.array(array)))

    def packed(self, array):
        return self._wrap(np.asarray(array._array, order="C"))

    def empty(self, shape, dtype):
        return self._wrap(super().empty(shape, dtype._np_dtype))

    def reinterpret(self, array, dtype):
        return self._wrap(array._array.view(dtype._np_dtype))

    def to_host(self, array):
        return array._array.copy()

    def upload(self, blocks):
        return map(self._wrap, super().upload(blocks))

    def _wrap(self, array):
        return ARRAY._new(array, device=self.device)


def opaque_backend():
    return CudaBackend(OpaqueCard())


def watch_read_backs(monkeypatch):
    """A list that gets the size of each array that the host waits for from now on."""
    sizes = []

    def watch(owner, name, size=lambda *given: given[-1].size):
        plain = getattr(owner, name)

        def watched(*given, **options):
            if waited := size(*given):
                sizes.append(waited)
            return plain(*given, **options)

        monkeypatch.setattr(owner, name, watched)

    def mask_size(array, key):
        parts = key if isinstance(key, tuple) else (key,)
        return any(
            getattr(part, "dtype", None) == array_api_strict.bool for part in parts if isinstance(part, ARRAY)
        )

    watch(OpaqueCard, "to_host")
    watch(ARRAY, "__getitem__", mask_size)
    for name in ("__bool__", "__int__", "__float__", "__index__", "__dlpack__"):
        watch(ARRAY, name)
    for name in ("nonzero", "unique_values", "unique_counts", "unique_inverse", "clip"):
        watch(array_api_strict, name, lambda array, *_: array.size)
    return sizes
