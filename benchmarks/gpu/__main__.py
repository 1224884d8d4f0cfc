"""Times each family on a GPU beside CuPy, PyTorch, JAX, cuSPARSE and a device copy.

`--rehearse` runs the same table on the CPU with NumPy in CuPy's place, to check this script.
"""

import argparse
import importlib
import math
import sys
import time
import traceback

import numpy as np

import fastidx as fx

from .cases import cases
from .libraries import Call, Libraries


def milliseconds(call: Call, wait: Call, budget: float) -> float:
    """The mean of calls in a row that last about `budget` seconds, after one that compiles."""
    seconds = 1.0
    for turn in range(3):
        count = 1 if turn < 2 else min(math.ceil(budget / seconds), 50)
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        seconds = (time.perf_counter() - start) / count
        if turn == 1 and seconds > budget:
            break
    return seconds * 1e3


def peer(call: Call | None, wait: Call, budget: float) -> str:
    try:
        return f"{milliseconds(call, wait, budget):.3f}" if call else "-"
    except Exception as error:  # each peer has its own, and PyTorch no repeatable form of some
        return "refused" if "deterministic" in str(error) else type(error).__name__


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 26, help="a multiple of 16,384")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    xp = np if options.rehearse else importlib.import_module("cupy")
    wait, budget = (lambda: None, 0) if options.rehearse else (xp.cuda.Device().synchronize, 0.05)
    on = Libraries(xp)
    fx.show_config()

    a, b = (xp.zeros(options.elements, np.float64) for _ in range(2))
    bandwidth = 2 * a.nbytes / milliseconds(lambda: xp.copyto(a, b), wait, budget)
    print(f"A copy moves {bandwidth / 1e6:.0f} GB/s. Times are in ms.\n")
    line = "{:38}{:>9}{:>10}{:>10}{:>10}{:>10}{:>10}{:>15}".format
    print(line("", "fastidx", "of a copy", "CuPy", "JAX", "cuSPARSE", "PyTorch", "deterministic"))
    failed = []
    for case in cases(on, options.elements):
        try:
            ours = milliseconds(case.ours, wait, budget)
        except Exception:  # the other cases are still worth the time on the device
            traceback.print_exc()
            ours = math.nan
            failed.append(case.name)
        times = [peer(x, wait, budget) for x in (case.cupy, on.jax and case.jax, case.cusparse)]
        times.append(peer(on.torch and case.torch, wait, budget))
        if on.torch:
            on.torch.use_deterministic_algorithms(True)
        times.append(peer(on.torch and case.torch, wait, budget))
        if on.torch:
            on.torch.use_deterministic_algorithms(False)
        share = f"{case.traffic / ours / bandwidth:.0%}"
        print(line(case.name, f"{ours:.3f}", share, *times), flush=True)
    if failed:
        sys.exit(f"fastidx failed in: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
