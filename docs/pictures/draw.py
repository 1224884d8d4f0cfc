"""Draws the guide's plots, from what the code on each page computes.

Run `python docs/pictures/draw.py` in the top folder, after a change to one of those pages.
"""

import calendar
import doctest
import io
import sys
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
from matplotlib.dates import YearLocator
from matplotlib.figure import Figure
from PIL import Image

HERE = Path(__file__).parent


def variables_of(page):
    text, scope = (HERE.parent / "guide" / f"{page}.md").read_text(), {}
    for example in doctest.DocTestParser().get_examples(text.replace("```", "\n")):
        exec(example.source, scope)
    return SimpleNamespace(**scope)


def images(figure, page):
    panels = {
        "noisy": (page.noisy, "gray"),
        "clean: the median of 3 x 3": (page.clean, "gray"),
        "painted: each coin's mean": (np.ma.masked_equal(page.painted, 0), "viridis"),
    }
    figure.set_size_inches(9, 2.7)
    for axes, (title, (image, colours)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, cmap=colours, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])


def time_series(figure, page):
    years, seasons = figure.subplots(1, 2, width_ratios=[2, 1])
    shown = page.dates < np.datetime64("1966")
    gaps = shown & np.isnan(page.co2)
    years.plot(page.dates[shown], page.co2[shown], linewidth=1, label="co2")
    years.plot(page.dates[gaps], page.filled[gaps], ".", color="tab:red", label="filled")
    years.plot(page.dates[shown], page.trend[shown], color="black", label="trend")
    years.set(title="CO2 at Mauna Loa: the first eight years", ylabel="ppm")
    seasons.fill_between(range(12), page.low, page.high, alpha=0.3, label="low to high")
    seasons.plot(page.middle, label="middle")
    seasons.set_xticks(range(12), [name[0] for name in calendar.month_abbr[1:]])
    seasons.set(title="Above the trend, by month")
    years.legend()
    seasons.legend()


def climate(figure, page):
    globe, years = figure.subplots(1, 2)
    mesh = globe.pcolormesh(page.grid.lon, page.grid.lat, page.usual.sel(month=1), cmap="RdYlBu_r")
    figure.colorbar(mesh, label="°C")
    globe.set(title="usual, in January (made up)", xlabel="longitude", ylabel="latitude")
    years.plot(page.grid.time, page.warming, linewidth=0.3, alpha=0.6, label="warming")
    years.plot(page.grid.time, page.smooth, color="black", label="smooth")
    years.set(title="The global anomaly (made up)", ylabel="°C")
    years.xaxis.set_major_locator(YearLocator(2))
    years.legend(loc="upper left")


def graphs(figure, page):
    axes, places = figure.subplots(), nx.kamada_kawai_layout(page.graph, weight=None)
    across = np.linalg.svd(np.array(list(places.values())))[2]  # lay its long side flat
    places = {node: across @ place for node, place in places.items()}
    places[32] += 1.5 * (places[32] - places[33])  # or 33 would hide it
    nx.draw_networkx(
        page.graph,
        places,
        ax=axes,
        node_size=110 + 5000 * page.rank,
        node_color=np.where(page.side > 0, "#f6d3a8", "#bcd9ee").tolist(),
        edgecolors="#444",
        edge_color="#aaa",
        font_size=8,
    )
    axes.set_axis_off()


def main(folder):
    for draw in (images, time_series, climate, graphs):
        name = draw.__name__.replace("_", "-")
        figure, data = Figure(figsize=(9, 3.4), layout="constrained"), io.BytesIO()
        draw(figure, variables_of(name))
        figure.savefig(data, dpi=110)
        # A palette makes the file a third of the size.
        small = Image.open(data).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        small.save(Path(folder) / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else HERE)
