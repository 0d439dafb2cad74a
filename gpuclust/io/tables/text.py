"""CSV, TSV and aligned text. chardet finds the encoding, CleverCSV the separator, and pandas parses."""

import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import chardet
import clevercsv
import pandas as pd

from gpuclust.io.reading import Reading
from gpuclust.io.tables.aligned import aligned_to_tabs, csv, single_tabs
from gpuclust.io.tables.header import HEAD_ROWS
from gpuclust.io.tables.numbers import MISSING, NO_VALUE, kind
from gpuclust.io.tables.sheet import Cells

#: Among all the encodings there are, a short text with one accent is often taken for an obscure one.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 gb18030 big5 cp932 cp949"
_ENCODINGS += " cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256"
#: Cells that read the same in all of them. Among many figures, chardet takes Polish or French for Chinese.
_ASCII_CELLS = re.compile(rb"[\s,;][\s -~]*[\s,;]")
#: The commas, spaces and line ends in a vector separate no cells.
_VECTOR = re.compile(r"[\[{][-+\d\s.,e]*([\]}]|$)")
_CHUNK = 1 << 20
_SEPARATORS = [",", ";", "\t", "|", " "]
#: Before 3.1, pandas' default parser can get the last digit wrong, and reads "1", NUL, "5" as 1.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


class TextFile:
    """The lines of a file, which may be gzipped or a pipe."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, zipped = path.absolute(), path.suffix.lower() == ".gz"
        #: The bytes, if they cannot be read from the path again.
        self.held = None if path.is_file() and not zipped else path.read_bytes()
        try:
            self.held = gzip.decompress(self.held or b"") if zipped else self.held
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path.name} is cut short or damaged: {error}") from error
        text = next((chunk for chunk in self._chunks() if not chunk.isascii() or b"\0" in chunk[:99]), b"")
        found = chardet.detect(_ASCII_CELLS.sub(b" ", text), include_encodings=_ENCODINGS.split())["encoding"]
        self.encoding = "utf-8" if found in (None, "ascii") else found.lower()
        if reading.encoding and self.encoding != "utf-8-sig":  # A byte order mark leaves no doubt.
            self.encoding = reading.encoding.lower()
        sure = reading.encoding or self.encoding.startswith("utf")
        self.notes = [] if sure else [f"Read as {self.encoding}; if names look wrong, pass --encoding."]

    def _bytes(self) -> BinaryIO:
        return self.path.open("rb") if self.held is None else io.BytesIO(self.held)

    def _chunks(self) -> Iterator[bytes]:
        with self._bytes() as file:
            yield from iter(lambda: file.read(_CHUNK) + file.readline(), b"")

    def holds(self, wanted: bytes) -> bool:
        return any(wanted in chunk for chunk in self._chunks())

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"Cannot read {self.path.name} as {self.encoding} ({error}). If it is text, pass --encoding; "
                "if not, give it the ending of its format."
            ) from error

    def lines(self) -> Iterator[str]:
        with (
            self.decoding(),
            self._bytes() as file,
            io.TextIOWrapper(file, self.encoding, newline="") as text,
        ):
            yield from text


class TextCells(Cells):
    """The cells of a text file."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self._file = file = TextFile(path, reading)
        self.notes, self._suffix = file.notes, Path(path.name.lower().removesuffix(".gz")).suffix
        self.separator = self._delimiter = reading.separator or self._find_separator()
        self._missing = [*(NO_VALUE if reading.by_category else MISSING), *reading.nodata_words]
        #: The lines with one tab between their cells, if they were padded to line up.
        self._tabbed: list[str] | None = None
        if self.separator == " ":
            self._delimiter = "\t"
            self._tabbed = aligned_to_tabs(list(file.lines()), ragged=reading.cells in ("matrix", "series"))
        elif self.separator == "\t" and reading.cells != "matrix":
            doubled = file.holds(b"\t\t") or not file.encoding.startswith("utf-8")
            self._tabbed = single_tabs(list(file.lines())) if doubled else None
        self.quoted = all(line.startswith('"') for line in islice(file.lines(), HEAD_ROWS))
        # Looking out for spaces before cells costs pandas a quarter more time, so it is done only if need be.
        self._spaced = any(f"{self._delimiter} " in line for line in islice(self._lines(), HEAD_ROWS))

    def _find_separator(self) -> str:
        head = _VECTOR.sub("vector", "".join(islice(self._file.lines(), HEAD_ROWS)))
        lines = [line for line in re.split("[\r\n]", head) if line.strip()]
        if lines and (declared := re.fullmatch('"?sep=(.)"?', lines[0])):
            return declared[1]
        lower = lines[len(lines) // 3 :]  # Below any titles.
        sample = "\n".join(lower[: max(3, 20_000 // (len(lower[0]) if lower else 1))]).replace("\0", "")
        dialect = clevercsv.Detector().detect(sample + "\n", delimiters=_SEPARATORS)
        if dialect is None:
            raise ValueError(
                f"Cannot tell what separates the cells of {self._file.path.name}; pass --separator."
            )
        if dialect.delimiter == ",":
            return _beside_decimal_commas(lines) or ","
        return dialect.delimiter or ("\t" if self._suffix == ".tsv" else ",")

    def _lines(self) -> Iterator[str]:
        return self._file.lines() if self._tabbed is None else iter(self._tabbed)

    def rows(self) -> Any:
        return csv.reader(self._lines(), delimiter=self._delimiter, skipinitialspace=self._spaced)

    def frame(self, first: int, width: int, decimal: str | None) -> pd.DataFrame:
        reader = self.rows()
        list(islice(reader, first))
        source = self._source(first, reader.line_num)
        cells = {"sep": self._delimiter, "decimal": decimal or "\1", "skipinitialspace": self._spaced}
        rows = {"skiprows": first, "skip_blank_lines": False, "names": range(width), "compression": None}
        missing = {"keep_default_na": False, "na_values": self._missing}
        try:
            # A column that turns from numbers to words is sorted out later.
            with (
                self._file.decoding(),
                warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
            ):
                return pd.read_csv(source, **cells, **rows, **missing, **_EXACT)
        except pd.errors.ParserError as error:
            if (widest := max(map(len, reader))) > width:
                return self.frame(first, widest, decimal)
            opened = re.search(r"EOF inside string starting at row (\d+)", str(error))
            cause = f"a quote in row {int(opened[1]) + 1} is never closed" if opened else error
            raise ValueError(f"{self._file.path.name} is cut short or damaged: {cause}.") from error

    def _source(self, n_rows: int, n_lines: int) -> Path | BinaryIO:
        """UTF-8 for pandas, in which `n_rows` plain lines come before the data. It parses a path faster."""
        file, lines = self._file, self._lines()
        above = "".join(islice(lines, n_lines))
        on_disk = file.held is None and self._tabbed is None and file.encoding.startswith("utf-8")
        on_disk = on_disk and not (_OLD_PANDAS and file.holds(b"\0"))
        if on_disk and above.count("\n") == n_rows and above.count('"') % 2 == 0:
            return file.path
        return io.BytesIO(("\n" * n_rows + "".join(lines)).replace("\0", "\x1a").encode())

    def copy(self, path: Path, width: int, added: Iterable[Any]) -> bool:
        """The same encoding, quotes, spaces and line ends, so that the rest of the file is unchanged."""
        if path.suffix.lower() != self._suffix:
            return False
        reader, lines, marks, done = self.rows(), self._file.lines(), iter(added), 0
        separator = str(self.separator)
        margin = max(len(line.rstrip()) for line in self._file.lines()) + 1 if separator == " " else None
        with path.open("w", encoding=self._file.encoding, newline="") as file:
            for row in reader:
                text = "".join(islice(lines, reader.line_num - done))
                done = reader.line_num
                if (mark := next(marks, None)) is not None:
                    cells = text.rstrip("\r\n")
                    padded = cells.ljust(margin) if margin else cells + separator * (width - len(row))
                    new = (f'"{cell}"' if separator in str(cell) else str(cell) for cell in mark)
                    text = f"{padded}{separator}{separator.join(new)}{text[len(cells) :]}"
                file.write(text)
        return True


def _beside_decimal_commas(lines: list[str]) -> str | None:
    """Another separator, if it splits the header as it does the rows, and leaves every comma in a number."""
    start = next((n for n, line in enumerate(lines) if re.search(r"\d,\d", line)), 0)
    if start == 0 and all(line.count(",") < 2 for line in lines) and any(map(str.isalpha, "".join(lines))):
        return None  # "Site 1,5" has a name and a number.
    for separator in _SEPARATORS[1:]:
        rows = [line.split(separator.strip(" ") or None) for line in lines[max(start - 1, 0) :]]
        width = max(map(len, rows[1:]), default=0)
        fits = len(rows[0]) > 1 and 1 < width <= len(rows[0]) + 1
        if fits and all(kind(cell) == "number" for row in rows for cell in row if "," in cell):
            return separator
    return None
