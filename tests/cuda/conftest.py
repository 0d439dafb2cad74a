"""The backends that run the CUDA kernels."""

import pytest

from gpuclust.backend.dispatch import get_backend
from tests.cuda.emulator import emulated_backend


@pytest.fixture(
    params=[pytest.param("emulated", marks=pytest.mark.emulated), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def kernels(request):
    """The CUDA backend, emulated and on a card."""
    return emulated_backend() if request.param == "emulated" else get_backend("cuda")
