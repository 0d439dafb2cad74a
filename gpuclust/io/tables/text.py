"""CSV, TSV and aligned text. chardet finds the encoding, CleverCSV the separator, and pandas parses."""

import codecs
import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import chardet
import clevercsv
import pandas as pd

from gpuclust.io.reading import Reading
from gpuclust.io.tables.aligned import aligned_to_tabs
from gpuclust.io.tables.header import HEAD_ROWS
from gpuclust.io.tables.numbers import MISSING

#: Among all the encodings there are, a short text with one accent is often taken for an obscure one.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1251 gb18030 big5 cp932 cp949"
_SEPARATORS = [",", ";", "\t", "|", " "]
#: Before 3.1, pandas' default parser can get the last digit wrong.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}

csv.field_size_limit(2**31 - 1)  # A polygon in WKT is one cell.


class TextCells:
    """The cells of a text file, which may be gzipped or a pipe."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.notes, zipped = path.absolute(), list[str](), path.suffix.lower() == ".gz"
        self.suffix = Path(path.stem if zipped else path.name).suffix.lower()
        #: The bytes, if they cannot be read from the path again.
        self._held = None if path.is_file() and not zipped else path.read_bytes()
        try:
            self._held = gzip.decompress(self._held or b"") if zipped else self._held
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path.name} is cut short or damaged: {error}") from error
        self._find_encoding(reading.encoding)
        self.separator: str | None = reading.separator or self._find_separator()
        #: The lines of aligned text, with tabs between their cells.
        self._tabbed = aligned_to_tabs(list(self._lines())) if self.separator == " " else None
        self._delimiter = str(self.separator) if self._tabbed is None else "\t"
        # Looking out for spaces before cells costs pandas a quarter more time, so it is done only if need be.
        self._spaced = any(f"{self._delimiter} " in line for line in islice(self._parsed_lines(), HEAD_ROWS))

    def _bytes(self) -> BinaryIO:
        return self.path.open("rb") if self._held is None else io.BytesIO(self._held)

    def _find_encoding(self, asked: str | None) -> None:
        """chardet is shown the lines that are not ASCII: among many numbers it loses sight of a few names."""
        special, self._has_nul = list[bytes](), False
        with self._bytes() as file:
            start = file.read(1 << 12)
            file.seek(0)
            while chunk := file.read(1 << 16) + file.readline():
                self._has_nul |= b"\0" in chunk
                if len(special) < 100 and not chunk.isascii():
                    special += [line for line in chunk.splitlines(keepends=True) if not line.isascii()]
        sample = start if b"\0" in start else b"".join(special[:100])  # UTF-16 cannot be cut as bytes.
        self.encoding = (
            asked or chardet.detect(sample, include_encodings=_ENCODINGS.split())["encoding"] or "utf-8"
        )
        with self._decoding():
            self.encoding = codecs.lookup(self.encoding).name
        if self.encoding.startswith("utf-8"):  # The copy gets a BOM only if this file has one.
            self.encoding = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8"
        elif not (asked or self.encoding.startswith("utf")):
            self.notes.append(f"Read as {self.encoding}; if names look wrong, pass --encoding.")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"Cannot read {self.path.name} as {self.encoding} ({error}). If it is text, pass --encoding; "
                "if not, give it the ending of its format."
            ) from error

    def _lines(self) -> Iterator[str]:
        with self._decoding(), self._bytes() as file:
            yield from io.TextIOWrapper(file, self.encoding, newline="")

    def _find_separator(self) -> str:
        lines = [line.rstrip("\r\n") for line in islice(self._lines(), HEAD_ROWS) if line.strip()]
        if lines and (declared := re.fullmatch('"?sep=(.)"?', lines[0])):
            return declared[1]
        lower = lines[len(lines) // 3 :]  # Below any titles.
        sample = "\n".join(lower[: max(3, 20_000 // (len(lower[0]) if lower else 1))]).replace("\0", "")
        dialect = clevercsv.Detector().detect(sample + "\n", delimiters=_SEPARATORS)
        if dialect is None:
            raise ValueError(f"Cannot tell what separates the cells of {self.path.name}; pass --separator.")
        return dialect.delimiter or ("\t" if self.suffix == ".tsv" else ",")

    def _parsed_lines(self) -> Iterator[str]:
        return self._lines() if self._tabbed is None else iter(self._tabbed)

    def rows(self) -> Any:
        return csv.reader(self._parsed_lines(), delimiter=self._delimiter, skipinitialspace=self._spaced)

    def frame(self, first: int, width: int, decimal: str) -> pd.DataFrame:
        reader = self.rows()
        list(islice(reader, first))
        try:
            return self._parse(self._source(first, reader.line_num), first, width, decimal)
        except pd.errors.ParserError as error:
            if (widest := max(map(len, reader))) > width:
                return self.frame(first, widest, decimal)
            opened = re.search(r"EOF inside string starting at row (\d+)", str(error))
            cause = f"a quote in row {int(opened[1]) + 1} is never closed" if opened else error
            raise ValueError(f"{self.path.name} is cut short or damaged: {cause}.") from error

    def _source(self, n_rows: int, n_lines: int) -> Path | BinaryIO:
        """UTF-8 for pandas, in which `n_rows` plain lines come before the data. It parses a path faster."""
        lines = self._parsed_lines()
        above = "".join(islice(lines, n_lines))
        on_disk = self._held is None and self._tabbed is None and self.encoding.startswith("utf-8")
        if on_disk and not self._has_nul and above.count("\n") == n_rows and above.count('"') % 2 == 0:
            return self.path
        # pandas would end a cell at a NUL, and so read "1", NUL, "5" as 1.
        return io.BytesIO(("\n" * n_rows + "".join(lines)).replace("\0", "\x1a").encode())

    def _parse(self, source: Path | BinaryIO, first: int, width: int, decimal: str) -> pd.DataFrame:
        cells = {"sep": self._delimiter, "decimal": decimal, "skipinitialspace": self._spaced, **_EXACT}
        rows = {"skiprows": first, "skip_blank_lines": False, "names": range(width), "compression": None}
        # A column that turns from numbers to words is sorted out later.
        with self._decoding(), warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(source, keep_default_na=False, na_values=MISSING, **cells, **rows)

    def copy(self, path: Path, width: int, added: Iterator[Any]) -> bool:
        """The same encoding, quotes, spaces and line ends, so that the rest of the file is unchanged."""
        if path.suffix.lower() != self.suffix:
            return False
        reader, lines, done, separator = self.rows(), self._lines(), 0, str(self.separator)
        margin = None if self._tabbed is None else max(len(line.rstrip()) for line in self._lines()) + 1
        with path.open("w", encoding=self.encoding, newline="") as file:
            for row in reader:
                text = (
                    next(lines)
                    if reader.line_num == done + 1
                    else "".join(islice(lines, reader.line_num - done))
                )
                done = reader.line_num
                if (mark := next(added, None)) is not None:
                    cells = text.rstrip("\r\n")
                    padded = cells.ljust(margin) if margin else cells + separator * (width - len(row))
                    text = f"{padded}{separator}{mark}{text[len(cells) :]}"
                file.write(text)
        return True
