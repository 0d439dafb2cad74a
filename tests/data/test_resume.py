"""A streamed fit that is killed goes on from its checkpoint, wherever the rows then live."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import gpuclust
from gpuclust.data.inputs import stream
from gpuclust.data.stream_source import StreamSource
from tests.data.cases import blocks

KILLED = """
import os, signal, sys
import numpy as np
import gpuclust
from gpuclust.data import pieces
from gpuclust.data.stream_source import StreamSource

pieces.PIECE_ROWS, reduce, passes = 5_000, StreamSource.reduce, []

def reduce_and_die(*given):
    passes.append(1)
    if len(passes) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return reduce(*given)

StreamSource.reduce = reduce_and_die
model = getattr(gpuclust, sys.argv[1])(7, max_iter=40, tol=0, random_state=3, checkpoint="fit.npz")
model.fit(np.load("rows.npy", mmap_mode="r"))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
@pytest.mark.parametrize("name", ["KMeans", "ISODATA"])
def test_a_killed_fit_resumes_to_the_same_result(name, tmp_path, monkeypatch, small_pieces):
    X, passes, reduce = np.random.default_rng(0).random((24_000, 3), np.float32), [], StreamSource.reduce
    monkeypatch.setattr(StreamSource, "reduce", lambda *given: passes.append(1) or reduce(*given))
    model = getattr(gpuclust, name)(7, max_iter=40, tol=0, random_state=3)
    whole, whole_passes = vars(model.fit(stream(blocks(X)))).copy(), len(passes)

    np.save(tmp_path / "rows.npy", X)
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    command = [sys.executable, "-c", KILLED, name, str(whole_passes - 5)]
    killed = subprocess.run(command, cwd=tmp_path, env=environment, timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert not list(temporary.iterdir())

    passes.clear()
    model.set_params(checkpoint=tmp_path / "fit.npz").fit(stream(blocks(X)))
    assert len(passes) < whole_passes / 2
    for key in "labels_", "cluster_centers_", "inertia_", "n_iter_":
        np.testing.assert_array_equal(vars(model)[key], whole[key])
