"""Running a call with other thresholds, threads and instruction sets, or in a new process."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np

import fastidx as fx
from fastidx import _cpu

# With these, a few hundred elements reach the strategies that are meant for millions.
_TINY = {"bytes_per_thread": 8, "run_chunk": 64, "row_chunk": 4, "block": 16, "tile": 16}
THRESHOLDS = {
    "default": {},
    "threaded": {"bytes_per_thread": 8},
    "tables": _TINY | {"sorted_entries": 8},
    "partitions": _TINY | {"cached_bytes": 32, "private_bytes": 32},
    "hashes": _TINY | {"sparse_ratio": 1, "cached_bytes": 256, "private_bytes": 32},
}


@contextmanager
def thresholds(name):
    saved = {key: _cpu.swap_threshold(key, value) for key, value in THRESHOLDS[name].items()}
    try:
        yield
    finally:
        for key, value in saved.items():
            _cpu.swap_threshold(key, value)


@contextmanager
def instruction_set(name):
    saved = _cpu.get_isa()
    _cpu.set_isa(name)
    try:
        yield
    finally:
        _cpu.set_isa(saved)


def bits(a):
    """The bytes of an array, with every NaN made the same."""
    a = np.array(a, order="C")
    if a.dtype.kind == "c":
        return bits(a.real) + bits(a.imag)
    if a.dtype == np.longdouble:  # whose padding holds anything
        a = a.astype(float)
    if a.dtype.kind == "f" or a.dtype.name == "bfloat16":
        with np.errstate(invalid="ignore"):
            a[np.isnan(a)] = np.nan
    return a.tobytes()


def repeatable(call, tuning="default"):
    """The result of `call()`, after checking that no thread count or instruction set changes it."""
    with thresholds(tuning):
        with fx.num_threads(1):
            result = call()
        expected, sets = bits(result), _cpu.instruction_sets()
        for k, threads in enumerate((2, 3, 8)):
            with fx.num_threads(threads), instruction_set(sets[k % len(sets)]):
                assert bits(call()) == expected, f"{threads} threads, {_cpu.get_isa()}"
    return result


def run_python(code, **env):
    """The output of a script in a new interpreter, with `np` and `fx` imported unless it does."""
    code = textwrap.dedent(code)
    if "import fastidx" not in code:
        code = "import numpy as np, fastidx as fx\n" + code
    inherited = {k: v for k, v in os.environ.items() if k not in ("OMP_NUM_THREADS", "FASTIDX_ISA")}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=inherited | env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def extra_megabytes(setup, call):
    """How far `call` raises the peak resident memory of a new process, beyond its result."""
    script = textwrap.dedent(setup) + textwrap.dedent(f"""
        def kilobytes(field):
            return int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
        open("/proc/self/clear_refs", "w").write("5")
        held = [x for x in list(globals().values()) if isinstance(x, np.ndarray)]
        before = kilobytes("VmRSS")
        result = {call}
        fresh = isinstance(result, np.ndarray) and not any(result is x for x in held)
        print((kilobytes("VmHWM") - before) / 1024 - (result.nbytes / 2**20 if fresh else 0))
    """)
    return float(run_python(script, OMP_NUM_THREADS="2"))
