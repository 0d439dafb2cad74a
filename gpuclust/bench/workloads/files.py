"""Reading tables."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.bench.workload import Job, Workload
from gpuclust.io.inputs import open_dataset


def _csv(size: float) -> Job:
    """Ours finds the encoding, dialect, header and features, and returns the rows; pandas is told nothing."""
    n, rng, folder = int(1_000_000 * size), np.random.default_rng(0), tempfile.TemporaryDirectory()
    values = rng.normal(100, 30, (n, 8)).round(3)
    frame = pd.DataFrame(values, columns=[f"feature {number}" for number in range(8)])
    frame.insert(0, "site", rng.choice(["Olinda", "Recife", "Jaboatão", "Paulista"], n))
    frame.to_csv(Path(folder.name, "table.csv"), index_label="id")

    def path() -> Path:
        return Path(folder.name, "table.csv")  # The folder lasts as long as this function does.

    def ours() -> Any:
        return next(open_dataset([path()]).blocks())

    def pandas() -> Callable[[], Any]:
        return lambda: pd.read_csv(path())

    def check(result: Any) -> dict[str, float]:
        rows = result.iloc[:, 2:].to_numpy() if isinstance(result, pd.DataFrame) else result
        return {"wrong values": int(np.count_nonzero(rows != values))}

    return Job(
        f"{n:,} rows: an id, a name and 8 numbers", lambda backend: ours, {"pandas.read_csv": pandas}, check
    )


WORKLOADS = [Workload("read-csv", _csv)]
