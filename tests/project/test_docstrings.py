"""Every public name has a complete NumPy-style docstring, whose examples run."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from machine import needs, run_python

import fastidx as fx
from fastidx._api.at import Location
from fastidx._api.parameters import SHARED

ROOT = Path(__file__).parents[2]
SCOPE = {"fx": fx, "np": np, "torch": needs("torch"), "xr": needs("xarray")}
SCOPE["torch_scatter"] = torch_scatter = needs("fastidx.torch_scatter")
MODULES = (fx, torch_scatter, needs("fastidx.xarray"))
NAMES = {f"{m.__name__}.{name}": getattr(m, name) for m in MODULES for name in m.__all__}
NAMES["fastidx._api.at.Location"] = Location
MEMBERS = {
    f"{path}.{name}": member
    for path, owner in NAMES.items()
    if inspect.isclass(owner)
    for name, member in vars(owner).items()
    if not name.startswith("_")
}
PROPERTIES = {path: x for path, x in MEMBERS.items() if isinstance(x, property)}
WITH_EXAMPLES = {path: x for path, x in (NAMES | MEMBERS).items() if path not in PROPERTIES}
# Users get the other classes from a function, and never call them.
CALLED = {k: x for k, x in WITH_EXAMPLES.items() if inspect.isfunction(x) or x is fx.Accumulator}


def sections(thing):
    _, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(thing))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """The first line of each entry, which must be followed by an indented description."""
    assert re.fullmatch(r"(\S.*\n(    .+\n)+)*", section and section + "\n")
    return re.findall(r"^\S.*", section, re.MULTILINE)


@pytest.mark.parametrize("path", CALLED)
def test_the_parameters_are_those_of_the_signature(path):
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    wanted = [p for p in inspect.signature(CALLED[path]).parameters.values() if p.name != "self"]
    found = entries(sections(CALLED[path]).get("Parameters", ""))
    assert [x.split(" : ")[0] for x in found] == [stars.get(p.kind, "") + p.name for p in wanted]
    for entry, parameter in zip(found, wanted, strict=True):
        if parameter.default is parameter.empty:
            assert not re.search(", (optional|default)", entry)
        elif parameter.default is None:
            assert entry.endswith(", optional")
        else:
            assert entry.endswith(f", default {parameter.default!r}".replace("'", '"'))


@pytest.mark.parametrize("path", CALLED)
def test_a_result_is_described_if_there_is_one(path):
    has_result = inspect.signature(CALLED[path]).return_annotation is not None
    assert bool(entries(sections(CALLED[path]).get("Returns", ""))) == has_result


@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_the_examples_run(path):
    text = sections(WITH_EXAMPLES[path])["Examples"]
    test = doctest.DocTestParser().get_doctest(text, SCOPE, path, path, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_every_property_is_described():
    assert [path for path, x in PROPERTIES.items() if not x.__doc__] == []


def test_every_shared_description_is_used():
    sources = "".join(path.read_text() for path in Path(fx.__file__).parent.glob("**/*.py"))
    assert set(SHARED) - set(re.findall(r"\$(\w+)", sources)) == set()


def test_the_package_imports_without_docstrings():
    assert run_python("print(fx.sum.__doc__)", PYTHONOPTIMIZE="2").strip() == "None"


def test_the_reference_has_every_name_once():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    listed = re.findall(r"^::: (\S+)", pages, re.MULTILINE)
    not_aliases = [path for path, x in NAMES.items() if path.endswith(f".{x.__name__}")]
    assert sorted(listed) == sorted(not_aliases)
