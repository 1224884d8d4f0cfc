"""The two calls in each row of docs/porting.md agree, on inputs that avoid their differences."""

import re
from pathlib import Path

import numpy as np
import pytest
from machine import needs

import fastidx as fx

PAGE = (Path(__file__).parent.parent / "docs/porting.md").read_text()
# torch_scatter has no wheels, and two other rows are not whole calls.
ROWS = [
    (section.split()[0], *row)
    for section in PAGE.split("\n## ")[1:]
    for row in re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.MULTILINE)
    if not section.startswith("torch_scatter") and "..." not in row[0]
]


def names(library, call):
    rng = np.random.default_rng(0)
    index = (
        np.array([0, 1, 2, 3, 3, 1]) if re.search("segment|add|bin", call) else rng.permutation(6)
    )
    if re.search(r"along|gather\(1|scatter_reduce|bag", call):
        index = rng.permuted(np.tile(index, (6, 1)), axis=1)
    found = {"a": rng.random((6, 6)), "i": index, "v": rng.random((6, 6)), "starts": [0, 2, 5]}
    if "bincount" in call or "average" in call:
        found["v"] = found["v"][0]
    if library == "PyTorch":
        torch = needs("torch")
        found = {name: torch.tensor(x) for name, x in found.items()} | {"F": torch.nn.functional}
    if library == "JAX":
        jax = needs("jax")
        found = {name: jax.numpy.array(x) for name, x in found.items()} | {"jax": jax}
    if library == "bottleneck":
        series, seconds = needs("pandas").Series, np.cumsum(rng.integers(1, 50, 20)).astype("M8[s]")
        found |= {
            "bn": needs("bottleneck"),
            "s": series(np.where(np.arange(20) % 7 == 5, np.nan, rng.random(20)), seconds),
            "keys": series(rng.choice([*"abc"], 20), seconds),
        }
    if library == "OpenCV":
        found |= {
            "cv2": needs("cv2"),
            "ndimage": needs("scipy.ndimage"),
            "stats": needs("scipy.stats"),
            "b": rng.integers(0, 256, (6, 6), np.uint8),
            "table": rng.integers(0, 256, 256, np.uint8),
            "m": needs("scipy.sparse").csr_array(found["v"] * (rng.random((6, 6)) < 0.3)),
        }
    view = np.lib.stride_tricks.sliding_window_view
    return found | {"n": 4, "np": np, "fx": fx, "sliding_window_view": view}


@pytest.mark.parametrize(("library", "theirs", "ours"), ROWS, ids=[row[1] for row in ROWS])
def test_a_row(library, theirs, ours):
    def result(call):
        scope = names(library, theirs)
        exec(call if " = " in call else f"result = {call}", scope)
        return np.asarray(scope["a"] if scope.get("result") is None else scope["result"])

    np.testing.assert_allclose(result(ours), result(theirs), rtol=1e-5, strict=True)
