"""Takes points from one CRS to another."""

from typing import Any

import numpy as np

#: What can be added to a longitude. Climate models count from 0 to 360, and most else from −180 to 180.
_TURNS = (0, -360, 360)


def on_globe(crs: Any) -> bool:
    """Programs write a local CRS where they know none. Such a one says no more than having none does."""
    return bool(crs) and (crs.is_geographic or crs.is_projected)


def differ(one: Any, other: Any) -> bool:
    return on_globe(one) and on_globe(other) and one != other


def turns(crs: Any) -> tuple[int, ...]:
    """The shifts along x that leave a point where it is."""
    return _TURNS if crs and crs.is_geographic else (0,)


def reproject_points(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """(n, 2) points in another CRS. One that has no place there is infinite."""
    from rasterio._err import CPLE_BaseError, CPLE_NotSupportedError
    from rasterio.warp import transform

    try:
        return np.column_stack(transform(source, target, *points.T))
    except CPLE_NotSupportedError as error:
        raise ValueError(f"No transformation leads from the CRS {source} to {target}.") from error
    except CPLE_BaseError:  # One such point fails them all, so it is found by halving.
        if len(points) < 2:
            return np.full(points.shape, np.inf)
        halves = np.array_split(points, 2)
        return np.vstack([reproject_points(half, source, target) for half in halves])
