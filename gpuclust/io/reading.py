"""What a user can say about how to read an input."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpuclust.io.imaging import Framing, Imaging

_NUMERALS = re.compile(r"[-+.,]*\d[-+.,e\d]*")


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
    #: The rows that are not data, from 1. None leaves it to the reader to find totals and footnotes.
    skip_rows: Collection[int] | None = None
    #: Whether to go on even if most rows lack a value.
    complete_rows: bool = False
    sheet: str | None = None
    imaging: Imaging = field(default_factory=Imaging)
    framing: Framing = field(default_factory=Framing)
    #: What a table's features are. With "either" they are categories if they are not numbers. In a "matrix"
    #: no column of numbers is left out. "series" are numbers, in rows that may be padded with missing values.
    #: "mixed" features are each of their own kind, and may have gaps.
    cells: Literal["numbers", "categories", "either", "matrix", "series", "mixed"] = "numbers"

    @property
    def by_category(self) -> bool:
        """Whether the features may be categories."""
        return self.cells in ("categories", "either")

    @property
    def nodata_marks(self) -> list[str]:
        return [mark.strip() for entry in self.nodata for mark in entry.split(",")]

    @property
    def nodata_words(self) -> set[str]:
        """The marks that are text, to be matched as they are typed."""
        return {mark for mark in [*self.nodata, *self.nodata_marks] if not _NUMERALS.fullmatch(mark)}

    def nodata_numbers(self, file: str) -> list[float]:
        """`nodata` for a file that holds numbers alone, in which text can mark nothing."""
        try:
            return [float(mark) for mark in self.nodata_marks]
        except ValueError as error:
            raise ValueError(f"{file} holds only numbers, and --nodata is {listing(self.nodata)}.") from error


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


def ranges(positions: Sequence[int]) -> str:
    """Positions as `select` takes them, such as "1,3-5"."""
    starts = [at + 1 for at in positions if at - 1 not in positions]
    ends = [at + 1 for at in positions if at + 1 not in positions]
    return ",".join(
        f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)
    )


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
