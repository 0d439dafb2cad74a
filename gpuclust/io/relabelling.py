"""Works out the new number, name and colour of each class of a map from the lines of a legend."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gpuclust.io.legend_tables import Entry
from gpuclust.io.legends import Color, Legend
from gpuclust.io.reading import listing, plain

#: As a line's new number, it drops the line's classes.
_DROP = 0
_GREY = (128, 128, 128)


class Relabelling(NamedTuple):
    #: The new number of each class of the map that is not dropped.
    numbers: dict[int, int]
    legend: Legend
    notes: list[str]


def relabelling(entries: list[Entry], classes: np.ndarray, old: Legend, table: str) -> Relabelling:
    """A class that the table does not list stays a class of its own."""
    listed = Counter(number for entry in entries for number in entry.classes)
    for number, count in listed.items():
        if count > 1:
            raise ValueError(f"{table} lists class {number} twice.")
    unlisted = [number for number in classes.tolist() if number not in listed]
    if len(unlisted) == len(classes):
        raise ValueError(f"{table} lists none of the map's classes, {listing(list(map(str, classes)))}.")
    groups = [group for group in _groups(entries, table) if group[0].new != _DROP]
    groups += [[Entry((number,), None, "", None)] for number in unlisted]
    new: dict[int, int] = {}
    colors: dict[int, Color] = {}
    names: dict[int, str] = {}
    for number, group in zip(_numbers(groups, table), groups, strict=True):
        members = [each for entry in group for each in entry.classes]
        new |= dict.fromkeys(members, number)
        given = [entry.color for entry in group if entry.color]
        earlier = [old.colors[each] for each in members if each in old.colors]
        colors[number] = (given or earlier or [_GREY])[0]
        name = next((entry.name for entry in group if entry.name), old.names.get(members[0]))
        if name:
            names[number] = name
    kept = [str(each) if new[each] == each else f"{each} (now {new[each]})" for each in unlisted]
    notes = [f"Not in {table}, and so kept: class {listing(kept)}."] if kept else []
    numbers = {each: new[each] for each in classes.tolist() if each in new}
    return Relabelling(numbers, Legend(colors, names), notes)


def _groups(entries: list[Entry], table: str) -> list[list[Entry]]:
    """The lines that make one class: they have one new number or, lacking that, one name."""
    by_name = {plain(entry.name): entry.new for entry in entries if entry.name and entry.new is not None}
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        new = by_name.get(plain(entry.name)) if entry.new is None else entry.new
        key = new if new is not None else plain(entry.name) or entry.classes
        groups.setdefault(key, []).append(entry._replace(new=new))
    for group in groups.values():
        names = {plain(entry.name): entry.name for entry in group if entry.name}
        if len(names) > 1 and group[0].new:
            raise ValueError(
                f"In {table} the new class {group[0].new} has several names: {listing(list(names.values()))}."
            )
    return list(groups.values())


def _numbers(groups: list[list[Entry]], table: str) -> list[int]:
    """Those given. With none given, classes keep theirs unless some merge; then they count from 1."""
    merges = any(len(group) > 1 or len(group[0].classes) > 1 for group in groups)
    firsts = [group[0] for group in groups]
    if merges and all(first.new is None for first in firsts):
        return list(range(1, len(groups) + 1))
    numbers = [first.classes[0] if first.new is None else first.new for first in firsts]
    counts = Counter(numbers)
    for number, first in zip(numbers, firsts, strict=True):
        if first.new is None and counts[number] > 1:
            raise ValueError(
                f"{table} gives class {number} no new number, and its own is taken. Give it one."
            )
    return numbers
