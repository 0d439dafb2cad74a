"""Rows as sets of items, from a table of categories, a 0/1 matrix or a list of transactions."""

import numbers
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from gpuclust.backend.arrays import Arrays, to_numpy
from gpuclust.backend.portable.graphs import WORD_BITS
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.sequential import links

KINDS = ("auto", "categories", "baskets", "transactions")
#: A table of 0 and 1 may have other values in so many cells for each row: slips and codes, not categories.
#: One such cell is allowed from 20 rows on.
_STRAY_SHARE, _ROWS_FOR_A_STRAY = 0.02, 20


class Baskets(NamedTuple):
    """Row i holds the items numbered `items[starts[i]:starts[i + 1]]`, each once."""

    starts: np.ndarray
    items: np.ndarray
    #: What each item is called: "column=value", a column's number, or an item of a transaction.
    names: list[str]
    kind: str
    #: The columns of the input; 0 for transactions.
    n_features: int

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def take(self, rows: np.ndarray) -> "Baskets":
        """Some rows, with only the items that they hold."""
        sizes = self.sizes[rows]
        starts = _starts(sizes)
        held = self.items[np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])]
        used, items = np.unique(held, return_inverse=True)
        return self._replace(starts=starts, items=items.astype(np.int32), names=[self.names[i] for i in used])

    def bits(self, rows: slice, bit_of: np.ndarray, n_bits: int) -> np.ndarray:
        """A run of rows as bit sets, where `bit_of` gives each item's bit, or -1 to leave it out."""
        sets = np.zeros((rows.stop - rows.start, max(1, -(-n_bits // WORD_BITS))), np.uint32)
        links.pack(read_only(self.starts[rows.start :]), read_only(self.items), read_only(bit_of), sets)
        return sets


def as_baskets(X: Any, kind: str, missing: Iterable[Any]) -> Baskets:
    """X as sets. `kind` is one of `KINDS`; values in `missing`, and NaN and None, give no item."""
    absent = set(map(_name, missing))
    if kind == "transactions" or (kind == "auto" and _is_transactions(X)):
        return _of_transactions(X, absent)
    if isinstance(X, np.ma.MaskedArray):  # As everywhere, one masked cell leaves its row out.
        kept = ~np.ma.getmaskarray(X).any(axis=-1)
        baskets = as_baskets(X.data[kept], kind, absent)
        sizes = np.zeros(len(X), np.int64)
        sizes[kept] = baskets.sizes
        return baskets._replace(starts=_starts(sizes))
    table = _checked(X)
    if sparse.issparse(table):
        if kind == "categories":
            raise ValueError('A sparse X holds baskets. Make it dense for kind="categories".')
        return _of_nonzeros([table], absent)
    kinds = {table.dtype.kind} if isinstance(table, np.ndarray) else {each.kind for each in table.dtypes}
    if kind != "categories" and kinds <= set("biuf"):
        if kind == "baskets" or _are_few(sum(_strays(each, absent) for each in _pieces(table)), len(table)):
            return _of_nonzeros(map(sparse.csr_array, _pieces(table)), absent)
        kind = "categories"
    return _of_columns(pd.DataFrame(table, copy=False), kind, absent)


def _name(value: Any) -> str:
    """1, 1.0, True and "1" are one category: a column's type changes with a missing value, or a file."""
    if isinstance(value, np.bool_ | numbers.Integral) or (
        isinstance(value, numbers.Real) and float(value).is_integer()
    ):
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def _starts(sizes: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _is_transactions(X: Any) -> bool:
    if not isinstance(X, list | tuple | pd.Series) or not all(map(_is_collection, X)):
        return False
    return any(isinstance(row, set | frozenset) for row in X) or len(set(map(len, X))) > 1


def _is_collection(row: Any) -> bool:
    return isinstance(row, Collection) and not isinstance(row, str | bytes)


def _checked(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise ValueError(f"X must have a row and a column or more, not the shape {X.shape}.")
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # NumPy would otherwise turn a NaN beside text into "nan".
    rows = to_numpy(X) if hasattr(X, "__dlpack__") else X
    return check_array(rows, dtype=None, accept_sparse="csr", ensure_all_finite=False, input_name="X")


def _pieces(table: Any) -> Iterable[np.ndarray]:
    for rows in Arrays().pieces(*table.shape):
        if isinstance(table, np.ndarray):
            yield table[rows].astype(np.float64)
        else:
            yield table.iloc[rows].to_numpy(np.float64, na_value=np.nan)


def _is_missing(values: np.ndarray, absent: set[str]) -> np.ndarray:
    codes = pd.to_numeric(pd.Series(sorted(absent), dtype=object), errors="coerce").dropna()
    return np.isnan(values) | np.isin(values, codes.to_numpy(np.float64))


def _strays(values: np.ndarray, absent: set[str]) -> int:
    """How many values are neither 0, nor 1, nor missing."""
    return int(np.count_nonzero(~_is_missing(values[(values != 0) & (values != 1)], absent)))


def _are_few(strays: int, n_rows: int) -> bool:
    return strays <= max(_STRAY_SHARE * n_rows, n_rows >= _ROWS_FOR_A_STRAY)


def _of_nonzeros(matrices: Iterable[Any], absent: set[str]) -> Baskets:
    sizes, items = [], []
    for each in matrices:
        matrix = sparse.csr_array(each, copy=True)
        matrix.sum_duplicates()
        matrix.data[_is_missing(matrix.data, absent)] = 0
        matrix.eliminate_zeros()
        sizes.append(np.diff(matrix.indptr))
        items.append(matrix.indices.astype(np.int32))
    names = [str(column) for column in range(matrix.shape[1])]
    return Baskets(_starts(np.concatenate(sizes)), np.concatenate(items), names, "baskets", len(names))


def _of_columns(table: pd.DataFrame, kind: str, absent: set[str]) -> Baskets:
    codes = np.empty(table.shape[::-1], np.int32)
    values = []
    for column, (title, cells) in enumerate(table.items()):
        try:
            codes[column], found = pd.factorize(cells)
        except TypeError as error:
            raise TypeError(f"Column {title!r} of X: each argument must be a string or a number.") from error
        values.append([_name(value) for value in found])
    strangers = set(chain.from_iterable(values)) - absent - {"0", "1"}
    strays = sum(
        np.count_nonzero(np.isin(cells, [code for code, value in enumerate(found) if value in strangers]))
        for cells, found in zip(codes, values, strict=True)
    )
    binary = _are_few(int(strays), len(table))
    if kind == "baskets" and not binary:
        raise ValueError(
            f'kind="baskets" takes a table of 0 and 1, or of numbers, but X holds {min(strangers)!r}.'
        )
    kind = "baskets" if binary and kind != "categories" else "categories"
    absent = absent | {"0"} if kind == "baskets" else absent
    numbers: dict[str, int] = {}
    for column, found in enumerate(values):
        names = (str(column) if kind == "baskets" else f"{column}={value}" for value in found)
        items = [
            -1 if value in absent else numbers.setdefault(name, len(numbers))
            for value, name in zip(found, names, strict=True)
        ]
        codes[column] = np.array([*items, -1], np.int32)[codes[column]]  # pandas codes NaN as -1.
    held = codes.T >= 0
    return Baskets(_starts(held.sum(axis=1)), codes.T[held], list(numbers), kind, table.shape[1])


def _of_transactions(X: Any, absent: set[str]) -> Baskets:
    rows = list(X.to_numpy(object) if isinstance(X, pd.DataFrame) else X)
    for number, row in enumerate(rows):
        if not _is_collection(row):
            raise ValueError(f"A transaction is a set or list of items, but row {number} of X is {row!r}.")
    codes, found = pd.factorize(pd.Series(list(chain.from_iterable(rows)), dtype=object))
    names = sorted({_name(value) for value in found} - absent)  # A set's order differs from run to run.
    items = np.append(pd.Index(names).get_indexer([_name(value) for value in found]), -1)[codes]
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    held = items >= 0
    matrix = sparse.csr_array((held[held], (owners[held], items[held])), (len(rows), len(names)))
    return Baskets(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), names, "transactions", 0)
