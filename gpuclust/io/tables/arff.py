"""Weka's ARFF, dense or sparse."""

import re
from pathlib import Path

from sklearn.externals import _arff  # liac-arff. SciPy's reader takes neither strings nor sparse rows.

from gpuclust.io.reading import Reading
from gpuclust.io.tables.sheet import Cells
from gpuclust.io.tables.text import TextFile

#: The library has no type for dates, and they are no features in any case.
_DATE = re.compile(r"""(?i)^(\s*@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""")


class ArffCells(Cells):
    """The attributes' names, and below them the instances."""

    def __init__(self, path: Path, reading: Reading) -> None:
        text = TextFile(path, reading)
        try:
            content = _arff.load(
                _DATE.sub(r"\1string", line.strip()).replace("\t", " ") for line in text.lines()
            )
        except (_arff.ArffException, IndexError) as error:
            raise ValueError(f"{path.name} is cut short, damaged or not ARFF: {error}") from error
        names, types = zip(*content["attributes"], strict=True)
        super().__init__(
            [list(names), *(["?" if cell is None else cell for cell in row] for row in content["data"])],
            text.notes,
        )
        self.nominal = {n for n, each in enumerate(types) if each not in ("NUMERIC", "REAL", "INTEGER")}
