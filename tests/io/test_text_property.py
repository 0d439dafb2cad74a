"""Random tables in random forms: each gives its values back, and its copy is the file plus the labels."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.io.helpers import read, write_numbered

WORDS = [
    "Ann",
    "New York",
    "O'Neil",
    'say "hi"',
    "a,b",
    "x;y",
    "two\nlines",
    "Zoë",
    "=A1",
    "2024-01-31",
    "R2D2",
]


def random_table(rng):
    """Rows of cells, and the values of the features."""
    n, d, decimal = rng.integers(6, 60), rng.integers(1, 6), rng.choice([".", ","])
    values = np.round(rng.normal(size=(n, d)) * 10.0 ** rng.integers(0, 7, d), 2)
    values[3:][rng.random((n - 3, d)) < rng.choice([0, 0.08])] = np.nan
    form = rng.choice(["{:.2f}", "{:,.2f}", "{:.12e}"])
    signs = str.maketrans(".,", ",.") if decimal == "," else {}
    gap = rng.choice(["", "NA"]) if d > 1 else "NA"
    columns = [
        [f"size {at}", *(gap if np.isnan(value) else form.format(value).translate(signs) for value in column)]
        for at, column in enumerate(values.T)
    ]
    if d == 1 or rng.random() < 0.6:
        columns.insert(rng.integers(d + 1), ["name", *rng.choice(WORDS, n)])
    if rng.random() < 0.4:
        columns.insert(0, ["", *map(str, range(1, n + 1))])
    values[np.isnan(values).any(axis=1)] = np.nan
    return [list(row) for row in zip(*columns, strict=True)], values


@pytest.mark.parametrize("seed", range(100))
def test_random_table(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows, values = random_table(rng)
    if not (named := rng.random() < 0.8):
        del rows[0]
    whole = np.array([any(row) for row in rows[named:]])
    for _ in range(rng.integers(3)):
        rows.insert(rng.integers(len(rows) + 1), [])
    rows[:0] = [["Quarterly report"], []] * rng.integers(2)
    separator, encoding = (
        rng.choice([",", ";", "\t", "|"]),
        rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    )
    text = io.StringIO()
    quoting, ending = int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])), rng.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(rows)
    (tmp_path / "in.csv").write_bytes(text.getvalue().encode(encoding))

    dataset, found = read(tmp_path / "in.csv")
    assert_array_equal(found, values[whole])
    assert dataset.named == named

    with write_numbered(dataset, tmp_path / "out.csv").open(encoding=encoding, newline="") as file:
        copied = list(csv.reader(file, delimiter=separator))
    assert [new[: len(old)] for new, old in zip(copied, rows, strict=True)] == rows
    labels = ["" if np.isnan(row[0]) else str(number) for number, row in enumerate(found)]
    assert [new[-1] for new, old in zip(copied, rows, strict=True) if new != old] == [
        "cluster"
    ] * named + labels
