"""Each public name is imported on its first use, wherever that happens."""

import pytest
from machine import needs, run_python

import fastidx as fx


def test_importing_loads_no_family():
    loaded = run_python("import sys; print(*(x.__name__ for x in sys.modules.values()))").split()
    assert "fastidx._cpu" in loaded
    assert [name for name in loaded if name.startswith(("fastidx._api", "fastidx._families"))] == []


def test_names_are_listed_before_they_are_used():
    code = """
        listed, scope = dir(fx), {}
        exec("from fastidx import *", scope)
        print(*(name for name in listed if name in scope and name[0] != "_"))
    """
    assert run_python(code).split() == fx.__all__
    with pytest.raises(AttributeError, match="no attribute 'cumsum'"):
        _ = fx.cumsum


def test_threads_with_small_stacks_may_all_be_first():
    code = """
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        threading.stack_size(max(64 << 10, os.sysconf("SC_THREAD_STACK_MIN")))
        with ThreadPoolExecutor(16) as pool:
            print(*pool.map(lambda name: getattr(fx, name).__name__, fx.__all__))
    """
    assert run_python(code).split() == fx.__all__


def test_a_saved_program_finds_every_primitive_and_a_compiled_one_every_name():
    needs("torch")
    code = """
        import fastidx as fx, fastidx.torch, torch
        from fastidx._engine.primitive import PRIMITIVES
        known = set(PRIMITIVES)
        compiled = torch.compile(lambda x: fx.median(fx.scan(x)), backend="eager", fullgraph=True)
        print(compiled(torch.ones(3)).item())
        for name in set(fx.__all__) - {"Accumulator"}:  # which no program can hold
            getattr(fx, name)
        print(*set(PRIMITIVES) - known)
    """
    assert run_python(code).split() == ["2.0"]
