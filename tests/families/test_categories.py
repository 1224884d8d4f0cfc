"""Labels by given keys, against a dictionary."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import REALS, Draw
from numpy.testing import assert_array_equal
from reference import item

import fastidx as fx


@settings(max_examples=settings().max_examples * 5)
@given(st.data())
def test_numbers_of_any_two_types_match_just_if_they_are_equal(data):
    draw = Draw(data)
    keys = draw.array(draw.shape(most=130), draw.one(REALS), special=True)
    dtype = draw.one(REALS)
    with np.errstate(all="ignore"):
        near = (
            keys.ravel()[:9].astype(float if keys.dtype.kind == "V" else keys.dtype).astype(dtype)
        )
    pool = [*near, *draw.array((9,), dtype)]
    known = np.array(list({item(x): x for x in pool if x == x}.values()), dtype)
    places = {item(x): k for k, x in enumerate(known)}
    labels = fx.factorize(keys, categories=known)
    expected = [places.get(item(x), -1) for x in keys.astype(keys.dtype.newbyteorder("=")).flat]
    assert_array_equal(labels.codes, np.reshape(expected, keys.shape))
    assert labels.size == len(known)
    assert list(map(item, labels.keys)) == list(places)


DAYS = np.array(["2020-01-02", "2020-01-01", "9000-01-01"], "M8[D]")
NOON = pd.to_datetime(["2020-01-01 12:00", "2020-01-02 12:00"]).tz_localize("UTC")


@pytest.mark.parametrize(
    ("keys", "known", "codes"),
    [
        (["b", "z", None, "a"], ["b", "a"], [0, -1, -1, 1]),
        (np.array(["ab", "abc", "a"]), np.array(["a", "ab"]), [1, -1, 0]),
        (np.array(["x", "y"], "T"), pd.Series(["y"], dtype="string"), [-1, 0]),
        (pd.Categorical(["x", "y", None]), pd.Categorical(["y", "w", "x"]), [2, 0, -1]),
        (np.array([2**53 + 1, 2**53]), [2.0**53], [-1, 0]),
        (np.array([-1, 3]), np.array([2**64 - 1, 3], "u8"), [-1, 1]),
        (DAYS, DAYS[:2].astype("M8[ns]"), [0, 1, -1]),
        (DAYS[:2].astype("M8[h]") + np.array([0, 1], "m8[h]"), DAYS, [0, -1]),
        (NOON.tz_convert("Asia/Tokyo"), NOON[1:], [-1, 0]),
        ([datetime.date(2020, 1, 1)], [datetime.date(2021, 1, 1), datetime.date(2020, 1, 1)], [1]),
        (["a"], [], [-1]),
        ([], ["a"], []),
        ((["a", "a", "b"], [1, 2, 2]), (["b", "a"], [2, 1]), [1, -1, 0]),
    ],
)
def test_keys_as_users_hold_them(keys, known, codes):
    assert fx.factorize(keys, categories=known).codes.tolist() == codes


def test_a_second_table_shares_the_labels():
    first = fx.factorize((["b", "a", "b"], [1, 1, 2]))
    second = fx.factorize((["b", "c", "a"], [2, 2, 1]), categories=first)
    assert (second.codes.tolist(), second.size) == ([2, -1, 0], 3)
    total = fx.Accumulator("sum", 3)
    total.update([1, 2, 4], first)
    total.update([10, 20, 40], second)
    assert total.result().tolist() == [42, 1, 14]


def test_a_plan_has_the_keys_of_its_labels():
    by, other = fx.factorize(["b", "a", "b"]), fx.factorize([7, 7, 5])
    assert pickle.loads(pickle.dumps(fx.plan(by))).keys.tolist() == ["a", "b"]
    assert [keys.tolist() for keys in fx.plan((by, other)).keys] == [["a", "b"], [5, 7]]
    for index in ([0, 1], fx.bins([1, 2]), (by, [0, 1, 1])):
        assert not hasattr(fx.plan(index), "keys")


@pytest.mark.parametrize(
    ("keys", "known", "error", "text"),
    [
        ([1], [4, 5, 4], ValueError, r"categories\[2\] repeats categories\[0\]"),
        ([1], [0.0, -0.0], ValueError, "repeats"),
        ([1], [4, np.nan], ValueError, r"categories\[1\] is missing"),
        ([1], [[4, 5]], ValueError, "one axis"),
        ([1], "ab", TypeError, "must be an array"),
        ([1], ["1"], TypeError, "numbers, but categories are strings"),
        (DAYS, [1], TypeError, "dates, but categories are numbers"),
        (NOON, DAYS, ValueError, "time zone"),
        (([1], [2]), [1], ValueError, "keys has 2 arrays, but categories has 1"),
        ([1], fx.bins([1, 2]), TypeError, "bins"),
    ],
)
def test_bad_categories(keys, known, error, text):
    with pytest.raises(error, match=text):
        fx.factorize(keys, categories=known)
