"""A model file that has lost anything is called damaged, whatever its version."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpuclust
from gpuclust.io.models import read_model, write_model

FILES = sorted(Path(__file__).with_name("released").glob("version_1/*.npz"))
#: A model is whole without these. Version 1 had no checksum to show that they were there.
OPTIONAL = ("feature_names_in_", "transform_input", "MaxAbsScaler.clip", "Normalizer.n_", "Binarizer.n_")


def without_each_key(value, owner=""):
    """Takes one key, or one pair of a dictionary, from `value` at a time; yields its name; puts it back."""
    if isinstance(value, list):
        for item in value:
            yield from without_each_key(item, owner)
    elif isinstance(value, dict):
        owner = value.get("class", owner)
        for key in list(value):
            item = value.pop(key)
            yield f"{owner}.{key}"
            value[key] = item
            if key == "dict" and item and item[0][0] in ("name", "means"):  # A metric, or Birch's tree.
                for place in range(len(item)):
                    pair = item.pop(place)
                    yield f"{owner}.{pair[0]}"
                    item.insert(place, pair)
            yield from without_each_key(item, owner)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def damaged_copies(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    for key in without_each_key(description):
        yield key, members | {"model.json": json.dumps(description)}
    for name in members:
        yield name, {other: members[other] for other in members if other != name}
        if name.endswith(".npy"):
            array = np.load(io.BytesIO(members[name]))
            if f'"{name}"' in shaped_part(description):
                yield f"{name} with another axis", members | {name: npy(array[None])}
                yield f"{name} cut", members | {name: npy(array[..., :-1])}


def shaped_part(description):
    """Without the arrays whose length nothing else in the file states."""
    free = ("labels_", "sample_indices_", "metric_params", "words")

    def pruned(value):
        if isinstance(value, dict):
            return {key: pruned(item) for key, item in value.items() if key not in free}
        return [pruned(item) for item in value if value[0] != "words"] if isinstance(value, list) else value

    return json.dumps(pruned(description))


def unnoticed(path, copy):
    for what, members in damaged_copies(path):
        with zipfile.ZipFile(copy, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        try:
            gpuclust.load(copy, backend="portable")
        except ValueError as error:
            if "is damaged" in str(error):
                continue
        yield what


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_version_1(path, tmp_path):
    missed = unnoticed(path, tmp_path / "copy.npz")
    assert [what for what in missed if not any(name in what for name in OPTIONAL)] == []


@pytest.mark.parametrize("name", ["command_scene_zscore", "python_birch", "python_pam_words"])
def test_the_present_version(name, tmp_path):
    write_model(tmp_path / "new.npz", read_model(FILES[0].with_name(f"{name}.npz"), "portable"))
    gpuclust.load(tmp_path / "new.npz")
    assert list(unnoticed(tmp_path / "new.npz", tmp_path / "copy.npz")) == []
