"""Finds a model's features among the columns or bands of new data."""

import re
from os.path import commonprefix

from gpuclust.io.dataset import Dataset
from gpuclust.io.reading import listing, position

_POSITION = re.compile(r"(band|column) \d+")


def match_features(dataset: Dataset, wanted: list[str], named: bool, count: int, picked: bool) -> None:
    """Give the dataset the `count` features of other data: by name or, lacking names, by position.

    `picked` says that the user has listed the dataset's features, in order.
    """
    found = [index for name in wanted if (index := position(name, dataset.columns)) is not None]
    if not named and all(_POSITION.fullmatch(name) for name in wanted):
        # Positions carry over if they were a choice among more. The first few may have been all there were.
        found = [] if picked or found == list(range(count)) else found
    elif not (named or picked) and len(found) < count == len(dataset.chosen):
        ours, theirs = _distinctive(wanted), _distinctive(dataset.features)  # The band files of two scenes.
        found = [dataset.chosen[theirs.index(name)] for name in ours] if set(ours) == set(theirs) else found
    if len(set(found)) == count and (not picked or sorted(found) == sorted(dataset.chosen)):
        dataset.use(found)
    elif not picked and ((named and dataset.named) or _misplaced(wanted, dataset.features)):
        absent = [name for name in wanted if position(name, dataset.columns) is None]
        raise ValueError(
            f"{dataset.name} lacks {listing(absent)}; it has {listing(dataset.columns, 20)}. For features "
            f"under other names, pass those with --columns, in the order of {listing(wanted, 20)}."
        )
    elif len(dataset.chosen) != count:
        raise ValueError(
            f"{count} features are needed{f' ({listing(wanted)})' * bool(wanted)}, and {dataset.name} gives "
            f"{len(dataset.chosen)} ({listing(dataset.features)}). List them, in order, with --columns."
        )
    elif wanted and wanted != dataset.features:
        dataset.notes.append(f"They stand, in this order, for {listing(wanted, 12)}.")


def _distinctive(names: list[str]) -> list[str]:
    """The names without the start and the end that all share."""
    start, end = (len(commonprefix(each)) for each in (names, [name[::-1] for name in names]))  # noqa: RUF071
    return [name[start : len(name) - end] for name in names]


def _misplaced(wanted: list[str], features: list[str]) -> bool:
    """Whether taking the features in order would let one stand for another that is there too."""
    pairs = zip(wanted, features, strict=False)
    return any(own != name and own in wanted and not _POSITION.fullmatch(own) for name, own in pairs)
