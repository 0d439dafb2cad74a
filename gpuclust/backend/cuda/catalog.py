"""The kernels in kernels/*.cu: their sources, instances and parameters, read from the files themselves."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("kernels")
#: The threads of a block, unless a file defines BLOCK_THREADS.
THREADS = 256
#: Without `--fmad=false` the compiler fuses products and sums, and reference distances get other bits.
OPTIONS = ("--std=c++17", "--fmad=false")

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_BLOCK_THREADS = re.compile(r"^#define BLOCK_THREADS (\d+)$", re.MULTILINE)
_KERNEL = re.compile(
    r"^(?:// Instances: ([^\n]+)\ntemplate [^\n]+\n)?KERNEL(?:_FITTING\(.*?\))?\s(\w+)\((.*?)\) \{",
    re.MULTILINE | re.DOTALL,
)


class Kernel(NamedTuple):
    """One instance of a kernel."""

    #: As C++ spells it, such as "extent<u32>".
    name: str
    file: str
    #: The C++ type of each parameter.
    parameters: tuple[str, ...]
    #: Of a block.
    threads: int


@cache
def kernels() -> dict[str, Kernel]:
    """Every instance that may be launched, and that the tests therefore compile, by name."""
    return {kernel.name: kernel for path in sorted(FOLDER.glob("*.cu")) for kernel in _declared(path)}


def companions(kernel: Kernel) -> tuple[str, ...]:
    """The instances that are compiled with this one: its whole file, unless that has nothing but templates.

    The compiler builds a file's plain kernels whether they are asked for or not.
    """
    names = tuple(each.name for each in kernels().values() if each.file == kernel.file)
    return (kernel.name,) if all("<" in name for name in names) else names


def _declared(path: Path) -> Iterator[Kernel]:
    text = path.read_text("utf-8")
    threads = int(own[1]) if (own := _BLOCK_THREADS.search(text)) else THREADS
    for instances, name, declaration in _KERNEL.findall(text):
        parameters = tuple(parameter.rsplit(None, 1)[0].strip() for parameter in declaration.split(","))
        for suffix in [f"<{each}>" for each in instances.split(" | ")] if instances else [""]:
            yield Kernel(name + suffix, path.name, parameters, threads)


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
