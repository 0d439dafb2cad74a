"""What a user can say about how to read an input."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpuclust.io.imaging import Imaging


@dataclass(frozen=True)
class Reading:
    """Each field left at its default is worked out from the file. They mirror the command's options."""

    #: The features, and those to leave out: names, numbers from 1, or ranges such as "2-5".
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    #: What marks a missing value, as typed: numbers or text, and lists of those joined by commas.
    nodata: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    #: The row of column names, from 1; 0 for a table without one.
    header_row: int | None = None
    sheet: str | None = None
    imaging: Imaging = field(default_factory=Imaging)
    #: What a table's features are. With "either" they are categories if they are not numbers. In a "matrix"
    #: no column of numbers is left out.
    cells: Literal["numbers", "categories", "either", "matrix"] = "numbers"

    def nodata_numbers(self, file: str) -> list[float]:
        """`nodata` for a file that holds numbers alone, in which text can mark nothing."""
        marks = [mark for entry in self.nodata for mark in entry.split(",")]
        try:
            return [float(mark) for mark in marks]
        except ValueError as error:
            raise ValueError(f"{file} holds only numbers, and --nodata is {listing(marks)}.") from error


def plain(name: str) -> str:
    """A name without the differences that nobody means: case, spacing, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def position(name: str, names: Sequence[str]) -> int | None:
    """Where `name` is among `names`, as written or else as `plain` has it."""
    if name in names:
        return names.index(name)
    found = [index for index, each in enumerate(names) if plain(each) == plain(name)]
    return found[0] if len(found) == 1 else None


def select(wanted: Sequence[str], names: Sequence[str], file: str, noun: str = "column") -> list[int]:
    """The positions of names, numbers from 1, ranges, and lists of those joined by commas. A name wins."""
    chosen: list[int] = []
    for entry in wanted:
        for item in [entry] if position(entry, names) is not None else entry.split(","):
            first, dash, last = item.strip().partition("-")
            last = last if dash else first
            if (index := position(item, names)) is not None:
                chosen.append(index)
            elif first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= len(names):
                chosen.extend(range(int(first) - 1, int(last)))
            else:
                raise ValueError(f"{file} has no {noun} {item!r}. It has {listing(names, 20)}.")
    return list(dict.fromkeys(chosen))


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with "_2", "_3" and so on after those that came before."""
    result: dict[str, None] = {}
    copies: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in result:
            copies[name] = copies.get(name, 1) + 1
            candidate = f"{name}_{copies[name]}"
        result[candidate] = None
    return list(result)
