"""The asv suite: every family's cases, as times, peak memory and ratios."""

import importlib
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import fastidx as fx

from . import works
from .cases import HEADLINES, SWEEPS, case
from .gpu.cases import cases as gpu_cases
from .gpu.libraries import Libraries
from .timing import best_time, installed_peers, peer_times, read_bandwidth

SIZES = [100_000, 16_000_000]  # from within the cache to far beyond it
SWEPT = 4_000_000


class _Timed:
    rounds, repeat, warmup_time, timeout = 1, (3, 10, 0.5), 0.02, 300


def _work(case: Any, n: int) -> Any:
    """asv skips a case whose framework is not installed, or that an older fastidx cannot do."""
    try:
        work = case(n)
        work.ours()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise NotImplementedError(str(error)) from error
    return work


class _Family(_Timed):
    """The headline cases, by size."""

    cases: dict[str, Any]
    param_names = ("case", "elements")

    def setup(self, name: str, n: int) -> None:
        self.work = _work(self.cases[name], n)

    def time_call(self, name: str, n: int) -> None:
        self.work.ours()

    def peakmem_call(self, name: str, n: int) -> None:
        """The inputs, and the making of them, are part of it."""
        self.work.ours()

    # To asv, less is always better.
    def track_time_over_best_peer(self, name: str, n: int) -> float:
        peers = peer_times(self.work, installed_peers()).values()
        return best_time(self.work.ours) / min(peers, default=float("nan"))

    def track_time_over_memory(self, name: str, n: int) -> float:
        return best_time(self.work.ours) / (self.work.traffic / read_bandwidth())

    track_time_over_best_peer.unit = "times the fastest peer's"
    track_time_over_memory.unit = "times that of reading as many bytes"


class _Threads(_Timed):
    cases: dict[str, Any]
    param_names = ("case", "threads")

    def setup(self, name: str, threads: int) -> None:
        self.work = _work(self.cases[name], SWEPT)

    def time_call(self, name: str, threads: int) -> None:
        with fx.num_threads(threads):
            self.work.ours()


class _Sweep(_Timed):
    """Types, layouts, shapes, index distributions and methods."""

    cases: dict[str, Any]
    param_names = ("case",)

    def setup(self, name: str) -> None:
        self.work = _work(self.cases[name], SWEPT)

    def time_call(self, name: str) -> None:
        self.work.ours()


def _define(name: str, base: type, cases: dict[str, Any], *params: list[int]) -> None:
    members = {"cases": cases, "params": (list(cases), *params), "__module__": __name__}
    globals()[name] = type(name, (base,), members)


for _name, _cases in HEADLINES.items():
    _define(_name.title(), _Family, _cases, SIZES)
    _define(_name.title() + "Threads", _Threads, _cases, [1, 2, 64])
for _name, _sweeps in SWEEPS.items():
    # Every third of a run of numbers is enough to follow it from commit to commit.
    _swept = (each for sweep in _sweeps for each in sweep.cases[:: 1 + 2 * sweep.ordered])
    _define(_name.title() + "Sweep", _Sweep, {repr(each): each for each in _swept})


class Small(_Timed):
    """Calls whose time is all overhead."""

    cases = {  # noqa: RUF012
        "scatter": case(works.scatter, slots=10),
        "gather": case(works.gather),
        "sum": case(works.reduce, width=10, axis=0),
        "groups": case(works.groups, size=10),
        "rolling": case(works.rolling, size=5),
        "embedding bag": case(works.bags, width=4, length=5),
    }
    params, param_names = (list(cases),), ("case",)

    def setup(self, name: str) -> None:
        self.work = self.cases[name](100)

    def time_call(self, name: str) -> None:
        self.work.ours()


def track_import() -> float:
    code = "import numpy; from time import time; t = time(); import fastidx; print(time() - t)"
    return 1e3 * min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


track_import.unit = "ms beyond NumPy's"


class GPU(_Timed):
    """Skipped where there is none."""

    params = ([each.name for each in gpu_cases(Libraries(np, frameworks=False), 1 << 14)],)
    param_names = ("case",)

    def setup(self, name: str) -> None:
        try:
            cupy = importlib.import_module("cupy")
            self.wait: Callable[[], None] = cupy.cuda.Device().synchronize
        except (ImportError, RuntimeError) as error:
            raise NotImplementedError("there is no GPU") from error
        cases = gpu_cases(Libraries(cupy, frameworks=False), 1 << 26)
        self.call = next(each.ours for each in cases if each.name == name)
        self.time_call(name)  # which compiles

    def time_call(self, name: str) -> None:
        self.call()
        self.wait()
