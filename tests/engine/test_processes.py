"""Living in a larger program: pools of workers, other OpenMP users, limits, and long runs."""

import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from kernel_calls import calls_by_name
from machine import bits, run_python

import fastidx as fx

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def basic_calls(n):
    """Calls of the basic families, and the objects that they are given."""
    rng = np.random.default_rng(0)
    x, index, square = rng.random((n, 4)), rng.integers(0, n, n), rng.random((4, 4))
    plan, view, offsets = fx.plan(index, n), fx.view(x, index), np.array([0, 1, n])

    def failing():
        with pytest.raises(IndexError):
            fx.scatter(x.copy(), index + n, x)

    calls = [
        lambda: fx.scatter(np.zeros_like(x), index, x),
        lambda: fx.scatter(np.zeros_like(x), index, view, "sum"),
        lambda: fx.scatter(np.zeros_like(x), plan, x, "max", include_self=False),
        lambda: fx.gather(x, index),
        lambda: fx.gather(x, index, bounds="drop", fill=1),
        lambda: fx.sum(x, 0),
        lambda: fx.var(view, 0, ddof=1),
        lambda: fx.group_reduce(x, index, "mean", size=n),
        lambda: fx.segment_reduce(x, offsets),
        lambda: fx.plan(index, n).order,
        lambda: fx.rolling(x, 2, axis=0),
        lambda: fx.fold(fx.windows(x, 2, axis=0), x.shape, axis=0),
        lambda: fx.matmul(fx.view(x, index), square),
        lambda: failing() or 0,
    ]
    return calls, (x, x.dtype, index, index.dtype, square, plan, view, offsets, None, True)


def every_family(n):
    return basic_calls(n)[0] + [partial(call, None) for call in calls_by_name(n).values()]


def test_many_python_threads_get_the_same_bits():
    calls = every_family(20_000)
    with ThreadPoolExecutor(8) as pool:  # first, so that they also race to fill the caches
        found = list(pool.map(lambda call: bits(call()), calls * 8))
    assert found == [bits(call()) for call in calls] * 8


def test_threads_that_push_each_others_calls_out_of_the_caches():
    """Without a GIL, a thread may free an entry while another is reading it."""
    code = """
        from concurrent.futures import ThreadPoolExecutor
        lines, labels = [np.ones(n) for n in range(2, 40)], np.zeros(1, int)
        def work(seed):
            for k in np.random.default_rng(seed).integers(0, 4000, 3000).tolist():
                line = lines[k % len(lines)]
                assert all(fx.sum(line) == len(line) for _ in range(20))
                assert fx.group_reduce(line[:1], labels, size=2, fill=k).tolist() == [1, k]
        with ThreadPoolExecutor(8) as pool:
            print(len(list(pool.map(work, range(8)))))
    """
    assert run_python(code) == "8"


@linux
@pytest.mark.native
def test_a_hundred_thousand_calls_keep_no_memory_and_no_reference():
    code = """
        import gc, sys
        from test_processes import basic_calls

        def usage(calls, rounds):
            for call in calls * rounds:
                call()
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            return np.array([pages, sys.getallocatedblocks(), *map(sys.getrefcount, held)])

        (small, held), (threaded, _) = basic_calls(5), basic_calls(30_000)
        usage(threaded, 20)
        before = usage(small, 500)
        usage(threaded, 40)
        print(*usage(small, 100_000 // len(small)) - before)
    """
    pages, blocks, *references = map(int, run_python(code).split())
    assert pages < 512 and blocks < 500 and max(map(abs, references)) < 50


POOL = """
    import numpy as np
    import fastidx as fx

    def work(seed):
        values = np.random.default_rng(int(seed)).random(1_000_000)
        return fx.group_reduce(values, (values * 1e9).astype(int) % 99).tobytes()

    if __name__ == "__main__":
        expected = [work(seed) for seed in range(4)]  # which starts the parent's threads
        {workers}
        print(found == expected)
"""


def run_script(folder, code):
    (folder / "main.py").write_text(textwrap.dedent(code))
    start = f"import runpy; runpy.run_path({str(folder / 'main.py')!r}, run_name='__main__')"
    return run_python(f"{start}  # to import fastidx", OMP_NUM_THREADS="2")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_of_processes(method, tmp_path):
    workers = f"""import multiprocessing
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            found = pool.map_async(work, range(4)).get(100)"""
    assert run_script(tmp_path, POOL.format(workers=workers)) == "True"


@linux
def test_every_family_works_after_a_fork():
    code = """
        import os
        from machine import bits
        from test_processes import every_family

        calls = every_family(200_000)
        expected = [bits(call()) for call in calls]
        if os.fork() == 0:
            os._exit([bits(call()) for call in calls] != expected)
        print(os.wait()[1])
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "0"


CAPPED = """
    import resource
    def cap(spare):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
    def uncap(limits=(resource.RLIM_INFINITY,) * 2):  # it must need no memory
        resource.setrlimit(resource.RLIMIT_AS, limits)
"""


@linux
@pytest.mark.native
def test_under_any_memory_cap_a_call_is_right_or_writes_nothing():
    """The caps are close enough to fail each large allocation, those in parallel steps too."""
    code = """
        n = 2**20
        spread = np.arange(n) * 7919 % n
        hot, line = np.where(spread % 9, 5, spread), np.arange(n, dtype=float)
        rows, few = np.broadcast_to(np.float32(1), (n, 12)), fx.view(np.ones((9, 300)), spread % 9)
        x, square = line.reshape(-1, 64) % 7, np.eye(64) + 1
        many, some = spread[: 4 * len(x)] % len(x), spread[: len(x)] % 3
        rows_of_x, cube = fx.view(x, many), np.stack([square] * 3)
        image = np.tile(line.reshape(1024, -1), (2, 2))
        for shape, call in [
            (4 * n, lambda out: fx.scatter(out, spread * 4, line, "sum")),
            (n // 4, lambda out: fx.scatter(out, spread // 4, line)),
            ((n, 12), lambda out: fx.scatter(out, hot, rows, "sum")),
            (n, lambda out: fx.group_softmax(line, hot, out=out)),
            ((725, 800), lambda out: fx.rolling(line.reshape(1024, -1), (300, 225), out=out)),
            ((2040, 2040), lambda out: fx.rolling(image, (9, 9), "var", out=out)),
            (x.shape, lambda out: fx.matmul(rows_of_x, square, out=fx.view(out, many), op="sum")),
            (x.shape, lambda out: fx.gather_matmul(x, cube, some, out=out)),
            ((n, 1), lambda out: fx.sum(few, 1, out=out, keepdims=True)),
        ]:
            expected, out, failures = np.zeros(shape), np.zeros(shape), 0
            call(expected)
            for spare in range(0, 2**28, 2**21):
                cap(spare)
                try:
                    call(out)
                    break
                except MemoryError:
                    failures += 1
                finally:
                    uncap()
                assert not out.any(), (shape, spare)
            assert (out == expected).all(), (shape, spare)
            print(failures)
    """
    code = textwrap.dedent(CAPPED) + textwrap.dedent(code)
    failures = run_python(code, OMP_NUM_THREADS="2", MALLOC_MMAP_THRESHOLD_="65536").split()
    assert all(int(count) > 0 for count in failures[:-1]), failures


@linux
@pytest.mark.native
def test_under_any_memory_cap_every_family_is_right_or_writes_nothing():
    code = """
        from kernel_calls import calls_by_name
        from machine import bits

        for name, call in calls_by_name(2**19).items():
            expected = np.asarray(call(None))
            out, spare = np.zeros_like(expected), 0
            while True:
                cap(spare)
                try:
                    found = call(out)
                    break
                except MemoryError:
                    spare += 2**20
                    print(name)
                finally:
                    uncap()
                assert not out.any(), name
            assert bits(found) == bits(expected), name
    """
    code = textwrap.dedent(CAPPED) + textwrap.dedent(code)
    failed = run_python(code, OMP_NUM_THREADS="2", MALLOC_MMAP_THRESHOLD_="65536").splitlines()
    assert {"group median", "rolling by key", "factorize", "exact scatter"} <= set(failed)


@linux
@pytest.mark.native
@pytest.mark.parametrize("rows", ["a", "fx.view(a, np.arange(256) * 7 % 256)"])
def test_a_product_leaves_room_for_what_blas_allocates(rows):
    """The caps are closer than the half megabyte that threaded OpenBLAS takes for a product."""
    code = f"""
        a, out = np.ones((256, 256)), np.zeros((256, 256))
        rows = {rows}
        fx.matmul(rows, a)
        for spare in range(2**17, 2**26, 2**17):
            cap(spare)
            try:
                fx.matmul(rows, a, out=out)
                break
            except MemoryError:
                pass
            finally:
                uncap()
            assert not out.any()
        print(out.min(), out.max())
    """
    code = textwrap.dedent(CAPPED) + textwrap.dedent(code)
    assert run_python(code, OMP_NUM_THREADS="2", MALLOC_MMAP_THRESHOLD_="65536") == "256.0 256.0"


@linux
@pytest.mark.native
def test_no_cap_ends_the_process_while_its_threads_start():
    """A new thread needs a page or two beyond its stack, so every cap gets a process of its own."""
    code = """
        import os
        a = np.arange(2.0**20)
        with fx.num_threads(1):
            fx.median(a)
        for spare in range(2**20, 5 * 2**20, 2**12):
            if os.fork() == 0:
                cap(spare)
                try:
                    os._exit(int(fx.median(a) != 2**19 - 0.5))
                except MemoryError:
                    os._exit(0)
            assert os.wait()[1] == 0, spare
    """
    code = textwrap.dedent(CAPPED) + textwrap.dedent(code)
    run_python(code, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")


@linux
@pytest.mark.native
def test_the_first_exception_needs_no_memory():
    code = """
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        malloc.restype, a = ctypes.c_size_t, np.ones(2**21)
        fx.sum(a)
        cap(0)
        for size in (2**16, 2**12, *range(1040, 0, -16)):
            while malloc(size):
                pass
        try:
            fx.sum(a)
        except MemoryError:
            pass
        uncap()
        print(fx.sum(a))
    """
    code = textwrap.dedent(CAPPED) + textwrap.dedent(code)
    assert run_python(code, OMP_NUM_THREADS="2") == "2097152.0"


@linux
@pytest.mark.native
def test_threads_that_cannot_start_are_done_without():
    code = CAPPED + "    a = np.ones(2**23); cap(2**27); print(fx.sum(a), fx.sum(a))"
    assert run_python(code, OMP_NUM_THREADS="64") == "8388608.0 8388608.0"


@linux
@pytest.mark.native
def test_bound_threads_whose_stacks_do_not_fit_are_done_without():
    code = CAPPED + "    a = np.ones(2**23); cap(500 << 20); print(fx.sum(a))"
    env = {"OMP_NUM_THREADS": "4", "OMP_PROC_BIND": "true", "OMP_STACKSIZE": "512M"}
    assert run_python(code, **env) == "8388608.0"


THREADS = """
    import glob, os, time
    def states():
        try:
            stats = [open(path).read() for path in glob.glob("/proc/self/task/*/stat")]
        except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
            return states()
        return sorted(stat.rpartition(")")[2].split()[0] for stat in stats)
    def settled(wanted):
        return any(states() == wanted or time.sleep(0.01) for _ in range(3000))
    a = np.ones(2**23)
"""


@linux
def test_idle_helpers_sleep_whatever_openmp_is_told_and_leave_its_settings_alone():
    code = """
    before = dict(os.environ)
    fx.sum(a)
    print(settled(["R", "S", "S"]), before == dict(os.environ))
    """
    env = {"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite", "OPENBLAS_NUM_THREADS": "1"}
    assert run_python(THREADS + code, OMP_NUM_THREADS="3", **env) == "True True"


@linux
def test_helpers_end_with_their_caller_and_start_again_in_a_forked_child():
    code = """
    import threading
    caller = threading.Thread(target=fx.sum, args=(a,))
    caller.start(), caller.join()
    print(settled(["R"]), fx.sum(a))
    if os.fork() == 0:
        os._exit(int(fx.sum(a) != 2**23 or not settled(["R", "S", "S"])))
    print(os.wait()[1])
    """
    printed = run_python(THREADS + code, OMP_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")
    assert printed.split() == ["True", "8388608.0", "0"]


def test_a_signal_handler_can_make_a_large_call_within_another():
    code = """
        import signal
        a, sums = np.ones(2**21), []
        fx.sum(a)  # its modules must not still be loading when the signal comes
        def handle(*_):
            sums.append(fx.sum(a))
            if len(sums) == 3:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.02)
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            fx.sum(np.broadcast_to(0.5, 2**46))
        except KeyboardInterrupt:
            print(*sums)
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["2097152.0"] * 3


def test_a_bad_index_in_one_call_does_not_cancel_the_call_of_a_signal_handler():
    code = """
        import signal, time
        a, index, sums = np.ones(2**21), np.zeros(2**25, np.int16), []
        table, index[-1] = np.ones(4, np.uint8), 9
        def handle(*_):
            time.sleep(0.5)  # meanwhile the other thread finds the bad index
            sums.append(fx.sum(a))
        signal.signal(signal.SIGALRM, handle)
        fx.gather(table, index[:-1])
        time.sleep(0.1)  # so that the kernel looks at its first chance
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        try:
            fx.gather(table, index)
        except IndexError:
            while not sums:
                time.sleep(0.01)
            print(*sums)
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "2097152.0"


@linux
@pytest.mark.native
def test_every_family_runs_on_a_small_stack():
    code = """
        import os, sys, threading
        from machine import instruction_set
        from test_processes import every_family

        def work():
            for call in calls:
                call()
            print("done")

        calls = every_family(5) + every_family(20_000)
        for dtype in ("i1", "i4", "f4", "c16"):
            a = np.ones((100, 1000), dtype)
            calls += [lambda a=a, f=f, d=d: f(a, d) for f in (fx.sum, fx.var) for d in (0, 1, None)]
            calls += [lambda a=a: fx.rolling(a, (3, 3), "var"), lambda a=a: fx.var(a[:9, :9], 0)]
        calls += [lambda: fx.group_softmax(np.ones(9999), np.arange(9999)[::-1] * 99, size=10**9)]
        if sys.version_info >= (3, 14):  # whose parser refuses so small a stack, at a late import
            [call() for call in calls]
        threading.stack_size(max(64 << 10, os.sysconf("SC_THREAD_STACK_MIN")))
        for name in fx._cpu.instruction_sets():
            with instruction_set(name):
                thread = threading.Thread(target=work)
                thread.start()
                thread.join()
    """
    printed = run_python(code, OMP_NUM_THREADS="2").split()
    assert printed == ["done"] * len(fx._cpu.instruction_sets())


@pytest.mark.parametrize(
    "call",
    [
        lambda huge: fx.gather(np.ones(3), huge),
        lambda huge: fx.view(np.ones(3), huge.reshape(2**25, -1)).copy(),
        lambda huge: fx.group_reduce([1.0], [0], size=huge.size),
        lambda huge: fx.plan(huge, 2**40),
        lambda huge: fx.rolling(huge, 2),
        lambda huge: fx.sum(huge[:, None], 1),
    ],
)
def test_what_no_memory_could_hold_fails_at_once(call):
    with pytest.raises(MemoryError):
        call(np.broadcast_to(0, 2**50))
