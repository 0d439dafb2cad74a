"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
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
    (tmp_path / "examples").symlink_to(ROOT / "examples")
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


@pytest.mark.parametrize("name", gpuclust.__all__)
def test_docstring_examples(name, workplace):
    public, runner = getattr(gpuclust, name), doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in doctest.DocTestFinder().find(public, name)]
    assert public.__doc__
    assert not any(result.failed for result in results)
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text(encoding="utf-8")
    ] == []
