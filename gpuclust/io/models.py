"""Model files: a zip of one JSON description and plain .npy arrays. docs/model-files.md gives the format."""

import inspect
import json
import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.io.outputs import staged

FORMAT, VERSION = "gpuclust model", 1
#: `labels_` is as long as the data, and predicting does not need it.
MOST_LABELS = 1_000_000

#: The only classes that a file can name, and their modules.
_HOMES = {
    **dict.fromkeys([name for name in gpuclust.__all__ if name[0].isupper()], "gpuclust"),
    **dict.fromkeys(["BySignature", "ByNearestRow"], "gpuclust.cluster.labellers"),
    "Scaling": "gpuclust.data.scaling",
    "Pipeline": "sklearn.pipeline",
    **dict.fromkeys(
        ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"], "sklearn.preprocessing"
    ),
    **dict.fromkeys(["Normalizer", "Binarizer"], "sklearn.preprocessing"),
}
#: How a model was run is no part of it.
_NOT_STORED = ("backend", "backend_", "checkpoint", "memory", "verbose")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)


class Saved(NamedTuple):
    model: Any
    #: The names of the columns or bands that it was fitted to, if they are known.
    features: list[str] | None
    #: Whether the data gave those names. If not, they only say where the features were.
    named: bool


def save(model: Any, path: str | os.PathLike[str], *, labels: bool | None = None) -> None:
    """Write a fitted estimator, `Signatures`, or a Pipeline of scikit-learn's scalers and an estimator.

    The file holds no pickle, and has the same bytes from every backend.

    Parameters
    ----------
    labels : bool or None
        Whether to store `labels_`. By default it is stored for up to a million rows.

    Examples
    --------
    >>> import gpuclust, pathlib, tempfile
    >>> model = gpuclust.KMeans(2, init=[[0.0], [9.0]]).fit([[0.0], [1.0], [9.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpuclust.save(model, pathlib.Path(folder, "model.npz"))
    ...     gpuclust.load(pathlib.Path(folder, "model.npz")).predict([[8.0]]).tolist()
    [1]
    """
    first = next(
        (step for _, step in getattr(model, "steps", []) if step not in (None, "passthrough")), model
    )
    names = getattr(first, "feature_names_in_", None)
    saved = Saved(model, None if names is None else list(names), names is not None)
    with staged() as put:
        put(Path(path), lambda draft: write_model(draft, saved, labels))


def load(path: str | os.PathLike[str], *, backend: str | Backend = "auto") -> Any:
    """Read what `save` or `--save` wrote, to run on `backend`. One saved with scaling comes as a Pipeline."""
    return read_model(Path(path), backend).model


def write_model(path: Path, saved: Saved, labels: bool | None = None) -> None:
    if type(saved.model).__name__ not in _HOMES:
        raise ValueError(f"A model file cannot hold a {type(saved.model).__name__}.")
    if isinstance(saved.model, BaseEstimator):
        check_is_fitted(saved.model)
    encoder = _Encoder(labels)
    description = {"format": FORMAT, "version": VERSION, "written_by": f"gpuclust {gpuclust.__version__}"}
    description |= {
        "features": saved.features,
        "named": saved.named,
        "model": encoder.encode(saved.model, "model"),
    }
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(_entry("model.json"), "w", force_zip64=True) as file:
            file.write(json.dumps(description, indent=1, allow_nan=False).encode())
        for name, array in encoder.arrays.items():
            with archive.open(_entry(name), "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # Dated 1980, so that equal models give equal files.
    entry.compress_type, entry.create_system = zipfile.ZIP_DEFLATED, 3
    return entry


def read_model(path: Path, backend: str | Backend = "auto") -> Saved:
    chosen = get_backend(backend)
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            description = json.loads(archive.read("model.json"))
            if description["format"] != FORMAT:
                raise ValueError(f"its format is {description['format']!r}")
            if description["version"] <= VERSION:
                model = _decode(description["model"], archive, backend, chosen.name)
                return Saved(model, description["features"], description["named"])
        except (*_DAMAGE, OSError) as error:
            raise ValueError(f"{path} is damaged, or is not a gpuclust model file: {error}") from error
    raise ValueError(
        f"{path} is a model file of version {description['version']}, and this gpuclust reads up to version "
        f"{VERSION}. Upgrade gpuclust."
    )


class _Encoder:
    """Turns a model into JSON values and named arrays."""

    def __init__(self, labels: bool | None) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._most_labels = MOST_LABELS if labels is None else math.inf if labels else -1

    def encode(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{where}.{index}") for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {
                "dict": [
                    [self.encode(key, where), self.encode(item, f"{where}.{key}")]
                    for key, item in value.items()
                ]
            }
        if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
            return self._array(to_numpy(value), where)
        name = type(value).__name__
        if name not in _HOMES or type(value) is not _class(name):
            raise ValueError(f"A model file cannot hold {where}, which is a {name}.")
        return self._object(value, where)

    def _array(self, array: np.ndarray, where: str) -> Any:
        if array.dtype == object:
            return {"objects": self.encode(array.ravel().tolist(), where), "shape": list(array.shape)}
        name = f"{len(self.arrays)}.npy"
        self.arrays[name] = np.asarray(array, order="C")
        return {"array": name}

    def _object(self, value: Any, where: str) -> Any:
        params = {name: getattr(value, name) for name in _parameters(type(value))}
        fitted = {name: item for name, item in sorted(vars(value).items()) if _is_fitted(name)}
        # A Dask array may not know its length; then the comparison with NaN is false.
        if "labels_" in fitted and not (
            fitted["labels_"].shape[0] <= self._most_labels or self._most_labels == math.inf
        ):
            del fitted["labels_"]
        parts = {"params": params, "fitted": fitted}
        return {"class": type(value).__name__} | {
            part: {
                name: self.encode(item, f"{where}.{name}")
                for name, item in items.items()
                if name not in _NOT_STORED
            }
            for part, items in parts.items()
        }


def _decode(value: Any, archive: zipfile.ZipFile, backend: str | Backend, backend_name: str) -> Any:
    def inner(item: Any) -> Any:
        return _decode(item, archive, backend, backend_name)

    match value:
        case list():
            return [inner(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"array": name}:
            with archive.open(name) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
                file.read()  # The checksum is compared at the end.
            return array
        case {"objects": items, "shape": shape}:
            return np.fromiter(inner(items), object).reshape(shape)
        case {"class": name, "params": params, "fitted": fitted}:
            runs_on = {"backend": backend} if "backend" in _parameters(_class(name)) else {}
            model = _class(name)(**{key: inner(item) for key, item in params.items()} | runs_on)
            vars(model).update({key: inner(item) for key, item in fitted.items() if _is_fitted(key)})
            if runs_on and "n_clusters_" in fitted:
                model.backend_ = backend_name
            return model
        case dict():
            raise ValueError(f"it holds an unknown kind of value, with the keys {', '.join(value)}")
    return value


def _class(name: str) -> Any:
    if name not in _HOMES:
        raise ValueError(f"it names the unknown class {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def _parameters(kind: type) -> Sequence[str]:
    return list(inspect.signature(kind).parameters)


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
