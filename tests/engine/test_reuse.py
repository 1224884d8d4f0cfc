"""Large results and scratch reuse memory, within bounds, and are ordinary arrays."""

import sys
import textwrap

import numpy as np
import pytest
from machine import run_python
from numpy.testing import assert_array_equal

import fastidx as fx

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
N = 2**21 + 3  # doubles, which are enough to be reused

MEASURES = """
import resource
def megabytes(field, file="status"):
    return int(open("/proc/self/" + file).read().split(field + ":")[1].split()[0]) / 1024
def faults(step):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
def result(size):
    return fx.scan(np.broadcast_to(1.0, size << 17), "max")
fx.set_num_threads(1)
result(1)
"""


def numbers(code):
    return [float(x) for x in run_python(MEASURES + textwrap.dedent(code)).split()]


@pytest.mark.parametrize("size", [5, N - 9, 3 * N])
def test_a_result_owns_its_data_and_can_be_resized(size):
    result = fx.scan(np.ones(N))
    assert result.flags.owndata and result.base is None
    result.resize(size, refcheck=False)
    assert_array_equal(result[:N], np.arange(1.0, min(size, N) + 1))
    assert not result[N:].any()


@pytest.mark.parametrize(("megabytes", "reused"), [(3, False), (4, False), (5, True), (8, True)])
def test_whole_pages_add_at_most_a_quarter_to_a_result(megabytes, reused):
    result = fx.scan(np.ones(megabytes << 17))
    assert (np._core.multiarray.get_handler_name(result) == "fastidx") == reused


def test_numpy_s_own_arrays_keep_their_allocator():
    before = np._core.multiarray.get_handler_name()
    assert np._core.multiarray.get_handler_name(fx.scan(np.ones(N))) == "fastidx"
    with pytest.raises(MemoryError):
        fx.scan(np.broadcast_to(1.0, 2**50))
    assert np._core.multiarray.get_handler_name(np.empty(N)) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: fx.group_reduce([2.0], [N - 1]),
        lambda: fx.group_reduce([2.0], [N - 1], size=N, method="atomic"),
        lambda: fx.segment_reduce([2.0], np.arange(N + 1) // N),
        lambda: fx.gather([2.0], np.arange(1 - N, 1), bounds="drop", fill=0),
        lambda: fx.fold(np.array([[0.0], [2.0]]), N, step=N - 1),
        lambda: fx.histogram([N - 1.0, N - 1.0], N, (0, N))[0],
        lambda: fx.shift(np.broadcast_to(2.0, N), N - 1, fill=0),
    ],
)
def test_old_contents_never_show(call):
    dirty = [fx.scan(np.ones(N)) for _ in range(3)]
    del dirty
    result = call()
    assert result.shape == (N,) and result[-1] == 2 and not result[:-1].any()


@linux
@pytest.mark.native
def test_results_of_a_few_megabytes_that_are_deleted_together_need_no_new_pages():
    first, later = numbers("""
        step = lambda: [result(7) for _ in range(6)]
        print(faults(step), faults(step))
    """)
    assert first >= 18 and later < first / 3


@linux
@pytest.mark.native
def test_a_loop_whose_small_results_split_the_large_block_comes_to_need_no_new_pages():
    first, later = numbers("""
        def step():
            small, middle = result(20), result(40)
            del small
            return middle, result(160)
        counts = [faults(step) for _ in range(5)]
        print(counts[0], counts[-1])
    """)
    assert first >= 100 and later < first / 5


@linux
@pytest.mark.native
def test_later_results_of_any_smaller_size_need_no_new_pages():
    first, later = numbers("""
        def smaller_then_whole():
            both = result(120), result(60)
            del both
            result(200)
        print(faults(lambda: result(200)), faults(smaller_then_whole))
    """)
    assert first >= 100 and later < first / 3


@linux
@pytest.mark.native
def test_what_is_kept_is_bounded_and_the_system_may_take_it():
    kept, firmly = numbers("""
        mapped, resident = megabytes("VmSize"), megabytes("VmRSS")
        results = [result(size) for size in (20, 300, 300, 300, 300)]
        del results
        print(megabytes("VmSize") - mapped)
        print(megabytes("VmRSS") - resident - megabytes("LazyFree", "smaps_rollup"))
    """)
    assert 20 < kept < 1024 + 8 and firmly < 64 + 8


@linux
@pytest.mark.native
def test_what_is_kept_hardly_raises_the_peak():
    (peak,) = numbers("""
        before = megabytes("VmRSS")
        for size in range(100, 301, 40):
            result(size)
        print(megabytes("VmHWM") - before)
    """)
    assert peak < 300 + 8


@linux
@pytest.mark.native
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_under_a_cap_nothing_is_kept_and_what_was_makes_room(limit):
    (kept,) = numbers(f"""
        before = megabytes("VmSize")
        result(60)
        used = megabytes({"VmSize" if limit == "RLIMIT_AS" else "VmData"!r})
        resource.setrlimit(resource.{limit}, (int(used + 60) << 20, -1))
        result(100)
        print(megabytes("VmSize") - before)
    """)
    assert kept < 4
