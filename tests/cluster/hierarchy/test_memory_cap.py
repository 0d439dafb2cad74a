import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
import numpy as np
from gpuclust import DIANA, Agglomerative
X = np.random.default_rng(0).random((70_000, 2))
for model in Agglomerative(), Agglomerative(linkage="average"), DIANA():
    try:
        print(model.fit(X).n_clusters_)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_70_000_rows_under_4_gib_run_or_are_refused():
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}  # Each thread takes address space.
    environment = os.environ | threads | {"GPUCLUST_BACKEND": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    ward, *refusals = printed.splitlines()
    assert ward == "2"
    assert ["needs 18.3 GiB" in line and "ward" in line for line in refusals] == [True, True]
