"""From a table's string keys to five statistics for each, beside pandas.

The table is the Unicode Character Database, of the Unicode Consortium, as Python ships it. The
question is how long the names of characters are, by general category and by East Asian width.
"""

import sys
import timeit
import unicodedata

import numpy as np
import pandas as pd

import fastidx as fx

characters = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.name(c, "")]
table = pd.DataFrame(
    {
        "category": map(unicodedata.category, characters),
        "width": map(unicodedata.east_asian_width, characters),
        "length": [len(unicodedata.name(c)) for c in characters],
    }
)
ops = ["count", "mean", "std", "min", "max"]


def by_fastidx():
    by = fx.factorize((table["category"], table["width"]))
    return by.keys, fx.group_reduce(table["length"], by, ops, ddof=1)


def by_pandas():
    return table.groupby(["category", "width"])["length"].agg(ops)


keys, columns = by_fastidx()
found = pd.DataFrame(dict(zip(ops, columns, strict=True)), index=list(keys))
print(found.nlargest(10, "count").round(1))

expected = by_pandas()
assert found.index.tolist() == expected.index.tolist()
np.testing.assert_allclose(found, expected)
for call in (by_fastidx, by_pandas):
    print(f"{call.__name__}: {min(timeit.repeat(call, number=1, repeat=9)) * 1e3:.1f} ms")
print(f"{len(table)} characters in {len(found)} groups, checked against pandas")
