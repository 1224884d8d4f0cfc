"""The CPU time of small calls on tensors, beside that of PyTorch's own operators.

python -m benchmarks.tensor_calls
"""

import time
from collections.abc import Callable

import fastidx as fx

ROUNDS, REPEATS = 100, 30


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The calls take turns, so that a busy machine slows them alike."""
    best = [float("inf")] * len(calls)
    for _ in range(ROUNDS):
        for k, call in enumerate(calls):
            start = time.thread_time()
            for _ in range(REPEATS):
                call()
            best[k] = min(best[k], (time.thread_time() - start) / REPEATS * 1e6)
    return best


def main() -> None:
    import torch  # not at the top: asv imports every module here, also where there is no PyTorch

    torch.set_num_threads(1)
    index, values, table = torch.arange(32) % 10, torch.rand(32, 8), torch.rand(10, 8)
    leaf, each = values.clone().requires_grad_(), index[:, None].expand(-1, 8)

    def summed(x: torch.Tensor) -> torch.Tensor:
        return torch.zeros(10, 8).index_add_(0, index, x)

    def highest(x: torch.Tensor) -> torch.Tensor:
        return torch.zeros(10, 8).scatter_reduce_(0, each, x, "amax", include_self=False)

    cases = {
        "group sum": (lambda: fx.group_reduce(values, index, size=10), lambda: summed(values)),
        "group max, with `fill`": (
            lambda: fx.group_reduce(values, index, "max", size=10, fill=0),
            lambda: highest(values),
        ),
        "gather": (lambda: fx.gather(table, index), lambda: table[index]),
        "scatter sum": (
            lambda: fx.scatter(table, index, values, "sum"),
            lambda: table.index_add_(0, index, values),
        ),
        "group sum through a new view": (
            lambda: fx.group_reduce(fx.view(table, index), index, size=10),
            lambda: summed(table[index]),
        ),
        "group sum and its backward pass": (
            lambda: fx.group_reduce(leaf, index, size=10).backward(table),
            lambda: summed(leaf).backward(table),
        ),
        "group max and its backward pass": (
            lambda: fx.group_reduce(leaf, index, "max", size=10, fill=0).backward(table),
            lambda: highest(leaf).backward(table),
        ),
    }
    print("| call | fastidx, µs | PyTorch, µs |\n|---|---|---|")
    for name, calls in cases.items():
        ours, theirs = microseconds(*calls)
        print(f"| {name} | {ours:.1f} | {theirs:.1f} |")


if __name__ == "__main__":
    main()
