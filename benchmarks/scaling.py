"""How the time of each headline case changes with its size and with the number of threads.

The columns for 16 and 128 cores are bounds, not timings. The call runs with that many threads on
whatever cores there are, and each task's processor time is noted. A parallel step can then take no
less than its longest task, nor than its tasks shared evenly; the rest of the call stays serial.
Memory's speed is left out, and on most machines sets a lower limit first.
"""

import argparse
import time

import fastidx as fx
from fastidx import _cpu

from .cases import HEADLINES, SWEEPS
from .timing import best_time
from .works import Call


def at_best(call: Call, cores: int) -> tuple[float, float]:
    """The serial seconds of a call on this many cores, and the least that all of it could take."""
    found = []
    with fx.num_threads(cores):
        for _ in range(3):
            _cpu.trace_threads(True)
            start = time.perf_counter()
            call()
            elapsed = time.perf_counter() - start
            parallel, shortest = _cpu.trace_threads(False)
            found.append((elapsed - parallel, elapsed - parallel + shortest))
    return min(found, key=lambda pair: pair[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(HEADLINES)}")
    parser.add_argument("--elements", type=int, default=16_000_000)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each timing")
    args = parser.parse_args()
    fx.show_config()
    columns = [
        "case",
        "time over a tenth's",
        "2 threads",
        "64 threads",
        "serial",
        "16 cores",
        "128 cores",
    ]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for family in args.families or SWEEPS:  # which leaves out Dask, whose threads are its own
        for name, case in HEADLINES[family].items():
            tenth, call = (
                best_time(case(args.elements // 10).ours, args.seconds),
                case(args.elements).ours,
            )
            times = []
            for threads in (1, 2, 64, fx.get_num_threads()):
                with fx.num_threads(threads):
                    times.append(best_time(call, args.seconds))
            one, two, many, usual = times
            (serial, sixteen), (_, most) = at_best(call, 16), at_best(call, 128)
            cells = [f"{x:.1f}" for x in (usual / tenth, one / two, one / many)]
            cells += [
                f"{serial / one:.1%}",
                f"{min(one / sixteen, 16):.0f}",
                f"{min(one / most, 128):.0f}",
            ]
            print(f"| {family}: {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
