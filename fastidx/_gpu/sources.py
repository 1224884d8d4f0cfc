"""The CUDA sources, and the constants and tables that the launch code shares with them."""

import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@cache
def text(file: str) -> str:
    """A source file with its headers written out, each once."""
    seen = set()

    def expand(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        own = path.read_text("utf-8").replace("#pragma once", "")

        def included(match: re.Match[str]) -> str:
            line = own.count("\n", 0, match.start()) + 2
            return f'{expand((path.parent / match[1]).resolve())}\n#line {line} "{path.name}"'

        return f'#line 1 "{path.name}"\n{_INCLUDE.sub(included, own)}'

    return expand((FOLDER / file).resolve()) + "\nusing namespace fx;\n"


def constant(file: str, name: str) -> int:
    (value,) = re.findall(rf"constexpr int {name} = (\d+);", text(file))
    return int(value)


def enumeration(file: str, name: str) -> dict[str, int]:
    (body,) = re.findall(rf"enum class {name} {{(.*?)}}", text(file), re.DOTALL)
    return {word: k for k, word in enumerate(re.findall(r"\w+", re.sub("//.*", "", body)))}


BLOCK, LARGE_BLOCK, WARP, BATCH = (
    constant("threads.cuh", name) for name in ("kBlock", "kLargeBlock", "kWarp", "kBatch")
)
SHARED_BYTES = 48 << 10  # that a block gets without asking
# The C++ type of each NumPy type, in the order of the enumeration Kind.
TYPES: dict[str, str] = {
    name.replace("boolean", "bool"): spelling
    for name, spelling in re.findall(r"^ +X\((\w+), ([\w<>]+)\)", text("sink.cuh"), re.MULTILINE)
}
# The C++ class of each op.
OPS: dict[str, str] = dict(re.findall(r'X\("(\w+)", ([^,]+),', text("scan/scan.cu")))
