"""Interruptions, full disks and missing extras: a clear message, and no output harmed or half written."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from gpuclust import plots
from gpuclust.backend.dispatch import get_backend
from gpuclust.cluster.centroids.checkpoint import Checkpoint
from tests.io.helpers import write_raster


@pytest.fixture
def noise(run):
    rows = np.random.default_rng(0).integers(0, 255, (2, 100, 300), np.uint8)
    write_raster("noise.tif", rows)
    np.savetxt("noise.csv", rows.reshape(2, -1).T[:4000], "%d", ",", header="x,y", comments="")


@contextmanager
def room_for(size):
    """Writes past this size fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "names", ["tif tif", "tif png", "tif npy", "csv csv", "csv tsv", "csv xlsx", "csv parquet"]
)
def test_a_full_disk(run, noise, names):
    line = "kmeans noise.{} --max-iter 1 -o out.{}".format(*names.split())
    run(line)
    with room_for(Path(line.split()[-1]).stat().st_size * 3 // 4):
        message = run.refusal(f"{line} --seed 1")
    assert message.startswith(f"Error: Cannot write {line.split()[-1]}")


@pytest.mark.parametrize("name", ["out.pdf", "out.svg", "out.png", "out.npz"])
def test_a_picture_or_a_model_on_a_full_disk(run, blobs, name):
    line = f"kmeans blobs.csv -k 3 --backend portable {'--save' if name == 'out.npz' else '--plot'} {name}"
    run(line)
    with room_for(Path(name).stat().st_size // 2):
        assert run.refusal(line).startswith(f"Error: Cannot write {name}")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_while_the_last_output_is_written(run, blobs, monkeypatch, sent):
    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(plots, "save", lambda *_: signal.raise_signal(sent))
    printed = run(
        "kmeans blobs.csv -o out.csv --save model.npz --plot out.png --backend portable", status=130
    )
    assert "Interrupted" in printed.err
    assert (sorted(os.listdir()), Path("out.csv").read_text("utf-8")) == (["blobs.csv", "out.csv"], "earlier")


def test_a_checkpoint_resumes(run, noise, monkeypatch):
    line, saves, save = "kmeans noise.csv --tol 0 --checkpoint state.npz", [], Checkpoint.save

    def counted(*arguments):
        saves.append(save(*arguments))
        if len(saves) == interrupt_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", counted)
    interrupt_at = None
    expected, all_saves = run.json(line), len(saves)
    interrupt_at = all_saves + 6
    run(line, status=130)
    assert run.json(line) == expected
    assert len(saves) < 2 * all_saves + 3
    assert not Path("state.npz").exists()


def test_a_new_map_takes_the_old_ones_mode_and_not_its_overviews(run, noise):
    for name in ("out.tif", "out.tif.ovr"):
        Path(name).touch(0o600)
    run("kmeans noise.tif --max-iter 1 -o out.tif")
    assert not Path("out.tif.ovr").exists()
    if os.name == "posix":
        assert Path("out.tif").stat().st_mode & 0o777 == 0o600


def test_a_link_to_the_input_is_not_replaced(run, blobs):
    Path("soft.csv").symlink_to("blobs.csv")
    Path("hard.csv").hardlink_to("blobs.csv")
    for name in ("soft.csv", "hard.csv"):
        assert "is an input" in run.refusal(f"kmeans blobs.csv -o {name}")


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [
        ("rasterio", "noise.tif", "geo"),
        ("matplotlib", "noise.csv --plot out.png", "plot"),
        ("openpyxl", "noise.csv -o out.xlsx", "tables"),
        ("pyarrow", "noise.csv -o out.parquet", "tables"),
        ("distributed", "noise.csv --scheduler tcp://127.0.0.1:1", "dask"),
    ],
)
def test_a_missing_extra(run, noise, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in run.refusal(f"kmeans {line}")


def test_help_imports_nothing_heavy():
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gpuclust", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "isodata" in finished.stdout
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pandas", "numba", "sklearn"})


def test_doctor(run, monkeypatch):
    report = run.json("doctor --backend cpu")
    assert (report["backend"], report["why"], report["versions"]["numpy"]) == (
        "cpu",
        "--backend is cpu.",
        np.__version__,
    )
    assert list(report["self_test"].values()) == [True] * 3
    monkeypatch.setattr(
        type(get_backend("cpu")), "pairwise", lambda self, X, Y, metric: np.zeros((len(X), len(Y)))
    )
    assert "DIFFERS" in run("doctor --backend cpu", status=1).out


def test_doctor_gives_the_remedy_for_an_unusable_card(run, monkeypatch):
    from gpuclust.backend.cuda.diagnosis import Diagnosis

    found = Diagnosis(True, "A card", cause="CuPy is not installed.", remedy="Install it.")
    for module in ("cuda.diagnosis", "dispatch"):
        monkeypatch.setattr(f"gpuclust.backend.{module}.diagnose", lambda: found)
    printed = run("doctor --backend cuda", status=1).out
    assert all(text in printed for text in ("none can run", found.cause, found.remedy))


FORKING = """
import os, signal, sys, rasterio
from gpuclust.cli import main

line = "kmeans tiles.tif -k 2 --max-iter 1 --backend portable -o out.tif".split()
with rasterio.open("tiles.tif", num_threads=2) as file:
    file.read()
assert main(line) == 0
if not os.fork():
    signal.alarm(60)
    os._exit(main(line))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_raster_in_a_forked_child(run):
    bands = np.random.default_rng(0).integers(0, 255, (2, 600, 600), np.uint8)
    write_raster("tiles.tif", bands, compress="deflate", tiled=True)
    subprocess.run([sys.executable, "-c", FORKING], check=True, capture_output=True)
