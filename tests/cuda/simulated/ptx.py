"""Reads PTX text into variables and functions."""

import re
from typing import NamedTuple

_IGNORED = re.compile(
    r"//[^\n]*|/\*.*?\*/|^\s*\.(?:version|target|address_size|file|loc)\b[^\n]*|\.pragma[^;]*;",
    re.MULTILINE | re.DOTALL,
)
_FUNCTION = re.compile(
    r"\s*(?:\.\w+\s+)*?\.(?P<kind>entry|func)\s+(?:\((?P<results>[^)]*)\)\s*)?(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)(?P<end>[{;])"
)
_VARIABLE = re.compile(
    r"\s*(?P<directives>(?:\.[\w:]+\s+(?:\d+\s+)?)+)(?P<name>[\w$%]+)\s*(?:\[(?P<count>\d*)\])?"
    r"\s*(?:=(?P<values>.*))?",
    re.DOTALL,
)
_STATEMENT = re.compile(r"\s*(?:([{}])|([\w$]+)\s*:(?!:)|([^;]+);)")
_INSTRUCTION = re.compile(r"(?:@(!?[\w%$]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,]+")


class Variable(NamedTuple):
    name: str
    #: "param", "shared", "local", "const" or "global".
    space: str
    item_size: int
    #: None for the shared array whose size is given at the launch.
    count: int | None
    values: list[str]


class Registers(NamedTuple):
    """A declaration such as `.reg .b32 %r<9>`, which stands for %r0 to %r8."""

    names: list[str]
    is_wide: bool


class Label(NamedTuple):
    name: str


class Targets(NamedTuple):
    """The labels among which an indexed branch chooses. The label before it is its name."""

    labels: list[str]


class Instruction(NamedTuple):
    #: Such as "add.rn.f32".
    opcode: str
    operands: list[str]
    #: A predicate, after "!" if it must be false.
    guard: str | None = None


class Function(NamedTuple):
    name: str
    is_kernel: bool
    #: The results, and then the arguments.
    parameters: list[Variable]
    max_threads: int
    #: Statements of the kinds above. A list among them is a scope in braces.
    body: list


def parse(text):
    """A module's variables, and the functions that have a body, by name."""
    text = _IGNORED.sub("", text).rstrip()
    variables, functions = [], {}
    position = 0
    while position < len(text):
        head = _FUNCTION.match(text, position)
        if not head:
            end = text.index(";", position)
            variables.append(_variable(text[position:end]))
            position = end + 1
        elif head["end"] == ";":
            position = head.end()
        else:
            body, position = _scope(text, head.end())
            functions[head["name"]] = _function(head, body)
    return variables, functions


def items(text):
    """The parts of a list with commas, which may be in braces or parentheses."""
    return [item.strip() for item in text.strip().strip("{}()").split(",") if item.strip()]


def _function(head, body):
    declared = items(head["results"] or "") + items(head["parameters"] or "")
    limit = re.search(r"\.maxntid\s+(\d+)", head["directives"])
    max_threads = int(limit[1]) if limit else 1024
    return Function(head["name"], head["kind"] == "entry", list(map(_variable, declared)), max_threads, body)


def _variable(text):
    found = _VARIABLE.fullmatch(text)
    space = re.search(r"\.(param|shared|local|const|global)\b", found["directives"])[1]
    bits = int(re.search(r"\.[bsuf](\d+)\b", found["directives"])[1])
    count = None if found["count"] == "" else int(found["count"] or 1)
    return Variable(found["name"], space, bits // 8, count, items(found["values"] or ""))


def _scope(text, position):
    """The statements up to the closing brace, and the position after it."""
    statements = []
    while True:
        found = _STATEMENT.match(text, position)
        brace, label, statement = found.groups()
        position = found.end()
        if brace == "}":
            return statements, position
        if brace:
            inner, position = _scope(text, position)
            statements.append(inner)
        else:
            statements.append(Label(label) if label else _statement(statement))


def _statement(text):
    if text.startswith(".reg"):
        kind, listed = re.fullmatch(r"\.reg\s*\.(\w+)\s+(.*)", text, re.DOTALL).groups()
        return Registers([name for item in items(listed) for name in _numbered(item)], kind.endswith("64"))
    if text.startswith(".branchtargets"):
        return Targets(items(text.removeprefix(".branchtargets")))
    if text.startswith("."):
        return _variable(text)
    guard, opcode, operands = _INSTRUCTION.fullmatch(text).groups()
    return Instruction(opcode, _OPERAND.findall("".join(operands.split())), guard)


def _numbered(name):
    stem, _, count = name.removesuffix(">").partition("<")
    return [f"{stem}{number}" for number in range(int(count))] if count else [name]
