"""The docstrings, from which the reference is made, name every argument and have true examples.

Open3D's and spconv's interfaces are left out: their arguments are those libraries' own.
"""

import doctest
import importlib
import inspect
import re

import numpy as np
import pytest

import voxnear

MODULES = ["voxnear", "voxnear.cli", "voxnear.dask", "voxnear.torch"]


def calls_of(module):
    """Each public call, its own docstring, and what its class and module say for all."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value):
            yield name, value, value.__doc__, module.__doc__
        elif inspect.isclass(value) and not issubclass(value, (tuple, Exception)):
            yield name, value, value.__doc__, module.__doc__
            for attribute, method in inspect.getmembers(value, inspect.isroutine):
                if not attribute.startswith("_"):
                    shared = value.__doc__ + module.__doc__
                    yield f"{name}.{attribute}", method, method.__doc__, shared


@pytest.fixture(params=MODULES)
def module(request):
    if request.param == "voxnear.torch":
        request.getfixturevalue("torch")
    return importlib.import_module(request.param)


def test_every_argument_is_named(module):
    missing = [
        f"{name}: {argument}"
        for name, call, own, shared in calls_of(module)
        for argument in inspect.signature(call).parameters
        if argument != "self"
        and not re.search(rf"\b{argument}\b", own)
        and f"`{argument}`" not in shared
    ]
    assert missing == []


def test_examples_give_what_they_show(torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(), {"np": np, "torch": torch, "voxnear": voxnear}
    for module in map(importlib.import_module, MODULES):
        texts = {name: own for name, _, own, _ in calls_of(module)}
        for name, text in (texts | {module.__name__: module.__doc__}).items():
            runner.run(doctest.DocTestParser().get_doctest(text, dict(names), name, None, 0))
    assert runner.failures == 0
    assert runner.tries > 20
