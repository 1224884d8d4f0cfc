"""Times each headline case on the CPU, from one thread to all that the machine has."""

import argparse
import time

import fastidx as fx
from fastidx import _cpu

from .cases import HEADLINES, SWEEPS
from .timing import best_time
from .works import Call

FAMILIES = [*SWEEPS, "tables", "panels"]  # not Dask or the frameworks, which have their own threads


def serial_seconds(call: Call) -> float:
    """The time that a call on 16 threads spends outside its parallel steps, on any cores."""
    found = []
    with fx.num_threads(16):
        for _ in range(3):
            _cpu.trace_threads(True)
            start = time.perf_counter()
            call()
            found.append(time.perf_counter() - start - _cpu.trace_threads(False))
    return min(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(FAMILIES)}")
    parser.add_argument("--elements", type=int, default=16_000_000)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each timing")
    args = parser.parse_args()
    fx.show_config()
    most = fx.get_num_threads()
    counts = sorted({1 << k for k in range(most.bit_length())} | {most})
    columns = ["case", *(f"ms on {n}" for n in counts), "speed-up", "serial share"]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for family in args.families or FAMILIES:
        for name, case in HEADLINES[family].items():
            call, times = case(args.elements).ours, []
            for count in counts:
                with fx.num_threads(count):
                    times.append(best_time(call, args.seconds))
            cells = [*(f"{1e3 * t:.2f}" for t in times), f"{times[0] / times[-1]:.1f}"]
            cells.append(f"{serial_seconds(call) / times[0]:.1%}")
            print(f"| {family}: {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
