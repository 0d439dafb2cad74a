"""A model as JSON values and named arrays, and back."""

import inspect
import math
from collections.abc import Mapping, Sequence
from copy import copy
from importlib import import_module
from typing import Any

import numpy as np

import gpuclust.public
from gpuclust.backend.arrays import is_bfloat16, to_numpy
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import is_sparse
from gpuclust.io import model_version_1

#: `labels_` is as long as the data, and predicting does not need it.
MOST_LABELS = 1_000_000

#: The only classes that a file can name, and their modules.
HOMES = {
    **{name: f"gpuclust.{home}" for name, home in gpuclust.public.HOMES.items() if name[0].isupper()},
    **dict.fromkeys(["BySignature", "ByNearestRow"], "gpuclust.cluster.labellers"),
    "Scaling": "gpuclust.stats.scaling",
    "PrincipalComponents": "gpuclust.stats.components",
    "Pipeline": "sklearn.pipeline",
    **dict.fromkeys(
        ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"], "sklearn.preprocessing"
    ),
    **dict.fromkeys(["Normalizer", "Binarizer"], "sklearn.preprocessing"),
}
#: How a model was run is no part of it.
_NOT_STORED = ("backend", "backend_", "checkpoint", "memory", "verbose")


class Encoder:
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
        if isinstance(value, np.random.Generator | np.random.RandomState) or _only_steered_the_fit(
            value, where
        ):
            return None
        if isinstance(value, list | tuple | range):
            items = [self.encode(item, f"{where}.{index}") for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {
                "dict": [
                    [self.encode(key, where), self.encode(item, f"{where}.{key}")]
                    for key, item in value.items()
                ]
            }
        if is_sparse(value):  # Given centres, which are no larger than the fitted ones.
            value = value.toarray()
        if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
            return self._array(to_numpy(value), where)
        name = type(value).__name__
        if name not in HOMES or type(value) is not _class(name):
            raise ValueError(f"A model file cannot hold {where}, which is a {name}.")
        return self._object(value, where)

    def _array(self, array: np.ndarray, where: str) -> Any:
        if array.dtype == object:
            return {"objects": self.encode(array.ravel().tolist(), where), "shape": list(array.shape)}
        if is_bfloat16(array):  # The .npy format has no name for it.
            array = array.astype(np.float32)
        name = f"{len(self.arrays)}.npy"
        self.arrays[name] = np.asarray(array, order="C")
        return {"array": name}

    def _object(self, value: Any, where: str) -> Any:
        params = {name: getattr(value, name) for name in _parameters(type(value))}
        fitted = {name: item for name, item in sorted(vars(copy(value)).items()) if _is_fitted(name)}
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


class Decoder:
    """Turns JSON values and named arrays into a model that runs on `backend`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], version: int, backend: str | Backend) -> None:
        self._arrays = arrays
        self._version = version
        self._backend = backend
        #: The arrays that no value has named so far.
        self.unused = set(arrays)

    def decode(self, value: Any, key: str = "") -> Any:
        """`key` is the name of the parameter or attribute that has this value."""
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": name}:
                self.unused.discard(name)
                return self._arrays[name]
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.decode(items), object).reshape(shape)
            case {"class": name, "params": params, "fitted": fitted}:
                # A labeller's `clusterer` only says what to fit; the fitted one is `clusterer_`.
                return self._object(name, params, fitted, template=key == "clusterer")
            case dict():
                raise ValueError(f"it holds an unknown kind of value, with the keys {', '.join(value)}")
        return value

    def _object(self, name: str, params: dict[str, Any], fitted: dict[str, Any], template: bool) -> Any:
        """A parameter that the class has gained since the file was written takes its default."""
        kind = _class(name)
        params = {key: self.decode(item, key) for key, item in params.items()}
        fitted = {key: self.decode(item, key) for key, item in fitted.items() if _is_fitted(key)}
        if self._version == 1:
            model_version_1.check(name, params, None if template else fitted)
            fitted |= {} if template else model_version_1.added(name, params, fitted)
        runs_on = {"backend": self._backend} if "backend" in _parameters(kind) else {}
        model = kind(**params | runs_on)
        vars(model).update(fitted)
        if runs_on and fitted.keys() & {"n_clusters_", "threshold_"}:
            model.backend_ = get_backend(for_job(self._backend)).name
        return model


def _only_steered_the_fit(value: Any, where: str) -> bool:
    return where.endswith(".connectivity") or (where.endswith(".init") and callable(value))


def _class(name: str) -> Any:
    if name not in HOMES:
        raise ValueError(f"it names the unknown class {name!r}")
    return getattr(import_module(HOMES[name]), name)


def _parameters(kind: type) -> Sequence[str]:
    return list(inspect.signature(kind).parameters)


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
