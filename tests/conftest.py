"""One table of tests for every backend: `--device` says which runs it.

A test's folder decides where it runs. On a GPU, real or emulated, the tests in families/ get
mirror.py's stand-in for the module `fx`.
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

ROOT = Path(__file__).parent
# For each folder, the devices that run its tests, and whether they need no framework or clone.
FOLDERS = {
    "families": ({"cpu", "emulator", "cuda"}, True),
    "engine": ({"cpu"}, True),
    "gpu": ({"emulator", "cuda"}, True),
    "gpu/real": ({"cuda"}, True),
    "frameworks": ({"cpu"}, False),
    "frameworks/on_devices": ({"cpu", "emulator", "cuda"}, False),
    "project": ({"cpu"}, False),
}
MIRRORED = list(ROOT.glob("families/test_*.py"))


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
    if not (collection_path.match("test_*.py") and collection_path.is_relative_to(ROOT)):
        return None
    devices, is_core = FOLDERS[collection_path.parent.relative_to(ROOT).as_posix()]
    is_left_out = config.getoption("beyond_core" if is_core else "core")
    return True if is_left_out or config.getoption("device") not in devices else None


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
        if request.node.get_closest_marker("own_arrays"):
            return
        for path in MIRRORED:  # a test may call the helpers of another
            if hasattr(sys.modules.get(path.stem), "fx") and request.path.parent == path.parent:
                monkeypatch.setattr(sys.modules[path.stem], "fx", mirror.on_gpu)
