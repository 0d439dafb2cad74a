"""Model files: a zip of one JSON description and plain .npy arrays. docs/model-files.md gives the format."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.portable import Backend
from gpuclust.io import model_version_1
from gpuclust.io.model_values import HOMES, Decoder, Encoder
from gpuclust.io.origins import Origin, RowCheck
from gpuclust.io.outputs import staged
from gpuclust.io.ranges import Ranges
from gpuclust.measures.signatures import Signatures
from gpuclust.public import RELEASE

FORMAT, VERSION = "gpuclust model", 2

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    OverflowError,
    OSError,
)


class Saved(NamedTuple):
    model: Any
    #: The names of the columns or bands that it was fitted to, if they are known.
    features: list[str] | None
    #: Whether the data gave those names. If not, they only say where the features were.
    named: bool
    #: A model that Python saved, or of version 1, has neither of these. Categories have no ranges.
    origin: Origin | None = None
    ranges: Ranges | None = None
    #: The version of the file that it was read from.
    version: int = VERSION


def save(model: Any, path: str | os.PathLike[str], *, labels: bool | None = None) -> None:
    """Write a fitted estimator, `Signatures`, or a Pipeline of scikit-learn's scalers and an estimator.

    The file holds no pickle, and has the same bytes from every backend. It holds every fitted attribute, and
    so rows of the data where those are rows, as medoids and the subclusters of a small `Birch` are.

    Parameters
    ----------
    model : estimator, Signatures or Pipeline
    path : str or path
        Replaced only once the new file is whole.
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
    first = _first_step(model)
    if known := getattr(first, "_check_rows", None):
        saved = Saved(model, known.features, known.named, known.origin, known.ranges)
    else:
        names = first.features if isinstance(first, Signatures) else getattr(first, "feature_names_in_", None)
        saved = Saved(model, None if names is None else list(names), names is not None)
    with staged() as put:
        put(Path(path), lambda draft: write_model(draft, saved, labels))


def load(path: str | os.PathLike[str], *, backend: str | Backend = "auto", force: bool = False) -> Any:
    """Read what `save` or `--save` wrote, to run on `backend`. One saved with scaling comes as a Pipeline.

    Parameters
    ----------
    path : str or path
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    force : bool
        A model from `--save` knows the range of its data, and refuses rows that are plainly in other units.
        With True it takes them all the same.

    Returns
    -------
    estimator, Signatures or Pipeline
        Fitted, as it was saved.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuclust import PAM, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.npz")
    ...     save(PAM(1).fit([[0], [2], [9]]), path)
    ...     load(path, backend="cpu").cluster_centers_.tolist()
    [[2.0]]
    """
    saved = read_model(Path(path), backend)
    if saved.origin is not None:
        check = RowCheck(saved.features, saved.named, saved.origin, saved.ranges, force)
        _first_step(saved.model)._check_rows = check
    return saved.model


def _first_step(model: Any) -> Any:
    """What is given the user's rows."""
    return next((step for _, step in getattr(model, "steps", []) if step not in (None, "passthrough")), model)


def write_model(path: Path, saved: Saved, labels: bool | None = None) -> None:
    if type(saved.model).__name__ not in HOMES:
        raise ValueError(f"A model file cannot hold a {type(saved.model).__name__}.")
    if isinstance(saved.model, BaseEstimator):
        check_is_fitted(saved.model)
    encoder = Encoder(labels)
    description = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"gpuclust {RELEASE}",
        "features": saved.features,
        "named": saved.named,
        "origin": saved.origin and saved.origin._asdict(),
        "model": encoder.encode(saved.model, "model"),
        "ranges": encoder.encode(saved.ranges and saved.ranges._asdict(), "ranges"),
    }
    description["checksum"] = _checksum(description, encoder.arrays)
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


def _checksum(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """Of the content. A zip's own checksums miss a key or a member that was lost before it was packed."""
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def read_model(path: Path, backend: str | Backend = "auto") -> Saved:
    get_backend(for_job(backend))  # So that a fault of the backend is not put down to the file.
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            description = json.loads(archive.read("model.json"))
            if description["format"] != FORMAT:
                raise ValueError(f"its format is {description['format']!r}")
            if description["version"] <= VERSION:
                return _decode(description, _arrays(archive), backend)
        except _DAMAGE as error:
            cause = f"it lacks {error}" if type(error) is KeyError else error
            raise ValueError(f"{path} is damaged, or is not a gpuclust model file: {cause}") from error
    raise ValueError(
        f"{path} is a model file of version {description['version']}, and this gpuclust reads up to version "
        f"{VERSION}. Upgrade gpuclust."
    )


def _arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    arrays = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
                file.read()  # The zip's checksum is compared at the end.
    return arrays


def _decode(description: dict[str, Any], arrays: dict[str, np.ndarray], backend: str | Backend) -> Saved:
    version = description["version"]
    decoder = Decoder(arrays, version, backend)
    model = decoder.decode(description["model"])
    saved = Saved(model, description["features"], description["named"], version=version)
    if version == 1:
        model_version_1.check_file(description, model, decoder.unused)
        return saved._replace(features=model.features, named=True) if _has_names(model) else saved
    if description.pop("checksum") != _checksum(description, arrays):
        raise ValueError("its content does not match its checksum")
    origin, ranges = description["origin"], decoder.decode(description["ranges"])
    return saved._replace(origin=origin and Origin(**origin), ranges=ranges and Ranges(**ranges))


def _has_names(model: Any) -> bool:
    """Whether it is `Signatures` with names, which version 1 did not repeat under "features"."""
    return isinstance(model, Signatures) and model.features is not None
