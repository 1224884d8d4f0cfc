"""The time of an exact sum over that of the default one, on ordinary data and on hard data."""

import argparse
from functools import partial

from .timing import best_time
from .works import exact

CASES = {
    "one `float64` sum": exact.exact_sum,
    "one `float32` sum": partial(exact.exact_sum, dtype="f4"),
    "`float64` columns of 2,000": partial(exact.exact_sum, length=2000, axis=0),
    "`float32` columns of 2,000": partial(exact.exact_sum, length=2000, axis=0, dtype="f4"),
    "`float64` rows of 16": partial(exact.exact_sum, length=16),
    "`float64` columns of 4": partial(exact.exact_sum, length=4, axis=0),
    "1,000 groups": exact.exact_groups,
    "groups of 16": partial(exact.exact_groups, size=1 / 16),
    "one `float64` mean": partial(exact.exact_sum, op="mean"),
    "means of `float64` columns of 4": partial(exact.exact_sum, op="mean", length=4, axis=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=16_000_000)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each timing")
    args = parser.parse_args()
    print(f"| case | {' | '.join(exact.PATTERNS)} |\n{'|---' * (len(exact.PATTERNS) + 1)}|")
    for name, make in CASES.items():
        ratios = []
        for pattern in exact.PATTERNS:
            call = make(args.elements, pattern=pattern).ours
            plain = partial(call, method="deterministic")
            ratios.append(best_time(call, args.seconds) / best_time(plain, args.seconds))
        print(f"| {name} | {' | '.join(f'{x:.1f}' for x in ratios)} |", flush=True)


if __name__ == "__main__":
    main()
