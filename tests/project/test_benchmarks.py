"""The benchmarks still run. They get tiny inputs, and no time is looked at."""

import importlib
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from machine import needs
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _default_jax_types():
    """JAX's benchmarks turn its 64-bit mode on for the whole process."""
    yield
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_enable_x64", False)


def output(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_sweep():
    assert output("sweep", "--elements=20000", "--seconds=0").count(" cases, ") == 11
    assert "x baseline" in output(
        "sweep", "views", "--elements=2000", "--seconds=0", "--against=baseline"
    )


def test_the_comparison_and_its_chart(tmp_path):
    needs("matplotlib")
    table = output("compare", "--elements=20000", "--seconds=0", f"--chart={tmp_path}/chart.svg")
    assert table.partition("worst case")[2].count(") |") == 16
    assert "panels" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("peer", "family"), [("OpenCV", "images"), ("SciPy", "views"), ("DuckDB", "tables")]
)
def test_the_specialists_can_do_their_cases(peer, family, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    cases, timing = (importlib.import_module(f"benchmarks.{name}") for name in ("cases", "timing"))
    needs(timing.MODULES[peer])
    works = [
        work for case in cases.HEADLINES[family].values() if peer in (work := case(20_000)).peers
    ]
    assert len(works) >= 3 and all(timing.peer_times(work, [peer], 0) for work in works)


def test_the_answers_to_the_ten_questions_are_those_of_polars(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    works = importlib.import_module("benchmarks.works")
    for name, question in works.QUESTIONS.items():
        work = works.question(200_000, name)
        theirs = work.peers["polars"](needs("polars"))().drop(question.keys)
        for got, wanted in zip(work.ours(), theirs, strict=True):
            wanted = np.array(wanted.to_list(), float)
            assert_allclose(np.sort(got, None), np.sort(wanted, None), atol=1e-9, err_msg=name)


def test_the_first_calls():
    assert "running sum" in output("first_calls", "--elements=20000")


def test_the_times_by_thread_count():
    assert "| ms on 1 |" in output("threads", "gather", "--elements=20000", "--seconds=0")


def test_the_hard_sums():
    assert "groups of 16" in output("hard_sums", "--elements=4000", "--seconds=0")


def test_the_crowding():
    assert "times one thread's" in output(
        "crowding", "--processes=2", "--elements=9", "--seconds=0"
    )


def test_the_gpu_benchmark_in_rehearsal():
    for name in ("torch", "jax", "scipy"):
        needs(name)
    table = output("gpu", "--rehearse", "--elements=65536")
    assert "training step, small" in table and "Error" not in table.partition("Times")[2]


def test_message_passing():
    needs("torch")
    assert "times as fast" in output("message_passing", "--edges=1000")


def test_asv_finds_the_suite(tmp_path):
    needs("asv")
    config = (ROOT / "asv.conf.json").read_text().replace('"."', f'"{ROOT}"')
    (tmp_path / "asv.conf.json").write_text(config.replace('"benchmarks"', f'"{ROOT}/benchmarks"'))
    if not (ROOT / ".git").exists():
        pytest.skip("asv needs a clone")
    command = [sys.executable, "-m", "asv", "check", "--python=same"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_module_loads_without_optional_packages():
    """asv imports them all, and finds no benchmark if one fails."""
    code = """
import importlib, pkgutil, sys
from benchmarks.works import MODULES
hidden = {*MODULES.values(), "matplotlib", "dask", "cupy", "torch_geometric"} - {"numpy"}
sys.modules.update(dict.fromkeys(hidden))
for module in pkgutil.walk_packages(["benchmarks"], "benchmarks."):
    print(importlib.import_module(module.name).__name__)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "benchmarks.tensor_calls" in done.stdout


def test_every_asv_benchmark_runs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    suite, ran = importlib.import_module("benchmarks.suite"), 0
    monkeypatch.setattr(suite, "SWEPT", 20_000)
    monkeypatch.setattr(suite, "installed_peers", lambda: ["NumPy"])
    monkeypatch.setattr(suite, "read_bandwidth", lambda: 1e9)
    for name, kind in vars(suite).items():
        if isinstance(kind, type) and hasattr(kind, "params") and name != "GPU":
            for values in itertools.product(kind.params[0], *(own[:1] for own in kind.params[1:])):
                benchmark = kind()
                benchmark.setup(*values)
                benchmark.time_call(*values)
                ran += 1
            for method in (m for m in dir(kind) if m.startswith(("track_", "peakmem_"))):
                getattr(benchmark, method)(*values)
    assert ran > 250 and suite.track_import() > 0
