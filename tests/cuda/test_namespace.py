"""Every `xp.` call is one that CuPy has, with the arguments that it takes. It needs no card."""

import ast
import inspect
from pathlib import Path

import pytest

import gpuclust

pytest.importorskip("cupy")


def calls():
    for path in Path(gpuclust.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                owner = node.func.value
                if getattr(owner, "id", getattr(owner, "attr", None)) == "xp":
                    yield f"{path.name}:{node.lineno}", node


def test_cupy_takes_every_call():
    import array_api_compat.cupy as xp

    faults, checked = [], 0
    for place, call in calls():
        try:
            function = getattr(xp, call.func.attr)
            if inspect.isfunction(function):
                inspect.signature(function).bind(*call.args, **{each.arg: None for each in call.keywords})
                checked += 1
        except (AttributeError, TypeError) as error:
            faults.append(f"{place}: {error}")
    assert faults == []
    assert checked > 100
