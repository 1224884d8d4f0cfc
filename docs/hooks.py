"""What the site needs beyond MkDocs and mkdocstrings. mkdocs.yml names this file for both."""

from pathlib import Path

from griffe import Extension
from mkdocs.structure.files import File

from fastidx._api.parameters import written_out


def on_files(files, config):
    """The README is the front page."""
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    readme = readme.replace("[licence](LICENSE)", "licence").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    return files


class SharedParameters(Extension):
    """mkdocstrings reads the sources, in which shared parameters are still `$names`."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = written_out(obj.docstring.value)
