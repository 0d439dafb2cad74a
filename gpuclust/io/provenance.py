"""The command that is running, for the tags of the maps that it writes."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from gpuclust.public import RELEASE

_command: ContextVar[str | None] = ContextVar("command", default=None)


@contextmanager
def running(arguments: Sequence[str]) -> Iterator[None]:
    """Maps get passed on, so folders and the address of a cluster are not told."""
    words = [
        word
        for each in arguments
        for word in (each.split("=", 1) if re.match(r"--[\w-]+=", each) else [each])
    ]
    shown = [
        "ADDRESS" if before == "--scheduler" else Path(word).name if Path(word).is_absolute() else word
        for before, word in zip(["", *words], words, strict=False)
    ]
    token = _command.set(shlex.join(["gpuclust", *shown]).encode(errors="replace").decode())
    try:
        yield
    finally:
        _command.reset(token)


def tags() -> dict[str, str]:
    command = _command.get()
    return {"TIFFTAG_SOFTWARE": f"gpuclust {RELEASE}"} | ({"COMMAND": command} if command else {})
