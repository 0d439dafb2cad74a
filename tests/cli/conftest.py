"""Runs commands in this process, in an empty folder."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuclust.cli import main


class Command:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line, status=0):
        """Returns what it printed, as `.out` and `.err`."""
        found = main(shlex.split(line.replace(os.sep, "/")))  # shlex would drop the backslashes of Windows.
        printed = self._capsys.readouterr()
        assert found == status, printed.err
        return printed

    def json(self, line):
        return json.loads(self(f"{line} --json").out)

    def refusal(self, line):
        """Its one line. Nothing may be printed to standard output, and no file touched."""
        before = {path: path.read_bytes() for path in Path().iterdir()}
        printed = self(line, status=2)
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        [message] = [text for text in printed.err.splitlines() if not text.startswith("Compiling")]
        assert not printed.out
        return message


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def blobs(run):
    """blobs.csv: three groups of 20 rows, one after another. Row 5 lacks a value."""
    rows = np.random.default_rng(0).normal(size=(60, 3)) + np.repeat(
        [[9, 30, 9], [30, 9, 9], [9, 9, 30]], 20, axis=0
    )
    frame = pd.DataFrame(rows.round(2), columns=["a", "b", "c"])
    frame.loc[5, "b"] = np.nan
    frame.insert(0, "name", [f"n{row}" for row in range(60)])
    frame.to_csv("blobs.csv", index=False)
    return frame
