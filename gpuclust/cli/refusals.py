"""Words the library's refusals for a user of the command line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gpuclust.measures.signatures import SingularClassError


@contextmanager
def in_terms_of_options(params: Iterable[str], first_label: int) -> Iterator[None]:
    """An estimator's refusal, with its parameters under the names that the user types.

    A class gets its number in the output, which calls the first one `first_label`.
    """
    options = {name: "--" + name.replace("_", "-") for name in (*params, "sample_size", "regularization")}
    options |= {"n_clusters": "-k", "target_clusters": "-k"}

    def option(match: re.Match[str]) -> str:
        name, equals = match.groups()
        a_plain_word = not equals and "_" not in name and name != "regularization" and match.start() > 0
        return match[0] if a_plain_word else options[name] + " " * bool(equals)

    try:
        yield
    except ValueError as error:
        worded = error.counted_from(first_label) if isinstance(error, SingularClassError) else error
        message = re.sub(rf"\b({'|'.join(options)})\b(=?)", option, str(worded))
        message = re.sub(r"(Row \d+) of X", r"\1 of the data (counted from 0)", message)
        raise ValueError(message.replace("n_samples=", "")) from error
