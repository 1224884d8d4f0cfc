"""Timing a call, its peers, and the memory."""

import importlib
import importlib.util
import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

import fastidx as fx

from .works import MODULES, Call, Work


def best_time(call: Call, budget: float = 0.1) -> float:
    """The least time of a call in seconds, over about `budget` seconds of them after a first."""
    call()
    times: list[float] = []
    batch, end = 1, time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
        batch = max(int(2e-4 / times[-1]), 1)
        if times[-1] > 5 * budget:
            break
    return min(times)


def installed_peers() -> list[str]:
    return [name for name, module in MODULES.items() if importlib.util.find_spec(module)]


def _wait_for_idle_threads(most: float) -> None:
    """Those of BLAS and OpenMP spin for a while after a call, and would slow the next library."""
    end, nap = time.perf_counter() + most, 0.005
    while time.perf_counter() < end:
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def peer_times(work: Work, names: list[str], budget: float = 0.1) -> dict[str, float]:
    """Of those that can do this work."""
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    times = {}
    for name in (name for name in names if name in work.peers):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                times[name] = best_time(
                    work.peers[name](importlib.import_module(MODULES[name])), budget
                )
            except Exception:  # each library has its own
                continue  # it lacks this op, type or layout
        _wait_for_idle_threads(20 * budget)
    return times


@cache
def _large_array() -> np.ndarray:
    return np.ones(1 << 27, np.float32)


def read_bandwidth(budget: float = 0.1) -> float:
    """Bytes a second, just now: NumPy's vectorised max, on as many threads as fastidx has."""
    threads = fx.get_num_threads()
    parts = np.array_split(_large_array(), threads)
    with ThreadPoolExecutor(threads) as pool:
        reads = (np.max, lambda part: part.view(np.uint8).max())
        least = min(best_time(lambda r=r: list(pool.map(r, parts)), budget) for r in reads)
    return _large_array().nbytes / least
