"""Model files that released versions wrote open whole, and give the predictions that they gave then."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import gpuclust
from tests.io.released.store import answer, command_answer

CASES = [
    pytest.param(listing.with_name(f"{name}.npz"), case, id=f"{listing.parent.name}-{name}")
    for listing in sorted(Path(__file__).with_name("released").glob("version_*/predictions.json"))
    for name, case in json.loads(listing.read_text("utf-8")).items()
]
#: A file of each estimator, as Python saved it.
OWN_FILES = {
    name: path
    for name in gpuclust.__all__
    for path in sorted(Path(__file__).with_name("released").glob(f"version_1/python_{name.lower()}*.npz"))[:1]
    if name[0].isupper() and name != "Signatures"
}


@pytest.mark.parametrize(("path", "case"), CASES)
def test_a_released_model_gives_its_predictions(path, case, tmp_path):
    data = path.with_name(case["data"])
    if "python" in case:
        assert answer(gpuclust.load(path), pd.read_csv(data)) == case["python"]
    else:
        assert command_answer(path, data, tmp_path) == case["command"]


@pytest.mark.parametrize("path", [pytest.param(case.values[0], id=case.id) for case in CASES])
def test_a_released_model_keeps_all_that_it_stored(path):
    with zipfile.ZipFile(path) as archive:
        stored = json.loads(archive.read("model.json"))["model"]
    model = gpuclust.load(path)
    assert type(model).__name__ == stored["class"]
    assert {*stored["params"], *stored["fitted"]} <= set(vars(model))


@pytest.mark.parametrize("name", OWN_FILES)
def test_a_released_model_has_every_attribute_of_a_new_one(name):
    old = gpuclust.load(OWN_FILES[name], backend="portable")
    new = clone(old).fit(
        pd.read_csv(OWN_FILES[name].with_name("words.csv" if name == "ROCK" else "table.csv"))
    )
    assert [key for key in vars(new) if not key.startswith("_") and not hasattr(old, key)] == []
