"""Forward and backward of message passing, in PyTorch alone and with fastidx.

Each runs in a process of its own, whose peak memory is read from Linux's /proc.
"""

import argparse
import json
import subprocess
import sys
import time

FEATURES = 64


def kilobytes(field: str) -> int:
    with open("/proc/self/status") as status:
        return int(status.read().split(field + ":")[1].split()[0])


def measure(library: str, edges: int, op: str) -> dict[str, float]:
    import torch

    import fastidx as fx

    torch.manual_seed(0)
    nodes = edges // 10
    x, w = (torch.randn(shape, requires_grad=True) for shape in [(nodes, FEATURES), (edges, 1)])
    source, target = torch.randint(nodes, (2, edges))
    cotangent = torch.randn(nodes, FEATURES)

    def step() -> tuple[torch.Tensor, ...]:
        if op == "max" and library == "fastidx":
            out = fx.group_reduce(fx.view(x, source), target, "max", size=nodes, fill=0)
        elif op == "max":
            index, rows = target[:, None].expand(-1, FEATURES), x.index_select(0, source)
            out = torch.zeros(nodes, FEATURES).scatter_reduce_(
                0, index, rows, "amax", include_self=False
            )
        elif library == "fastidx":
            out = fx.scatter(
                torch.zeros(nodes, FEATURES), target, fx.view(x, source), "sum", weights=w
            )
        else:
            out = torch.zeros(nodes, FEATURES).index_add_(0, target, x.index_select(0, source) * w)
        return out.detach(), *torch.autograd.grad(out, (x, w)[: 1 + (op == "sum")], cotangent)

    idle, times, check = kilobytes("VmRSS"), [], 0.0
    for _ in range(7):
        start = time.perf_counter()
        results = step()
        times.append(time.perf_counter() - start)
        check = sum(result.norm().item() for result in results)
        del results
    peak = kilobytes("VmHWM")
    return {
        "ms": min(times) * 1e3,
        "MB": peak / 1024,
        "added": (peak - idle) / 1024,
        "check": check,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--op", choices=["sum", "max"], default="sum", help="a sum has weights")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        sys.exit(print(json.dumps(measure(options.only, options.edges, options.op))))
    found = {}
    for library in ("PyTorch", "fastidx"):
        command = [sys.executable, __file__, *sys.argv[1:], f"--only={library}"]
        own = found[library] = json.loads(subprocess.check_output(command))
        print(
            f"{library}: {own['ms']:.0f} ms, peak {own['MB']:.0f} MB "
            f"({own['added']:.0f} beyond the inputs)"
        )
    theirs, ours = found.values()
    assert abs(ours["check"] / theirs["check"] - 1) < 1e-3, "the results differ"
    print(
        f"{theirs['ms'] / ours['ms']:.1f} times as fast, "
        f"in {ours['MB'] / theirs['MB']:.0%} of the peak memory"
    )
