"""The two calls in each row of docs/porting.md agree, on inputs that avoid their differences."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from machine import needs

import fastidx as fx

PAGE = (Path(__file__).parents[2] / "docs/porting.md").read_text()
# A row with dots is not a whole call.
ROWS = [
    (section.split()[0], *row)
    for section in PAGE.split("\n## ")[1:]
    for row in re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.MULTILINE)
    if "..." not in row[0]
]


def arrays(rng, call):
    index = (
        np.array([0, 1, 2, 3, 3, 1]) if re.search("segment|add|bin", call) else rng.permutation(6)
    )
    if re.search(r"along|gather\(1|scatter_reduce|bag", call):
        index = rng.permuted(np.tile(index, (6, 1)), axis=1)
    found = {"a": rng.random((6, 6)), "i": index, "v": rng.random((6, 6)), "starts": [0, 2, 5]}
    if "bincount" in call or "average" in call:
        found["v"] = found["v"][0]
    return found


def columns(rng):
    """Values with gaps, their times, and their keys."""
    values = np.where(np.arange(20) % 7 == 5, np.nan, rng.random(20))
    return values, np.cumsum(rng.integers(1, 50, 20)).astype("M8[s]"), rng.choice([*"abc"], 20)


def for_numpy(rng, call):
    return arrays(rng, call) | {"sliding_window_view": np.lib.stride_tricks.sliding_window_view}


def for_histograms(rng, call):
    modules = {"fh": needs("fast_histogram"), "stats": needs("scipy.stats")}
    return modules | {name: rng.random(40) for name in "xyw"} | {"a": rng.random((4, 9))}


def for_pandas(rng, call):
    values, times, keys = columns(rng)
    pd = needs("pandas")
    s, t, keys = (pd.Series(x, times) for x in (values, columns(rng)[0], keys))
    return {"pd": pd, "s": s, "t": t, "keys": keys, "by": fx.factorize(keys)}


def for_polars(rng, call):
    pl, (values, times, keys) = needs("polars"), columns(rng)
    df = pl.DataFrame({"x": values, "time": times.astype("M8[ms]"), "key": keys}, nan_to_null=True)
    df = df.with_columns(y=rng.random(20))
    return {"pl": pl, "df": df, "x": df["x"], "by": fx.factorize(df["key"])}


def for_bottleneck(rng, call):
    return {"bn": needs("bottleneck"), "a": rng.random((6, 6)), "s": columns(rng)[0]}


def for_flox(rng, call):
    xr, a = needs("xarray"), rng.random((3, 20))
    needs("fastidx.xarray")
    days = {"time": xr.date_range("2026", periods=20, freq="5D")}
    return {
        "flox": needs("flox"),
        "xarray_reduce": needs("flox.xarray").xarray_reduce,
        "a": a,
        "i": np.arange(20) % 4,
        "j": np.arange(20) // 7,
        "x": rng.random(20),
        "cube": xr.DataArray(np.where(a < 0.2, np.nan, a).T, days, ("time", "place"), "rain"),
    }


def for_scipy(rng, call):
    return {name: needs(f"scipy.{name}") for name in ("ndimage", "special", "stats")} | {
        "a": rng.random((6, 6)),
        "b": rng.integers(0, 256, (6, 6), np.uint8),
        "cross": np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool),
        "m": needs("scipy.sparse").csr_array(rng.random((6, 6)) * (rng.random((6, 6)) < 0.3)),
    }


def for_opencv(rng, call):
    image, table = (rng.integers(0, 256, shape, np.uint8) for shape in ((6, 6), 256))
    return {"cv2": needs("cv2"), "b": image, "table": table}


def for_pytorch(rng, call):
    torch = needs("torch")
    tensors = {name: torch.tensor(x) for name, x in arrays(rng, call).items()}
    return tensors | {"F": torch.nn.functional}


def for_jax(rng, call):
    jax = needs("jax")
    return {name: jax.numpy.array(x) for name, x in arrays(rng, call).items()} | {"jax": jax}


@pytest.mark.parametrize(("section", "theirs", "ours"), ROWS, ids=[row[1] for row in ROWS])
def test_a_row(section, theirs, ours):
    def result(call):
        scope = globals()[f"for_{section.lower()}"](np.random.default_rng(0), theirs)
        scope |= {"n": 4, "math": math, "np": np, "fx": fx}
        exec(call if " = " in call else f"result = {call}", scope)
        return np.asarray(scope["a"] if scope.get("result") is None else scope["result"])

    found, expected = result(ours), result(theirs)
    if section == "Histograms" and re.search("histogram[12]d", theirs):
        expected = expected.astype(np.int64)  # as those rows say
    np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)
