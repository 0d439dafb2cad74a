"""doctor: what will run where, and whether it gives the right answers."""

import os
import platform
from typing import Any

import typer

import gpuclust
from gpuclust.cli.options import Backend, Json

_PACKAGES = ("numpy", "numba", "scipy", "scikit-learn", "pandas")
_EXTRAS = {
    "geo": "rasterio",
    "plot": "matplotlib",
    "tables": "pyarrow",
    "dask": "distributed",
    "chameleon": "pymetis",
}


def doctor(json: Json = False, backend: Backend = "auto") -> None:
    """Say which backend is chosen and why, and test its kernels.

    The exit status is 1 if a test fails, or if the backend that was asked for cannot run.
    """
    from gpuclust.cli.summary import print_json

    report = _examine(backend)
    if json:
        print_json(report)
    else:
        _print(report)
    if report["backend"] is None or not all(report["self_test"].values()):
        raise typer.Exit(1)


def _examine(choice: str) -> dict[str, Any]:
    import warnings

    from gpuclust.backend.cuda.diagnosis import diagnose
    from gpuclust.backend.dispatch import CudaUnavailableError, get_backend
    from gpuclust.cli.selftest import self_test
    from gpuclust_cpu.threads import thread_count

    card, setting = diagnose(), os.environ.get("GPUCLUST_BACKEND")
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # The report says it all.
            chosen = get_backend(choice)
    except CudaUnavailableError:
        chosen = None
    if choice != "auto" or setting not in (None, "", "auto"):
        why = f"--backend is {choice}." if choice != "auto" else f"GPUCLUST_BACKEND is {setting}."
    else:
        why = (
            f"{card.name} works. It gets the jobs that it would speed up." if card.usable else str(card.cause)
        )
    versions = {"gpuclust": gpuclust.__version__, "Python": platform.python_version()}
    return {
        "backend": chosen and chosen.name,
        "why": why,
        "card": {
            "present": card.present,
            "usable": card.usable,
            "name": card.name,
            "cause": card.cause,
            "remedy": card.remedy,
        },
        "threads": thread_count(),
        "versions": versions | {name: _version(name) for name in _PACKAGES} | card.versions,
        "extras": {extra: _version(package) for extra, package in _EXTRAS.items()},
        "self_test": {} if chosen is None else self_test(chosen),
    }


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _print(report: dict[str, Any]) -> None:
    card, lines = report["card"], [("Backend", report["backend"] or "none can run"), ("Why", report["why"])]
    if card["cause"] not in (None, report["why"]):
        lines.append(("Card", card["cause"]))
    if card["remedy"]:
        lines.append(("Remedy" if card["present"] or not report["backend"] else "Note", card["remedy"]))
    lines += [("CPU threads", report["threads"]), ("", ""), *report["versions"].items(), ("", "")]
    for extra, version in report["extras"].items():
        lines.append(
            (
                f"Extra {extra}",
                f"{_EXTRAS[extra]} {version}" if version else f'missing: pip install ".[{extra}]"',
            )
        )
    lines += [
        ("", ""),
        *(
            (name, "ok" if fine else "DIFFERS from the portable form")
            for name, fine in report["self_test"].items()
        ),
    ]
    width = max(len(title) for title, _ in lines) + 2
    for title, text in lines:
        print(f"{title:{width}}{text}".rstrip())
