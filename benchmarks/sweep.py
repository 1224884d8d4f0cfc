"""Time fastidx beside NumPy, over shapes, types and layouts."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

from cases import FAMILIES

import fastidx as fx


def best_time(call: Callable[[], Any]) -> float:
    """The least time of up to 7 calls, within about a tenth of a second."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 7 and sum(times) < 0.1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(FAMILIES)}")
    parser.add_argument("--elements", type=int, default=4_000_000)
    parser.add_argument("--below", type=float, help="list only the cases with a lower ratio")
    args = parser.parse_args()
    if unknown := set(args.families) - set(FAMILIES):
        parser.error(f"no such family: {', '.join(unknown)}")
    fx.show_config()
    for family in args.families or FAMILIES:
        ratios = []
        for case in FAMILIES[family](args.elements):
            ours, numpy = best_time(case.ours), best_time(case.numpy)
            ratios.append(numpy / ours)
            if args.below is None or ratios[-1] < args.below:
                print(f"  {case.name:46} {ours * 1e3:8.2f} ms {ratios[-1]:7.2f}x", flush=True)
        mean = statistics.geometric_mean(ratios)
        print(f"{family}: {len(ratios)} cases, mean {mean:.2f}x NumPy, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
