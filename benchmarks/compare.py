"""Print fastidx beside whichever peers are installed, and draw the chart."""

import argparse
import statistics
from pathlib import Path

import fastidx as fx

from .cases import HEADLINES
from .timing import best_time, installed_peers, peer_times, read_bandwidth


def draw(ratios: dict[str, dict[str, tuple[float, str]]], path: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fastidx", "font.size": 9}
    from matplotlib import pyplot

    rows = [(f"{family}: {name}", *x) for family, own in ratios.items() for name, x in own.items()]
    names, values, peers = zip(*rows[::-1], strict=True)
    figure, axes = pyplot.subplots(figsize=(7.5, 0.8 + 0.21 * len(rows)), layout="constrained")
    colours = ["#2a7ab0" if x >= 1 else "#c8553d" for x in values]
    axes.barh(names, [x - 1 for x in values], left=1, color=colours)
    for k, (x, peer) in enumerate(zip(values, peers, strict=True)):
        axes.annotate(
            f"{x:.2f} ({peer})", (max(x, 1), k), (4, 0), textcoords="offset points", va="center"
        )
    ticks = [0.5, 1, 2, 4, 8, 16, 32]
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(str, ticks))
    axes.set(xlim=(min(0.7, 0.9 * min(values)), 2.5 * max(values)), ylim=(-0.7, len(rows) - 0.3))
    axes.set_xlabel("the fastest peer's time over fastidx's")
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _milliseconds(seconds: float | None) -> str:
    return (
        "" if seconds is None else f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of: {', '.join(HEADLINES)}")
    parser.add_argument("--elements", type=int, default=16_000_000)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    parser.add_argument("--chart", type=Path, help="a file to draw in; it needs matplotlib")
    args = parser.parse_args()
    if unknown := set(args.families) - set(HEADLINES):
        parser.error(f"no such family: {', '.join(unknown)}")
    fx.show_config()
    peers, bandwidths = installed_peers(), []
    print(f"The peers are {', '.join(peers)}. Times are in ms.\n")
    columns = ["case", "ratio", "of memory's speed", "fastidx", "NumPy", "fastest peer", "next"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    ratios: dict[str, dict[str, tuple[float, str]]] = {}
    for family in args.families or HEADLINES:
        for name, case in HEADLINES[family].items():
            work = case(args.elements)
            first, times = best_time(work.ours, args.seconds), peer_times(work, peers, args.seconds)
            if not times:
                continue
            # The machine's speed drifts, so the two that make the ratio are timed again.
            best = min(times, key=times.__getitem__)
            times[best] = min(times[best], peer_times(work, [best], args.seconds)[best])
            ours = min(first, best_time(work.ours, args.seconds))
            bandwidths.append(read_bandwidth(args.seconds / 2))
            ratios.setdefault(family, {})[name] = times[best] / ours, best
            cells = [f"{times[best] / ours:.2f}", f"{work.traffic / ours / bandwidths[-1]:.0%}"]
            ranked = [
                f"{peer} {_milliseconds(times[peer])}"
                for peer in sorted(times, key=times.__getitem__)
            ]
            cells += [_milliseconds(ours), _milliseconds(times.get("NumPy")), *[*ranked, ""][:2]]
            print(f"| {family}: {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nMemory was read at {min(bandwidths) / 1e9:.0f} to {max(bandwidths) / 1e9:.0f} GB/s.")
    for family, own in ratios.items():
        print(
            f"{family}: geometric mean {statistics.geometric_mean(x for x, _ in own.values()):.2f}"
        )
    if args.chart:
        draw(ratios, args.chart)


if __name__ == "__main__":
    main()
