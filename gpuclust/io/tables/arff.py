"""Weka's ARFF, dense or sparse."""

import re
from pathlib import Path

from gpuclust.extras import require
from gpuclust.io.reading import Reading
from gpuclust.io.tables.sheet import Cells
from gpuclust.io.tables.text import TextFile

#: The library has no type for dates, and they are no features in any case.
_DATE = re.compile(r"""(?i)^(\s*@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""")


class ArffCells(Cells):
    """The attributes' names, and below them the instances."""

    def __init__(self, path: Path, reading: Reading) -> None:
        arff = require("arff", "tables", "Reading ARFF")  # SciPy's takes neither strings nor sparse rows.
        text = TextFile(path, reading)
        lines = (_DATE.sub(r"\1string", line.strip()).replace("\t", " ") for line in text.lines())
        try:
            content = arff.load(lines)
        except (arff.ArffException, IndexError) as error:
            raise ValueError(f"{path.name} is cut short, damaged or not ARFF: {error}") from error
        names, types = zip(*content["attributes"], strict=True)
        rows = (["?" if cell is None else cell for cell in row] for row in content["data"])
        super().__init__([list(names), *rows], text.notes)
        self.nominal = {n for n, each in enumerate(types) if each not in ("NUMERIC", "REAL", "INTEGER")}
