import datetime
import decimal
import pickle
import uuid
import zoneinfo
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import FLOATS, INTEGERS, Draw
from machine import _swapped, extra_megabytes, needs, repeatable
from numpy.testing import assert_array_equal

import fastidx as fx

LETTERS = ["a", "b", "\0", "z", "é", "\u4e16", "\U0001f600"]


def plain(keys, sort):
    """The codes and keys of a list, in which None has no label."""
    found = list(dict.fromkeys(key for key in keys if key is not None))
    found = sorted(found) if sort else found
    code = {key: k for k, key in enumerate(found)}
    return [code.get(key, -1) for key in keys], found


def listed(a):
    a = a.astype(float) if a.dtype.name == "bfloat16" else a
    return [None if key != key else key for key in a.ravel().tolist()]


def check(keys, as_list, sort, tuning="tables"):
    codes, found = plain(as_list, sort)
    assert repeatable(lambda: fx.factorize(keys, sort=sort).codes, tuning).ravel().tolist() == codes
    by = fx.factorize(keys, sort=sort)
    own = list(zip(*map(listed, by.keys), strict=True)) if type(keys) is tuple else listed(by.keys)
    assert (own, by.size, by.codes.dtype) == (found, len(found), np.int64)
    return by


def strings(draw, count, letters=LETTERS):
    head = "x" * draw.one([0, 0, 6, 15, 40])
    lengths = draw.rng.integers(0, draw.one([2, 5, 20]), count)
    return [
        head + "".join(letters[k] for k in draw.rng.integers(len(letters), size=n)) for n in lengths
    ]


def repeated(draw, pool, shape):
    picks = draw.rng.integers(0, draw.one([1, 3, len(pool)]), shape) % len(pool)
    return pool[np.sort(picks, axis=None).reshape(shape) if draw.chance(3) else picks]


@pytest.mark.parametrize("dtype", [bool, *INTEGERS, *FLOATS, "M8[s]", "m8[D]"], ids=str)
@given(data=st.data())
def test_numbers_and_times(dtype, data):
    draw = Draw(data)
    if np.dtype(dtype).kind in "mM":
        pool = draw.rng.choice([np.iinfo("i8").min, *range(-20, 20)], 300).astype(dtype)
    else:
        pool = draw.array((300,), dtype, special=True)
    keys = draw.layout(repeated(draw, pool, draw.shape()))
    by = check(keys, listed(keys), draw.chance(), draw.one(["tables", "partitions", "default"]))
    assert by.codes.shape == keys.shape and by.keys.dtype == keys.dtype.newbyteorder("=")


@pytest.mark.parametrize("dtype", ["S", "U", ">U", "T", "O", "bytes"])
@given(data=st.data())
def test_strings(dtype, data):
    draw = Draw(data)
    pool = strings(draw, 200)
    pool = [text.encode() for text in pool] if dtype in ("S", "bytes") else pool
    if dtype in ("T", "O", "bytes"):
        pool = np.array(
            [None, *pool], np.dtypes.StringDType(na_object=None) if dtype == "T" else object
        )
        keys = repeated(draw, pool, draw.shape())[..., :: draw.one([1, -1, 2])]
    else:
        pool = np.array(pool)
        pool = pool.astype(pool.dtype.newbyteorder()) if dtype == ">U" else pool
        keys = draw.layout(repeated(draw, pool, draw.shape()))
    by = check(keys, listed(keys), draw.chance(), draw.one(["tables", "partitions"]))
    assert by.keys.dtype.kind == keys.dtype.kind


@pytest.mark.parametrize("bits", [1, 9])
def test_strings_with_one_fingerprint_stay_apart(bits):
    keys = np.random.default_rng(0).integers(0, 300, 2000).astype("U5")
    with _swapped({"fingerprint_bits": bits}):
        check(keys, keys.tolist(), False)
        check(keys, keys.tolist(), False, "partitions")


@given(data=st.data())
def test_combinations(data):
    draw = Draw(data)
    shape = draw.shape()
    pools = [
        draw.array((9,), "f4", special=True),
        np.array(strings(draw, 9)),
        draw.array((4,), "u8"),
    ]
    keys = tuple(repeated(draw, pool, shape) for pool in pools[: draw.one([1, 2, 3])])
    rows = zip(*map(listed, keys), strict=True)
    check(keys, [None if None in row else row for row in rows], draw.chance())


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("step", [1, 7, -1, 832_040, 2**40, 0x9E3779B97F4A7C15 >> 1])
def test_tables_that_grow_and_change_their_kind(step, sort):
    rng = np.random.default_rng(0)
    keys = np.concatenate([rng.integers(0, 10**5, 10**5), np.arange(3 * 10**5), [2**62]]) * step
    unique, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.arange(len(unique)) if sort else first.argsort()
    by = fx.factorize(keys, sort=sort)
    assert_array_equal(by.keys, unique[order])
    assert_array_equal(by.codes, order.argsort()[inverse])


@pytest.mark.cpu
@pytest.mark.parametrize("threads", [1, 3, 16])
@pytest.mark.parametrize("kind", ["narrow", "wide", "short strings", "long strings"])
def test_threads_that_add_new_keys_together(kind, threads):
    numbers = np.random.default_rng(0).integers(0, 60_000, 800_000)
    pool = np.arange(60_000) * (1 if kind == "narrow" else 10**6 + 3)
    if "strings" in kind:
        pool = np.char.zfill(pool.astype("S11"), 11 if "short" in kind else 20)
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    with fx.num_threads(threads):
        by = fx.factorize(pool[numbers], sort=False)
    assert_array_equal(by.keys, pool[numbers[np.sort(first)]])
    assert_array_equal(by.codes, first.argsort().argsort()[inverse])


def test_the_ends_of_the_types():
    low, high = np.iinfo("i8").min, np.iinfo("i8").max
    check(np.array([high, low, 0, low]), [high, low, 0, low], True)
    check(np.array([2**64 - 1, 2**63, 0], "u8"), [2**64 - 1, 2**63, 0], True)
    by = check(np.array([-0.0, 0.0, np.nan, -np.inf]), [0.0, 0.0, None, -np.inf], True)
    assert not np.signbit(by.keys[1])


@pytest.mark.parametrize(
    "keys",
    [
        [2**70, None, -3, 2**70 + 1, 2**70],
        [2**60 + 1, 0.5, 2**60],
        [datetime.date(2020, 1, 2), None, datetime.date(1999, 1, 1)],
        ["a\0", "a", "\ud800", "", None],
        [None, None],
        [np.int64(1), None],
        [np.str_("a"), None],
        [],
    ],
    ids=ascii,
)
@pytest.mark.parametrize("sort", [False, True])
def test_lists_of_python_objects(keys, sort):
    check(keys, keys, sort)


def columns(values, kind):
    """The same keys as pandas, polars and Arrow hold them."""
    pd, pa, pl = map(needs, ("pandas", "pyarrow", "polars"))
    arrow = pa.array(values, kind)
    cut = [pa.array([values[0]] * 3 + values[:5], kind)[3:], arrow[5:5], arrow[5:]]
    yield from (arrow, pa.chunked_array(cut), pl.from_arrow(arrow), arrow.dictionary_encode())
    yield pa.chunked_array([part.dictionary_encode() for part in cut])
    yield pd.Series(arrow, dtype=pd.ArrowDtype(kind))
    if kind == pa.string():
        yield from (arrow.cast(pa.large_string()), arrow.cast(pa.string_view()))
        yield from (
            pl.Series(values, dtype=pl.Categorical),
            pd.Series(values, dtype="string[python]"),
        )
    if kind in (pa.string(), pa.int64(), pa.bool_()):
        series = pd.Series(pd.array(values))
        yield from (series, pd.Index(series), series.astype("category"), series.astype(object))


@pytest.mark.parametrize(
    "kind", ["string", "binary", "int64", "uint8", "bool", "float32", "date32"]
)
@pytest.mark.parametrize("sort", [False, True])
def test_the_columns_of_tables(kind, sort):
    pool = {
        "string": ["pear", "", "a string beyond twelve bytes", "é"],
        "binary": [b"\xff", b"", b"a" * 20],
        "int64": [2**62 + 1, 2**62, -5],
        "uint8": [255, 0, 7],
        "bool": [True, False],
        "float32": [0.5, -1.0],
        "date32": [datetime.date(2020, 5, 1), datetime.date(1960, 1, 1)],
    }[kind] + [None]
    values = [pool[k] for k in np.random.default_rng(1).integers(0, len(pool), 70)]
    for column in columns(values, needs("pyarrow").type_for_alias(kind)):
        check(column, values, sort)


def test_rarer_columns():
    pa, uuids = needs("pyarrow"), [b"b" * 15 + b"\0", None, b"a" * 16]
    check(pa.array([b"c" * 16, *uuids], pa.binary(16))[1:], uuids, True)
    check(needs("pandas").Series([1, 0, 0], dtype="Sparse[int]"), [1, 0, 0], True)


def test_categories_that_do_not_occur_are_no_keys():
    keys = needs("pandas").Categorical(["b", None, "a"], categories=["z", "b", "a"])
    assert check(keys, ["b", None, "a"], True).size == 2


@pytest.mark.parametrize("dtype", ["i8", "f4", "U", "O", "M8[s]"])
def test_masked_keys_get_no_label(dtype):
    keys = np.ma.array(np.array([[2, 9, 1], [9, 2, 2]]).astype(dtype), mask=[[0, 1, 0], [1, 0, 1]])
    assert fx.factorize(keys.T).codes.T.tolist() == [[1, -1, 0], [-1, 1, -1]]


def test_keys_that_only_python_can_compare():
    pa, pl = needs("pyarrow"), needs("polars")
    uuids = [uuid.UUID(int=5), uuid.UUID(int=5), None, uuid.UUID(int=6)]
    check(pl.Series(uuids, dtype=pl.Object), uuids, True)
    decimals = [decimal.Decimal("10.5"), None, decimal.Decimal("-2.0"), decimal.Decimal("10.5")]
    check(pa.array(decimals), decimals, True)
    check(pl.Series(decimals), decimals, True)
    check(pl.Series([2**100, None, 1], dtype=pl.Int128), [2**100, None, 1], True)


def test_large_integers_of_a_sparse_column_stay_apart():
    pd, keys = needs("pandas"), [2**60, None, 2**60 + 1]
    held = np.array([2**60, np.nan, 2**60 + 1], object)
    check(pd.arrays.SparseArray(held, dtype=pd.SparseDtype("int64", np.nan)), keys, True)
    keys = [2**60, 0, 2**60 + 1]
    check(pd.Series(keys, dtype="u8").astype(pd.SparseDtype("u8", 0)), keys, True)


def test_ordered_categories_keep_their_order():
    pd, pa, pl = map(needs, ("pandas", "pyarrow", "polars"))
    levels, keys = ["low", "unused", "mid", "high"], ["high", "low", None, "mid"]
    series = pd.Series(pd.Categorical(keys, levels, ordered=True))
    for column in (series, pa.array(series), pl.Series(keys, dtype=pl.Enum(levels))):
        by = fx.factorize(column)
        assert (by.codes.tolist(), by.keys.tolist()) == ([2, 0, -1, 1], ["low", "mid", "high"])
        assert fx.factorize((column, [0] * 4)).keys[0].tolist() == ["low", "mid", "high"]
        assert fx.factorize(column, sort=False).keys.tolist() == ["high", "low", "mid"]
    chunks = [pa.DictionaryArray.from_arrays([0, 1], list(x), ordered=True) for x in ("ab", "ba")]
    with pytest.raises(ValueError, match="ordered categories differently"):
        fx.factorize(pa.chunked_array(chunks))


@pytest.mark.parametrize("kind", ["zone", "period"])
def test_keys_keep_a_zone_or_a_period(kind):
    pd, pa, pl = map(needs, ("pandas", "pyarrow", "polars"))
    days = pd.to_datetime(["2020-02-01", None, "2020-01-01", "2020-02-01"])
    series = pd.Series(days.tz_localize("Europe/Berlin") if kind == "zone" else days.to_period("M"))
    arrow, wanted = pa.array(series), pd.Index(series[[2, 0]])
    for column in (
        series,
        series.astype("category"),
        arrow,
        pa.chunked_array([arrow]),
        pl.Series(arrow),
    ):
        by = fx.factorize(column)
        assert by.codes.tolist() == [1, -1, 0, 1]
        for keys in (by.keys, fx.factorize((column, [0] * 4)).keys[0]):
            library = type(keys).__module__.partition(".")[0]
            assert library == type(column).__module__.partition(".")[0]
            keys = keys.to_arrow() if library == "polars" else keys
            keys = keys if library == "pandas" else pd.Index(pa.table({"x": keys}).to_pandas()["x"])
            assert keys.equals(wanted) and keys.dtype == wanted.dtype


def test_the_hour_that_repeats_in_autumn():
    first = datetime.datetime(2020, 10, 25, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
    keys = [first.replace(fold=1), None, first, first]
    for column in (keys, np.array(keys)):
        by = fx.factorize(column)
        assert by.codes.tolist() == [1, -1, 0, 0] and [key.fold for key in by.keys] == [0, 1]


def test_a_tuple_of_keys_may_hold_labels():
    names = fx.factorize(["b", "a", None, "b"], sort=False)
    by = fx.factorize((names, fx.bins([5, 1, 1, 1], [0, 2, 4, 6])))
    assert by.codes.tolist() == [1, 2, -1, 0]
    assert [keys.tolist() for keys in by.keys] == [["b", "b", "a"], [0, 4, 0]]
    assert [len(keys) for keys in fx.factorize((by, [7, 7, 7, 7])).keys] == [3, 3, 3]


def test_labels_cannot_be_changed():
    x, edges = np.array([0.5, 1.5]), np.array([0.0, 1, 2])
    words, numbers, bins = fx.factorize(["a", None]), fx.factorize(([3, 4],)), fx.bins(x, edges)
    x -= fx.gather(x, bins)
    edges[:] = 9
    loaded = pickle.loads(pickle.dumps(bins))
    for array in (words.codes, words.keys, numbers.keys[0], bins.codes, bins.edges, loaded.edges):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    assert bins.codes.tolist() == [0, 1] and bins.edges.tolist() == [0, 1, 2]


def test_a_damaged_arrow_column_is_refused():
    pa = needs("pyarrow")
    offsets = np.array([0, 1, 2], "i4")
    column = pa.Array.from_buffers(
        pa.string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"ab")]
    )
    offsets[1] = 10**9
    with pytest.raises(ValueError, match="damaged"):
        fx.factorize(column)
    with pytest.raises(ValueError, match="names no category"):
        fx.factorize(pa.DictionaryArray.from_arrays([0, 7], ["a"], safe=False))
    with pytest.raises(ValueError, match="names no category"):
        fx.sum(pa.DictionaryArray.from_arrays([0, -1], [1, 2], safe=False))
    with pytest.raises(TypeError, match="Arrow format"):
        fx.factorize(pa.array([[1], [2]]))


@pytest.mark.parametrize(
    ("keys", "error", "words"),
    [
        (["a", 1], TypeError, "mixed kinds"),
        ([1, "a"], TypeError, "mixed kinds"),
        (["a", b"a"], TypeError, "mixed kinds"),
        (np.array([{}, {}]), TypeError, "numbers, dates or strings"),
        (np.zeros(2, complex), TypeError, "complex128"),
        (np.zeros(2, "i1,i1"), TypeError, "fields of records"),
        (
            [datetime.datetime(1, 1, 2, tzinfo=datetime.UTC), datetime.datetime.min],
            TypeError,
            "mixed",
        ),
        (([1], [1, 2]), ValueError, "shapes"),
        ((1, 2), TypeError, "as a list"),
        (iter("ab"), TypeError, "iterator"),
        ((), ValueError, "empty tuple"),
    ],
)
def test_bad_keys(keys, error, words):
    with pytest.raises(error, match=words):
        fx.factorize(keys)


def test_labels_stand_in_for_an_index():
    by, v = fx.factorize(["b", None, "a", "b"]), np.array([1.0, 2.0, 4.0, 1.0])
    assert fx.group_reduce(v, by).tolist() == [4, 2]
    assert fx.group_reduce(v, fx.plan(by)).tolist() == [4, 2]
    assert fx.group_softmax(v, by).tolist() == [0.5, 0, 1, 0.5]
    assert fx.gather([10, 20], by, fill=-1).tolist() == [20, -1, 10, 20]
    assert fx.scatter(np.ones(2), by, v, "sum").tolist() == [5, 3]
    assert fx.group_reduce(v, (by, [0, 0, 1, 2])).tolist() == [[0, 4, 0], [1, 0, 1]]
    assert fx.gather([[1, 2], [3, 4]], (by, [-1, 0, 0, 0]), fill=0).tolist() == [4, 0, 1, 3]


@pytest.mark.parametrize("view", [fx.view, fx.IndexedView])
@pytest.mark.parametrize(
    "labels",
    [lambda: fx.factorize(["b", None, "a", "b"]), lambda: fx.bins([1.5, 9, 0.5, 2], 2, (0, 2))],
)
def test_a_view_by_labels_drops_the_entries_without_one(view, labels):
    table = np.array([[1, 2], [3, 4]])
    rows = view(table, labels())
    assert rows.copy(0).tolist() == [[3, 4], [0, 0], [1, 2], [3, 4]]
    assert fx.min(rows, 0).tolist() == [1, 2]
    assert view(table, labels(), 1).copy(0).tolist() == [[2, 0, 1, 2], [4, 0, 3, 4]]
    assert view(table, (labels(), [-1, 0, 0, 0])).copy(0).tolist() == [4, 0, 1, 3]


def test_an_array_beside_labels_keeps_its_bounds():
    by = fx.factorize([5, 6])
    with pytest.raises(IndexError, match="cannot be negative"):
        fx.group_reduce(1, (by, [0, -1]))
    with pytest.raises(IndexError, match="is 2"):
        fx.gather(np.eye(2), (by, [0, 2]))
    assert fx.gather(np.eye(2), (by, [2, 3]), bounds="wrap").tolist() == [1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda by: fx.group_reduce([1, 2], by, size=1),
        lambda by: fx.gather([1], by),
        lambda by: fx.view([1], by),
        lambda by: fx.scatter(np.zeros(3), by, 1),
    ],
)
def test_another_size_is_refused(call):
    with pytest.raises(ValueError, match="the labels have size 2"):
        call(fx.factorize([5, 6]))


def test_elsewhere_labels_ask_for_their_codes():
    with pytest.raises(TypeError, match="pass its codes"):
        fx.gather_along([1, 2], fx.factorize([5, 6]))


def test_errors_point_to_factorize():
    with pytest.raises(IndexError, match=r"fx\.factorize"):
        fx.group_reduce([1.0], ["a"])
    for largest in (2**55, 2**62):
        with pytest.raises(MemoryError, match=r"fx\.factorize"):
            fx.group_reduce([1.0], [largest])


def stored_labels(name):
    return pickle.loads((Path(__file__).parents[1] / "data" / name).read_bytes())


def test_pickles():
    made = fx.factorize((["b", None, "a"], [1, 2, 3])), fx.bins([0.5, 9, 1.5], 2, (0, 2))
    stored = map(stored_labels, ("labels-1.pickle", "labels-2.pickle"))
    for keys, bins in (*stored, pickle.loads(pickle.dumps(made))):
        assert (keys.codes.tolist(), keys.keys[0].tolist()) == ([1, -1, 0], ["a", "b"])
        assert (bins.codes.tolist(), bins.edges.tolist()) == ([0, -1, 1], [0, 1, 2])


def test_pickled_labels_remember_their_index():
    column = needs("pandas").Series([1, 2])
    by = pickle.loads(pickle.dumps(fx.factorize(column)))
    assert fx.group_reduce(column, by).tolist() == [1, 2]
    with pytest.raises(ValueError, match="different indexes"):
        fx.group_reduce(column[::-1], by)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": 7}, "damaged"),
        ({"codes": np.array([0, 2])}, "damaged"),
        ({"codes": np.array([0, -2])}, "damaged"),
        ({"codes": np.array([0.0, 1])}, "damaged"),
        ({"codes": [0, 1]}, "damaged"),
        ({"axes": (("x", None, 9),)}, "damaged"),
        ({"format": 3}, "upgrade"),
    ],
    ids=str,
)
def test_a_damaged_pickle_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        fx.Labels.__new__(fx.Labels).__setstate__(fx.factorize([5, 6]).__getstate__() | change)


@pytest.mark.native
@pytest.mark.parametrize(("distinct", "most"), [(1000, 40 + 8), (500_000, 80 + 70)])
def test_factorize_needs_narrow_codes_and_a_table(distinct, most):
    setup = f"keys = np.random.default_rng(0).integers(0, {distinct}, 20_000_000); keys *= 10**9"
    assert extra_megabytes(setup, "fx.factorize(keys)") < most


@pytest.mark.native
@pytest.mark.parametrize(
    "keys",
    [
        "['a', 'b'] * 50_000 + ['x' * 2000]",
        "np.array(['x' * 5000, 'y' * 5000] * 50_000, object)",
        "np.array(['x' * 2000, 'y' * 2000] * 10_000, 'T')",
    ],
)
def test_long_strings_are_not_all_copied(keys):
    assert extra_megabytes(f"keys = {keys}", "fx.factorize(keys).codes") < 10


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("kind", ["i8", "u8", "f8", "M8[s]", "S", "O"])
@pytest.mark.parametrize("pattern", ["new", "runs", "falling", "one frequent", "late", "gaps"])
def test_a_long_column_of_mostly_new_keys(pattern, kind, sort):
    rng, n = np.random.default_rng(0), 200_000
    numbers = rng.integers(-(2**52), 2**52, n)[rng.integers(0, n, n)]
    numbers = {
        "runs": np.sort(numbers),
        "falling": np.sort(numbers)[::-1],
        "one frequent": np.where(rng.random(n) < 0.6, 7, numbers),
        "late": np.where(np.arange(n) < n // 3, numbers % 50, numbers),
    }.get(pattern, numbers)
    keys = numbers.astype("S" if kind == "O" else kind).astype(kind)
    has_key = rng.random(n) > 0.1 * (pattern == "gaps")
    with fx.num_threads(3):
        by = fx.factorize(np.ma.array(keys, mask=~has_key), sort=sort)
    kept = keys[has_key].astype("S") if kind == "O" else keys[has_key]
    distinct, firsts = np.unique(kept, return_index=True)
    assert_array_equal(by.keys, distinct if sort else kept[np.sort(firsts)])
    assert_array_equal(by.keys[by.codes[has_key]], kept)
    assert (by.codes[~has_key] == -1).all()


@pytest.mark.large
@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("distinct", [127, 128, 129, 32_767, 32_768, 32_769])
def test_codes_widen_as_new_keys_appear(distinct, sort):
    rng = np.random.default_rng(0)
    picks = np.concatenate([rng.integers(0, 100, 200_000), np.tile(rng.permutation(distinct), 3)])
    keys = np.where(rng.random(len(picks)) < 0.001, np.nan, picks * 0.5)
    by = check(keys, listed(keys), sort, "threaded")
    assert_array_equal(fx.group_reduce(1, by, "count"), np.bincount(by.codes + 1)[1:])


@pytest.mark.cpu
@pytest.mark.parametrize("kind", ["S", "U", "T", "O", "arrow", "polars"])
@pytest.mark.parametrize("letters", ["ab\0", "a\xe9\u0161\u0261"])
def test_short_strings_that_differ_in_one_place(kind, letters):
    """Those of up to 12 characters are cached whole, and the others are found by their hash."""
    rng, pool = np.random.default_rng(0), [""]
    for n in range(1, 15):
        pool += ["a" * k + x + "a" * (n - k - 1) for k in range(n) for x in letters]
    keys = [pool[k] for k in rng.integers(0, len(pool), 150_000)]
    if kind in ("arrow", "polars"):
        column = needs("pyarrow").array(keys) if kind == "arrow" else needs("polars").Series(keys)
    else:
        column = np.array([key.encode() for key in keys] if kind == "S" else keys, kind)
        keys = column.tolist()
    check(column, keys, False, "threaded")


@given(data=st.data())
def test_tuples_of_integers_of_any_range(data):
    draw, parts = Draw(data), []
    shape = draw.shape()
    for _ in range(draw.one([2, 3, 7])):
        dtype = draw.one(INTEGERS)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        span = min(draw.one([0, 1, 100, 2**31 - 1, 2**31, 2**64]), high - low)
        start = draw.one([low, high - span])
        pool = np.array([start, start + span // 2, start + span], dtype)
        parts.append(draw.layout(repeated(draw, pool, shape)))
    rows = list(zip(*map(listed, parts), strict=True))
    by = check(tuple(parts), rows, draw.chance(), draw.one(["tables", "partitions"]))
    assert [x.dtype for x in by.keys] == [x.dtype.newbyteorder("=") for x in parts]


def test_the_keys_of_a_tuple_do_not_follow_its_arrays():
    first, second = np.array([5, 3, 5]), np.array([True, False, True])
    by = fx.factorize((first, second, fx.factorize(["a", "b", None])))
    first[:], second[:] = 0, True
    for keys in (by.keys, pickle.loads(pickle.dumps(fx.plan(by))).keys):
        assert type(keys) is tuple
        assert [x.tolist() for x in keys] == [[3, 5], [False, True], ["b", "a"]]


@pytest.mark.native
def test_a_dictionary_that_chunks_share_is_read_once():
    needs("pyarrow")
    setup = """
        import pyarrow as pa
        whole = pa.array(np.arange(50_000).astype(str)).dictionary_encode()
        keys = pa.chunked_array([whole[k : k + 250] for k in range(0, 50_000, 250)])
        fx.factorize(whole[:1].dictionary_decode())
    """
    assert extra_megabytes(setup, "fx.factorize(keys).codes") < 16
