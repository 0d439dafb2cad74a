"""The manual's examples run, and its links lead somewhere."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import gpuclust
from gpuclust.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, workplace):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "example"})


def test_commands_on_the_example_scene(workplace):
    lines = {line for page in PAGES for block in blocks(page, "(?:sh|bash)?") for line in block.splitlines()}
    commands = sorted(
        line for line in lines if line.startswith("gpuclust ") and "examples/olinda.tif" in line
    )
    assert commands
    for command in sorted(commands, key=lambda line: " predict " in line):
        assert main(shlex.split(command, comments=True)[1:]) == 0, command


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem.startswith("tutorial")], ids=lambda page: page.name
)
def test_tutorials(page, workplace, capsys):
    """Its commands run in order, and print the lines that it shows."""
    text, printed = page.read_text(encoding="utf-8"), ""
    for name, content in re.findall(r"`(\w+\.csv)`:\n\n```csv\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        Path(name).write_text(content, encoding="utf-8")
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            assert main(arguments) == 0, line
            printed += capsys.readouterr().out
    shown = "".join(blocks(page, "text")).splitlines()
    assert shown
    assert [line for line in shown if line not in printed] == []


def docstring_faults(public):
    """What the docstring of a class or function lacks, and whether its examples fail."""
    text, signature = inspect.getdoc(public) or "", inspect.signature(public)
    sections = dict(re.findall(r"^(\w+)\n-{3,}\n(.*?)(?=^\w+\n-{3,}\n|\Z)", text, re.MULTILINE | re.DOTALL))
    wanted = ["Parameters", "Examples"]
    if inspect.isclass(public):
        wanted.append("Attributes")
    elif signature.return_annotation is not None:
        wanted.append("Returns")
    faults = [f"no {section}" for section in wanted if section not in sections]
    entries = re.findall(r"^[^\s:][^:\n]*", sections.get("Parameters", ""), re.MULTILINE)
    described = re.findall(r"\w+", " ".join(entries))
    faults += [f"no entry for {name}" for name in signature.parameters if name not in described]
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    examples = doctest.DocTestParser().get_examples(sections.get("Examples", ""))
    if not any(example.want for example in examples):
        faults.append("no example with a result")
    if any(runner.run(test).failed for test in doctest.DocTestFinder().find(public, globs={})):
        faults.append("an example fails")
    return faults


@pytest.mark.parametrize("name", gpuclust.__all__)
def test_public_docstrings(name, workplace):
    assert docstring_faults(getattr(gpuclust, name)) == []
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("", "", []),
        (">>> 1 + 1\n2", ">>> two = 1 + 1", ["no example with a result"]),
        ("\n2", "\n3", ["an example fails"]),
        ("x : int", "y : int", ["no entry for x"]),
        ("Returns", "Notes", ["no Returns"]),
    ],
)
def test_the_check_of_docstrings_can_fail(old, new, faults):
    def double(x): ...

    text = "Twice.\n\nParameters\n---\nx : int\n\nReturns\n---\nint\n\nExamples\n---\n>>> 1 + 1\n2"
    double.__doc__ = text.replace(old, new)
    assert docstring_faults(double) == faults


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    listed = PAGES[0].read_text(encoding="utf-8")
    of_the_site = ("index.md", "changelog.md")
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in listed and page.name not in of_the_site
    ] == []
