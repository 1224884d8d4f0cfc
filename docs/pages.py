"""Collects the site's pages in build/docs. mkdocs.yml also names this file, for the docstrings."""

import shutil
from pathlib import Path

from griffe import Extension, Object

from fastidx._api.parameters import written_out


class SharedParameters(Extension):
    """mkdocstrings reads the sources, in which shared parameters are still `$names`."""

    def on_instance(self, *, obj: Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = written_out(obj.docstring.value)


def collect(root: Path) -> None:
    """The README is the front page. It and the changelog lie above the manual."""
    pages = root / "build" / "docs"
    shutil.rmtree(pages, ignore_errors=True)
    shutil.copytree(root / "docs", pages, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for source, page in (("README.md", "index.md"), ("CHANGELOG.md", "changelog.md")):
        text = (root / source).read_text()
        text = text.replace("[licence](LICENSE)", "licence").replace("](docs/", "](")
        (pages / page).write_text(text.replace("](CHANGELOG.md)", "](changelog.md)"))


if __name__ == "__main__":
    collect(Path(__file__).parent.parent)
