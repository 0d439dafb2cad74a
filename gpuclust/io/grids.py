"""Where a raster's pixels lie on the ground."""

from typing import Any, NamedTuple

import numpy as np

#: Band files may be this many pixels out of line, which allows for coordinates that were rounded.
_MOST_SHIFT = 0.01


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
        geolocation = file.tags(ns="GEOLOCATION")
        return cls(file.shape, file.crs, file.transform, points, points_crs, file.rpcs, geolocation)

    @property
    def georeferenced(self) -> bool:
        return (
            bool(self.crs or self.points or self.rpcs or self.geolocation) or not self.transform.is_identity
        )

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


def _places(points: list[Any]) -> list[tuple[float, ...]]:
    return [(point.row, point.col, point.x, point.y) for point in points]
