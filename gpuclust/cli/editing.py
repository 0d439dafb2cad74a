"""What relabel and smooth do: from one class map to another."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust import plots
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.summary import counted, figure, print_json, print_written
from gpuclust.cli.terminal import print_table, printable, progress
from gpuclust.io import smoothing
from gpuclust.io.areas import AreaCount
from gpuclust.io.class_maps import FORMATS
from gpuclust.io.imaging import whole_numbers
from gpuclust.io.legend_tables import read_entries
from gpuclust.io.legends import Legend
from gpuclust.io.map_files import ClassMap
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.reading import listing
from gpuclust.io.relabelling import relabelling
from gpuclust.plots.images import stride
from gpuclust.progress import task

_MOST_LISTED = 100


def run_relabel(path: Path, table: Path, output: Path, plot: Path | None, json: bool) -> None:
    _check(output, plot, [path, table])
    entries, unused = read_entries(table)
    old = ClassMap(path)
    plan = relabelling(entries, old.classes, old.legend, table.name)
    if not plan.numbers:
        raise ValueError(f"{table.name} drops every class of {old.name}.")
    sources: dict[int, list[int]] = {number: [] for number in sorted(plan.numbers.values())}
    for before, after in plan.numbers.items():
        sources[after].append(before)
    new_codes = np.zeros(len(old.classes) + 1, old.code_type)
    for code, members in enumerate(sources.values(), 1):
        new_codes[np.searchsorted(old.classes, members) + 1] = code
    new = NewMap(old, np.array(list(sources)), plan.legend)
    new.write((new_codes[codes] for codes in old.strips()), output, plot)
    notes = [f"Columns of {table.name} that are not used: {listing(unused)}."] if unused else []
    summary = new.summary() | {"made_of": list(sources.values()), "notes": notes + plan.notes}
    title = f"{old.name}: {counted(len(old.classes), 'class', 'classes')} made {len(sources):,}"
    _report(summary, title, json, [output, plot])


def run_smooth(
    path: Path,
    majority: int | None,
    sieve: int | None,
    diagonals: bool,
    nodata: str | None,
    output: Path,
    plot: Path | None,
    json: bool,
) -> None:
    if majority and not majority % 2:
        raise ValueError(
            f"--majority takes an odd size, so that a pixel lies amid its window; not {majority}."
        )
    if diagonals and not sieve:
        raise ValueError("--diagonals says what a patch is, and so needs --sieve.")
    _check(output, plot, [path])
    old = ClassMap(path, whole_numbers("--nodata", nodata, 2**32))
    changed = []

    def compared(strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for before, after in zip(old.strips(), strips, strict=True):
            changed.append(int(np.count_nonzero(before != after)))
            yield after

    strips = smoothing.majority_filter(old, majority) if majority else old.strips()
    if sieve:
        strips = smoothing.sieve(old, strips, sieve, 8 if diagonals else 4)
    new = NewMap(old, old.classes, old.legend)
    new.write(compared(strips), output, plot)
    title = f"{old.name}: {counted(sum(changed), 'pixel')} changed ({sum(changed) / old.sizes.sum():.1%})"
    notes = [
        f"{number} counts as a class, and may spread. If it marks missing pixels, pass --nodata={number}."
        for number in old.likely_nodata()
    ]
    _report(new.summary() | {"n_changed": sum(changed), "notes": notes}, title, json, [output, plot])


def _check(output: Path, plot: Path | None, inputs: list[Path]) -> None:
    check_outputs([output, plot], inputs)
    check_suffix(output, FORMATS, "a class map")
    check_plot(plot)


class NewMap:
    """A map on the grid of another. It counts its classes as it is written."""

    def __init__(self, old: ClassMap, numbers: np.ndarray, legend: Legend) -> None:
        self._old = old
        self._numbers = numbers
        self._legend = legend
        self._sizes = np.zeros(len(numbers), np.int64)
        self._areas = AreaCount(old.grid, len(numbers))
        self._shown: list[np.ndarray] = []

    def write(self, strips: Iterable[np.ndarray], output: Path, plot: Path | None) -> None:
        write = partial(
            self._old.write, codes=self._counted(strips), numbers=self._numbers, legend=self._legend
        )
        with progress(), staged() as put:
            put(output, write)
            if plot is not None:
                put(plot, lambda draft: plots.save(draft, [self._panel()], output.name))

    def summary(self) -> dict[str, Any]:
        areas = self._areas.total(self._sizes)
        numbers = self._numbers.tolist()
        return {
            "classes": numbers,
            "names": [self._legend.names.get(number) for number in numbers],
            "sizes": self._sizes.tolist(),
            "areas_km2": None if areas is None else areas.tolist(),
        }

    def _counted(self, strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        step = stride(self._old.grid.shape)
        top = 0
        with task("Writing", self._old.grid.shape[0]) as advance:
            for codes in strips:
                labels = codes.astype(np.intp).ravel()
                self._sizes += np.bincount(labels, minlength=len(self._sizes) + 1)[1:]
                labels -= 1
                self._areas.add(labels, top * codes.shape[1])
                self._shown.append(labels.reshape(codes.shape)[-top % step :: step, ::step].copy())
                top += len(codes)
                yield codes
                advance(len(codes))

    def _panel(self) -> Any:
        numbers = self._numbers.tolist()
        palette = np.array([self._legend.colors[number] for number in numbers])
        names = [f"{number} {self._legend.names.get(number, '')}".strip() for number in numbers]
        return partial(
            plots.class_map, np.concatenate(self._shown), sizes=self._sizes, palette=palette, names=names
        )


def _report(summary: dict[str, Any], title: str, json: bool, outputs: list[Path | None]) -> None:
    if json:
        print_json(summary)
        return
    print(*map(printable, [title, *summary["notes"], ""]), sep="\n")
    total = max(sum(summary["sizes"]), 1)
    columns = {
        "class": summary["classes"],
        "name": any(summary["names"]) and [name or "" for name in summary["names"]],
        "pixels": [f"{size:,}" for size in summary["sizes"]],
        "share": [f"{size / total:.1%}" for size in summary["sizes"]],
        "km²": list(map(figure, summary["areas_km2"] or ())),
        "made of": [", ".join(map(str, each)) for each in summary.get("made_of", ())],
    }
    shown = {title: cells[:_MOST_LISTED] for title, cells in columns.items() if cells}
    print_table(list(shown), zip(*shown.values(), strict=True), len(shown))
    print("(and more, which --json lists)\n" if len(summary["classes"]) > _MOST_LISTED else "")
    print_written(outputs)
