"""A MkDocs hook that adds two pages to the site: the README, and the reference from docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import fastidx as fx


def signature(function: Any) -> str:
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def entry(name: str, thing: Any, level: int) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    if inspect.isfunction(thing):
        yield f"```python\n{name}{signature(thing)}\n```"
    for paragraph in (inspect.getdoc(thing) or "").split("\n\n"):
        yield f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else paragraph
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if not member.startswith("_") and value.__doc__:
            yield from entry(f"{name}.{member}", value, level + 1)


def on_files(files: Files, config: Any) -> Files:
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    readme = re.sub(r"\[(\w+)\]\(LICENSE\)", r"\1", readme).replace("](docs/", "](")
    parts = [part for name in fx.__all__ for part in entry(f"fx.{name}", getattr(fx, name), 2)]
    for path, text in [
        ("index.md", readme),
        ("reference.md", "\n\n".join(["# Reference", *parts])),
    ]:
        files.append(File.generated(config, path, content=text))
    return files
