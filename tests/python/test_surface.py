"""Nothing in tests/surface/python.txt disappears, and nothing is public without being in it.

A line is a name, and for a callable its parameters. To list what is new, run this file.
"""

import argparse
import ast
import importlib
import inspect
import pkgutil
from operator import attrgetter
from pathlib import Path

import pytest

from voxnear import cli

LISTING = Path(__file__).parents[1] / "surface/python.txt"
MODULES = [
    "voxnear",
    "voxnear.open3d",
    "voxnear.cli",
    "voxnear.torch",
    "voxnear.dask",
    "voxnear.spconv",
    "voxnear.spconv.utils",
    "voxnear.spconv.constants",
    "voxnear.spconv.pytorch",
    "voxnear.spconv.pytorch.functional",
    "voxnear.spconv.pytorch.utils",
]
# spconv's users import these from modules whose other names are in `voxnear.spconv.pytorch` too.
FURTHER = [
    "voxnear.spconv.pytorch.conv.SparseConvolution",
    "voxnear.spconv.pytorch.modules.is_spconv_module",
]


def parameters(function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare))


def is_pytorchs(cls, attribute):
    owner = next((each for each in cls.__mro__ if attribute in vars(each)), cls)
    return owner.__module__.startswith("torch.")


def members(name, value):
    if not inspect.isclass(value):
        yield name, parameters(value) if inspect.isroutine(value) else ""
    elif issubclass(value, tuple):
        yield name, f"({', '.join(value._fields)})"
    elif issubclass(value, Exception):
        yield name, ""
    else:
        yield name, "" if is_pytorchs(value, "__init__") else parameters(value.__init__)
        protocols = ("__len__", "__iter__", "__getitem__", "__array__", "__dlpack__")
        for attribute, member in inspect.getmembers(value):
            if is_pytorchs(value, attribute):
                continue
            if attribute in protocols or not attribute.startswith("_"):
                yield from members(f"{name}.{attribute}", member)


def command_line():
    (commands,) = (a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                yield f"$ voxnear {command} {flag}", ""


def operators():
    """A program that `torch.export` saved calls these by name, with their arguments in order."""
    import torch

    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("voxnear::"):
            path = name.replace("::", ".")
            arguments = attrgetter(path)(torch.ops).default._schema.arguments
            listed = (
                f"{a.name}={a.default_value}" if a.has_default_value() else a.name
                for a in arguments
            )
            yield f"torch.ops.{path}", f"({', '.join(listed)})"


def surface():
    found = dict(command_line())
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            found.update(members(f"{module.__name__}.{name}", getattr(module, name)))
    for name in FURTHER:
        found.update(members(name, pkgutil.resolve_name(name)))
    return found | dict(operators())


def released():
    split = (line.partition("(") for line in LISTING.read_text().splitlines())
    return {name: bracket + rest for name, bracket, rest in split}


def parse(text):
    """The positional parameters, and those by keyword, each with its default or None."""
    given = ast.parse(f"def f{text or '()'}: ...").body[0].args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    return [
        [(each.arg, value and ast.unparse(value)) for each, value in zip(*pair, strict=True)]
        for pair in ((given.args, defaults), (given.kwonlyargs, given.kw_defaults))
    ]


def still_serves(old, new):
    (old_ordered, old_named), (ordered, named) = parse(old), parse(new)
    old_all, new_all = set(old_ordered + old_named), set(ordered + named)
    return (
        ordered[: len(old_ordered)] == old_ordered
        and old_all <= new_all
        and all(default is not None for _, default in new_all - old_all)
    )


@pytest.mark.parametrize(
    ("new", "serves"),
    [
        ("(a, b=1, d=3, *, c=2, e=4)", True),
        ("(a, b=1, c=2)", True),
        ("(a, d=3, b=1, *, c=2)", False),
        ("(a, b=2, *, c=2)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, e)", False),
    ],
)
def test_what_counts_as_a_break(new, serves):
    assert still_serves("(a, b=1, *, c=2)", new) == serves


@pytest.mark.usefixtures("torch")
def test_the_released_surface_is_whole():
    now, before = surface(), released()
    assert sorted(before.keys() - now.keys()) == [], "these have gone"
    assert [name for name in before if not still_serves(before[name], now[name])] == []
    assert [name for name in now if now[name] != before.get(name)] == [], f"add to {LISTING.name}"


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("name", ["voxnear", "voxnear.open3d", "voxnear.torch", "voxnear.dask"])
def test_no_helper_looks_public(name):
    module = importlib.import_module(name)
    shown = {
        each
        for each, value in vars(module).items()
        if not each.startswith("_") and getattr(value, "__name__", "") != f"{name}.{each}"
    }
    assert shown <= set(module.__all__)


if __name__ == "__main__":
    print(*sorted(name + text for name, text in surface().items()), sep="\n")
