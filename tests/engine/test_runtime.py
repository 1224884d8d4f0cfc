import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from machine import run_python, thresholds
from threadpoolctl import threadpool_limits

import fastidx as fx
from fastidx import _cpu
from fastidx._engine.runtime import best_instruction_set, cpu_quota

threaded = pytest.mark.skipif(not _cpu.has_openmp(), reason="built without OpenMP")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_a_block_sets_threads_for_its_own_python_thread():
    outer = fx.get_num_threads()
    with fx.num_threads(7), ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), fx.num_threads(3):
            assert fx.get_num_threads() == 3
            raise KeyError
        assert (fx.get_num_threads(), pool.submit(fx.get_num_threads).result()) == (7, outer)
    assert fx.get_num_threads() == outer


@threaded
def test_setting_threads_leaves_openmp_alone():
    code = """
        from threadpoolctl import threadpool_info
        fx.set_num_threads(5)
        fx.sum(np.ones(10**6))
        pools = {p["num_threads"] for p in threadpool_info() if p["user_api"] == "openmp"}
        print(fx.get_num_threads(), *pools)
    """
    assert run_python(code, OMP_NUM_THREADS="3") == "5 3"


@threaded
@linux
def test_the_default_follows_the_environment():
    assert run_python("print(fx.get_num_threads())", OMP_NUM_THREADS="37") == "37"
    one_core = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python(f"{one_core}; print(fx.get_num_threads())") == "1"
    with threadpool_limits(1, "openmp"):
        assert fx.get_num_threads() == 1


@pytest.mark.parametrize(
    ("files", "membership", "cores"),
    [
        ({"cpu.max": "150000 100000"}, "0::/", 2),
        ({"cpu.max": "max 100000"}, "0::/", 0),
        ({"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, "0::/a/b", 3),
        (
            {"cpu/x/cpu.cfs_quota_us": "50000", "cpu/x/cpu.cfs_period_us": "100000"},
            "4:cpu,cpuacct:/x",
            1,
        ),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "4:cpu:/", 0),
    ],
)
def test_a_containers_quota(tmp_path, files, membership, cores):
    for name, text in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path), str(tmp_path / "self")) == cores


@pytest.mark.parametrize(("error", "n"), [(ValueError, 0), (ValueError, 10**6), (TypeError, 1.5)])
def test_bad_thread_counts(error, n):
    with pytest.raises(error, match="number of threads"):
        fx.set_num_threads(n)


def test_the_instruction_set_can_be_capped():
    lowest, best = _cpu.instruction_sets()[0], _cpu.instruction_sets()[-1]
    assert f"instruction set: {lowest}" in run_python("fx.show_config()", FASTIDX_ISA=lowest)
    assert f"instruction set: {best}" in run_python("fx.show_config()", FASTIDX_ISA="avx512")
    with pytest.raises(AssertionError, match="FASTIDX_ISA is 'sse'"):
        run_python("", FASTIDX_ISA="sse")


def test_a_build_for_one_instruction_set_says_why_it_cannot_run():
    assert best_instruction_set(["avx2"], "avx512") == "avx2"
    assert best_instruction_set(["baseline", "avx2", "avx512"], "avx2") == "avx2"
    with pytest.raises(ImportError, match=r"this processor lacks.*pip install"):
        best_instruction_set([], "avx512")
    with pytest.raises(ImportError, match="FASTIDX_ISA=baseline rules out"):
        best_instruction_set(["avx512"], "baseline")


@pytest.mark.skipif(
    not shutil.which("objdump") or os.uname().machine != "x86_64", reason="x86 only"
)
@pytest.mark.native
def test_the_compiler_has_fused_no_product():
    """Also in code for other processors than this. Those allowed are vector.h's, by 1 or -1."""
    code = subprocess.check_output(
        ["objdump", "--disassemble", "--no-show-raw-insn", _cpu.__file__]
    )
    assert b"addsd" in code
    assert set(re.findall(rb"vfn?m(?:add|sub)\w+", code)) <= {b"vfmadd231pd", b"vfmadd231ps"}


def test_the_module_prints_the_configuration():
    printed = subprocess.run(
        [sys.executable, "-m", "fastidx"], capture_output=True, text=True
    ).stdout
    assert f"fastidx {fx.__version__}" in printed and "threads:" in printed and "GPU:" in printed


def test_importing_loads_nothing_but_numpy():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import fastidx
        loaded = {name.split(".")[0] for name in set(sys.modules) - before}
        print(*loaded - sys.stdlib_module_names)
    """
    assert {name for name in run_python(code).split() if "cython" not in name} <= {
        "fastidx",
        "numpy",
    }


FORK = """
    import os, signal
    {before}
    child = os.fork()
    if child == 0:
        signal.alarm(20)
        import numpy as np, fastidx as fx
        os._exit(int(fx.sum(np.ones(10**7)) != 10**7))
    print(os.waitpid(child, 0)[1])
"""


def test_a_forked_child_does_not_hang():
    before = "import numpy as np, fastidx as fx; fx.sum(np.ones(10**7))"
    assert run_python(FORK.format(before=before), OMP_NUM_THREADS="2") == "0"


@threaded
@linux
def test_a_child_that_imports_after_the_fork_does_not_hang():
    before = (
        "import ctypes; ctypes.CDLL('libgomp.so.1')"
        ".GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)"
    )
    assert run_python(FORK.format(before=before), OMP_NUM_THREADS="2") == "0"


@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_ends_a_call_that_would_take_hours(threads):
    code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        zeros, halves = np.broadcast_to(0, 2**46), np.broadcast_to(0.5, 2**46)
        square, starts = halves[: 2**40].reshape(2**20, -1), np.arange(2**20) * 2**19
        for call in [
            lambda: fx.sum(zeros),
            lambda: fx.scatter(np.zeros(1), zeros, 1, "sum"),
            lambda: fx.scatter(np.zeros(1), zeros, 1),
            lambda: fx.scatter(np.zeros(1), zeros, 1, "sum", method="atomic"),
            lambda: fx.rolling(zeros, 2**30, step=2**30),
            lambda: fx.fold(np.broadcast_to(0, (2**23, 2**23)), 2**24 - 1),
            lambda: fx.sum(halves, method="exact"),
            lambda: fx.group_reduce(halves, zeros, size=1, method="exact"),
            lambda: fx.reduce(halves, ("var", "max")),
            lambda: fx.histogram(halves, 9, (0, 1)),
            lambda: fx.Accumulator("mean").update(halves),
            lambda: fx.median(np.broadcast_to(np.uint8(1), 2**46)),
            lambda: fx.median(halves.reshape(2**23, -1), 1),
            lambda: fx.median(halves[: 2**36]),
            lambda: fx.nanquantile(square, [0.1, 0.9], 0),
            lambda: fx.reduce(halves[: 2**36].reshape(2**20, -1), "mode", 1),
            lambda: fx.rolling(halves[: 2**40], 2**20, "median", step=2**20),
            lambda: fx.rolling(square, (2**12, 2**12), "max", step=2**12),
            lambda: fx.segment_reduce(halves, starts, "max", stops=starts + 2**20),
            lambda: fx.group_reduce(halves, zeros, ("var", "max"), size=1),
            lambda: fx.group_reduce(halves, zeros, "var", size=1, weights=halves),
            lambda: fx.Accumulator("var", 1).update(halves, zeros),
            lambda: fx.mean(square, 0, method="exact"),
            lambda: fx.scatter(np.zeros(1), zeros, halves, "sum", method="exact"),
            lambda: fx.Accumulator("mean", 1, method="exact").update(halves, zeros),
        ]:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            try:
                call()
            except KeyboardInterrupt:
                print(fx.sum(np.ones(10**6, int)))
    """
    assert run_python(code, OMP_NUM_THREADS=threads).split() == ["1000000"] * 25


@pytest.mark.native
@pytest.mark.parametrize("threads", ["1", "2"])
def test_the_call_after_ctrl_c_is_right(threads):
    code = """
        import signal, time
        from kernel_calls import calls_by_name
        from machine import bits

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for name, call in calls_by_name(2**20).items():
            expected = bits(call(None))
            time.sleep(0.1)  # so that the kernel looks at its first chance
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0005)
                while True:
                    call(None)
            except KeyboardInterrupt:
                assert bits(call(None)) == expected, name
    """
    run_python(code, OMP_NUM_THREADS=threads)


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize(
    ("data", "call"),
    [
        # They all fall in the second bucket, which a second thread takes if there is one.
        ("rng.integers(2**23, 2**23 + 10**6, 2**24, np.int32)", "fx.plan(a, 2**31)"),
        ("rng.random((1000, 1000), np.float32)", "fx.rolling(a, (400, 400), 'median')"),
        ("rng.random(2**26)", "fx.quantile(a, np.linspace(0, 1, 99))"),
        ("np.arange(2.0**24)", "fx.rolling(a, 2**22, 'var', on=a, align='trailing')"),
    ],
    ids=["crowded labels", "huge windows", "many quantiles", "long ranges"],
)
def test_a_long_step_keeps_looking_for_ctrl_c(threads, data, call):
    code = f"""
        import signal, time
        rng = np.random.default_rng(0)
        a = {data}
        looks = [time.process_time()]
        signal.signal(signal.SIGALRM, lambda *_: looks.append(time.process_time()))
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        {call}
        signal.setitimer(signal.ITIMER_REAL, 0)
        looks.append(time.process_time())
        print(np.diff(looks).max(), looks[-1] - looks[0])
    """
    longest, total = map(float, run_python(code, OMP_NUM_THREADS=threads).split())
    assert longest < max(0.4, total / 2)


@pytest.mark.skipif((sys.platform, os.uname().machine) != ("linux", "x86_64"), reason="sets MXCSR")
def test_flushing_subnormals_elsewhere_changes_nothing():
    code = """
        import ctypes
        a = np.full((64, 10**4), 5e-324)
        libm, mode = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(mode)
        mode[7] |= 0x8040
        libm.fesetenv(mode)
        sums = np.append(fx.sum(a, axis=1), fx.sum(a[0])).view(np.int64)
        print(*set(sums.tolist()), np.sum(a).view(np.int64))
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "10000 0"


@contextmanager
def changing(a, step):
    """Another thread keeps adding `step` to `a`, and taking it off again."""
    done = threading.Event()

    def meddle():
        while not done.is_set():
            np.add(a, step, out=a)
            np.subtract(a, step, out=a)

    thread = threading.Thread(target=meddle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("shape", [(50,), (200_000,), (5000, 40)])
def test_an_index_that_changes_during_a_call_stays_inside_the_arrays(shape):
    room, index = np.zeros((3, *shape)), np.random.default_rng(0).integers(0, shape[0], 40_000)
    room[[0, 2]] = -1
    with changing(index[::7], shape[0]):
        for op in ["sum", "set", "gather"] * 10:
            try:
                if op == "gather":
                    assert fx.gather(room[1], index).min() >= 0
                else:
                    fx.scatter(room[1], index, 1, op)
            except IndexError:
                continue
    assert (room[[0, 2]] == -1).all()


def test_keys_that_change_during_a_call_get_codes_in_range():
    keys = np.random.default_rng(0).integers(0, 8000, 24_000) << 30
    with changing(keys, 1 << 30), thresholds("threaded"), fx.num_threads(3):
        for _ in range(300):
            by = fx.factorize(keys, sort=False)
            assert by.codes.max() < by.size == len(np.unique(by.keys))
