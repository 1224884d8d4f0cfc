import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from inputs import GROUP_OPS, Draw, types_for
from machine import THRESHOLDS, bits, needs, thresholds
from mirror import download, placed
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

pytestmark = pytest.mark.own_arrays


@pytest.mark.parametrize("op", GROUP_OPS)
@given(data=st.data())
def test_batches_give_what_they_would_if_joined(op, data):
    draw = Draw(data)
    a = draw.array(draw.shape((1, 2), most=200), draw.one(types_for(op)), special=True)
    axis, size = draw.one(range(a.ndim)), draw.one([None, 1, 4, 400])
    labels = draw.rng.integers(-(size is not None), size or 1, a.shape[axis])
    cuts = [0, *np.sort(draw.rng.integers(0, a.shape[axis] + 1, 3)), a.shape[axis]]
    fill = None if reference.is_inexact(reference.result_type(op, a.dtype)) else reference.FILL
    keywords = {"fill": fill, "dtype": reference.named_type(op, a.dtype)}
    parts = [fx.Accumulator(op, size, axis=axis - a.ndim * draw.chance(), **keywords)]
    parts.append(copy.copy(parts[0]))
    split = draw.one(range(5))
    with thresholds(draw.one(THRESHOLDS)):
        for k, (start, end) in enumerate(pairwise(cuts)):
            batch = placed(np.take(a, np.arange(start, end), axis))
            parts[k >= split].update(batch, size and placed(labels[start:end]), bounds="drop")
            if draw.chance(4):
                parts[0].result()
                parts[0] = pickle.loads(pickle.dumps(parts[0]))
        parts[0].merge(parts[1])
    got, values = download(parts[0].result()), reference.elements(a, a.shape)
    assert got.dtype == reference.result_type(op, a.dtype)
    groups = reference.collect(
        ((*at[:axis], *[labels[at[axis]]] * bool(size), *at[axis + 1 :]), at[axis], values[at])
        for at in np.ndindex(a.shape)
    )
    reference.check_groups(got, groups, op, fill=fill)


def test_the_states_stay_wide():
    acc = fx.Accumulator(("sum", "var"))
    for value in (2.0**24, 1.0, 1.0):
        acc.update(placed(np.array([value], "f4")))
    assert download(acc.result()[0]) == 2**24 + 2


@pytest.mark.parametrize("size", [(3, 2), (30, 20)])
def test_several_ops_weights_and_tuples_of_labels(size):
    rng, ops = np.random.default_rng(0), ("count", "mean", "std", "argmax")
    (x, w), i, j = rng.random((2, 2, 40)), rng.integers(0, 3, 40), rng.integers(0, 2, 40)
    acc = fx.Accumulator(ops, size, axis=1, ddof=0.5, fill=-1)
    for part in (slice(7), slice(7, 40)):
        acc.update(placed(x[:, part]), (i[part], j[part]), weights=placed(w[:, part]))
    expected = fx.group_reduce(x, (i, j), ops, size=size, axis=1, weights=w, ddof=0.5, fill=-1)
    for got, wanted in zip(acc.result(), expected, strict=True):
        assert_allclose(download(got), wanted, rtol=1e-13, strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("size", [2, 200])
def test_bins_plans_views_dates_and_strings(size):
    acc = fx.Accumulator("sum", size)
    acc.update(1, fx.bins([0.5, 1.5, -3], size, (0, size)))
    acc.update(fx.view([5, 7], [1, 1, 0]), fx.plan([0, 0, 1], size))
    assert acc.result()[:2].tolist() == [15, 6]
    for values, fill in ((np.array(["a", "bc", "d"]), "?"), (np.arange(3).astype("M8[D]"), None)):
        acc = fx.Accumulator(("last", "count"), size + 1, fill=fill)
        acc.update(values[:2], [0, 1])
        acc.update(values[2:], [0])
        assert bits(acc.result()[0][:3]) == bits(
            np.append(values[[2, 1]], np.array(fill or "NaT", values.dtype))
        )


def test_the_result_before_any_batch():
    assert fx.Accumulator(("count", "xor")).result() == (0, 0)
    assert fx.Accumulator("mean", dtype="u1", fill=3).result() == np.uint8(3)
    assert_array_equal(fx.Accumulator("mean", 2).result(), [np.nan, np.nan])


@pytest.mark.cpu
@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"values": np.ones((2, 3))}, ValueError, r"shape \(n, 3\)"),
        ({"values": np.ones((2, 2), "f4")}, TypeError, "type float32"),
        ({"weights": np.ones((2, 1))}, TypeError, "no weights"),
        ({"index": [0, 999]}, IndexError, "Nothing was written"),
        ({"index": [0]}, ValueError, "the index has shape"),
        ({"index": None}, ValueError, "has a size"),
        ({"index": fx.factorize([1, 2])}, ValueError, "have size 2"),
    ],
)
def test_an_update_that_raises_changes_nothing(size, change, error, words):
    acc, good = (
        fx.Accumulator(("sum", "argmax"), size),
        {"values": np.ones((2, 2)), "index": [0, 1]},
    )
    acc.update(**good)
    before = pickle.dumps(acc)
    with pytest.raises(error, match=words):
        acc.update(**(good | change))
    assert pickle.dumps(acc) == before


@pytest.mark.cpu
def test_unlike_accumulators_do_not_merge():
    def made(values, *args, **keywords):
        acc = fx.Accumulator(*args, **keywords)
        acc.update(values)
        return acc

    acc = made([1.0, 2.0], "var")
    for other, error, words in (
        (made([1.0], "std"), ValueError, "op="),
        (made([1.0], "var", ddof=1), ValueError, "ddof="),
        (made([[1.0]], "var"), ValueError, "shape"),
        (made([1], "var"), TypeError, "type int64"),
        (3, TypeError, "another Accumulator"),
    ):
        with pytest.raises(error, match=words):
            acc.merge(other)
    acc.merge(acc)
    assert acc.result() == 0.25


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (["a", "b"], np.array(["b", "a"], object), ["b", "c"]),
        (([1, 2], [5, 5]), ([2, 1], [5, 5]), ([1, 2], [5, 6])),
        ([0, 1, 2], [0.0, 1, 2], [0, 1, 3]),
    ],
)
@pytest.mark.parametrize("index", [lambda by: by, fx.plan, lambda by: (by,)])
def test_labels_must_have_the_keys_or_edges_of_the_first(first, same, other, index):
    def having(given):
        acc = fx.Accumulator("sum", 2)
        acc.update([1, 1], labels(given))
        return acc

    def labels(given):
        return index(fx.bins([0, 1], given) if len(given) == 3 else fx.factorize(given))

    for acc in (having(first), pickle.loads(pickle.dumps(having(first)))):
        acc.update([1, 1], [0, 1])
        with pytest.raises(ValueError, match=r"other (keys|edges) than those before"):
            acc.update([1, 1], labels(other))
        with pytest.raises(ValueError, match=r"other (keys|edges) than those before"):
            acc.merge(having(other))
        acc.update([1, 1], labels(same))
        acc.merge(having(same))
        assert acc.result().tolist() == [4, 4]


@pytest.mark.cpu
def test_batches_must_have_the_same_columns():
    table, acc = needs("pandas").DataFrame({"a": [1], "b": [2]}), fx.Accumulator("sum")
    acc.update(table)
    acc.update(table.set_axis([9]))
    with pytest.raises(ValueError, match="different indexes"):
        pickle.loads(pickle.dumps(acc)).update(table[["b", "a"]])
    assert acc.result().tolist() == [2, 4]


@pytest.mark.cpu
def test_batches_of_integers_with_and_without_gaps():
    acc = fx.Accumulator(("nanmean", "nansum", "count_nonzero"))
    acc.update(np.ma.array([1, 2]))
    acc = pickle.loads(pickle.dumps(acc))
    acc.update(np.ma.array([3, 99], mask=[0, 1]))
    acc.update([6])
    assert acc.result() == (3, 12, 4)
    acc = fx.Accumulator("sum")
    for _ in range(3):
        acc.update(np.ma.array([2**52 + 1]))
    with pytest.raises(TypeError, match="would be rounded"):
        acc.result()
    acc = fx.Accumulator("nanmean")
    acc.update([1])
    with pytest.raises(TypeError, match="convert every batch to floats"):
        acc.update(np.ma.array([3, 99], mask=[0, 1]))


@pytest.mark.cpu
def test_a_pickle_of_format_3_knows_its_keys():
    acc = pickle.loads((Path(__file__).parents[1] / "data" / "accumulator-3.pickle").read_bytes())
    with pytest.raises(ValueError, match="other keys"):
        acc.update([1, 1], fx.factorize(["b", "c"]))
    acc.update([3, 4], fx.factorize(["a", "b"]))
    assert [x.tolist() for x in acc.result()] == [[4, 4], [2, 4]]


@pytest.mark.cpu
@pytest.mark.parametrize(
    "index_of",
    [
        fx.factorize,
        lambda keys: fx.factorize((keys, [5, 6])),
        lambda keys: (fx.factorize(keys),),
        lambda keys: (fx.factorize([5, 6]), fx.factorize((keys, keys))),
    ],
)
def test_an_unpickled_plan_knows_its_keys(index_of):
    plan, other = (fx.plan(index_of(keys)) for keys in (["a", "b"], ["b", "c"]))
    acc = fx.Accumulator("sum", plan.size)
    acc.update([1, 2], plan)
    acc.update([1, 2], pickle.loads(pickle.dumps(plan)))
    with pytest.raises(ValueError, match="other keys"):
        acc.update([1, 2], pickle.loads(pickle.dumps(other)))
    assert acc.result().sum() == 6


@pytest.mark.cpu
def test_an_unpickled_plan_knows_its_edges_and_its_index():
    pd = needs("pandas")
    values = pd.Series([1.0, 3.0], ["a", "b"])
    plans = [fx.plan(fx.bins(values, edges)) for edges in ([0, 2, 4], [0, 2, 5])]
    plan, other = pickle.loads(pickle.dumps(plans))
    acc = fx.Accumulator("sum", 2)
    acc.update(values, plan)
    with pytest.raises(ValueError, match="other edges"):
        acc.update(values, other)
    with pytest.raises(ValueError, match="different indexes"):
        fx.group_reduce(values[::-1], plan)


@pytest.mark.cpu
@pytest.mark.parametrize("other", [np.array([2.0**53]), np.array([2**53 + 1], "m8[ns]")])
def test_keys_that_only_numpy_finds_equal(other):
    acc = fx.Accumulator("sum", 1)
    acc.update([1], fx.factorize([2**53 + 1]))
    acc.update([1], fx.factorize(np.array([2**53 + 1], "u8")))
    with pytest.raises(ValueError, match="other keys"):
        acc.update([1], fx.factorize(other))


@pytest.mark.cpu
def test_threads_may_share_one():
    acc = fx.Accumulator("sum", 5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: acc.update(np.ones(5000, int), np.arange(5000) % 5), range(40)))
    assert acc.result().tolist() == [40_000] * 5


def samples():
    """One for each kind of state, with the batch that it has had. The order is that of the file."""
    x, labels = np.array([3.0, 1e15, np.nan, -2.0]), [0, 1, 0, 0]
    ops = tuple(op for op in GROUP_OPS if op not in ("and", "or", "xor"))
    on_times = tuple(n + op for n in ("", "nan") for op in ("sum", "mean", "max", "argmax", "min"))
    return [
        (ops, {"values": x, "index": labels}),
        (ops, {"values": np.array([3, 9, 0, -2], "i2"), "index": labels}),
        (
            ("and", "or", "xor", "max", "var"),
            {"values": np.array([3, 2**63, 1, 2], "u8"), "index": labels},
        ),
        (("nansum", "prod", "var", "last"), {"values": x * 1j, "index": labels}),
        (
            ("mean", "nanmean", "var", "nanstd"),
            {"values": x, "index": labels, "weights": np.arange(1.0, 5)},
        ),
        (on_times, {"values": np.array([3, 9, "NaT", -2], "m8[s]"), "index": labels}),
    ]


@pytest.mark.cpu
def test_the_state_of_every_op_in_format_2_goes_on():
    stored = pickle.loads(
        (Path(__file__).parents[1] / "data" / "accumulators-2-ops.pickle").read_bytes()
    )
    for acc, (ops, batch) in zip(stored, samples(), strict=True):
        fresh = fx.Accumulator(ops, 3)
        for each in (fresh, fresh, acc):
            each.update(**batch)
        for each in (fresh, acc):  # so that the last group has a value too
            each.update(**batch | {"index": np.full_like(batch["index"], 2)})
        for op, got, wanted in zip(ops, acc.result(), fresh.result(), strict=True):
            assert bits(got) == bits(wanted), op


@pytest.mark.cpu
@pytest.mark.parametrize(
    "change",
    [
        {"states": [b"\1" * 48]},
        {"states": []},
        {"entries": 9},
        {"op": "max"},
        {"form": 3},
        {"groups": (("keys", (np.arange(2),)),)},
        {"format": None},
    ],
    ids=str,
)
def test_a_damaged_pickle_is_refused(change):
    acc = fx.Accumulator("sum", 3)
    acc.update([1.0], [0])
    with pytest.raises(ValueError, match="damaged"):
        acc.__setstate__(acc.__getstate__() | change)
    with pytest.raises(ValueError, match="upgrade fastidx"):
        acc.__setstate__(acc.__getstate__() | {"format": 4})
    assert acc.result().tolist() == [1, 0, 0]
