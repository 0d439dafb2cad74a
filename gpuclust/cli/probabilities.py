"""What --probabilities writes: each row's membership in every cluster."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpuclust.cli.labelling import Census
from gpuclust.io.dataset import Dataset, present
from gpuclust.io.outputs import check_suffix
from gpuclust.progress import task

#: The memberships that are held at a time.
_PIECE_VALUES = 1 << 22


def check_probabilities_output(path: Path | None, dataset: Dataset) -> None:
    if path is not None:
        suffixes = tuple(each for each in dataset.suffixes if each != ".png")
        check_suffix(path, suffixes, f"the probabilities of {dataset.name}")
        dataset.check_output(path, 1)


def write_probabilities(census: Census, path: Path) -> None:
    """It takes a pass of its own. A column or band is named after its cluster's number in the output."""
    dataset = census.dataset
    names = [f"p{dataset.first_label + label}" for label in range(census.k)]
    dataset.write_values(path, _pieces(census), names)


def _pieces(census: Census) -> Iterator[np.ndarray]:
    """In whole lines of an image."""
    dataset = census.dataset
    width = dataset.shape[1] if len(dataset.shape) == 2 else 1
    step = max(_PIECE_VALUES // (census.k * width), 1) * width
    with task("Probabilities", dataset.n_rows) as advance:
        for block in dataset.blocks():
            for start in range(0, len(block), step):
                rows, kept = present(block[start : start + step])
                values = np.full((len(kept), census.k), np.nan)
                if len(rows):
                    values[kept] = census.model.predict_proba(census.transform(rows))
                yield values
                advance(len(values))
