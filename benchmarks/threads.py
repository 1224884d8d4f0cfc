"""Times each headline case on the CPU, from one thread to all that the machine has."""

import argparse

import fastidx as fx

from .cases import HEADLINES, SWEEPS
from .timing import best_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(SWEEPS)}")
    parser.add_argument("--elements", type=int, default=16_000_000)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each timing")
    args = parser.parse_args()
    fx.show_config()
    most = fx.get_num_threads()
    counts = sorted({1 << k for k in range(most.bit_length())} | {most})
    columns = ["case", *(f"ms on {n}" for n in counts), "speed-up"]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for family in args.families or SWEEPS:  # which leaves out Dask, whose threads are its own
        for name, case in HEADLINES[family].items():
            call, times = case(args.elements).ours, []
            for count in counts:
                with fx.num_threads(count):
                    times.append(best_time(call, args.seconds))
            cells = [*(f"{1e3 * t:.2f}" for t in times), f"{times[0] / times[-1]:.1f}"]
            print(f"| {family}: {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
