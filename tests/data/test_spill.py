"""Temporary files: few, nameless, and honest about a full disk."""

import errno
import io
import os
import tempfile

import numpy as np
import psutil
import pytest

from gpuclust.data import spill
from gpuclust.data.inputs import in_memory, stream
from gpuclust.data.spill import Spill

pytestmark = pytest.mark.skipif(os.name != "posix", reason="counts file descriptors and forks")


@pytest.fixture(autouse=True)
def small_files(monkeypatch, tmp_path):
    monkeypatch.setattr(spill, "_LEAST_FILE_BYTES", 4096)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_many_arrays_share_few_files_that_go_with_them(tmp_path):
    before, store = psutil.Process().num_fds(), Spill()
    arrays = [store.store(np.full((167, 3), n)) for n in range(2_000)]
    zeros = store.zeros((5, 7), np.float32)
    assert all((array == n).all() and array.ctypes.data % 64 == 0 for n, array in enumerate(arrays))
    assert zeros.flags.writeable
    assert not zeros.any()
    assert psutil.Process().num_fds() - before < 40
    assert not list(tmp_path.iterdir())
    del arrays, zeros, store
    assert psutil.Process().num_fds() <= before


def test_a_stream_of_many_mapped_files_holds_few_open(tmp_path, small_pieces):
    def files():
        for n in range(300):
            np.save(tmp_path / f"{n}.npy", np.full((300, 1), n, np.uint16))
            yield np.load(tmp_path / f"{n}.npy", mmap_mode="r")

    before = psutil.Process().num_fds()
    source = stream(files(), "cpu")
    assert psutil.Process().num_fds() - before < 100
    np.testing.assert_array_equal(in_memory(source, "cpu").rows[:, 0], np.arange(300).repeat(300))


@pytest.mark.parametrize("ask", [lambda s: s.zeros((2_000,), np.uint8), lambda s: s.store(np.ones(250))])
def test_a_full_disk_is_an_error_before_the_map_is_touched(ask, monkeypatch, tmp_path):
    class NearlyFull(io.FileIO):
        def write(self, data):
            if self.tell() >= 1_000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[:100])

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda buffering: NearlyFull(tmp_path / "disk", "w+"))
    with pytest.raises(OSError, match=r"Cannot keep temporary data in .*No space left.*set TMPDIR"):
        ask(Spill())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_write_into_its_parents_arrays():
    store = Spill()
    store.store(np.ones(1))
    wait, go = os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        store.store(np.full(4, 7))
        os._exit(0)
    mine = store.zeros((4,), np.int64)
    os.write(go, b".")
    assert os.waitpid(child, 0)[1] == 0
    os.close(wait), os.close(go)
    assert not mine.any()
