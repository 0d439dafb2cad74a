"""The benchmark's results as a table, a JSON record and a chart."""

import json
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from gpuclust.bench.runner import Entry, Result
from gpuclust.extras import require


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _limit(entry: Entry) -> str:
    if entry.bandwidth_share is None or entry.arithmetic_share is None:
        return ""
    share, name = max((entry.bandwidth_share, "bandwidth"), (entry.arithmetic_share, "arithmetic"))
    return f"{share:.0%} {name}"


def table(result: Result) -> Table:
    figures = (
        Column(title, justify="right", no_wrap=True) for title in ("time", "speed", "memory", "of the limit")
    )
    title = Text(f"{result.workload}: {result.shape}", "bold")
    shown = Table(
        Column("", no_wrap=True), *figures, "checks", title=title, title_justify="left", box=box.SIMPLE_HEAD
    )
    for entry in result.entries:
        cells = ["", "", "", "", entry.absent or ""]
        if entry.seconds is not None:
            speed = f"{entry.speedup:.2f}×" if entry.speedup else ""
            checks = ", ".join(f"{name} {value:.7g}" for name, value in entry.checks.items())
            checks += f"; BLAS: {entry.blas}" if entry.blas else ""
            cells = [
                _duration(entry.seconds),
                speed,
                f"{(entry.peak_bytes or 0) / 1e6:,.0f} MB",
                _limit(entry),
                checks,
            ]
        shown.add_row(*map(Text, (entry.name, *cells)))
    return shown


def mean_speedups(results: list[Result]) -> dict[str, float]:
    """For each of our contestants, the geometric mean of its speed over each workload's fastest peer."""
    ratios: dict[str, list[float]] = {}
    for entry in (entry for result in results for entry in result.entries):
        if entry.backend and entry.speedup:
            ratios.setdefault(entry.name, []).append(entry.speedup)
    return {name: statistics.geometric_mean(each) for name, each in ratios.items()}


def write_record(path: Path, heading: dict[str, Any], results: list[Result]) -> None:
    """Write JSON, with figures to seven digits and without empty fields."""
    runs = [
        {
            **result._asdict(),
            "entries": [
                {k: v for k, v in asdict(entry).items() if v is not None} for entry in result.entries
            ],
        }
        for result in results
    ]
    text = json.dumps({**heading, "mean_speedups": mean_speedups(results), "results": runs})
    rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.7g}"))
    path.write_text(json.dumps(rounded, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def draw(path: Path, results: list[Result], hardware: str) -> None:
    """A panel of bars for each workload, ours in colour."""
    results = [result for result in results if result.entries] or results
    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    bars = max(len(result.entries) for result in results)
    size = 4.4 * columns, 0.4 + (0.7 + 0.28 * bars) * rows
    figure = require("matplotlib.figure", "plot", "The chart").Figure(size, layout="constrained")
    figure.suptitle(f"Time, shorter is better. {hardware}", fontsize=10, parse_math=False)
    for place, result in enumerate(results, 1):
        axes, timed = (
            figure.add_subplot(rows, columns, place),
            [entry for entry in result.entries if entry.seconds],
        )
        seconds = [entry.seconds or 0 for entry in timed]
        colors = ["#0072b2" if entry.backend else "#bbbbbb" for entry in timed]
        drawn = axes.barh([entry.name for entry in timed], seconds, color=colors)
        axes.bar_label(drawn, [_duration(each) for each in seconds], padding=3, fontsize=8)
        axes.set_title(f"{result.workload}: {result.shape}", fontsize=8, loc="right", parse_math=False)
        axes.set(xticks=[], xlim=(0, 1.25 * max(seconds, default=1)), ylim=(bars - 0.5, -0.5))
        axes.tick_params(labelsize=8, length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)
