"""Text whose columns are set apart by spaces."""

import csv
import io

import pandas as pd

from gpuclust.io.tables.header import HEAD_ROWS
from gpuclust.io.tables.numbers import kind


def aligned_to_tabs(lines: list[str]) -> list[str]:
    """Space-separated lines as tab-separated ones, line for line.

    Where names have spaces in them or cells are empty, the columns are found from how the lines align.
    """
    rows = [
        next(csv.reader([line.expandtabs().strip()], delimiter=" ", skipinitialspace=True)) for line in lines
    ]
    rows = [
        row[1:] if row[:1] == ["#"] and len(row) != len(rows[-1]) else row for row in rows
    ]  # NumPy's header.
    used = [index for index, row in enumerate(rows) if row]
    counts = [sum(kind(cell) == "number" for cell in rows[index]) for index in used[:HEAD_ROWS]]
    start = next((n for n, count in enumerate(counts) if 2 * count > counts[len(counts) // 2]), 0)
    table = used[max(start - 1, 0) :]  # The line above the first numbers may be the header.
    if len({len(rows[index]) for index in table}) > 1:
        text = "".join(lines[index].expandtabs().rstrip() + "\n" for index in table)
        fixed = pd.read_fwf(
            io.StringIO(text), header=None, dtype=str, na_filter=False, infer_nrows=len(table)
        )
        cells = fixed.to_numpy().tolist()
        # Two numbers in one cell show that the lines are not aligned after all.
        if fixed.shape[1] > 1 and not any(map(_several_numbers, fixed.iloc[1:HEAD_ROWS].to_numpy().flat)):
            for index, row in zip(table, cells, strict=True):
                rows[index] = row
    for index in used[: max(start - 1, 0)]:
        rows[index] = [" ".join(rows[index])]  # A title is one cell.
    result = io.StringIO()
    csv.writer(result, delimiter="\t").writerows(rows)
    return list(io.StringIO(result.getvalue(), newline=""))


def _several_numbers(cell: str) -> bool:
    return sum(kind(part) == "number" for part in cell.split()) > 1
