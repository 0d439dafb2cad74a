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
    words = ["gpuclust"]
    for argument in arguments:
        joined = re.fullmatch(r"(--[\w-]+)=(.*)|(-[a-z])(.*[/\\].*)", argument)  # An option and its value.
        for word in filter(None, joined.groups()) if joined else [argument]:
            if words[-1] == "--scheduler":
                words.append("ADDRESS")
            else:
                words.append(Path(word).name if Path(word).anchor else word)
    token = _command.set(shlex.join(words).encode(errors="replace").decode())
    try:
        yield
    finally:
        _command.reset(token)


def tags() -> dict[str, str]:
    command = _command.get()
    return {"TIFFTAG_SOFTWARE": f"gpuclust {RELEASE}"} | ({"COMMAND": command} if command else {})
