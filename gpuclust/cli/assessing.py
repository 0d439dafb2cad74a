"""What compare does."""

import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust import plots
from gpuclust.cli.options import Output
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.summary import counted, print_json, print_written
from gpuclust.cli.terminal import print_table, printable, progress
from gpuclust.io.imaging import file_and_layer, whole_numbers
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
    inputs = [path] if reference is None else [path, file_and_layer(reference)[0]]
    check_outputs([out.output, out.plot], inputs)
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
            counts = count_against(classes, reference, field)
            title = f"{path.name} against {reference.name}"
            clusters = classes.classes.tolist()
            names = dict(classes.legend.names)
            counts.notes.extend(
                f"{number} counts as a class of {path.name}. If it marks missing pixels, tag it as nodata."
                for number in classes.likely_nodata()
            )
    _leave_out_unknown(counts, nodata)
    found = _agreement(counts, clusters, names, match)
    if match == "auto":
        counts.notes.extend(_unpaired(found))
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
    own, clusters = _without_noise(*label_codes(cells[places[0]]))
    truth, classes = _without_noise(*label_codes(cells[places[1]]))
    counts = Counted(count_pairs(truth, own, len(classes), len(clusters)), classes, {}, "row", [])
    labelled, reference = (table.columns[at] for at in places)
    return counts, clusters, f"{labelled} against {reference} in {table.name}"


def _without_noise(codes: np.ndarray, labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    if -1 in labels:
        codes[codes == labels.index(-1) + 1] = 0
    return codes, labels


def _leave_out_unknown(counts: Counted, nodata: str | None) -> None:
    """Empty the lines of the reference's classes that --nodata gives by number, range or name."""
    unknown = set()
    for mark in nodata.split(",") if nodata else ():
        meant: set[Any] = {plain(mark)}
        with suppress(ValueError):  # It is a name.
            meant.update(whole_numbers("--nodata", mark, 2**32))
        found = {each for each in counts.classes if meant & {each, plain(str(counts.names.get(each, each)))}}
        if not found:
            counts.notes.append(f"The reference has no class {mark.strip()} for --nodata to leave out.")
        unknown |= found
    counts.table[1:][[each in unknown for each in counts.classes]] = 0
    counts.notes.extend(
        f"{number} counts as a class of the reference. If it marks unlabelled pixels, pass --nodata={number}."
        for number in counts.doubtful
        if number not in unknown
    )


def _unpaired(found: Agreement) -> list[str]:
    """A note if each side has classes that the other lacks, as when one says trees and the other forest."""
    only_labelled = [str(found.classes[at]) for at in np.flatnonzero(~found.confusion.any(axis=1))]
    only_known = [str(found.classes[at]) for at in np.flatnonzero(~found.confusion.any(axis=0))]
    if found.match != "none" or not (only_labelled and only_known):
        return []
    return [
        f"Only the labels have {listing(only_labelled)}, and only the reference has {listing(only_known)}. "
        "If those are the same classes, pass --match one-to-one."
    ]


def _agreement(counts: Counted, clusters: list[Any], names: dict[int, str], match: str) -> Agreement:
    """Classes go by their names where both sides have some in common, and else by their numbers."""
    classes = counts.classes
    measure = partial(agreement, counts.table[1:, 1:], n_left_out=int(counts.table[1:, 0].sum()))
    theirs = _titles(classes, counts.names)
    spellings = {plain(title): title for title in theirs if isinstance(title, str)}
    ours = [spellings.get(plain(str(title)), title) for title in _titles(clusters, names)]
    if set(ours) & set(spellings.values()):
        return measure(theirs, ours, match)
    if match == "auto" and (names or _are_codes(clusters)):
        if _fit_as_they_are(measure(classes, clusters, "one-to-one").matches, classes):
            match = "none"
        elif names:  # Named classes are meant as they are, and so none is merged with another.
            match = "one-to-one"
    if match == "none":
        known = dict(zip(clusters, ours, strict=True)) | dict(counts.names.items())
        if len(set(known.values())) < len(known):
            known = {}
        theirs = _titles(classes, known)
        ours = _titles(clusters, known)
    return measure(theirs, ours, match)


def _are_codes(clusters: list[Any]) -> bool:
    """Whether they are numbers such as 10, 20 and 30, which no clustering gives."""
    return all(isinstance(each, int) for each in clusters) and max(clusters, default=0) > 2 * len(clusters)


def _fit_as_they_are(pairs: dict[Any, Any], classes: list[Any]) -> bool:
    """Whether the best pairing gives most classes their own number, and none the number of another."""
    paired = {own: theirs for own, theirs in pairs.items() if theirs in classes}
    n_same = sum(own == theirs for own, theirs in paired.items())
    crossed = any(theirs in pairs and theirs != own for own, theirs in paired.items())
    return 2 * n_same > len(paired) and not crossed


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
        if not for_reading:
            return value
        return "" if value is None else f"{value:.1%}"

    shown = slice(_MOST_LISTED if for_reading else None)
    classes = found.classes[shown]
    producers = _or_none(found.producers_accuracy[shown])
    lines = []
    for name, right, counts in zip(classes, producers, found.confusion[shown, shown].tolist(), strict=True):
        cells = [f"{count:,}" for count in counts] if for_reading else counts
        lines.append([name, share(right), *cells])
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
