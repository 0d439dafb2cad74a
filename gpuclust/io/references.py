"""Counts a class map against what is known of the ground: a raster, points or polygons."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.io import aligning, shapes, stores, tables
from gpuclust.io.dataset import present
from gpuclust.io.imaging import file_and_layer
from gpuclust.io.map_files import ClassMap
from gpuclust.io.reading import Reading, listing, plain, position
from gpuclust.io.tables.numbers import NO_VALUE
from gpuclust.measures.agreement import count_pairs
from gpuclust.progress import task

#: What the field of the classes is often called.
_FIELDS = (
    "class",
    "class_name",
    "classname",
    "label",
    "cover",
    "landcover",
    "land_cover",
    "reference",
    "truth",
)
#: The columns of a table of points. x and y are in the map's CRS.
_COORDINATES = (
    ("lon", "lat", "EPSG:4326"),
    ("longitude", "latitude", "EPSG:4326"),
    ("lng", "lat", "EPSG:4326"),
    ("long", "lat", "EPSG:4326"),
    ("x", "y", None),
    ("easting", "northing", None),
)
_NONE = np.empty(0, int)


class Counted(NamedTuple):
    #: As `count_pairs` gives it, with a line for each class of the reference.
    table: np.ndarray
    #: Their numbers or texts; and their names, where a raster has those too.
    classes: list[Any]
    names: dict[int, str]
    unit: str
    notes: list[str]
    #: The classes that may as well mark what is unknown.
    doubtful: tuple[int, ...] = ()


def count_against(classes: ClassMap, reference: Path, field: str | None) -> Counted:
    path = file_and_layer(reference)[0]
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    is_raster = path == reference and stores.raster_at(path)
    if is_raster and field is None:
        return _against_raster(classes, ClassMap(path, under=classes.grid))
    if is_raster and path.suffix.lower() != ".gpkg":  # That can hold both.
        raise ValueError(f"--field is for points and polygons, and {path.name} is a raster.")
    found = _table_of_points(path) if path.suffix.lower() in tables.ENDINGS else shapes.read_shapes(reference)
    return _against_shapes(classes, found, _field(found, field))


def _against_shapes(classes: ClassMap, found: shapes.Shapes, field: str) -> Counted:
    codes, labels = label_codes(found.fields[field])
    points, of_points = shapes.on_grid(found, shapes.POINTS, classes.grid, classes.name)
    polygons, of_polygons = shapes.on_grid(found, shapes.POLYGONS, classes.grid, classes.name)
    sizes = len(labels), len(classes.classes)
    table = count_pairs(codes[of_points], _codes_at(classes, points), *sizes)
    # Points far beyond the map were cut off before they could be counted.
    of_all_points = shapes.parts_of(found.geometries, shapes.POINTS)[1]
    cut_off = of_all_points[~np.isin(of_all_points, of_points)]
    table[:, 0] += np.bincount(codes[cut_off], minlength=len(table))
    notes = []
    for truth, mapped, contested in _under_polygons(classes, polygons, codes[of_polygons]):
        table += count_pairs(truth, mapped, *sizes)
        if contested:
            notes = ["Pixels in polygons of two classes are left out."]
    if not labels:
        raise ValueError(f"The field {field} of {found.name} is empty.")
    if not table[1:, 1:].any():
        hint = "Check its CRS." if found.crs else "It names no CRS, and so was taken to be in the map's."
        raise ValueError(
            f"{found.name} misses {classes.name}: none of its points or polygons lies on a class. {hint}"
        )
    return Counted(table, labels, {}, "pixel" if len(polygons) else "point", notes)


def _against_raster(classes: ClassMap, reference: ClassMap) -> Counted:
    reference.lay_over(classes.grid, classes.name)
    sizes = len(reference.classes), len(classes.classes)
    table = count_pairs(_NONE, _NONE, *sizes)
    with task("Comparing", classes.grid.shape[0]) as advance:
        for top, bottom in classes.grid.strips(8 * aligning.pixels_under(reference.grid, classes.grid)):
            truth = reference.on(classes.grid.lines(top, bottom))
            table += count_pairs(truth, classes.lines(top, bottom), *sizes)
            advance(bottom - top)
    notes = []
    if not reference.grid.window_of(classes.grid):
        notes.append(f"{reference.name} is resampled to the map's grid, by the nearest pixel.")
    doubtful = {*reference.likely_nodata(), *reference.classes[reference.classes == 0].tolist()}
    names = dict(reference.legend.names)
    return Counted(table, reference.classes.tolist(), names, "pixel", notes, tuple(sorted(doubtful)))


def label_codes(cells: Any) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the labels, from 1, or 0 if it is empty; and those, as numbers if whole."""
    texts = pd.Series(cells, dtype=object).fillna("").astype(str).str.strip()
    texts = texts.mask(texts.isin(NO_VALUE))
    numbers = pd.to_numeric(texts, errors="coerce")
    if numbers.count() == texts.count() and (numbers.dropna() % 1 == 0).all():
        codes, labels = pd.factorize(numbers.astype("Int64"), sort=True)
    else:  # Water and water are one class, under its first spelling.
        spellings = texts.groupby(texts.map(plain, na_action="ignore"))
        codes, labels = pd.factorize(spellings.transform("first"), sort=True)
    return codes + 1, labels.tolist()


def _field(found: shapes.Shapes, asked: str | None) -> str:
    names = list(found.fields)
    if asked is not None:
        likely = [] if (at := position(asked, names)) is None else [names[at]]
    else:
        likely = [name for name in names if plain(name) in _FIELDS] or names
    if len(likely) != 1:
        raise ValueError(
            f"{found.name} has the fields {listing(names, 20) or '(none)'}. "
            "Name that of the classes with --field."
        )
    return likely[0]


def _table_of_points(path: Path) -> shapes.Shapes:
    table = tables.open_table(path, Reading(columns=["1"]))
    for *names, crs in _COORDINATES:
        places = [at for name in names if (at := position(str(name), table.columns)) is not None]
        if len(places) == 2:
            table.use(places)
            blocks = [present(block) for block in table.blocks()]
            rows = np.concatenate([rows for rows, _ in blocks])
            whole = np.concatenate([kept for _, kept in blocks])
            others = [at for at in range(len(table.columns)) if at not in places]
            texts = table.texts(others) if others else {}
            fields = {table.columns[at]: cells.to_numpy()[whole] for at, cells in texts.items()}
            return shapes.Shapes(path.name, shapes.points_at(*rows.T), crs, fields)
    raise ValueError(
        "A table of points has the columns lon and lat, or x and y; "
        f"{path.name} has {listing(table.columns)}."
    )


def _codes_at(classes: ClassMap, points: np.ndarray) -> np.ndarray:
    """0 for a point outside the map."""
    columns, lines = np.floor(~classes.grid.transform @ tuple(shapes.coordinates(points)))
    codes = np.zeros(len(points), classes.code_type)
    for top, bottom in classes.grid.strips():
        here = (top <= lines) & (lines < bottom) & (columns >= 0) & (columns < classes.grid.shape[1])
        if here.any():
            strip = classes.lines(top, bottom)
            codes[here] = strip[lines[here].astype(int) - top, columns[here].astype(int)]
    return codes


def _under_polygons(
    classes: ClassMap, polygons: np.ndarray, codes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """By strip: the reference's and the map's codes under the polygons, and whether any are contested."""
    rising = np.argsort(codes, kind="stable")
    rising = rising[codes[rising] > 0]
    if not len(rising):
        return
    polygons = polygons[rising]
    codes = codes[rising].astype(np.uint16)
    for top, bottom in classes.grid.strips():
        grid = classes.grid.lines(top, bottom)
        highest = shapes.burn(polygons, codes, grid)
        lowest = shapes.burn(polygons[::-1], codes[::-1], grid)
        if highest.any():
            sure = (highest == lowest) & (highest > 0)
            yield highest[sure], classes.lines(top, bottom)[sure], bool((highest != lowest).any())
