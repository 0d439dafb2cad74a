"""Writing to the terminal. What came from a user's file is shown as text: never as markup or escape codes."""

import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from gpuclust.progress import showing

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """One line, with controls spelled out, in characters that standard output can encode."""
    line = _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)


def notice(message: str) -> None:
    print(printable(" ".join(message.split("\n"))), file=sys.stderr)


def progress() -> AbstractContextManager[None]:
    """Bars for the long work in this block, if someone is watching."""
    return showing(sys.stderr.isatty())


@contextmanager
def notices() -> Iterator[None]:
    """Warnings and the library's log as plain lines on standard error."""
    handler, logger = _Lines(), logging.getLogger("gpuclust")
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: notice(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())  # Finds sys.stderr anew, since a progress bar replaces it.


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], fixed: int) -> int:
    """Print aligned columns: the first `fixed`, and as many more as the width holds. Returns how many."""
    from rich.cells import cell_len
    from rich.console import Console

    console = Console(highlight=False)
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room, shown = console.width if console.is_terminal else 160, fixed
    while shown < len(widths) and sum(widths[: shown + 1]) + 2 * shown <= room:
        shown += 1
    for index, line in enumerate(lines):
        cells = (
            " " * (width - cell_len(cell)) + cell for cell, width in zip(line, widths[:shown], strict=False)
        )
        console.out("  ".join(cells).rstrip(), style=None if index else "bold")
    return shown
