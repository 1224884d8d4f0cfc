"""Times the first call of a new process, which finds no memory to reuse, beside later calls."""

import argparse
import multiprocessing
import time

from .cases import HEADLINES
from .timing import best_time

CASES = [
    ("reduce", "float32 sum, last axis"),
    ("gather", "rows of 64"),
    ("windows", "rolling mean"),
    ("scans", "running sum"),
    ("keys", "factorize a million integers"),
]


def first_and_later(family: str, name: str, elements: int) -> tuple[float, float]:
    """The first includes the loading of any code that the case has not yet used."""
    call = HEADLINES[family][name](elements).ours
    start = time.perf_counter()
    call()
    return time.perf_counter() - start, best_time(call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=16_000_000)
    elements = parser.parse_args().elements
    print("| case | first call, ms | later calls, ms |\n|---|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for family, name in CASES:
            first, later = pool.apply(first_and_later, (family, name, elements))
            print(f"| {family}: {name} | {1e3 * first:.1f} | {1e3 * later:.1f} |", flush=True)


if __name__ == "__main__":
    main()
