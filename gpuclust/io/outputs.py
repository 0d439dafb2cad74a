"""Outputs that appear whole or not at all, and never replace an input."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpuclust.data.files import replacing
from gpuclust.io.sources import files_of

#: What GDAL keeps beside a raster. Left in place, they would show the old map's overviews and statistics.
_SIDECARS = (".aux.xml", ".ovr", ".msk")


def check_suffix(path: Path, suffixes: Collection[str], what: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot write {what} to {path}: the name must end in {', '.join(suffixes)}.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input or each other."""
    paths = list(filter(None, outputs))
    _check_inputs_stay(paths, [path for path in inputs if path.exists()])
    seen = set()
    for path in paths:
        real = path.resolve()
        if real in seen:
            raise ValueError(f"{path} is named for two outputs; give each its own name.")
        if real.exists() and not real.is_file():
            raise ValueError(f"Cannot write {path}: it is a folder or a device, not a file.")
        if not real.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not os.access(real.parent, os.W_OK) or (real.exists() and not os.access(real, os.W_OK)):
            raise ValueError(f"Cannot write {path}: it, or its folder, is read-only.")
        seen.add(real)


def _check_inputs_stay(outputs: list[Path], inputs: list[Path]) -> None:
    """Writing a file replaces it and removes its sidecars. None of those may be a part of an input."""
    lost = {
        _identity(file): path
        for path in outputs
        for file in (Path(f"{path.resolve()}{suffix}") for suffix in ("", *_SIDECARS))
        if file.exists()
    }
    for source in inputs if lost else ():
        for file in files_of(source):
            if (path := lost.get(_identity(file))) is not None:
                fault = "is an input" if file == source else f"is a part of the input {source}"
                through = "" if path.exists() and path.samefile(file) else f"would remove {file.name}, which "
                raise ValueError(f"{path} {through}{fault}; give the output another name.")


def _identity(path: Path) -> tuple[int, int]:
    """The same under every name and link of a file."""
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def staged() -> Iterator[Callable[[Path, Callable[[Path], object]], None]]:
    """Yields `put(path, write)`, which calls `write` with a draft of `path`.

    When the block ends well all drafts take their places; otherwise none does.
    """
    drafts: dict[Path, Path] = {}
    with ExitStack() as stack:

        def put(path: Path, write: Callable[[Path], object]) -> None:
            draft = drafts[path.resolve()] = stack.enter_context(replacing(path))
            stack.callback(Path(f"{draft}{_SIDECARS[0]}").unlink, missing_ok=True)
            try:
                write(draft)
                with draft.open("rb+") as file:  # Some file systems report a full disk only now.
                    os.fsync(file.fileno())
            except OSError as error:
                raise OSError(f"Cannot write {path}: {error.strerror or error}.") from error

        yield put
        for target, draft in drafts.items():
            if target.exists():
                shutil.copymode(target, draft)
            for suffix in _SIDECARS:
                Path(f"{target}{suffix}").unlink(missing_ok=True)
                if Path(f"{draft}{suffix}").exists():
                    Path(f"{draft}{suffix}").replace(f"{target}{suffix}")
