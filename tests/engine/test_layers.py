"""Imports run one way, from each layer to those before it."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

LAYERS = "_version _model _cpu _gpu _inputs _engine _families _api _frameworks"
ROOT = Path(__file__).parents[2] / "fastidx"
# A Cython module's source takes the place of its stub.
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("**/*.pyi", "_version.py", "_*/**/*.py", "**/*.pyx")
    for path in ROOT.glob(pattern)
}


def python_of(path):
    """Of Cython, only the imports, also those of the files that it includes."""
    text = path.read_text()
    if path.suffix in (".py", ".pyi"):
        return text
    included = (path.parent / name for name in re.findall(r'^include "(.+)"', text, re.M))
    lines = re.findall(r"^\s*((?:from \S+ )?import .+)", text, re.M)
    return "\n".join([*lines, *map(python_of, included)])


def imports_in(source, package):
    """Also within functions, and by a string; one that is put together may name any submodule."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else module for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            start = re.match(r"f?'([\w.]+)", ast.unparse(node.args[0]))
            assert start, f"{package}: {ast.unparse(node)} hides what it imports"
            found |= {x for x in MODULES if x.startswith(resolve_name(start[1], package))}
    return {name for name in found if name.partition(".")[0] == "fastidx"}


def imported_by(module):
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return imports_in(python_of(path), package)


def layer(module):
    return LAYERS.split().index(module.split(".")[1])


def test_no_layer_imports_a_later_one():
    pairs = [(module, other) for module in MODULES for other in imported_by(module)]
    assert len(pairs) > len(MODULES)
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: imported_by(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_imports_by_string_and_in_cython_are_seen():
    by_string = imports_in('import_module(f"fastidx._frameworks.{name}")', "fastidx._model")
    assert "fastidx._frameworks.torch" in by_string
    assert "fastidx._model.calls" in imported_by("fastidx._cpu")
