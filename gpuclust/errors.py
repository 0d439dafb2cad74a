"""Refusals that carry the parameter, row or class that they speak of, for each front end to word."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Parameter:
    """A parameter, by its name in Python, and perhaps the value that it was given."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"


@dataclass(frozen=True)
class Row:
    """A row of an argument, counted from 0. It begins a sentence."""

    number: int
    argument: str = "X"

    def __str__(self) -> str:
        return f"Row {self.number} of {self.argument}"


@dataclass(frozen=True)
class RowCount:
    """How many rows there are. scikit-learn's checks look for its word for that."""

    count: int

    def __str__(self) -> str:
        return f"n_samples={self.count}"


@dataclass(frozen=True)
class Class:
    """A class or cluster, by its label."""

    label: Any

    def __str__(self) -> str:
        return f"class {self.label}"


Part: TypeAlias = str | Parameter | Row | RowCount | Class
#: A piece of a message: plain text, a mention, or several of those in a row.
Words: TypeAlias = Part | tuple["Words", ...]


class InputError(ValueError):
    """A ValueError whose message is its `parts`, one after another.

    Examples
    --------
    >>> error = InputError(Parameter("n_clusters", 9), " is too many.")
    >>> str(error), error.parts[0].name
    ('n_clusters=9 is too many.', 'n_clusters')
    """

    def __init__(self, *words: Words) -> None:
        self.parts = tuple(_flattened(words))
        super().__init__("".join(map(str, self.parts)))


def _flattened(words: Words) -> Iterator[Part]:
    if isinstance(words, tuple):
        for each in words:
            yield from _flattened(each)
    else:
        yield words
