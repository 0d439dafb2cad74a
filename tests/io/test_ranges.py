"""Which data is plainly of another kind than a model's."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

from gpuclust.io.ranges import EvenSample, Ranges, strangers

with rasterio.open(Path(__file__).parents[2] / "examples" / "olinda.tif") as file:
    SCENE = file.read().transpose(1, 2, 0).astype(float)
#: The darkest values near 0, as in surface reflectance, where the sea is nearly black in the infrared.
REFLECTANCE = (SCENE - np.percentile(SCENE, 1, axis=(0, 1)) + 0.5) / 400
RNG = np.random.default_rng(0)
TABLES = {
    "measures": RNG.normal([170, 70, 20], [9, 12, 6], (24, 3)),
    "centred": RNG.normal(size=(300, 3)),
    "skewed": RNG.lognormal(3, 1.3, (300, 3)),
    "groups": RNG.normal(np.repeat([[0, 0, 0], [200, 200, 0], [900, 0, 900]], 100, axis=0)),
}


def found(fitted, new, bands=False):
    fitted, new = (Ranges.of(rows.reshape(-1, rows.shape[-1])) for rows in (fitted, new))
    return strangers(fitted, new, bands).tolist()


def spoiled(rows, value):
    rows = rows.reshape(-1, rows.shape[-1]).copy()
    rows[:: len(rows) // max(3, len(rows) // 40) + 1] = value
    return rows


@pytest.mark.parametrize("change", [(1 / 255, 0), (40, 0), (1 / 40, 0), (16, 0), (257, 0), (1, 2000)])
@pytest.mark.parametrize("wild", [None, 65535, -9999, 1e-6])
def test_a_scene_in_other_units(change, wild):
    fitted, new = SCENE[::4, ::4], SCENE[1::4, 1::4] * change[0] + change[1]
    if wild is None:
        assert found(fitted, new, bands=True) == list(range(6))
    else:
        assert found(spoiled(fitted, wild), new, bands=True)
        assert found(fitted, spoiled(new, wild), bands=True)
        assert not found(spoiled(fitted, wild), fitted, bands=True)
        assert not found(fitted, spoiled(fitted, wild), bands=True)


@pytest.mark.parametrize("factor", [40, 1 / 255])
def test_one_band_in_other_units(factor):
    assert found(SCENE[::4], SCENE[::4] * [1, 1, 1, factor, 1, 1], bands=True) == [3]
    assert found(SCENE[::4, :, :1], SCENE[::4, :, :1] * factor, bands=True) == [0]


def test_a_photo_that_is_mostly_black():
    photo = SCENE[::4] * (SCENE[::4, :, 3:4] > 70)
    assert found(photo, photo / 255, bands=True)
    assert not found(photo, SCENE[::4], bands=True)


@pytest.mark.parametrize("scene", [SCENE, REFLECTANCE], ids=["counts", "reflectance"])
@pytest.mark.parametrize("bands", [np.s_[:], np.s_[:3], np.s_[1:4]])
def test_any_part_of_a_scene_is_like_any_other(scene, bands):
    scene = scene[..., bands]
    corners = [(top, left) for top in range(0, 352, 80) for left in range(0, 349, 80)]
    parts = [
        scene[::3, ::3],
        scene[::3, ::3] * 2.5,
        *(scene[top : top + 30, left : left + 30] for top, left in corners),
    ]
    ranges = [Ranges.of(part.reshape(-1, part.shape[-1])) for part in parts]
    assert not any(len(strangers(fitted, new, bands=True)) for fitted in ranges for new in ranges)


@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_tables(rows):
    for factors in ([10, 10, 10], [1e-3] * 3, [1, 40, 1]):
        assert found(rows, rows * factors)
        assert found(spoiled(rows, 1e6), spoiled(rows * factors, -9999))
    assert found(rows, rows[-1:] * 1e5)
    by_size = rows[np.abs(rows).sum(axis=1).argsort()]
    honest = [
        *np.array_split(by_size, 3),
        *rows[:, None],
        rows * 3,
        spoiled(rows, 1e6),
        rows[:1] * [1, 1e4, 1],
    ]
    assert not any(found(rows, part) for part in honest)
    assert not found(spoiled(rows, -9999), rows)


def test_a_shift_counts_unless_it_is_a_drift():
    rows = np.column_stack([TABLES["measures"], np.tile([2019, 2020], 12)])
    assert found(rows, rows + np.array([0, 0, 273.15, 0])) == [2]
    assert not found(rows, rows + np.array([0, 0, 0, 15]))


def test_the_sample_does_not_depend_on_the_blocks():
    rows, samples = np.arange(700_000)[:, None], [EvenSample(), EvenSample()]
    for sample, count in zip(samples, (1, 37), strict=True):
        for block in np.array_split(rows, count):
            sample.add(block)
        assert_array_equal(sample.rows, rows[::121])
