"""Finds a model's features among the columns or bands of new data."""

import re
from collections.abc import Hashable, Sequence
from os.path import commonprefix

from gpuclust.io.dataset import Dataset
from gpuclust.io.imaging import POSITION, band_code
from gpuclust.io.reading import listing, plain, position


def match_features(
    dataset: Dataset,
    wanted: list[str],
    named: bool,
    count: int,
    picked: bool,
    n_columns: int | None = None,
    strict: bool = True,
) -> None:
    """Give the dataset the `count` features of other data: by name or, lacking names, by position.

    Parameters
    ----------
    wanted : list of str
        Their names, if they are known.
    named : bool
        Whether those came from a header or a file's own descriptions, not from positions or file names.
    picked : bool
        Whether the user has listed the dataset's features, in order.
    n_columns : int, optional
        How many columns or bands the other data had.
    strict : bool
        If not, band files whose names have nothing in common stand for each other in order.
    """
    if dataset.padded and dataset.features == wanted[: len(dataset.chosen)]:  # Series may be shorter.
        dataset.use(dataset.chosen)
        return
    if dataset.uneven and dataset.features[: len(wanted)] == wanted:  # And longer.
        return
    found = _places(wanted, dataset.columns)
    if not named and _are_positions(wanted):
        found = None if picked else _by_position(dataset, wanted, count, n_columns)
    elif found is None and not picked and (dataset.named or not _are_positions(dataset.columns)):
        found = _by_other_names(dataset, wanted, named, strict)
    if found and (not picked or sorted(found) == sorted(dataset.chosen)):
        dataset.use(found)
        return
    if len(dataset.chosen) != count:
        raise ValueError(
            f"{count} features are needed{f' ({listing(wanted)})' * bool(wanted)}, and {dataset.name} gives "
            f"{len(dataset.chosen)} ({listing(dataset.features)}). List them, in order, with "
            f"{_option(dataset)}."
        )
    if wanted and list(map(plain, wanted)) != list(map(plain, dataset.features)):
        dataset.notes.append(f"They stand, in this order, for {listing(wanted, 12)}.")


def _option(dataset: Dataset) -> str:
    return "--bands" if len(dataset.shape) == 2 else "--columns"


def _are_positions(names: Sequence[str]) -> bool:
    return all(map(POSITION.fullmatch, names))


def _places(wanted: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Where each is among `names`, if all are there."""
    found = [index for name in wanted if (index := position(name, names)) is not None]
    return found if len(set(found)) == len(wanted) else None


def _by_position(dataset: Dataset, wanted: list[str], count: int, n_columns: int | None) -> list[int] | None:
    """The same positions, if the data is laid out as the other was. None takes the features in order."""
    found, image = _places(wanted, dataset.columns), len(dataset.shape) == 2
    if dataset.n_columns == n_columns:
        numbers = [int(re.sub(r"\D", "", name)) - 1 for name in wanted]
        return found or (numbers if image and max(numbers) < len(dataset.columns) else None)
    if found is None or found == list(range(count)):  # The first few may have been all there were.
        return None
    if image and n_columns is not None:
        raise ValueError(
            f"The model took {listing(wanted, 20)} of {n_columns} bands, and {dataset.name} has "
            f"{dataset.n_columns}. List those that stand for them, in that order, with --bands."
        )
    return found


def _by_other_names(dataset: Dataset, wanted: list[str], named: bool, strict: bool) -> list[int] | None:
    """The bands of two scenes, by what tells each from the others of its scene, such as B04."""
    shared = False
    if not (named and len(dataset.shape) == 1):  # The columns of two tables must agree in full.
        ways = (
            [_codes] if _have_codes(wanted) and _have_codes(dataset.features) else [_codes, _words, _middles]
        )
        for keys in ways:
            ours, theirs = keys(wanted), keys(dataset.columns)
            if all(key and theirs.count(key) == ours.count(key) == 1 for key in ours):
                return [theirs.index(key) for key in ours]
            shared = shared or len(ways) == 1 or any(key and key in theirs for key in ours)
    shared = shared or any(position(name, dataset.columns) is not None for name in wanted)
    if strict or shared or (named and dataset.named):
        absent = _absent(wanted, dataset.columns)
        raise ValueError(
            f"{dataset.name} lacks {listing(absent)}; it has {listing(dataset.columns, 20)}. For features "
            f"under other names, pass those with {_option(dataset)}, in the order of {listing(wanted, 20)}."
        )
    return None


def _absent(wanted: list[str], names: list[str]) -> list[str]:
    absent = [name for name in wanted if position(name, names) is None]
    codes = set(filter(None, _codes(names)))
    return [name for name in absent if band_code(name) not in codes] or absent


def _codes(names: Sequence[str]) -> list[Hashable]:
    return list(map(band_code, names))


def _have_codes(names: Sequence[str]) -> bool:
    """Whether each has a band's number of its own."""
    return len(set(filter(None, _codes(names)))) == len(names)


def _words(names: Sequence[str]) -> list[Hashable]:
    """The words of each name that not all have."""
    words = [frozenset(re.findall(r"[^\W_]+", plain(name))) for name in names]
    common = frozenset.intersection(*words)
    return [own - common for own in words]


def _middles(names: Sequence[str]) -> list[Hashable]:
    """The names without the start and the end that all share."""
    start = len(commonprefix(names))  # noqa: RUF071
    end = len(commonprefix([name[::-1] for name in names]))  # noqa: RUF071
    return [name[start : len(name) - end] for name in names]
