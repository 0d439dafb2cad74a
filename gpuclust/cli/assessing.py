"""What compare does."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust import plots
from gpuclust.cli.options import Output
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.summary import counted, print_json, print_written
from gpuclust.cli.terminal import print_table, printable, progress
from gpuclust.io.imaging import file_and_layer
from gpuclust.io.inputs import is_table
from gpuclust.io.map_files import ClassMap
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.reading import Reading, listing, plain, select
from gpuclust.io.references import Counted, count_against, label_codes
from gpuclust.io.tables import open_table
from gpuclust.io.tables.writers import WRITERS
from gpuclust.measures.agreement import Agreement, agreement, count_pairs

_MOST_LISTED = 40
_MATCHED = {
    "one-to-one": "Matched one to one, for the most agreement",
    "majority": "Each matched to the class of most of it",
}


def run_compare(
    path: Path,
    reference: Path | None,
    columns: str | None,
    field: str | None,
    nodata: str | None,
    match: str,
    out: Output,
) -> None:
    check_outputs([out.output, out.plot], [path, *([file_and_layer(reference)[0]] if reference else [])])
    check_plot(out.plot)
    if out.output is not None:
        check_suffix(out.output, WRITERS, "a confusion matrix")
    if (reference is None) == (columns is None) or (reference and path.exists() and is_table(path)):
        raise ValueError(
            "Give a map and its reference, or one table and two of its columns: --columns cluster,species."
        )
    with progress():
        if reference is None:
            counts, clusters, title = _of_table(path, columns or "")
            names: dict[int, str] = {}
        else:
            classes = ClassMap(path)
            counts, title = count_against(classes, reference, field), f"{path.name} against {reference.name}"
            clusters, names = classes.classes.tolist(), dict(classes.legend.names)
    if nodata is not None:
        marks = [plain(mark) for mark in nodata.split(",")]
        counts.table[[False] + [plain(str(each)) in marks for each in counts.classes]] = 0
        counts.notes[:] = [note for note in counts.notes if "--nodata" not in note]
    found = _agreement(counts, clusters, names, match)
    with staged() as put:
        if out.output is not None:
            put(out.output, lambda draft: WRITERS[draft.suffix.lower()](draft, *_matrix(found, False)))
        if out.plot is not None:
            put(out.plot, lambda draft: plots.save(draft, [partial(plots.confusion, found)], title))
    if out.json:
        print_json(_summary(found, counts))
    else:
        _print(found, counts, title)
        print_written([out.output, out.plot])


def _of_table(path: Path, columns: str) -> tuple[Counted, list[Any], str]:
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    table = open_table(path, Reading(cells="categories", columns=[columns]))
    places = select([columns], table.columns, table.name)
    if len(places) != 2:
        raise ValueError(
            f"--columns takes two, the labels and the reference, of {listing(table.columns, 20)}."
        )
    cells = table.texts(places)
    (own, clusters), (truth, classes) = (label_codes(cells[at]) for at in places)
    for codes, labels in (own, clusters), (truth, classes):
        codes[codes == (labels.index(-1) + 1 if -1 in labels else 0)] = 0  # Noise.
    counts = Counted(count_pairs(truth, own, len(classes), len(clusters)), classes, {}, "row", [])
    return counts, clusters, "{} against {} in {}".format(*(table.columns[at] for at in places), table.name)


def _agreement(counts: Counted, clusters: list[Any], names: dict[int, str], match: str) -> Agreement:
    """Classes go by their names where both sides have some in common, and else by their numbers."""
    table, classes = counts.table[1:, 1:], counts.classes
    measure = partial(agreement, table, n_left_out=int(counts.table[1:, 0].sum()))
    theirs = _titles(classes, counts.names)
    spellings = {plain(title): title for title in theirs if isinstance(title, str)}
    ours = [spellings.get(plain(str(title)), title) for title in _titles(clusters, names)]
    if set(ours) & set(spellings.values()):
        return measure(theirs, ours, match)
    if match == "auto" and names:  # Named classes are meant as they are, and so none is merged with another.
        pairs = measure(classes, clusters, "one-to-one").matches
        shared = [number for number in pairs if number in pairs.values()]
        match = "none" if shared and all(pairs[number] == number for number in shared) else "one-to-one"
    if match == "none":
        known = dict(zip(clusters, ours, strict=True)) | dict(counts.names.items())
        theirs, ours = _titles(classes, known), _titles(clusters, known)
        if len(set(known.values())) < len(known):
            theirs, ours = classes, clusters
    return measure(theirs, ours, match)


def _titles(classes: list[Any], names: dict[int, str]) -> list[Any]:
    """Their names, if those tell them apart."""
    titles = [names.get(each, each) for each in classes]
    return titles if len(set(titles)) == len(titles) else classes


def _summary(found: Agreement, counts: Counted) -> dict[str, Any]:
    return {
        "n": int(found.confusion.sum()),
        "n_left_out": found.n_left_out,
        "unit": counts.unit,
        "classes": found.classes,
        "confusion": found.confusion.tolist(),
        **{name: getattr(found, name) for name in ("accuracy", "kappa", "ari", "nmi", "match")},
        "matches": [list(pair) for pair in found.matches.items()],
        "producers_accuracy": _or_none(found.producers_accuracy),
        "users_accuracy": _or_none(found.users_accuracy),
        "notes": counts.notes,
    }


def _or_none(shares: np.ndarray) -> list[float | None]:
    return [None if math.isnan(share) else share for share in shares.tolist()]


def _matrix(found: Agreement, for_reading: bool) -> tuple[list[Any], list[list[Any]]]:
    """Its header and its lines, with each class's accuracies in the margins."""

    def share(value: float | None) -> Any:
        return ("" if value is None else f"{value:.1%}") if for_reading else value

    shown = slice(_MOST_LISTED if for_reading else None)
    classes, producers = found.classes[shown], _or_none(found.producers_accuracy)
    lines = [
        [name, share(right), *(f"{count:,}" if for_reading else count for count in counts)]
        for name, right, counts in zip(
            classes, producers, found.confusion[shown, shown].tolist(), strict=False
        )
    ]
    lines.append(["user's accuracy", "", *map(share, _or_none(found.users_accuracy[shown]))])
    return ["reference \\ labelled", "producer's accuracy", *classes], lines


def _print(found: Agreement, counts: Counted, title: str) -> None:
    lines = [f"{title}: {counted(int(found.confusion.sum()), counts.unit)}", *counts.notes]
    if found.n_left_out:
        lines.append(f"In the reference, but with no label: {counted(found.n_left_out, counts.unit)}.")
    if any(cluster != target for cluster, target in found.matches.items()):
        pairs = [f"{cluster} → {target}" for cluster, target in found.matches.items()]
        lines.append(f"{_MATCHED[found.match]}: {listing(pairs, _MOST_LISTED)}.")
    print(*map(printable, lines), "", sep="\n")
    shown = print_table(*_matrix(found, True), 2) - 2
    print("(and more classes, which -o and --json list)\n" if shown < len(found.classes) else "")
    print(f"accuracy {found.accuracy:.1%}, kappa {found.kappa:.3f}, ARI {found.ari:.3f}, NMI {found.nmi:.3f}")
