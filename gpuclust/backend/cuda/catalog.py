"""The kernels in kernels/*.cu: their sources, instances and parameters, read from the files themselves."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FOLDER = Path(__file__).with_name("kernels")
THREADS = 256
#: Without `--fmad=false` the compiler fuses products and sums, and reference distances get other bits.
OPTIONS = ("--std=c++17", "--fmad=false")

_SCALARS = {"int": np.int32, "i64": np.int64, "u64": np.uint64, "float": np.float32, "double": np.float64}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_KERNEL = re.compile(
    r"^(?:// Instances: ([^\n]+)\ntemplate [^\n]+\n)?KERNEL\S* (\w+)\((.*?)\) \{", re.MULTILINE | re.DOTALL
)


class Kernel(NamedTuple):
    """One instance of a kernel."""

    #: As C++ spells it, such as "extent<u32>".
    name: str
    file: str
    #: The C++ type of each parameter.
    parameters: tuple[str, ...]

    def arguments(self, given: Sequence[Any], stored_types: Sequence[Any]) -> list[Any]:
        """`given` as the card needs it. CuPy passes arguments on unconverted, so scalars are cast here.

        None is a null pointer. A `Stored` parameter is not given: it is the type of the array before it.
        """
        values = list(given)
        for position, kind in enumerate(self.parameters):
            if kind == "Stored":
                values.insert(position, np.int32(stored_types.index(values[position - 1].dtype)))
            elif not kind.endswith("*"):
                values[position] = _SCALARS[kind](values[position])
            elif values[position] is None:
                values[position] = np.uint64(0)
        return values


@cache
def kernels() -> dict[str, Kernel]:
    """Every instance that may be launched, and that the tests therefore compile, by name."""
    return {kernel.name: kernel for path in sorted(FOLDER.glob("*.cu")) for kernel in _declared(path)}


def _declared(path: Path) -> Iterator[Kernel]:
    for instances, name, declaration in _KERNEL.findall(path.read_text("utf-8")):
        parameters = tuple(parameter.rsplit(None, 1)[0].strip() for parameter in declaration.split(","))
        for suffix in [f"<{each}>" for each in instances.split(" | ")] if instances else [""]:
            yield Kernel(name + suffix, path.name, parameters)


@cache
def source(file: str) -> str:
    """A file with each of its headers written in once, so that a cache of builds sees a change to any."""
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        return _INCLUDE.sub(lambda match: expand(match[1]), (FOLDER / name).read_text("utf-8"))

    return expand(file)
