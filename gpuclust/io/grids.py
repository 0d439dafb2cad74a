"""Where a raster's pixels lie on the ground."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.io import dataset

#: Band files may be this many pixels out of line, which allows for coordinates that were rounded.
_MOST_SHIFT = 0.01
#: The tags of a swath that name its rasters of longitudes and latitudes.
COORDINATE_FILES = ("X_DATASET", "Y_DATASET")

#: The first and last line of a window, and its first and last column; the last are not part of it.
Window = tuple[tuple[int, int], tuple[int, int]]


class Grid(NamedTuple):
    """A raster's size, and all that ties it to the ground, as rasterio gives them."""

    shape: tuple[int, int]
    crs: Any
    transform: Any
    #: Ground control points, and their own CRS.
    points: list[Any]
    points_crs: Any
    rpcs: Any
    #: GDAL's pointers to the arrays of longitudes and latitudes that come with a swath.
    geolocation: dict[str, str]

    @classmethod
    def of(cls, file: Any) -> "Grid":
        points, points_crs = file.gcps
        return cls(file.shape, file.crs, file.transform, points, points_crs, file.rpcs, geolocation_of(file))

    @property
    def georeferenced(self) -> bool:
        return (
            bool(self.crs or self.points or self.rpcs or self.geolocation) or not self.transform.is_identity
        )

    @classmethod
    def plain(cls, shape: tuple[int, int], crs: Any, transform: Any) -> "Grid":
        return cls(shape, crs, transform, [], None, None, {})

    @property
    def on_map(self) -> bool:
        """Whether a transform places it, and not just control points or nothing."""
        return not self.transform.is_identity

    @property
    def pixel_size(self) -> tuple[float, float]:
        """Across and down, in the units of the CRS."""
        across, down, _ = self.transform.column_vectors
        return math.hypot(*across), math.hypot(*down)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The least x and y, and the greatest."""
        height, width = self.shape
        xs, ys = self.transform @ (np.array([0, width, 0, width]), np.array([0, 0, height, height]))
        return xs.min(), ys.min(), xs.max(), ys.max()

    def cut(self, window: Window) -> "Grid":
        (top, bottom), (left, right) = window
        if (bottom - top, right - left) == self.shape:
            return self
        return Grid.plain(
            (bottom - top, right - left), self.crs, self.transform @ self.transform.translation(left, top)
        )

    def lines(self, top: int, bottom: int) -> "Grid":
        return self.cut(((top, bottom), (0, self.shape[1])))

    def strips(self, pixel_bytes: float = 8) -> Iterator[tuple[int, int]]:
        """The first and last lines of strips that each make a block."""
        height, width = self.shape
        step = max(1, int(dataset.BLOCK_BYTES / (pixel_bytes * width)))
        return ((top, min(top + step, height)) for top in range(0, height, step))

    def window_of(self, part: "Grid") -> Window | None:
        """Which of its own pixels make up `part`; None if that is no window of them."""
        if part.transform == self.transform:
            left = top = 0
        else:
            left, top = map(round, ~self.transform @ (part.transform.c, part.transform.f))
        window = (top, top + part.shape[0]), (left, left + part.shape[1])
        inside = all(
            first >= 0 and last <= length for (first, last), length in zip(window, self.shape, strict=True)
        )
        bare = (Grid.plain(grid.shape, grid.crs, grid.transform) for grid in (self.cut(window), part))
        return window if inside and not Grid.difference(*bare) else None

    def difference(self, other: "Grid") -> str | None:
        """How `other` differs from this grid, in words; None if it does not."""
        height, width = self.shape
        if other.shape != self.shape:
            return f"it has {other.shape[1]} × {other.shape[0]} pixels, not {width} × {height}"
        if other.crs != self.crs:
            return f"its CRS is {other.crs}, not {self.crs}"
        if self.transform.is_identity and _places(other.points) != _places(self.points):
            return "it has other control points"
        corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
        ours, theirs = (np.reshape(grid.transform, (3, 3)) for grid in (self, other))
        if np.array_equal(ours, theirs):
            return None
        shift = np.abs(np.linalg.solve(ours, theirs @ corners) - corners).max()
        return f"its corners lie up to {shift:.3g} pixels away" if shift > _MOST_SHIFT else None


def geolocation_of(file: Any) -> dict[str, str]:
    """A swath's tags, with the files of its coordinates named so that they are found from any folder."""
    tags = file.tags(ns="GEOLOCATION")
    for key in tags.keys() & set(COORDINATE_FILES):
        beside = tags.pop(f"{key}_RELATIVE_TO_SOURCE", "NO").upper() not in ("NO", "FALSE", "OFF", "0")
        path = Path(file.name).parent / tags[key] if beside else Path(tags[key])
        if path.exists():  # If not, it is one of GDAL's names for a variable in a file.
            tags[key] = str(path.absolute())
    return tags


def _places(points: list[Any]) -> list[tuple[float, ...]]:
    return [(point.row, point.col, point.x, point.y) for point in points]
