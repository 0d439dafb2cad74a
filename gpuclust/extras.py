"""Imports of the packages that only an extra installs."""

from importlib import import_module
from types import ModuleType


class MissingExtraError(ImportError):
    """An optional package is not installed. The message is one line, with the command that installs it."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say that `purpose` (such as "Reading a GeoTIFF") needs the extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        remedy = f'In the gpuclust folder, run: pip install ".[{extra}]"'
        raise MissingExtraError(f"{purpose} needs {module.partition('.')[0]}. {remedy}") from error
