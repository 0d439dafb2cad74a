"""Reads the table that tells relabel how to merge, name and colour the classes of a map."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gpuclust.extras import require
from gpuclust.io.imaging import whole_numbers
from gpuclust.io.legends import LAST_CLASS, Color
from gpuclust.io.reading import Reading, listing, plain
from gpuclust.io.tables import open_table

#: Each column, and what it may be called. If two fit, the earlier name wins. A column of words is none of
#: `_OF_NUMBERS`, so "class" is the name in "id,class".
_COLUMNS = {
    "class": ("from", "old", "cluster", "class", "classes", "clusters", "value", "id", "class id", "code"),
    "new": ("new", "to", "code", "new class", "new value", "new id", "class"),
    "name": (
        "name",
        "label",
        "new name",
        "class name",
        "classname",
        "cover",
        "class",
        "new",
        "to",
        "description",
    ),
    "color": ("color", "colour", "rgb", "hex"),
    "red": ("red", "r"),
    "green": ("green", "g"),
    "blue": ("blue", "b"),
}
_OF_NUMBERS = ("class", "new")
#: A title, or Excel's "sep=;", may come before the header.
_LAST_HEADER_ROW = 4
#: What a spreadsheet makes of 3-5.
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d+[-. ]+[^\W\d]{3}.*|[^\W\d]{3}-\d+|\d+[/.]\d+[/.]\d+")


class Entry(NamedTuple):
    """One line of the table."""

    classes: tuple[int, ...]
    new: int | None
    name: str
    color: Color | None


def read_entries(path: Path) -> tuple[list[Entry], list[str]]:
    """And the titles of the columns that mean nothing to it."""
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    try:
        return _below(path, header_row=1)
    except _NoHeaderError:
        for header_row in range(2, _LAST_HEADER_ROW + 1):
            with suppress(_NoHeaderError):
                return _below(path, header_row)
        raise


class _NoHeaderError(ValueError):
    """The table is no legend with this row for its header."""


def _below(path: Path, header_row: int) -> tuple[list[Entry], list[str]]:
    try:
        reading = Reading(cells="categories", header_row=header_row, skip_rows=(), columns=["1"])
        table = open_table(path, reading)
        cells = table.texts(list(range(len(table.columns)))).map(str.strip)
    except ValueError as error:
        raise _NoHeaderError(str(error)) from error
    places = _places(table.columns, cells)
    if "class" not in places or len(places) < 2:
        raise _NoHeaderError(
            "A legend has the columns class, and any of name, color and new; "
            f"{table.name} has {listing(table.columns)}."
        )
    entries = []
    for row, texts in enumerate(cells.to_numpy().tolist(), header_row + 1):
        line = {column: texts[at] for column, at in places.items()}
        if any(line.values()):
            entries.append(_entry(line, f"row {row} of {path.name}"))
    unused = [title for at, title in enumerate(table.columns) if at not in places.values() and any(cells[at])]
    return entries, unused


def _places(titles: list[str], cells: pd.DataFrame) -> dict[str, int]:
    """Where each of `_COLUMNS` is, if it is there."""
    free = {plain(title.replace("_", " ")): at for at, title in enumerate(titles)}
    places = {}
    for column, names in _COLUMNS.items():
        for name in names:
            if name in free and not (column in _OF_NUMBERS and _holds_words(cells[free[name]])):
                places[column] = free.pop(name)
                break
    return places


def _holds_words(cells: pd.Series) -> bool:
    return any(cells) and not any(re.match(r"-?\d", cell) or _DATE.fullmatch(cell) for cell in cells)


def _entry(line: dict[str, str], where: str) -> Entry:
    if _DATE.fullmatch(line["class"]):
        raise ValueError(
            f"The classes in {where} are a date, {line['class']}, as a spreadsheet makes of 3-5. Format the "
            "column as text and type them again, or write 3 4 5."
        )
    classes = whole_numbers(f"The classes in {where}", line["class"], 2**31)
    new = None
    if line.get("new"):
        new, *others = whole_numbers(f"The new number in {where}", [line["new"]], LAST_CLASS, 0)
        if others:
            raise ValueError(f"The new number in {where} must be one number, not {line['new']!r}.")
    channels = " ".join(line.get(channel, "") for channel in ("red", "green", "blue"))
    color = _color(line.get("color") or channels.strip(), where)
    return Entry(classes, new, line.get("name", ""), color)


def _color(text: str, where: str) -> Color | None:
    if not text:
        return None
    if re.fullmatch(r"#[\da-f]{3}", text, re.IGNORECASE):
        text = "".join(2 * digit for digit in text[1:])
    if found := re.fullmatch(r"#?([\da-f]{6})(ff)?", text, re.IGNORECASE):
        red, green, blue = bytes.fromhex(found[1])
        return red, green, blue
    if found := re.fullmatch(r"(?:rgb)?\(?(\d{1,3})[ ,;]+(\d{1,3})[ ,;]+(\d{1,3})(?:[ ,;]+255)?\)?", text):
        red, green, blue = map(int, found.groups())
        if max(red, green, blue) <= 255:
            return red, green, blue
    by_name = require("matplotlib.colors", "plot", "A colour's name").CSS4_COLORS
    named = by_name.get(text.lower().replace(" ", ""))
    if named is None:
        raise ValueError(
            f"The colour in {where} is {text!r}. Write it as #1f78b4, as 31 120 180, or as steelblue."
        )
    return _color(named, where)
