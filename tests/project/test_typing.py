"""What a user's type checker makes of calls to fastidx."""

import inspect
import subprocess
import sys
from pathlib import Path

from machine import needs

import fastidx as fx

# mypy must report an error on each line that ignores one, and on no other.
PROGRAM = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import fastidx as fx

Array = NDArray[Any]
Arrays = tuple[Array, ...]


class Tensor:
    def detach(self) -> "Tensor":
        return self


def calls(a: NDArray[np.float32], loose: Array, i: NDArray[np.int64], tensor: Tensor) -> None:
    assert_type(fx.gather(a, i), NDArray[np.float32])
    assert_type(fx.gather(loose, i, bounds="drop"), Array)
    assert_type(fx.gather([1, 2], i), Array)
    assert_type(fx.windows(a, 3, step=2), NDArray[np.float32])
    assert_type(fx.scatter(a, i, 1, "sum"), NDArray[np.float32])
    assert_type(fx.scan(loose, "max", by=fx.factorize(i)), Array)
    assert_type(fx.histogram(loose)[0], Array)

    assert_type(fx.group_reduce(loose, i), Array)
    assert_type(fx.group_reduce(loose, loose, ("count", "mean"), size=3), Arrays)
    assert_type(fx.rolling(a, 3, op=("min", "max")), Arrays)
    assert_type(fx.rolling(a, 3, op="min"), Array)

    assert_type(fx.sum(loose, 0), Array)
    assert_type(fx.var(a, axis=(0, 1), ddof=1, weights=loose), Array)
    assert_type(fx.quantile(loose, (0.1, 0.9), axis=0), Array)
    assert_type(fx.reduce(loose, "mode", 0), Array)
    assert_type(fx.reduce(loose, ("min", "max"), axis=0), Arrays)

    assert_type(fx.sum(a), Any)
    assert_type(fx.sum(a=a, axis=0), Any)
    assert_type(fx.sum(fx.view(a, i), 0), Any)
    assert_type(fx.group_reduce(tensor, i, ("min", "max")), Any)
    assert_type(fx.group_reduce(1, tensor, "count"), Any)
    assert_type(fx.scatter(tensor, i, 1), Tensor)

    fx.sum(a, axis=0, keepdim=True)  # type: ignore[call-overload]
    fx.sum(a, "rows")  # type: ignore[call-overload]
    fx.rolling(a, 3, min_periods=3)  # type: ignore[call-overload]
    fx.gather(a)  # type: ignore[call-overload]
    fx.cumsum(a)  # type: ignore[attr-defined]
"""
WITH_AN_AXIS = [
    name
    for name in fx.__all__
    if list(inspect.signature(getattr(fx, name)).parameters)[:2] == ["a", "axis"]
]


def test_numpy_arrays_give_arrays_and_mistakes_are_found(tmp_path):
    needs("mypy")
    assert len(WITH_AN_AXIS) > 20
    lines = [f"    assert_type(fx.{name}(a, axis=0), Array)\n" for name in WITH_AN_AXIS]
    (tmp_path / "program.py").write_text(PROGRAM + "".join(lines))
    command = [sys.executable, "-m", "mypy", "--strict", str(tmp_path / "program.py")]
    root = Path(__file__).parents[2]  # whose settings keep mypy out of the frameworks
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
