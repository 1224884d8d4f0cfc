"""Running a call with other thresholds, threads and instruction sets, or in a new process."""

import importlib
import os
import random
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import emulator
import numpy as np
import pytest

import fastidx as fx
from fastidx import _cpu

# With these, a few hundred elements reach the strategies that are meant for millions.
_TINY = {"bytes_per_thread": 8, "run_chunk": 64, "row_chunk": 4, "block": 16, "tile": 16}
_TINY |= {"short_lines": 0, "small_entries": 0, "filter_cost": 0, "tally_entries": 0}
_TINY |= {"line_windows": 8, "rolled_row": 3, "rolled_bytes": 8192}
_SPLIT = {"split_keys": 4, "part_keys": 16, "round_bytes": 4096, "round_threads": 3}
_TINY |= {"key_task": 8, "direct_keys": 4, "joint_bytes": 256, "joint_values": 0, "segment_run": 4}
THRESHOLDS = {
    "default": {},
    "threaded": {"bytes_per_thread": 8, "small_entries": 0, "joint_values": 0},
    "tables": _TINY | {"sorted_entries": 8},
    "partitions": _TINY | {"sorted_entries": 99, "cached_bytes": 32, "private_bytes": 32} | _SPLIT,
    "hashes": _TINY | {"sparse_ratio": 1, "cached_bytes": 256, "private_bytes": 32},
}
_ROLLING_THRESHOLDS = {
    "scans": {"bytes_per_thread": 8, "filter_cost": 0},
    "short lines": {"bytes_per_thread": 8, "filter_cost": 0, "line_window_size": 0},
    "filters": {"bytes_per_thread": 8, "filter_cost": 1 << 20, "filter_tile": 64}
    | {"line_window_size": 0},
}
_ORDER_THRESHOLDS = {
    "networks": {"bytes_per_thread": 8, "order_tile": 8, "sorted_window": 0},
    "selections": {"bytes_per_thread": 8, "network_rows": 4, "network_window": 2, "order_tile": 8},
    "ranks": {"bytes_per_thread": 8, "network_window": 0, "sorted_window": 0, "order_tile": 8},
    "histograms": {"bytes_per_thread": 8, "counted_window": 0, "order_tile": 8},
    "brackets": {"bytes_per_thread": 8, "bracketed_length": 9, "bracket_margin": 1},
    "counts": {"bytes_per_thread": 8, "network_rows": 0, "counted_length": 0},
    "stretches": _TINY | {"scan_stretch": 2, "order_tile": 8},
}
_SMALL_GPU = {"threads": 64, "blocks": 2, "grid": 2, "serial_shift": 0, "short_window": 8}
_SMALL_GPU |= {"sorted_at_once": 100, "short_row": 0, "shifted_row": 1, "folded_rows": 2}
_SMALL_GPU |= {"staged_bytes": 256, "shortest_tile": 2, "serial_entries": 4, "mask_blocks": 1}
_SMALL_GPU |= {"longest_run": 2, "chain_bits": 1, "many_lines": 1, "short_line": 2}
_SMALL_GPU |= {"network_bytes": 32, "warp_slice": 12, "shortest_piece": 8, "overlap": 1}
_SMALL_GPU |= {"pieces_from": 0, "shared_quantiles": 2, "first_table_bits": 2}
_NO_TOTALS = {"cells_per_element": 0, "few_elements": 0}
GPU_THRESHOLDS = {
    "default": {},
    "bins": _SMALL_GPU
    | {"entries_per_bin": 1, "narrow_row": 99, "threads": 1 << 14, "few_entries": 0},
    "buckets": _SMALL_GPU
    | {"few_entries": 0, "few_cells": 0, "bucket_shift": 4, "bucket_part": 64},
    "sorts": _SMALL_GPU | _NO_TOTALS | {"narrow_row": 0, "atomic_rows": 0, "tiled_window": 0},
    "tables": _SMALL_GPU
    | _NO_TOTALS
    | {"bin_bytes": 0, "narrow_row": 99, "short_row": 256, "wide_row": 1},
    "wide": _SMALL_GPU | {"narrow_below": 0, "table_ratio": 0, "serial_shift": 1, "cache_bits": 3},
}

device = "cpu"  # conftest.py sets it
choices = random.Random(0)  # of thresholds on a GPU, and of where an index is


def seed_choices(seed):
    choices.seed(seed)
    emulator.machine.random.seed(seed)


def gpu_thresholds(name, typed, **others):
    from fastidx import _gpu

    return _swapped(GPU_THRESHOLDS[name] | ({"typed_from": 0} if typed else {}) | others, _gpu)


@contextmanager
def gpu_kernels():
    """Lists the kernels that calls are scheduled with, by their names and template arguments."""
    from fastidx._gpu import compiler, schedule

    names, load = [], compiler.load
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "load", lambda x, *rest: names.append(x.name[4:]) or load(x, *rest))
        schedule.forget_schedules()
        yield names


@contextmanager
def reaching(*wanted):
    """Checks that each of these texts is in the name of a kernel that is scheduled."""
    with gpu_kernels() as names:
        yield
    assert [x for x in wanted if not any(x in name for name in names)] == [], names


@contextmanager
def _swapped(values, backend=_cpu):
    saved = {key: backend.swap_threshold(key, value) for key, value in values.items()}
    try:
        yield
    finally:
        for key, value in saved.items():
            backend.swap_threshold(key, value)


def thresholds(name):
    return _swapped((THRESHOLDS | _ROLLING_THRESHOLDS | _ORDER_THRESHOLDS)[name])


@contextmanager
def shared_thresholds(**values):
    """Those of the steps that both backends share, for each backend that has them."""
    with _swapped(values), pytest.MonkeyPatch.context() as patch:
        for key, value in values.items() if device != "cpu" else ():
            patch.setattr(f"fastidx._gpu.tuning.{key}", value, raising=False)
        yield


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
    """The result of `call()`, after checking that no thread count or instruction set changes it.

    On a GPU it is the order of the threads that differs from run to run.
    """
    if device != "cpu":
        # Nearly every typed call needs a compilation of its own.
        with gpu_thresholds(choices.choice(list(GPU_THRESHOLDS)), choices.random() < 0.15):
            result = call()
            expected = bits(result)
            assert bits(call()) == expected
        return result
    with thresholds(tuning):
        with fx.num_threads(1):
            result = call()
        expected, sets = bits(result), _cpu.instruction_sets()
        for k, threads in enumerate((2, 3, 8)):
            with fx.num_threads(threads), instruction_set(sets[k % len(sets)]):
                assert bits(call()) == expected, f"{threads} threads, {_cpu.get_isa()}"
    return result


def needs(name):
    """An optional package. CI sets FASTIDX_NO_SKIPS, under which it is an error to lack one."""
    if os.environ.get("FASTIDX_NO_SKIPS"):
        return importlib.import_module(name)
    return pytest.importorskip(name)


def run_python(code, **env):
    """The output of a script in a new interpreter, with `np` and `fx` imported unless it does."""
    code = textwrap.dedent(code)
    if "import fastidx" not in code:
        code = "import numpy as np, fastidx as fx\n" + code
    # A Dask cluster leaves MKL_NUM_THREADS and its kin set in the process that started it.
    inherited = {k: v for k, v in os.environ.items() if not k.endswith(("_NUM_THREADS", "_ISA"))}
    done = subprocess.run(
        [sys.executable, "-u", "-X", "faulthandler", "-c", code],
        env=inherited | {"PYTHONPATH": os.pathsep.join(sys.path)} | env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout.strip()


def extra_megabytes(setup, call, keeps_blocks=True):
    """How far `call` raises the peak resident memory of a new process, beyond its result."""
    # Under a cap, the set-up keeps no blocks, in which the call's scratch could hide.
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, ({}, -1))\n"
    script = cap.format(2**60) + textwrap.dedent(setup) + "\n" + cap.format(-1) * keeps_blocks
    script += textwrap.dedent(f"""
        def kilobytes(field):
            return int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
        [getattr(fx, name) for name in fx.__all__]  # each is imported on its first use
        open("/proc/self/clear_refs", "w").write("5")
        held = [x for x in list(globals().values()) if isinstance(x, np.ndarray)]
        before = kilobytes("VmRSS")
        result = {call}
        fresh = isinstance(result, np.ndarray) and not any(result is x for x in held)
        print((kilobytes("VmHWM") - before) / 1024 - (result.nbytes / 2**20 if fresh else 0))
    """)
    return float(run_python(script, OMP_NUM_THREADS="2"))
