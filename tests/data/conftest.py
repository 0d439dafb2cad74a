import os
from functools import cache
from unittest import mock

import pytest

from gpuclust.data import inputs, pieces, stream_source
from tests.data import cases


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes small data take the paths of large data."""
    monkeypatch.setattr(pieces, "PIECE_ROWS", 4_000)
    monkeypatch.setattr(inputs, "FEW_VALUES", 0)
    monkeypatch.setattr(stream_source, "HEAP_RESULT_BYTES", 0)


@pytest.fixture(scope="session")
def expected():
    """The results of a use of the scene in memory."""
    return cache(lambda use: cases.USES[use](cases.scene()))


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    with mock.patch.dict(os.environ):  # A cluster sets OMP_NUM_THREADS=1 in this process too.
        started = distributed.LocalCluster(n_workers=2, threads_per_worker=2, **cases.LOOPBACK)
    with started:
        yield started


@pytest.fixture
def client(cluster):
    with mock.patch.dict(os.environ), cluster.get_client() as client:
        client.wait_for_workers(2, timeout=60)
        yield client
