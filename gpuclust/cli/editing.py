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
from gpuclust.io.legend_tables import read_entries, relabelling
from gpuclust.io.legends import Legend
from gpuclust.io.map_files import ClassMap
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.plots.images import stride
from gpuclust.progress import task

_MOST_LISTED = 100


def run_relabel(path: Path, table: Path, output: Path, plot: Path | None, json: bool) -> None:
    _check(output, plot, [path, table])
    entries, old = read_entries(table), ClassMap(path)
    plan = relabelling(entries, old.classes, old.legend, table.name)
    numbers = np.unique(plan.numbers[plan.numbers != 0])
    if not len(numbers):
        raise ValueError(f"{table.name} drops every class of {old.name}.")
    new_codes = np.append(0, (np.searchsorted(numbers, plan.numbers) + 1) * (plan.numbers != 0)).astype(
        old.code_type
    )
    new = NewMap(old, numbers, plan.legend)
    new.write((new_codes[codes] for codes in old.strips()), output, plot)
    sources = [old.classes[plan.numbers == number].tolist() for number in numbers]
    summary = new.summary() | {"made_of": sources, "notes": plan.notes}
    _report(
        summary,
        f"{old.name}: {counted(len(old.classes), 'class', 'classes')} made {len(numbers):,}",
        json,
        [output, plot],
    )


def run_smooth(
    path: Path,
    majority: int | None,
    sieve: int | None,
    diagonals: bool,
    output: Path,
    plot: Path | None,
    json: bool,
) -> None:
    if majority and not majority % 2:
        raise ValueError(
            f"--majority takes an odd size, so that a pixel lies amid its window; not {majority}."
        )
    _check(output, plot, [path])
    old, changed = ClassMap(path), []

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
    _report(new.summary() | {"n_changed": sum(changed), "notes": []}, title, json, [output, plot])


def _check(output: Path, plot: Path | None, inputs: list[Path]) -> None:
    check_outputs([output, plot], inputs)
    check_suffix(output, FORMATS, "a class map")
    check_plot(plot)


class NewMap:
    """A map on the grid of another. It counts its classes as it is written."""

    def __init__(self, old: ClassMap, numbers: np.ndarray, legend: Legend) -> None:
        self._old, self._numbers, self._legend = old, numbers, legend
        self._sizes, self._areas = np.zeros(len(numbers), np.int64), AreaCount(old.grid, len(numbers))
        self._shown: list[np.ndarray] = []

    def write(self, strips: Iterable[np.ndarray], output: Path, plot: Path | None) -> None:
        with progress(), staged() as put:
            put(
                output,
                lambda draft: self._old.write(draft, self._counted(strips), self._numbers, self._legend),
            )
            if plot is not None:
                put(plot, lambda draft: plots.save(draft, [self._panel()], output.name))

    def summary(self) -> dict[str, Any]:
        areas, numbers = self._areas.total(self._sizes), self._numbers.tolist()
        return {
            "classes": numbers,
            "names": [self._legend.names.get(number) for number in numbers],
            "sizes": self._sizes.tolist(),
            "areas_km2": None if areas is None else areas.tolist(),
        }

    def _counted(self, strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        top, step = 0, stride(self._old.grid.shape)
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
