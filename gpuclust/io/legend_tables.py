"""Reads the table that tells relabel how to merge, name and colour the classes of a map."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuclust.extras import require
from gpuclust.io.imaging import whole_numbers
from gpuclust.io.legends import LAST_CLASS, Color, Legend
from gpuclust.io.reading import Reading, listing, plain
from gpuclust.io.tables import open_table
from gpuclust.io.tables.table import Table

#: Each column, and what it may be called. If two fit, the earlier name wins.
_COLUMNS = {
    "class": ("from", "old", "cluster", "class", "classes", "clusters", "value", "id"),
    "new": ("new", "to", "code", "new class", "new value", "new id"),
    "name": ("name", "label", "new name", "class name", "cover", "class"),
    "color": ("color", "colour", "rgb", "hex"),
}


class Entry(NamedTuple):
    """One line of the table."""

    classes: tuple[int, ...]
    new: int | None
    name: str
    color: Color | None


class Relabelling(NamedTuple):
    #: The new number of each class; 0 drops it.
    numbers: np.ndarray
    legend: Legend
    notes: list[str]


def read_entries(path: Path) -> list[Entry]:
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    table = open_table(path, Reading(cells="categories", header_row=1, skip_rows=(), columns=["1"]))
    places = _places(table)
    cells = table.texts(list(places.values())).set_axis(list(places), axis=1).map(str.strip)
    entries = []
    for row, line in cells.to_dict("index").items():
        if any(line.values()):
            where = f"row {row + 2} of {path.name}"
            classes = whole_numbers(f"The classes in {where}", line["class"], 2**31)
            new = whole_numbers(
                f"The new number in {where}", [line["new"]] if line.get("new") else None, LAST_CLASS, 0
            )
            entries.append(
                Entry(
                    classes,
                    new[0] if new else None,
                    line.get("name", ""),
                    _color(line.get("color", ""), where),
                )
            )
    return entries


def _places(table: Table) -> dict[str, int]:
    titles, places = [plain(title.replace("_", " ")) for title in table.columns], dict[str, int]()
    for column, names in _COLUMNS.items():
        free = [
            titles.index(name)
            for name in names
            if name in titles and titles.index(name) not in places.values()
        ]
        places |= {column: free[0]} if free else {}
    if "class" not in places or len(places) < 2:
        raise ValueError(
            "A legend has the columns class, and any of name, color and new; "
            f"{table.name} has {listing(table.columns)}."
        )
    return places


def _color(text: str, where: str) -> Color | None:
    if not text:
        return None
    if found := re.fullmatch(r"#?([\da-f]{6})(ff)?", text, re.IGNORECASE):
        red, green, blue = bytes.fromhex(found[1])
        return red, green, blue
    if found := re.fullmatch(r"(?:rgb)?\(?(\d{1,3})[ ,;]+(\d{1,3})[ ,;]+(\d{1,3})\)?", text):
        red, green, blue = map(int, found.groups())
        if max(red, green, blue) <= 255:
            return red, green, blue
    named = require("matplotlib.colors", "plot", "A colour's name").CSS4_COLORS.get(
        text.lower().replace(" ", "")
    )
    if named is None:
        raise ValueError(
            f"The colour in {where} is {text!r}. Write it as #1f78b4, as 31 120 180, or as steelblue."
        )
    return _color(named, where)


def relabelling(entries: list[Entry], classes: np.ndarray, old: Legend, table: str) -> Relabelling:
    """A class that the table does not list stays a class of its own."""
    listed = [number for entry in entries for number in entry.classes]
    if len(set(listed)) < len(listed):
        twice = next(number for number in listed if listed.count(number) > 1)
        raise ValueError(f"{table} lists class {twice} twice.")
    unlisted = sorted(set(classes.tolist()) - set(listed))
    if len(unlisted) == len(classes):
        raise ValueError(f"{table} lists none of the map's classes, {listing(list(map(str, classes)))}.")
    groups = _groups(entries, table)
    kept = [[Entry((number,), None, "", None)] for number in unlisted]
    numbers = _numbers(groups, kept, table)
    colors, names, new = dict[int, Color](), dict[int, str](), dict[int, int]()
    for number, group in zip(numbers, groups + kept, strict=True):
        members = [each for entry in group for each in entry.classes]
        new |= dict.fromkeys(members, number)
        earlier = [old.colors[each] for each in members if each in old.colors]
        colors[number] = [*(entry.color for entry in group if entry.color), *earlier, (128, 128, 128)][0]
        if number and (
            name := next((entry.name for entry in group if entry.name), old.names.get(members[0], ""))
        ):
            names[number] = name
    moves = [f"{each}" + f" (now {new[each]})" * (new[each] != each) for each in unlisted]
    notes = [f"Not in {table}, and so kept: class {listing(moves)}."] * bool(moves)
    return Relabelling(np.array([new[each] for each in classes.tolist()]), Legend(colors, names), notes)


def _groups(entries: list[Entry], table: str) -> list[list[Entry]]:
    """The lines that make one class: they have one new number or, lacking that, one name."""
    by_name = {plain(entry.name): entry.new for entry in entries if entry.name and entry.new is not None}
    groups: dict[object, list[Entry]] = {}
    for place, entry in enumerate(entries):
        new = by_name.get(plain(entry.name)) if entry.new is None else entry.new
        key = (plain(entry.name) or (place,)) if new is None else new
        groups.setdefault(key, []).append(entry._replace(new=new))
    for group in groups.values():
        names = {plain(entry.name): entry.name for entry in group if entry.name}
        if len(names) > 1 and group[0].new:
            raise ValueError(
                f"In {table} the new class {group[0].new} has several names: {listing(list(names.values()))}."
            )
    return list(groups.values())


def _numbers(groups: list[list[Entry]], kept: list[list[Entry]], table: str) -> list[int]:
    """Those given.

    With none given, classes keep theirs unless some merge; then they count from 1, in order.
    """
    every = groups + kept
    merges = any(len(group) > 1 or len(group[0].classes) > 1 for group in groups if group[0].new != 0)
    has_zero = any(0 in entry.classes for group in every for entry in group)  # In the result, 0 is nodata.
    if (merges or has_zero) and not any(group[0].new for group in groups):
        counting = iter(range(1, len(every) + 1))
        return [0 if group[0].new == 0 else next(counting) for group in every]
    numbers = [group[0].classes[0] if group[0].new is None else group[0].new for group in every]
    for number, group in zip(numbers, every, strict=True):
        if group[0].new is None and (numbers.count(number) > 1 or not number):
            raise ValueError(
                f"{table} gives class {number} no new number, and its own is taken. Give it one."
            )
    return numbers
