"""Pickles of views, of `fx.at` and of functions, which later releases must load."""

import pickle
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import fastidx as fx


def test_stored_views_and_locations_load():
    stored = pickle.loads((Path(__file__).parents[1] / "data" / "views-0.pickle").read_bytes())
    a = stored["array"]
    assert_array_equal(a, np.arange(24.0).reshape(4, 3, 2))
    assert_array_equal(stored["rows"].copy(), a[[3, 0, 3]])
    assert_array_equal(stored["two axes"].copy(), a[:, [0, 2], [1, 0]])
    assert_array_equal(stored["dropped"].copy(fill=-1), [a[1], -np.ones((3, 2))])
    assert_array_equal(stored["at"][[9]].get(), a[[3]])
    assert_array_equal(stored["location"].get(), a[[2, 2], 1:, ..., None])
    stored["location"].add(1)
    assert a[2, 1, 0] == 16
    assert stored["function"] is fx.rolling
