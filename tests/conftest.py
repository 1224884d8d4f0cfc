"""One table of tests for every backend: `--device` says which runs it.

"cpu" runs all but the GPU's own tests. "emulator" and "cuda" run those, and the tests of the
families by way of mirror.py.
"""

import gc
import os
import sys
from pathlib import Path

import emulator
import machine
import mirror
import pytest
from hypothesis import HealthCheck, settings

FAMILIES = "gather scatter at reduce groups plan rolling fold view matmul order scan ranges"
TOPICS = "hostile extremes narrowing integer_means narrow_integers weights times exact"
TOPICS += " no_values overflow keywords"
SHARED = {f"test_{name}" for name in f"{FAMILIES} {TOPICS}".split()}
GPU_ONLY = {"test_gpu", "test_gpu_tables", "test_emulator"}
# These move their arrays to a GPU themselves.
OWN_ARRAYS = {"test_vjp", "test_links", "test_array_kinds", "test_accumulator", "test_exact_states"}
EXTRAS = """torch torch_compile torch_export torch_scatter xarray jax dask dask_graphs dask_errors
    onnx cuda docs porting benchmarks array_kinds libraries exact_frameworks docstrings typing
    first_use every_wrapper defaults_in_frameworks"""
BEYOND_CORE = {f"test_{name}" for name in EXTRAS.split()}


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "emulator", "cuda"], default="cpu")
    parser.addoption("--core", action="store_true", help="only what needs no framework or clone")
    parser.addoption("--beyond-core", action="store_true", help="only what --core leaves out")
    parser.addoption("--shard", default="0/1", help="k/n runs every n-th test, from the k-th on")


def pytest_configure(config):
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")  # for the tests of devices and shard_map
    # The programs are tiny, so tuning their machine code would take most of a test's time.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    gc.set_threshold(100_000)  # the frameworks have so many objects that each collection is slow
    machine.device = device = config.getoption("device")
    if device == "emulator":
        emulator.install()
        os.environ["FASTIDX_CACHE_DIR"] = str(config.cache.mkdir("kernels"))
    elif device == "cuda":
        import cupy

        cupy.cuda.runtime.getDeviceCount()  # which raises if there is none
    # FASTIDX_EXAMPLES=5000 makes the property tests a longer search, from fresh seeds.
    examples = os.environ.get("FASTIDX_EXAMPLES")
    settings.register_profile(
        "fastidx",
        max_examples=int(examples or (15 if device == "cpu" else 3)),
        derandomize=not (examples or config.getoption("hypothesis_seed")),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("fastidx")


def pytest_ignore_collect(collection_path: Path, config):
    name, device = collection_path.stem, config.getoption("device")
    if not name.startswith("test_"):
        return None
    if config.getoption("core" if name in BEYOND_CORE else "beyond_core"):
        return True
    if name == "test_gpu_tensors":  # PyTorch cannot use the emulator
        return None if device == "cuda" else True
    wanted = name not in GPU_ONLY if device == "cpu" else name in SHARED | GPU_ONLY | OWN_ARRAYS
    return None if wanted else True


def pytest_collection_modifyitems(config, items):
    unsuited = {"cpu": [], "emulator": ["cpu", "large"], "cuda": ["cpu", "emulated"]}[
        machine.device
    ]
    shard, shards = map(int, config.getoption("shard").split("/"))
    suited = [item for item in items if not any(map(item.get_closest_marker, unsuited))]
    kept = suited[shard::shards]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def pytest_runtest_logreport(report):
    """On a real device a failure is told at once, since a hung kernel may prevent the summary."""
    if machine.device == "cuda" and report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)


@pytest.fixture(autouse=True)
def _on_the_device(request, monkeypatch):
    if machine.device != "cpu":
        machine.seed_choices(request.node.nodeid)
        for name in SHARED & set(sys.modules):
            monkeypatch.setattr(sys.modules[name], "fx", mirror.on_gpu)
