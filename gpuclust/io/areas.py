"""The ground that pixels cover."""

import numpy as np

from gpuclust.io.grids import Grid

#: A projection that is this true, as UTM is, gives every pixel its nominal area. Web Mercator is not.
_TRUE_ENOUGH = 0.01


def line_areas(grid: Grid) -> np.ndarray | None:
    """The km² of a pixel in each line; None if the grid has no CRS."""
    if not (grid.crs and grid.on_map and (grid.crs.is_projected or grid.crs.is_geographic)):
        return None
    true = _true_areas(grid)
    if grid.crs.is_projected:
        nominal = abs(grid.transform.determinant) * grid.crs.linear_units_factor[1] ** 2 / 1e6
        if true is None or np.abs(true / nominal - 1).max() <= _TRUE_ENOUGH:
            return np.full(grid.shape[0], nominal)
    return true


def _true_areas(grid: Grid) -> np.ndarray | None:
    """Of the middle pixel of each line, measured in a projection that keeps areas.

    None if it has no place.
    """
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    height, middle = grid.shape[0], grid.shape[1] // 2
    columns, lines = np.meshgrid([middle, middle + 1], np.arange(height + 1))
    try:
        longitudes, latitudes = transform(
            grid.crs, "EPSG:4326", *grid.transform @ (columns.ravel(), lines.ravel())
        )
        centre = f"+proj=laea +datum=WGS84 +lon_0={longitudes[height]} +lat_0={latitudes[height]}"
        places = transform("EPSG:4326", centre, longitudes, np.clip(latitudes, -90, 90))
    except CPLE_BaseError:
        return None
    corners = np.reshape(places, (2, height + 1, 2))
    one, other = corners[:, 1:, 1] - corners[:, :-1, 0], corners[:, 1:, 0] - corners[:, :-1, 1]
    areas = np.abs(one[0] * other[1] - one[1] * other[0]) / 2e6  # Half the cross product of the diagonals.
    return areas if np.isfinite(areas).all() else None


class AreaCount:
    """The area of each of k classes, from their labels in runs of whole lines."""

    def __init__(self, grid: Grid | None, k: int) -> None:
        self._lines = None if grid is None else line_areas(grid)
        self._width = grid.shape[1] if grid and self._lines is not None and np.ptp(self._lines) else 0
        self._sums = np.zeros(k)

    def add(self, labels: np.ndarray, start: int) -> None:
        """`start` is the number of the first pixel. A negative label is no class."""
        if self._width and self._lines is not None:
            areas = self._lines[start // self._width :][: len(labels) // self._width].repeat(self._width)
            self._sums += np.bincount(np.maximum(labels + 1, 0), areas, len(self._sums) + 1)[1:]

    def total(self, sizes: np.ndarray) -> np.ndarray | None:
        """In km². `sizes` counts each class's pixels, which settles it where all are equal."""
        if self._lines is None:
            return None
        return self._sums if self._width else sizes * self._lines[0]
