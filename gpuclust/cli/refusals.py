"""Words the library's refusals for a user of the command line."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from gpuclust.errors import Class, InputError, Parameter, Part, Row, RowCount


@contextmanager
def in_terms_of_options(
    params: Iterable[str], first_label: int, renamed: Mapping[str, str] | None = None
) -> Iterator[None]:
    """An estimator's refusal, with its parameters under the names that the user types.

    A class gets its number in the output, which calls the first one `first_label`. `renamed` has the
    options that are not called after their parameters.
    """
    # Advice may name these although the user has not given them.
    names = (
        *params,
        "sample_size",
        "regularization",
        "max_neighbors",
        "bin_seeding",
        "cells",
        "density",
        "reg_covar",
    )
    options = {name: "--" + name.replace("_", "-") for name in names}
    options |= {"n_clusters": "-k", "target_clusters": "-k", "n_components": "-k", **(renamed or {})}

    def worded(part: Part) -> str:
        match part:
            case Parameter(name, value) if name in options:
                return options[name] if value is None else f"{options[name]} {value}"
            case Row(number, "X"):
                return f"Row {number} of the data (counted from 0)"
            case RowCount(count):
                return str(count)
            case Class(label) if first_label:
                return str(Class(label + first_label))
        return str(part)

    try:
        yield
    except InputError as error:
        raise ValueError("".join(map(worded, error.parts))) from error
