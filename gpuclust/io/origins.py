"""What a model from `--save` remembers of its data, and the check of new rows that it makes in Python."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.data.sampling import even_sample
from gpuclust.data.source import Source
from gpuclust.io.dataset import Dataset, marked
from gpuclust.io.ranges import Ranges, finding, strangers
from gpuclust.io.reading import Reading

#: A 5% end is placed well by this many rows, and each call of `predict` pays for them.
_SAMPLE_ROWS = 2000


class Origin(NamedTuple):
    """How a command read the data that it fitted a model to."""

    #: As `--nodata`, `--values` and `--palette` gave them.
    nodata: list[str]
    values: Literal["physical", "stored"] | None
    palette: Literal["colors", "indices"] | None
    #: How many columns or bands the features were chosen from.
    n_columns: int
    #: The features that were taken although their file listed them as bad bands.
    bad_bands: list[str]
    #: Whether the rows were the pixels of an image.
    image: bool

    @classmethod
    def of(cls, dataset: Dataset, reading: Reading) -> "Origin":
        imaging, image = reading.imaging, len(dataset.shape) == 2
        return cls(
            list(reading.nodata),
            imaging.values,
            imaging.palette,
            dataset.n_columns,
            list(dataset.bad_bands),
            image,
        )

    @property
    def nodata_numbers(self) -> list[str]:
        """A model of a table may remember text as a mark too, which a raster or an array cannot hold."""
        marks = pd.Series([mark for entry in self.nodata for mark in entry.split(",")], dtype=object)
        return marks[pd.to_numeric(marks, errors="coerce").notna()].tolist()


class RowCheck(NamedTuple):
    """A loaded model calls this on new rows. It has all that `save` needs to write the file again."""

    features: list[str] | None
    named: bool
    origin: Origin
    ranges: Ranges | None
    #: Whether it lets all rows pass.
    force: bool

    def __call__(self, source: Source) -> None:
        if self.force or self.ranges is None or source.n_features != self.ranges.values.shape[1]:
            return
        rows = even_sample(source, _SAMPLE_ROWS)
        for mark in self.origin.nodata_numbers:
            rows[marked(rows, float(mark))] = np.nan
        new = Ranges.of(rows)
        if len(found := strangers(self.ranges, new, self.origin.image)):
            scales = " Unless told otherwise, the command applied its file's scales and offsets."
            raise ValueError(
                f"X is not like the model's data: {finding(self.ranges, new, found, self.features or [])}."
                f"{scales * self.origin.image} Convert X to the model's units, mask what marks a missing "
                "value, or load the model with force=True to label X all the same."
            )
