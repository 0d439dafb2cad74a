"""Makes the files of docs/tutorial-scene.md in the current folder.

They are olinda.tif, laid out as a download is: a file for each band, two of them at half the resolution, and
scene classes with a painted cloud. The reference points are labelled by a rule on band ratios, not in the
field.
"""

import json
from pathlib import Path

import numpy as np
import rasterio
from rasterio.warp import transform

SCENE = Path(__file__).with_name("olinda.tif")
CLOUD, CLEAR = 9, 4


def write_band(name: str, values: np.ndarray, scene: rasterio.DatasetReader, step: int = 1) -> None:
    values = values[::step, ::step]
    place = {"crs": scene.crs, "transform": scene.transform @ rasterio.Affine.scale(step)}
    with rasterio.open(name, "w", "GTiff", *values.shape[::-1], 1, dtype=values.dtype, **place) as file:
        file.write(values, 1)


def degrees(scene: rasterio.DatasetReader, columns: np.ndarray, lines: np.ndarray) -> list[list[float]]:
    return np.transpose(transform(scene.crs, "EPSG:4326", *scene.transform @ (columns, lines))).tolist()


def write_features(name: str, features: list[tuple[str, list, dict]]) -> None:
    listed = [
        {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}
        for kind, coordinates, properties in features
    ]
    Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": listed}))


def make() -> None:
    with rasterio.open(SCENE) as scene:
        bands = scene.read()
        lines, columns = np.indices(scene.shape) // 2 * 2
        cloud = np.hypot(lines - 110, (columns - 150) / 1.6) < 30
        for name, band in zip(("B1", "B2", "B3", "B4", "B5", "B7"), bands, strict=True):
            write_band(f"{name}.tif", np.where(cloud, 250, band), scene, 2 if name in ("B5", "B7") else 1)
        write_band("SCL.tif", np.where(cloud, CLOUD, CLEAR).astype(np.uint8), scene, 2)

        outline = degrees(scene, np.array([15, 345, 335, 60, 15]), np.array([10, 25, 345, 335, 10]))
        write_features("town.geojson", [("Polygon", [outline], {})])

        lines, columns = np.random.default_rng(0).integers(30, 330, (2, 400))
        _, green, red, infrared, shortwave, _ = bands[:, lines, columns].astype(float)
        covers = np.select([green > 2 * shortwave, infrared > 1.25 * red], ["water", "vegetation"], "built")
        points = degrees(scene, columns + 0.5, lines + 0.5)
        labelled = zip(points, covers.tolist(), strict=True)
        write_features("points.geojson", [("Point", point, {"class": cover}) for point, cover in labelled])


if __name__ == "__main__":
    make()
