"""Progress bars on standard error.

Long work always reports through `task`. It costs nothing, and shows nothing, outside `showing`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: ContextVar["Progress | None"] = ContextVar("gpuclust_progress", default=None)


@contextmanager
def showing(enabled: bool = True) -> Iterator[None]:
    """Show the tasks that start inside this block."""
    if not enabled or _display.get() is not None:
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    display = Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), redirect_stdout=False)
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


@contextmanager
def task(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """One bar. Call what it yields after each step, with the number of steps if that is not 1."""
    display = _display.get()
    if display is None:
        yield lambda steps=1: None
        return
    bar = display.add_task(description, total=total)
    try:
        yield lambda steps=1: display.advance(bar, steps)
    finally:
        state = next(each for each in display.tasks if each.id == bar)
        if not display.console.is_terminal:  # A log gets a line where a terminal had a bar.
            display.console.out(f"{description}: {state.completed:.0f} steps, {state.elapsed:.2f} s")
        display.remove_task(bar)


def is_showing() -> bool:
    return _display.get() is not None
