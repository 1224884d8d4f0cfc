"""Print fastidx beside whichever peers are installed, and draw the chart."""

import argparse
import statistics
from pathlib import Path

import fastidx as fx

from .cases import HEADLINES
from .timing import best_time, installed_peers, peer_times, read_bandwidth

# For each family and case, the fastest peer's time over ours, and that peer.
Ratios = dict[str, dict[str, tuple[float, str]]]


def _mean(cases: dict[str, tuple[float, str]]) -> float:
    return statistics.geometric_mean(ratio for ratio, _ in cases.values())


def draw(ratios: Ratios, path: Path) -> None:
    """A row for each family, with a dot for each case."""
    import matplotlib

    matplotlib.use("agg")
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fastidx", "font.size": 10}
    from matplotlib import pyplot

    families = sorted(ratios, key=lambda family: _mean(ratios[family]))
    figure, axes = pyplot.subplots(figsize=(7.5, 1 + 0.24 * len(families)), layout="constrained")
    for row, family in enumerate(families):
        values = [ratio for ratio, _ in ratios[family].values()]
        colours = ["#2a7ab0" if x >= 1 else "#c8553d" for x in values]
        axes.scatter(values, [row] * len(values), 28, colours, alpha=0.7, linewidths=0)
        axes.scatter(_mean(ratios[family]), row, 150, "black", marker="|")
    ticks = [0.5, 1, 2, 4, 8, 16, 32, 64, 128]
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(families)), families)
    axes.set_xlabel("times as fast as the fastest peer: each case, and the family's geometric mean")
    axes.minorticks_off()
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    axes.axvline(1, color="0.4", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def summarise(ratios: Ratios) -> None:
    print("\n| family | cases | ratio | worst case |\n|---|--:|--:|---|")
    for family, cases in ratios.items():
        name, (ratio, peer) = min(cases.items(), key=lambda item: item[1])
        print(f"| {family} | {len(cases)} | {_mean(cases):.2f} | {ratio:.2f}: {name} ({peer}) |")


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
    ratios: Ratios = {}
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
    summarise(ratios)
    if args.chart:
        draw(ratios, args.chart)


if __name__ == "__main__":
    main()
