"""The benchmark's bookkeeping. Nothing here depends on how long anything takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuclust.backend.cuda.diagnosis import diagnose
from gpuclust.backend.dispatch import get_backend
from gpuclust.bench import blas, runner
from gpuclust.bench.machine import Limits
from gpuclust.bench.workload import Job, Workload
from gpuclust.bench.workloads import kmeans
from gpuclust.cli import main

ROOT = Path(__file__).parents[2]


def test_contestants_are_warmed_up_interleaved_and_compared(monkeypatch):
    calls = []

    def taking(seconds, size):
        return lambda *_: lambda: calls.append((seconds, size)) or seconds

    def make(size):
        peers = {
            "slow": taking(8, size),
            "fast": taking(4, size),
            "absent": lambda: __import__("no_such_peer"),
            "broken": lambda: 1 / 0,
        }
        return Job(
            "shape", taking(1, size), peers, lambda result: {"echo": result}, traffic=50, operations=300
        )

    monkeypatch.setattr(runner, "timed", lambda job, card: (job(),) * 2)
    entries = runner.run_workload(
        Workload("toy", make), 1, [get_backend("cpu")], {"cpu": Limits(100, 100)}, repeats=2
    ).entries
    assert calls == [(1, 0.02), (8, 0.02), (4, 0.02)] + [(1, 1), (8, 1), (4, 1)] * 3
    assert [entry.speedup for entry in entries] == [4, 0.5, 1, None, None]
    assert (entries[0].bandwidth_share, entries[0].arithmetic_share, entries[1].checks) == (
        0.5,
        3,
        {"echo": 8},
    )
    assert [entry.absent for entry in entries[3:]] == [
        "no_such_peer is not installed",
        "ZeroDivisionError: division by zero",
    ]


@pytest.mark.parametrize(
    ("overhead", "verdict"), [(0.2, "the card is faster from 250 rows"), (2, "the CPU is faster")]
)
def test_crossover(monkeypatch, overhead, verdict):
    def make(size):
        return Job(
            f"{1000 * size:.0f} rows", lambda on: size if on == "cpu" else overhead + size / 100, {}, dict
        )

    monkeypatch.setattr(runner, "_sample", lambda seconds, card: seconds)
    assert runner.crossover(Workload("toy", make), 1, "cpu", "card").startswith(verdict)


def test_a_peer_gets_the_blas_setting_with_which_it_is_fastest(monkeypatch):
    """The peer counts as slow where the setting is "Haswell", whatever this process has."""

    def make(size):
        def peer():
            setting = os.environ.get("OPENBLAS_CORETYPE", "unset")
            runner.timed = lambda job, card: (9 if setting == "Haswell" else 2, job())
            return lambda: len(setting)

        return Job("shape", dict, {"peer": peer}, lambda result: {"letters": result}, blas={"peer": "numpy"})

    monkeypatch.setattr(blas, "settings", lambda: ["Haswell", ""])
    [entry] = runner.run_workload(Workload("toy", make), 1, [], {}, repeats=1).entries
    assert (entry.seconds, entry.checks) == (2, {"letters": 5})
    assert entry.blas


def test_a_workload_without_its_data_is_skipped_with_the_reason(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert main(["bench", "tokens", "--backend", "portable"]) == 0
    assert "skipped. The weights of distilbert/distilgpt2 could not be had" in " ".join(
        capsys.readouterr().out.split()
    )


def test_the_check_counts_wrong_labels():
    X, centers = np.array([[0], [1], [4], [9]], np.float32), np.array([[0.0], [10]])
    assert kmeans.check(X, (centers, np.array([0, 0, 1, 1]))) == {
        "SSE": 38,
        "wrong labels": 1,
        "labels checked": 4,
    }


def test_the_command_times_a_workload_and_a_file(tmp_path, capsys):
    record, chart, scene = tmp_path / "bench.json", tmp_path / "bench.png", ROOT / "examples" / "olinda.tif"
    options = [
        "--size",
        "0.01",
        "--repeats",
        "0",
        "--backend",
        "cpu",
        "-o",
        str(record),
        "--plot",
        str(chart),
    ]
    assert main(["bench", "pixels", "--file", str(scene), *options]) == 0
    written = json.loads(record.read_text(encoding="utf-8"))
    assert [result["shape"] for result in written["results"]] == [
        "20,000 × 6, k=16, 30 iterations",
        "1,228 × 6, k=8, 30 iterations",
    ]
    ours, theirs = written["results"][0]["entries"][:2]
    assert ours["checks"]["SSE"] == pytest.approx(theirs["checks"]["SSE"], rel=1e-3)
    assert written["hardware"]["processor"] in capsys.readouterr().out
    assert chart.read_bytes().startswith(b"\x89PNG")
    assert main(["bench", "pixel"]) == 2


@pytest.mark.skipif(diagnose().usable, reason="a card works here")
@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
def test_the_docker_script_fails_loudly_without_a_card(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", ROOT / "docker" / "run.sh", "gpu", tmp_path]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert (done.returncode, os.listdir(tmp_path)) == (1, ["doctor.txt"])
    assert "FAILED: the cuda backend does not work here" in done.stderr
