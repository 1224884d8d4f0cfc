"""What Dask graphs are made of: the names of their tasks, their chunks, and their memory."""

import re
import tracemalloc

import numpy as np
import pytest
from lazy import (
    computed,
    da,
    dask,
    nothing_is_computed_unasked,  # noqa: F401
)
from machine import bits, needs
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx


def test_a_gather_computes_only_the_chunks_that_it_names():
    def chunk(block_id=None):
        assert block_id != (1,)
        return np.full(2, block_id[0])

    a = da.map_blocks(chunk, chunks=((2, 2, 2),), meta=np.empty(0, int))
    assert computed(fx.gather(a, [5, 0])).tolist() == [2, 0]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_no_scheduler_or_number_of_workers_changes_a_bit():
    distributed = needs("distributed")
    rng = np.random.default_rng(0)
    x, labels = (
        da.from_array(rng.normal(size=(6000, 3)), 250),
        da.from_array(rng.integers(0, 9, 6000)),
    )
    results = [
        fx.sum(x, 0),
        fx.std(x),
        fx.group_reduce(x, labels, "mean", size=9),
        fx.scatter(x[:9].rechunk(4), labels, x, "sum"),
        fx.gather(fx.rolling(x, 300, axis=0), labels * 600),
    ]

    def run(scheduler):
        return [bits(a) for a in dask.compute(*results, scheduler=scheduler)]

    expected = run("sync")
    assert run("threads") == expected
    keywords = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, **keywords) as cluster,
        cluster.get_client() as client,
    ):
        assert run(client) == expected
        cluster.scale(2)
        client.wait_for_workers(2)
        assert run(client) == expected


def test_an_index_and_its_transpose_are_told_apart():
    x, m = da.arange(4.0, chunks=2), np.arange(4).reshape(2, 2)
    assert computed(fx.gather(x, m) - fx.gather(x, m.T)).tolist() == [[0, -1], [1, 0]]


def test_calls_that_differ_in_anything_share_no_wrong_task():
    a, m = np.array([1.0, 4.0, np.nan, 64.0]), np.arange(4).reshape(2, 2)
    b, halves = np.array([[1.0, 2.0], [8.0, 32.0]]), m // 2
    calls = [
        *(lambda x, y, i=i: fx.gather(x, i) for i in (m, m.T, m[::-1], m.ravel(), m.astype(">i8"))),
        *(lambda x, y, i=i: fx.at(y)[i, i.T].get() for i in (halves, halves.T)),
        *(lambda x, y, i=i: fx.scatter(x.copy(), i, b) for i in (m, m.T)),
        *(lambda x, y, v=v: fx.scatter(x.copy(), m, v, "sum") for v in (b, b.T, b[0], b[:1].T)),
        *(lambda x, y, i=i: fx.group_reduce(y, i) for i in (halves, halves.T)),
        *(lambda x, y, i=i: fx.group_reduce(y, fx.plan(i, 2)) for i in (halves, halves.T)),
        *(lambda x, y, w=w: fx.sum(y, weights=w) for w in (b, b.T, 2, 3)),
        *(lambda x, y, w=w: fx.sum(y, where=w) for w in (m == 1, (m == 1).T)),
        *(lambda x, y, w=w: fx.vecdot(y, w, axis=0) for w in (b, b.T, fx.view(b, [1, 0]))),
        *(lambda x, y, f=f: fx.gather(x, [9], bounds="drop", fill=f) for f in (0.0, -0.0, 1)),
        *(lambda x, y, f=f: fx.group_reduce(x, [0] * 4, size=2, fill=f) for f in (0.0, -0.0)),
        *(lambda x, y, e=e: fx.gather(x, [5, -6], bounds=e) for e in ("wrap", "clip", "drop")),
        *(lambda x, y, k=k: fx.at(x.copy())[k].set(0) for k in (slice(1), slice(1, 2), 3)),
        *(lambda x, y, n=n: fx.var(y, ddof=n) for n in (0, 1)),
        *(lambda x, y, n=n: fx.max(y, initial=n) for n in (0, 99)),
        *(lambda x, y, t=t: fx.mean(y, 0, dtype=t) for t in ("f4", "f8")),
        *(lambda x, y, n=n: fx.rolling(x, 2, "nansum", min_count=n) for n in (1, 2)),
        *(lambda x, y, op=op: fx.group_reduce(y, halves, op) for op in ("var", "std", "first")),
        *(lambda x, y, s=s: fx.scatter(y.copy(), [0], 3, "sum", include_self=s) for s in (0, 1)),
        *(lambda x, y, d=d: fx.argmax(y.T - y, d) for d in (0, 1)),
        *(lambda x, y, d=d: fx.gather(y, [1, 0], d) for d in (0, 1)),
        *(lambda x, y, d=d: fx.rolling(y, 2, axis=d, align="leading") for d in (0, 1)),
        *(lambda x, y, p=p: fx.rolling(x, 2, pad=p) for p in ((1, 0), (0, 1))),
    ]
    lazy = [call(da.from_array(a, 2), da.from_array(b, 1)) for call in calls]
    for got, call in zip(dask.compute(*lazy, scheduler="sync"), calls, strict=True):
        assert bits(got) == bits(call(a, b))
    again = [call(da.from_array(a, 2), da.from_array(b, 1)) for call in calls]
    assert [x.name for x in again] == [x.name for x in lazy]


def test_the_chunk_size_setting_may_change_between_calls():
    a, index = np.arange(4000.0), np.arange(4000)[::-1]
    x, lazy_index = da.from_array(a, 2000), da.from_array(index, 2000)
    for call in (
        lambda x, i: fx.gather(x, index),
        lambda x, i: fx.gather(a, i),
        lambda x, i: fx.scatter(x.copy(), index, a, "sum"),
        lambda x, i: fx.group_reduce(x, index),
        lambda x, i: fx.group_reduce(x, i, size=4000),
    ):
        results = []
        for size in ("8KiB", "128MiB"):
            with dask.config.set({"array.chunk-size": size}):
                results.append(call(x, lazy_index))
        assert_array_equal(computed(da.concatenate(results)), np.tile(call(a, index), 2))


def test_arrays_in_memory_are_read_when_the_graph_is_built():
    x, index, weights = da.arange(3, chunks=2), np.array([2, 0]), np.ones(3, int)
    results = fx.gather(x, index), fx.sum(x, weights=weights)
    index[:], weights[:] = 99, 0
    assert [computed(y).tolist() for y in results] == [[2, 0], 3]


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "labels",
    [np.arange(4800) // 24, np.arange(4800) // 31, np.arange(4800)[::-1] // 24],
    ids=["within chunks", "across chunks", "descending"],
)
@pytest.mark.parametrize("op", ["nanmean", "argmax"])
def test_ordered_groups_take_the_memory_of_a_few_chunks(labels, op):
    a = np.random.default_rng(0).random((4800, 20, 40), "f4")
    x = da.from_array(a, (240, -1, -1), name=False).map_blocks(np.copy)
    result, expected = fx.group_reduce(x, labels, op), fx.group_reduce(a, labels, op)
    assert result.numblocks == (20, 1, 1)
    got = np.empty_like(expected)
    da.store(da.zeros(1), np.empty(1), scheduler="sync")  # Dask imports more on its first store
    assert peak_bytes(lambda: da.store(result, got, scheduler="sync")) < 5 * a[:240].nbytes
    assert_allclose(got, expected, rtol=1e-6)


def test_a_group_computes_only_the_chunks_that_it_lies_in():
    def chunk(block_id=None):
        assert block_id == (1,)
        return np.ones(4)

    x = da.map_blocks(chunk, chunks=((4, 4, 4),), meta=np.empty(0))
    assert computed(fx.group_reduce(x, np.arange(12) // 2)[2:4]).tolist() == [2, 2]


def test_many_groups_are_cut_to_the_chunk_size():
    labels = np.random.default_rng(0).integers(0, 3000, 400)
    for index in (labels, da.from_array(labels, 100)):
        with dask.config.set({"array.chunk-size": "16KiB"}):
            result = fx.group_reduce(da.ones(400, chunks=100), index, size=3000)
        assert 1 < result.npartitions < 10
        assert_array_equal(computed(result), np.bincount(labels, minlength=3000))


def test_many_groups_do_not_take_a_table_for_each_small_chunk():
    labels, size = np.random.default_rng(0).integers(0, 4000, 20_000), 4000
    result = fx.group_reduce(da.ones(20_000, chunks=100), da.from_array(labels, 100), size=size)
    assert_array_equal(computed(result), np.bincount(labels, minlength=size))
    own = [key for key in result.dask if "group_reduce" in str(key)]
    assert 0 < len(own) < 20


def test_a_histogram_keeps_the_chunks_of_the_other_axes():
    a = np.random.default_rng(0).random((6, 50, 4))
    got = fx.histogram(da.from_array(a, (2, 20, 3)), 5, (0, 1), axis=1)[0]
    assert got.chunks == ((2, 2, 2), (3, 1), (5,))
    assert_array_equal(computed(got), fx.histogram(a, 5, (0, 1), axis=1)[0])


def test_a_scan_by_years_has_no_states_for_the_earlier_years():
    x, years = da.ones((8, 20_000), chunks=(2, -1)), np.arange(8) // 3
    small, large = (
        peak_bytes(lambda by=by: computed(fx.scan(x, by=by))) for by in (years, years + 2000)
    )
    assert large < 1.5 * small


def test_broadcast_arrays_in_memory_are_not_expanded():
    x, line = da.ones((4000, 4000), chunks=1000), np.arange(4000) % 3
    rows, columns = line[:, None], np.broadcast_to(line, x.shape)
    for call in (
        lambda: fx.group_reduce(x, (rows, line)),
        lambda: fx.group_reduce(x, columns),
        lambda: fx.gather(x, (rows, line)),
        lambda: fx.sum(x, weights=columns),
    ):
        assert peak_bytes(call) < x.size // 4
    counts = np.bincount(line[:1100])
    got = fx.group_reduce(x[:1100, :1100], (rows[:1100], line[:1100]))
    assert_array_equal(computed(got), np.outer(counts, counts))
    assert computed(fx.sum(columns[:2], where=x[:2] > 0)) == 2 * line.sum()
    with pytest.raises(IndexError, match=re.escape("index[1][2] is 2, but size is 2")):
        fx.group_reduce(x, (rows, line), size=(3, 2))


@pytest.mark.parametrize("align", ["trailing", "leading", "center"])
def test_aligned_windows_keep_the_chunks(align):
    x = da.ones((20, 4), chunks=(3, 2))
    assert fx.rolling(x, 7, axis=0, align=align).chunks == x.chunks
    assert computed(fx.rolling(x[:0], 3, axis=0, align=align)).shape == (0, 4)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_order_statistics_on_a_cluster_hold_a_few_chunks():
    distributed = needs("distributed")
    chunk, rng = 50_000, da.random.default_rng(0)
    line, table = rng.random(80 * chunk, chunks=chunk), rng.random((8000, 500), chunks=(100, 500))

    class Held(distributed.WorkerPlugin):
        name, most = "held", 0

        def setup(self, worker):
            self.worker = worker

        def transition(self, *args, **keywords):
            self.most = max(self.most, self.worker.state.nbytes)

    def most_chunks(dask_worker):
        plugin = dask_worker.plugins["held"]
        most, plugin.most = plugin.most, 0
        return most / (8 * chunk)

    keywords = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        dask.config.set({"array.chunk-size": 8 * chunk}),
        distributed.LocalCluster(n_workers=2, **keywords) as cluster,
        cluster.get_client() as client,
    ):
        client.register_plugin(Held())
        for x, call, limit in [
            (line, lambda x: fx.quantile(x, [0.1, 0.5]), 10),
            (line, lambda x: fx.reduce((x * 99).round(), "mode"), 10),
            (table, lambda x: fx.group_reduce(x, np.arange(8000) // 140, "median"), 24),
        ]:
            assert bits(call(x).compute(scheduler=client)) == bits(call(computed(x)))
            assert 0 < max(client.run(most_chunks).values()) <= limit
        for x, call in [  # which move all the values
            (table, lambda x: fx.median(x, 0)),
            (
                line[: 9 * chunk],
                lambda x: fx.group_reduce(x, (x * 9).astype(int), "median", size=9),
            ),
        ]:
            assert bits(call(x).compute(scheduler=client)) == bits(call(computed(x)))
        kept = client.persist(line)
        assert fx.median(kept).compute(scheduler=client) == fx.median(computed(line))
