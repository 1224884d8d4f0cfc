"""Sum the forces in a cloud of stars, in several orders and chunkings, beside NumPy.

Each pull has an equal and opposite one, so the true total is the one outside force that is added to
them. The pulls of close pairs are far larger than that. The stars are made up.
"""

from fractions import Fraction

import dask.array as da
import numpy as np

import fastidx as fx

OUTSIDE = 1e-6
rng = np.random.default_rng(0)
places = rng.standard_normal(400)
gaps = (places[:, None] - places)[~np.eye(len(places), dtype=bool)]
forces = np.append(np.sign(gaps) / gaps**2, OUTSIDE)


def in_batches(values, method):
    total = fx.Accumulator("sum", method=method)
    for batch in np.array_split(values, 7):
        total.update(batch)
    return total.result()


def three_sums(values):
    return [float(x) for x in (values.sum(), fx.sum(values), fx.sum(values, method="exact"))]


rows = {
    "as computed": three_sums(forces),
    "reversed": three_sums(forces[::-1].copy()),
    "sorted": three_sums(np.sort(forces)),
    "shuffled": three_sums(rng.permutation(forces)),
    "Dask, chunks of 5,000": three_sums(da.from_array(forces, 5000)),
    "Dask, chunks of 33,333": three_sums(da.from_array(forces, 33_333)),
    "7 batches": [
        sum(batch.sum() for batch in np.array_split(forces, 7)),
        *(in_batches(forces, method) for method in ("deterministic", "exact")),
    ],
}
print(f"{'':24}{'NumPy':>16}{'deterministic':>16}{'exact':>16}")
for name, sums in rows.items():
    print(f"{name:24}" + "".join(f"{x:16.8g}" for x in sums))

truth = float(sum(map(Fraction, forces.tolist())))
assert {sums[-1] for sums in rows.values()} == {truth} == {OUTSIDE}
print(f"Every exact sum is {truth}; checked against fractions")
