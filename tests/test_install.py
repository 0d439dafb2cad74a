"""A wheel, an sdist and a git URL each install outside the checkout. This needs the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
ROOT = Path(__file__).parent.parent


def test_every_form_installs_and_runs(tmp_path):
    def run(*command, status=0):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "env")
    pip, python, gpuclust = (tmp_path / "env" / "bin" / name for name in ("pip", "python", "gpuclust"))
    wheel, sdist = (next(tmp_path.glob(f"dist/*.{suffix}")) for suffix in ("whl", "tar.gz"))
    shutil.copy(ROOT / "examples" / "olinda.tif", tmp_path)
    (tmp_path / "table.csv").write_text("a,b\n0,0\n0,1\n9,9\n9,8\n")
    job = gpuclust, "isodata", "olinda.tif", "-k", "8", "-o", "classes.tif", "--json"

    run(pip, "install", "--no-compile", wheel)
    assert json.loads(run(gpuclust, "kmeans", "table.csv", "-k", "2", "--json").stdout)["sizes"] == [2, 2]
    assert (
        run(python, "-c", "import gpuclust; print(gpuclust.KMeans(1).fit([[1], [3]]).inertia_)").stdout
        == "2.0\n"
    )
    assert run(*job, status=2).stderr.endswith('pip install ".[geo]"\n')

    run(pip, "install", "--no-compile", f"{wheel}[geo]")
    first = json.loads(run(*job).stdout)
    assert (first["n_rows"], first["n_clusters"]) == (352 * 349, 8)
    for form in (sdist, f"git+{ROOT.as_uri()}"):
        run(pip, "install", "--force-reinstall", "--no-deps", form)
        assert list(tmp_path.glob("env/lib/*/site-packages/gpuclust/backend/cuda/kernels/*.cu"))
        assert json.loads(run(*job).stdout)["sse"] == first["sse"]
