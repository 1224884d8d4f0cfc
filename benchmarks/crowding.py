"""Time sums in several processes that share the cores, with the usual threads and with one each."""

import argparse
import multiprocessing
import os
import time
from multiprocessing.synchronize import Barrier
from typing import Any

import numpy as np

import fastidx as fx


def mean_time(elements: int, threads: int, seconds: float, start: Barrier) -> float:
    values, calls = np.ones(elements), 0
    with fx.num_threads(threads):
        start.wait()
        begin = time.perf_counter()
        while calls == 0 or time.perf_counter() < begin + seconds:
            fx.sum(values)
            calls += 1
    return (time.perf_counter() - begin) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=2 * (os.cpu_count() or 1))
    parser.add_argument(
        "--elements", type=int, nargs="+", default=[10**5, 10**6, 10**7, 10**8 // 2]
    )
    parser.add_argument("--seconds", type=float, default=2, help="for each timing")
    args = parser.parse_args()
    context: Any = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(args.processes) as pool:
        start = manager.Barrier(args.processes)
        for elements in args.elements:
            usual, single = (
                max(
                    pool.starmap(
                        mean_time, [(elements, n, args.seconds, start)] * args.processes, 1
                    )
                )
                for n in (fx.get_num_threads(), 1)
            )
            print(
                f"{elements} values: {usual * 1e6:.0f} us, {usual / single:.2f} times one thread's"
            )


if __name__ == "__main__":
    main()
