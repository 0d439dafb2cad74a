"""Lets a fit that was killed go on from its last iteration.

A fit is a fixed sequence of *stages* (its start, each run of a loop), given its data, parameters and seed.
The file holds the seed and the latest state of every stage so far, so a resumed fit walks through the
finished stages at the cost of one pass each and reaches the result that it would have reached anyway.
"""

import hashlib
import json
import numbers
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.cluster.centroids.passes import column_sums, costs_by_label, distances_to
from gpuclust.data.checks import generator
from gpuclust.data.files import replacing
from gpuclust.data.source import Source
from gpuclust.errors import InputError, Parameter

_NOT_PART_OF_THE_RESULT = ("algorithm", "backend", "checkpoint", "copy_x", "verbose")


class Checkpoint:
    """The stages of one fit. With no path it stores nothing."""

    def __init__(self, seed: int = 0, path: Path | None = None, fit: str = "") -> None:
        self.seed = seed
        self._path = path
        self._fit = fit
        self._arrays: dict[str, np.ndarray] = {}
        self._stages = 0
        if path is not None and path.exists():
            self._read(path)

    def stage(self) -> "Stage":
        self._stages += 1
        return Stage(self, f"{self._stages}/")

    def once(self, compute: Callable[[], Array]) -> Array:
        """A stage that is one array: the saved one, or else a new one."""
        stage = self.stage()
        if stage.saved:
            return stage.saved["result"]
        stage.save(result=(result := compute()))
        return result

    def generator(self, purpose: int) -> np.random.Generator:
        """A generator of its own for each purpose, so that skipping one stage changes no other's draws."""
        return np.random.default_rng([self.seed, purpose])

    def saved(self, prefix: str) -> dict[str, np.ndarray]:
        return {
            name.removeprefix(prefix): each for name, each in self._arrays.items() if name.startswith(prefix)
        }

    def save(self, prefix: str, state: dict[str, Any]) -> None:
        if self._path is None:
            return
        self._arrays.update({prefix + name: to_numpy(value) for name, value in state.items()})
        with replacing(self._path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, fit=self._fit, seed=self.seed, **self._arrays)

    def _read(self, path: Path) -> None:
        try:
            with np.load(path) as stored:
                self._arrays = dict(stored)
            fit = str(self._arrays.pop("fit"))
            self.seed = int(self._arrays.pop("seed"))
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not a checkpoint. Name another file, or delete it.") from error
        if fit != self._fit:
            raise ValueError(
                f"{path} is a checkpoint of other data or parameters. Name another file, or delete it."
            )


class Stage:
    """One step of a fit. `saved` is its state when the fit was killed, and empty if it had not begun."""

    def __init__(self, checkpoint: Checkpoint, prefix: str) -> None:
        self._checkpoint = checkpoint
        self._prefix = prefix
        self.saved = checkpoint.saved(prefix)

    def save(self, **state: Any) -> None:
        self._checkpoint.save(self._prefix, state)


@contextmanager
def checkpointed(estimator: Any, source: Source, start: Any = None) -> Iterator[Checkpoint]:
    """The checkpoint of this fit, from the given centres if any. Its file is deleted once the fit is done."""
    seed = int(generator(estimator.random_state).integers(2**63))
    if estimator.checkpoint is None:
        yield Checkpoint(seed)
        return
    path = Path(estimator.checkpoint)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(Parameter("checkpoint"), f" must name a file in a folder that exists, not {path}.")
    yield Checkpoint(seed, path, _fingerprint(estimator, source, start))
    path.unlink(missing_ok=True)


def _fingerprint(estimator: Any, source: Source, start: Any) -> str:
    parameters = {
        name: value
        for name, value in estimator.get_params().items()
        if name not in _NOT_PART_OF_THE_RESULT and isinstance(value, str | numbers.Number | None)
    }
    digest = hashlib.sha256(json.dumps([type(estimator).__name__, parameters], default=float).encode())
    first = source.backend.xp.astype(source.take(np.zeros(1, np.int64)), source.backend.xp.float64)
    spread = costs_by_label(source, partial(distances_to, first), 1)
    for part in (column_sums(source).digits, spread, [] if start is None else start):
        digest.update(to_numpy(part).tobytes())
    return digest.hexdigest()
