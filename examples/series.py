"""Cleans a time series with gaps, finds its trend and its seasons, and draws series.png.

The series is the weekly mean of CO2 in the air at Mauna Loa, in ppm, from 1958 to 2001. It is in
the public domain: C. D. Keeling and T. P. Whorf (2004), in "Trends: A Compendium of Data on Global
Change", Carbon Dioxide Information Analysis Center, Oak Ridge National Laboratory.
"""

import calendar
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fastidx as fx

table = pd.read_csv(Path(__file__).parent / "data/co2.csv", parse_dates=["date"])
dates, measured = table["date"].to_numpy(), table["co2"].to_numpy()
months, shares = table["date"].dt.month.to_numpy() - 1, [0.1, 0.5, 0.9]

filled = fx.scan(measured, "nanlast")
trend = fx.rolling(filled, 53, "median", align="center", min_count=53)
# Only the weeks that were measured count here: the others are NaN, which this op skips.
low, middle, high = fx.group_reduce(measured - trend, months, "nanquantile", q=shares)

figure = Figure(figsize=(10, 4), layout="constrained")
years, seasons = figure.subplots(1, 2, width_ratios=[2, 1])
gaps = np.isnan(measured)
years.plot(dates, measured, linewidth=0.7, label="weekly mean")
years.plot(dates[gaps], filled[gaps], ".", color="tab:red", label="filled forward")
years.plot(dates, trend, color="black", linewidth=1, label="median of 53 weeks")
years.set(title="CO2 at Mauna Loa", ylabel="ppm")
seasons.fill_between(range(12), low, high, alpha=0.3, label="10th to 90th percentile")
seasons.plot(middle, label="median")
seasons.set_xticks(range(12), [name[0] for name in calendar.month_abbr[1:]])
seasons.set(title="Above the trend, by month")
for axes in (years, seasons):
    axes.legend()
figure.savefig("series.png")

their_trend = table["co2"].ffill().rolling(53, center=True).median()
their_seasons = (table["co2"] - their_trend).groupby(months).quantile(shares).unstack()
np.testing.assert_array_equal(trend, their_trend)
np.testing.assert_allclose([low, middle, high], their_seasons.T, atol=1e-12)
peak = calendar.month_name[fx.argmax(middle) + 1]
print(
    f"{gaps.sum()} of {len(gaps)} weeks were filled. CO2 peaks in {peak}, {max(middle):.1f} ppm up."
)
print("Drew series.png, and checked against pandas")
