"""Text whose columns are lined up with spaces or tabs."""

import importlib.util
import io
from typing import Any

import pandas as pd

from gpuclust.io.tables.header import HEAD_ROWS, filled
from gpuclust.io.tables.numbers import kind

#: Our own instance of csv's parser. A polygon in WKT is one long cell, and csv's limit is process-wide.
csv: Any = importlib.util.module_from_spec(importlib.util.find_spec("_csv"))  # type: ignore[arg-type]
csv.__loader__.exec_module(csv)
csv.field_size_limit(2**31 - 1)


def aligned_to_tabs(lines: list[str], ragged: bool) -> list[str]:
    """Space-separated lines as tab-separated ones, line for line. If `ragged`, a short line is no title.

    Where names have spaces in them or cells are empty, the columns are found from how the lines align.
    """
    rows = [
        next(csv.reader([line.expandtabs().strip()], delimiter=" ", skipinitialspace=True)) for line in lines
    ]
    rows = [row[1:] if row[:1] == ["#"] and len(row) != len(rows[-1]) else row for row in rows]  # As NumPy's.
    used = [index for index, row in enumerate(rows) if row]
    counts = [sum(kind(cell) == "number" for cell in rows[index]) for index in used[:HEAD_ROWS]]
    start = next((n for n, count in enumerate(counts) if ragged or 2 * count > counts[len(counts) // 2]), 0)
    table = used[max(start - 1, 0) :]  # The line above the first numbers may be the header.
    padded = any("  " in line or "\t" in line for line in lines)
    if padded and len({len(rows[index]) for index in table}) > 1:
        text = io.StringIO("".join(lines[index].expandtabs().rstrip() + "\n" for index in table))
        fixed = pd.read_fwf(text, header=None, dtype=str, na_filter=False, infer_nrows=len(table))
        # Two numbers in one cell show that the lines are not aligned after all.
        if fixed.shape[1] > 1 and not any(map(_several_numbers, fixed.iloc[1:HEAD_ROWS].to_numpy().flat)):
            for index, row in zip(table, fixed.to_numpy().tolist(), strict=True):
                rows[index] = row
    for index in used[: max(start - 1, 0)]:
        rows[index] = [" ".join(rows[index])]  # A title is one cell.
    result = io.StringIO()
    csv.writer(result, delimiter="\t").writerows(rows)
    return list(io.StringIO(result.getvalue(), newline=""))


def _several_numbers(cell: str) -> bool:
    return sum(kind(part) == "number" for part in cell.split()) > 1


def single_tabs(lines: list[str]) -> list[str] | None:
    """The lines without their doubled tabs; None if those mark empty cells.

    They are padding if only some lines have them, and each line that is too long has every value.
    """
    sizes = [(line.count("\t") + 1, filled(line.split("\t"))) for line in lines]
    full = max(count for _, count in sizes)
    if len({width for width, count in sizes if count == full}) == 1 or any(
        w > full > n > 0 for w, n in sizes
    ):
        return None
    return [
        "\t".join(filter(str.strip, line.split("\t"))).rstrip() + "\n" if count == full else line
        for line, (_, count) in zip(lines, sizes, strict=True)
    ]
