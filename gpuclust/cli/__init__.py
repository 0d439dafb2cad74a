"""The `gpuclust` command.

So that `--help` answers at once, the modules that define commands import nothing heavy until one runs.
"""

import io
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import gpuclust
from gpuclust.cli import centroids, density, exemplars, hierarchies, maps, mixtures, tools
from gpuclust.cli.bench import bench
from gpuclust.cli.doctor import doctor
from gpuclust.cli.options import flattened
from gpuclust.cli.terminal import notice, notices
from gpuclust.extras import MissingExtraError
from gpuclust.io.provenance import running

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)

#: Typer does not export the class of all usage errors.
_USAGE_ERROR: Any = typer.BadParameter.__base__

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Centres": [
        centroids.kmeans,
        centroids.isodata,
        centroids.kprototypes,
        centroids.choose_k,
        exemplars.leader,
        exemplars.maxmin,
    ],
    "Medoids": [exemplars.pam, exemplars.clara, exemplars.clarans],
    "Hierarchies and shapes": [
        hierarchies.agglomerative,
        hierarchies.diana,
        hierarchies.birch,
        hierarchies.cure,
        hierarchies.rock,
        hierarchies.chameleon,
    ],
    "Density and outliers": [
        density.dbscan,
        density.hdbscan,
        density.optics,
        density.meanshift,
        density.outliers,
    ],
    "Models and grids": [
        mixtures.mixture,
        mixtures.fuzzy,
        mixtures.som,
        mixtures.wavecluster,
        mixtures.clique,
    ],
    "Maps": [maps.relabel, maps.smooth, maps.compare, maps.report],
    "Tools": [tools.predict, tools.distances, tools.neighbors, doctor, bench],
}
for _panel, _functions in _COMMANDS.items():
    for _function in _functions:
        app.command(rich_help_panel=_panel)(flattened(_function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpuclust {gpuclust.__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Exact, fast clustering of tables, scenes and arrays, on a CUDA card or the CPU.

    For example: gpuclust isodata scene.tif -k 8 -o classes.tif --plot classes.png
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 after a mistake or a failed file, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe has a code page that lacks "−" or "≤".
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with notices(), _terminating_like_ctrl_c(), running(sys.argv[1:] if arguments is None else arguments):
            status = app(arguments, prog_name="gpuclust", standalone_mode=False) or 0
    except KeyboardInterrupt:
        status = 130
    except (ValueError, MissingExtraError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"Out of memory. {error} Pass --sample to fit on fewer rows.")
    except _USAGE_ERROR as error:
        return _fail(error.format_message())
    if status == 130:
        notice("Interrupted. No output was written or changed.")
    return status


def _fail(message: str) -> int:
    notice(f"Error: {message}")
    return 2


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    """So that a job which a scheduler ends removes its unfinished files too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
