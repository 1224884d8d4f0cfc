"""What the site needs beyond MkDocs and mkdocstrings. mkdocs.yml names this file for both."""

from pathlib import Path

from griffe import Extension
from mkdocs.structure.files import File

from fastidx._api.parameters import written_out


def on_files(files, config):
    """The README is the front page. It and the changelog lie above the manual."""
    for source, page in (("README.md", "index.md"), ("CHANGELOG.md", "changelog.md")):
        text = (Path(__file__).parent.parent / source).read_text()
        text = text.replace("[licence](LICENSE)", "licence").replace("](docs/", "](")
        text = text.replace("](CHANGELOG.md)", "](changelog.md)")
        files.append(File.generated(config, page, content=text))
    return files


class SharedParameters(Extension):
    """mkdocstrings reads the sources, in which shared parameters are still `$names`."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = written_out(obj.docstring.value)
