"""The ground that pixels cover."""

import numpy as np

from gpuclust.io import projections
from gpuclust.io.grids import Grid

#: A projection that is this true, as UTM is, gives every pixel its nominal area. Web Mercator is not.
_TRUE_ENOUGH = 0.01
#: The lines and columns of the net at which areas are measured. Between those they are interpolated, which
#: over a whole globe in degrees errs by (π / 256)² / 8 = 2e-5.
_NET_IN_DEGREES, _NET_PROJECTED = (257, 2), (65, 17)
#: A projected pixel is measured on a part of at most so many metres a side, whose edges do not bend.
_MEASURED_SIDE = 1000
#: Of WGS 84: the equator's radius in km, and the square of the eccentricity.
_RADIUS, _ECCENTRICITY = 6378.137, 0.00669437999014


def pixel_areas(grid: Grid) -> np.ndarray | None:
    """The km² of the pixels at an even net from corner to corner, or one for all; None without a CRS."""
    if not (grid.on_map and projections.on_globe(grid.crs)):
        return None
    if grid.crs.is_geographic:
        return _true_areas(grid, _NET_IN_DEGREES, 1)
    metres = grid.crs.linear_units_factor[1]
    nominal = abs(grid.transform.determinant) * metres**2 / 1e6
    part = min(_MEASURED_SIDE / (metres * max(grid.pixel_size)), 1)
    true = _true_areas(grid, _NET_PROJECTED, part)
    if true is None or np.abs(true / nominal - 1).max() <= _TRUE_ENOUGH:
        return np.full((1, 1), nominal)
    return true


def _true_areas(grid: Grid, net: tuple[int, int], part: float) -> np.ndarray | None:
    """On the ellipsoid, from the middle `part` of each pixel's sides. None if the grid is not on it."""
    height, width = grid.shape
    lines = np.linspace(0.5, height - 0.5, min(net[0], height))
    columns = np.linspace(0.5, width - 0.5, min(net[1], width))
    centres = np.stack(np.meshgrid(columns, lines), axis=-1)
    corners = centres[:, :, None] + part / 2 * np.array([[-1, -1], [1, 1], [1, -1], [-1, 1]])
    points = np.column_stack(grid.transform @ tuple(corners.reshape(-1, 2).T))
    if grid.crs.is_geographic:
        points[:, 1] = np.clip(points[:, 1], -90, 90)
    try:
        degrees = projections.reproject_points(points, grid.crs, "EPSG:4326")
    except ValueError:  # As on another planet.
        return None
    places = _in_space(degrees).reshape(len(lines), len(columns), 4, 3)
    diagonals = places[:, :, 1::2] - places[:, :, ::2]
    areas = np.linalg.norm(np.cross(diagonals[:, :, 0], diagonals[:, :, 1]), axis=-1) / (2 * part**2)
    return _filled(areas)


def _in_space(degrees: np.ndarray) -> np.ndarray:
    """Longitudes and latitudes as km along three axes from the Earth's centre; NaN for the infinite."""
    longitudes, latitudes = np.radians(np.where(np.isfinite(degrees), degrees, np.nan)).T
    radii = _RADIUS / np.sqrt(1 - _ECCENTRICITY * np.sin(latitudes) ** 2)
    from_axis = radii * np.cos(latitudes)
    from_equator = radii * (1 - _ECCENTRICITY) * np.sin(latitudes)
    return np.column_stack([from_axis * np.cos(longitudes), from_axis * np.sin(longitudes), from_equator])


def _filled(areas: np.ndarray) -> np.ndarray | None:
    """The corners of a world map lie off the globe. They take the areas nearest to them."""
    from scipy.ndimage import distance_transform_edt

    gaps = np.isnan(areas)
    if gaps.all():
        return None
    nearest = distance_transform_edt(gaps, return_distances=False, return_indices=True)
    return areas[tuple(nearest)]


def _stretched(net: np.ndarray, places: np.ndarray, length: int) -> np.ndarray:
    """The lines at `places`, of `length` lines over which those of `net` are evenly spread."""
    at = places * (len(net) - 1) / max(length - 1, 1)
    before = at.astype(np.intp)
    steps = np.diff(net, axis=0, append=net[-1:])
    return net[before] + (at - before)[:, None] * steps[before]


class AreaCount:
    """The area of each of k classes, from their labels in runs of whole lines."""

    def __init__(self, grid: Grid | None, k: int) -> None:
        self._net = None if grid is None else pixel_areas(grid)
        self._shape = (0, 0) if grid is None else grid.shape
        self._sums = np.zeros(k)

    def add(self, labels: np.ndarray, start: int) -> None:
        """`start` is the number of the first pixel. A negative label is no class."""
        if self._net is None or self._net.size == 1:
            return
        height, width = self._shape
        lines = start // width + np.arange(len(labels) // width)
        by_line = _stretched(self._net, lines, height)
        knots = np.linspace(0, width - 1, by_line.shape[1])
        columns = np.arange(width)
        for own, at_knots in zip(labels.reshape(-1, width), by_line, strict=True):
            areas = np.interp(columns, knots, at_knots)
            self._sums += np.bincount(np.maximum(own + 1, 0), areas, len(self._sums) + 1)[1:]

    def total(self, sizes: np.ndarray) -> np.ndarray | None:
        """In km². `sizes` counts each class's pixels, which settles it where all are equal."""
        if self._net is None:
            return None
        return sizes * self._net.item() if self._net.size == 1 else self._sums
