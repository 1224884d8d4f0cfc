"""Look for cliffs: cases that a peer wins, or that take twice as long as their neighbour."""

import argparse
import statistics

import fastidx as fx
from fastidx import _cpu

from .cases import SWEEPS
from .timing import best_time, peer_times
from .works import MODULES, Work


def rival_time(work: Work, rival: str, seconds: float) -> float | None:
    """That of a peer, if it can do the work; or our own on another instruction set."""
    if rival in MODULES:
        return peer_times(work, [rival], seconds).get(rival)
    usual = _cpu.get_isa()
    _cpu.set_isa(rival)
    try:
        return best_time(work.ours, seconds)
    finally:
        _cpu.set_isa(usual)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(SWEEPS)}")
    parser.add_argument("--elements", type=int, default=4_000_000)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each timing")
    parser.add_argument("--against", default="NumPy", choices=[*MODULES, *_cpu.instruction_sets()])
    parser.add_argument("--all", action="store_true", help="list every case")
    parser.add_argument("--only", default="", help="words that a case's name must have")
    args = parser.parse_args()
    if unknown := set(args.families) - set(SWEEPS):
        parser.error(f"no such family: {', '.join(unknown)}")
    fx.show_config()
    for family in args.families or SWEEPS:
        ratios, steps = [], 0
        for sweep in SWEEPS[family]:
            before = None
            for case in (c for c in sweep.cases if all(w in repr(c) for w in args.only.split())):
                work = case(args.elements)
                first = best_time(work.ours, args.seconds / 2)
                theirs = rival_time(work, args.against, args.seconds)
                if theirs is None:
                    continue
                ours = min(first, best_time(work.ours, args.seconds / 2))
                ratios.append(theirs / ours)
                step = ours / before if before and sweep.ordered else 1
                steep = not 0.5 < step < 2
                steps, before = steps + steep, ours
                if args.all or steep or ratios[-1] < 1:
                    note = f"  {step:.2f} times the last" * steep
                    print(
                        f"  {case!r:70} {ours * 1e3:8.3f} ms {ratios[-1]:7.2f}x{note}", flush=True
                    )
        if ratios:
            mean, slower = statistics.geometric_mean(ratios), sum(x < 1 for x in ratios)
            print(
                f"{family}: {len(ratios)} cases, mean {mean:.2f}x {args.against}, "
                f"worst {min(ratios):.2f}x, {slower} slower, {steps} steps"
            )


if __name__ == "__main__":
    main()
