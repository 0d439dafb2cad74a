"""The report on some classes: their sizes, areas and spectra, and which are hard to tell apart."""

import json
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.cli.labelling import Census, has_separability, measured
from gpuclust.cli.loading import files_of, open_input
from gpuclust.cli.options import Input
from gpuclust.cli.summary import aligned, counted, figure, print_json, print_written
from gpuclust.cli.terminal import print_table, printable, progress
from gpuclust.io.areas import AreaCount
from gpuclust.io.dataset import Dataset, present
from gpuclust.io.legends import Legend
from gpuclust.io.map_files import ClassMap
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.rasters import Raster
from gpuclust.io.rows import blocks_of
from gpuclust.io.tables.writers import write_text
from gpuclust.measures.signatures import Signatures
from gpuclust.stats.moments import Moments

FORMATS = (".txt", ".csv", ".json")
_PAIRS_LISTED = 5
#: How far covariances are moved toward the pooled one, if some class is too flat to have one.
_REGULARIZATION = 0.01


@dataclass(frozen=True)
class ClassReport:
    dataset: Dataset
    #: The number of each class in the output, and the names of some.
    numbers: list[int]
    legend: Legend
    sizes: np.ndarray
    areas: np.ndarray | None
    #: In the input's units; and with whole covariances, if those were measured, as the rows were clustered.
    spreads: Moments
    shapes: Moments

    @classmethod
    def of(cls, census: Census) -> "ClassReport":
        dataset = census.dataset
        numbers = [dataset.first_label + label for label in range(census.k)]
        legend = Legend({}, {number: str(name) for number, name in getattr(dataset, "legend", {}).items()})
        return cls(
            dataset,
            numbers,
            legend,
            census.sizes,
            census.areas.total(census.sizes),
            census.spreads,
            census.scaled,
        )

    @property
    def unit(self) -> str:
        return "pixel" if len(self.dataset.shape) == 2 else "row"

    def content(self) -> dict[str, Any]:
        """What the JSON has, and the other formats are made from."""
        features, (pairs, notes) = self.dataset.features, self._pairs()
        classes = []
        for at in np.flatnonzero(self.sizes):
            number, size = self.numbers[at], int(self.sizes[at])
            classes.append(
                {
                    "class": number,
                    "name": self.legend.title(number),
                    f"{self.unit}s": size,
                    "share": size / int(self.sizes.sum()),
                    "area_km2": None if self.areas is None else float(self.areas[at]),
                    "mean": dict(zip(features, self.spreads.means[at].tolist(), strict=True)),
                    "std": dict(zip(features, self.spreads.deviations[at].tolist(), strict=True)),
                }
            )
        return {
            "input": self.dataset.name,
            "classes": classes,
            "least_separable": pairs,
            "notes": [*self.dataset.notes, *notes],
        }

    def write(self, path: Path) -> None:
        content = self.content()
        if path.suffix.lower() == ".json":
            path.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")
        elif path.suffix.lower() == ".csv":
            lines = [_flat(each, content["least_separable"]) for each in content["classes"]]
            write_text(path, list(lines[0]) if lines else ["class"], (list(line.values()) for line in lines))
        else:
            with path.open("w", encoding="utf-8") as file, redirect_stdout(file):
                self.print(content)

    def print(self, content: dict[str, Any]) -> None:
        classes, sizes = content["classes"], f"{self.unit}s"
        title = (
            f"{counted(len(classes), 'class', 'classes')} of {counted(int(self.sizes.sum()), self.unit)} in "
            f"{content['input']}"
        )
        print(*map(printable, [title, *content["notes"], ""]), sep="\n")
        header = ["class", "name", sizes, "share", "km²"][: 4 if self.areas is None else 5]
        lines = (
            [
                each["class"],
                each["name"],
                f"{each[sizes]:,}",
                f"{each['share']:.1%}",
                figure(each["area_km2"] or 0),
            ][: len(header)]
            for each in classes
        )
        print_table(header, lines, len(header))
        print("\nMean ± standard deviation")
        for start in range(
            0, len(classes), 6
        ):  # Six classes fill a line, and there may be hundreds of bands.
            some = classes[start : start + 6]
            print_table(
                ["", *(each["name"] for each in some)],
                (_spread(name, some) for name in self.dataset.features),
                7,
            )
            print()
        if pairs := content["least_separable"][:_PAIRS_LISTED]:
            print("Least separable pairs (Jeffries-Matusita, 0 to 2; under about 1.7 they overlap)")
            print_table(
                ["", "", "distance"], ([*pair["names"], f"{pair['distance']:.3f}"] for pair in pairs), 3
            )

    def _pairs(self) -> tuple[list[dict[str, Any]], list[str]]:
        """From the least separable up; and what there is to say of how they were measured."""
        used = np.flatnonzero(self.shapes.counts > 1)
        if len(used) < 2:
            return [], []
        if self.shapes.scatter.ndim == 2:
            return [], ["There are too many classes or features to measure how far each pair lies apart."]
        shapes = self.shapes[used]
        signatures = Signatures(shapes.counts, shapes.means, shapes.covariances, noise=shapes.noise)
        for share in 0, _REGULARIZATION:
            try:
                distances = signatures.separability(regularization=share)
            except ValueError:
                continue
            firsts, seconds = np.triu_indices(len(used), 1)
            pairs = []
            for at in np.argsort(distances[firsts, seconds], kind="stable"):
                numbers = [self.numbers[used[side[at]]] for side in (firsts, seconds)]
                names = list(map(self.legend.title, numbers))
                pairs.append(
                    {
                        "classes": numbers,
                        "names": names,
                        "distance": float(distances[firsts[at], seconds[at]]),
                    }
                )
            return pairs, [
                f"A class is flat, so covariances are moved {share:.0%} toward the pooled one."
            ] * bool(share)
        return [], ["Some feature does not vary within any class, so no pair has a separability."]


def _spread(feature: str, classes: list[dict[str, Any]]) -> list[str]:
    texts = aligned([each[key][feature] for each in classes for key in ("mean", "std")])
    return [
        feature,
        *(f"{mean} ± {deviation}" for mean, deviation in zip(texts[::2], texts[1::2], strict=True)),
    ]


def _flat(entry: dict[str, Any], pairs: list[dict[str, Any]]) -> dict[str, Any]:
    """A class as one line, with the class that is hardest to tell from it."""
    line = {key: value for key, value in entry.items() if not isinstance(value, dict)}
    for feature in entry["mean"]:
        line |= {f"{feature} {key}": entry[key][feature] for key in ("mean", "std")}
    pair = next((pair for pair in pairs if entry["class"] in pair["classes"]), None)
    other = pair and pair["names"][1 - pair["classes"].index(entry["class"])]
    return line | {"least separable from": other, "separability": pair and pair["distance"]}


def run_report(path: Path, given: Input, output: Path | None, as_json: bool, backend: str) -> None:
    check_outputs([output], [path, *files_of(given)])
    if output is not None:
        check_suffix(output, FORMATS, "a report")
    with progress():
        scene = open_input(given)
        if not isinstance(scene, Raster):
            raise ValueError(
                f"{scene.name} is no raster. For a table, give --report to the command that clusters it."
            )
        report = _measure(ClassMap(path, under=scene.grid), scene, backend)
    if output is not None:
        with staged() as put:
            put(output, report.write)
    if as_json:
        print_json(report.content())
    else:
        report.print(report.content())
        print_written([output])


def _measure(classes: ClassMap, scene: Raster, backend: str) -> ClassReport:
    classes.lay_over(scene.grid, scene.name)
    k, d, width = len(classes.classes), len(scene.chosen), scene.shape[1]
    moments, areas = Moments.none(k, d, diagonal=not has_separability(k, d)), AreaCount(scene.grid, k)
    chosen, top = get_backend(for_job(backend)), 0
    for block in blocks_of(scene):
        rows, kept = present(block)
        bottom = top + len(kept) // width
        labels = classes.on(scene.grid.lines(top, bottom)).ravel().astype(np.int32) * kept - 1
        areas.add(labels, top * width)
        if len(rows):
            moments += measured(chosen, rows, labels[kept], k, diagonal=moments.scatter.ndim == 2)
        top = bottom
    sizes = moments.counts.astype(np.int64)
    if not sizes.any():
        raise ValueError(f"No pixel has both a class in {classes.name} and values in {scene.name}.")
    return ClassReport(
        scene, classes.classes.tolist(), classes.legend, sizes, areas.total(sizes), moments, moments
    )
