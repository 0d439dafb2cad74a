"""No output replaces or removes anything that an input is made of."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.io.helpers import write_raster

BAND = np.random.default_rng(0).integers(0, 255, (1, 8, 8), np.uint8)


def source(name, relative=1):
    return f'<SimpleSource><SourceFilename relativeToVRT="{relative}">{name}</SourceFilename></SimpleSource>'


def write_vrt(path, inside, mask=""):
    mask = mask and f'<MaskBand><VRTRasterBand dataType="Byte">{mask}</VRTRasterBand></MaskBand>'
    band = f'<VRTRasterBand dataType="Byte" band="1">{inside}</VRTRasterBand>'
    Path(path).write_text(f'<VRTDataset rasterXSize="8" rasterYSize="8">{band}{mask}</VRTDataset>')


@pytest.fixture(autouse=True)
def band(run):
    write_raster("b1.tif", BAND)
    write_vrt("stack.vrt", source("b1.tif"))


@pytest.mark.parametrize(
    "inside",
    [
        source("b1.tif"),
        source("stack.vrt"),
        source("./stack.vrt", relative=0),
        source("link.tif"),
        source("hard.tif"),
        source("vrt://b1.tif?bands=1", relative=0),
        source("vrt://stack.vrt?bands=1", relative=0),
        source("GTIFF_DIR:1:b1.tif"),
    ],
)
def test_a_source_of_a_vrt(run, inside):
    Path("link.tif").symlink_to("b1.tif")
    Path("hard.tif").hardlink_to("b1.tif")
    write_vrt("outer.vrt", inside)
    assert "b1.tif is a part of the input outer.vrt" in run.refusal("kmeans outer.vrt -o b1.tif")


def test_a_vrt_in_another_folder_and_its_mask(run):
    Path("sub").mkdir()
    write_raster("sub/mask.png", BAND)
    write_vrt("sub/outer.vrt", source("../stack.vrt"), mask=source("mask.png"))
    for output in ("-o b1.tif", "--plot sub/mask.png"):
        assert "is a part of the input" in run(f"kmeans sub/outer.vrt {output}", status=2).err


def test_raw_pixels_and_archives(run):
    np.save("raw.npy", BAND)
    raw = '<SourceFilename relativeToVRT="1">raw.npy</SourceFilename><ImageOffset>128</ImageOffset>'
    write_vrt("raw.vrt", raw)
    Path("raw.vrt").write_text(
        Path("raw.vrt").read_text("utf-8").replace('band="1"', 'subClass="VRTRawRasterBand"')
    )
    assert "is a part of the input" in run.refusal("distances raw.vrt -o raw.npy")
    with zipfile.ZipFile("bands.npz", "w") as archive:
        archive.write("b1.tif")
    write_vrt("zipped.vrt", source("/vsizip/{bands.npz}/b1.tif", relative=0))
    assert "is a part of the input" in run.refusal("kmeans zipped.vrt --save bands.npz")


def test_sidecars_and_headers(run):
    write_raster("scene.dat", BAND, driver="ENVI")
    Path("link.tif").symlink_to("scene.dat")
    assert "is a part of the input scene.hdr" in run.refusal("kmeans scene.hdr -o link.tif")
    assert "is a part of the input scene.dat" in run.refusal("kmeans scene.dat --checkpoint scene.hdr")
    write_raster("b1.tif.ovr", BAND, driver="GTiff")
    assert "would remove b1.tif.ovr, which is an input" in run.refusal("kmeans b1.tif.ovr -o b1.tif")


def test_predict_and_an_earlier_map(run):
    for _ in range(2):
        run("kmeans stack.vrt -k 2 -o map.tif --save model.npz")
    assert "is a part of the input" in run.refusal("predict model.npz stack.vrt -o b1.tif")
