"""The emulator finds the faults that it is there to find, when they are planted in real kernels."""

import numpy as np
import pytest
from emulator import Fault, machine
from emulator.device import Kernel, Memory, compile_kernel
from machine import bits, gpu_thresholds
from mirror import download, to_device

import fastidx as fx
from fastidx._gpu import compiler, layout, schedule, sources

pytestmark = pytest.mark.emulated
VALUES = np.random.default_rng(0).normal(size=(3000, 2))
LABELS = np.random.default_rng(0).integers(0, 700, 3000)


def total():
    return fx.sum(to_device(VALUES))


def binned():
    return fx.group_reduce(to_device(VALUES), LABELS % 5, "logsumexp", size=5)


def by_sorting():
    return fx.group_reduce(to_device(VALUES), LABELS, "logsumexp", size=700)


def by_totals():
    return fx.group_reduce(to_device(VALUES), LABELS, size=700)


def by_shared_buckets():
    with gpu_thresholds("buckets", typed=False):
        return fx.group_reduce(to_device(np.tile(VALUES, (2, 1))), np.tile(LABELS % 9, 2), size=9)


def scanned():
    return fx.scan(to_device(np.tile(VALUES.ravel(), 2)))


def selected():
    with gpu_thresholds("buckets", typed=True):
        return fx.median(to_device(VALUES))


def atomic():
    return fx.scatter(
        to_device(np.zeros((700, 2))), LABELS, to_device(VALUES), "sum", method="atomic"
    )


def gathered():
    return fx.gather(to_device(VALUES), [2999, 3000], bounds="drop")


def unaligned_rows():
    return fx.gather(to_device(VALUES.ravel()[1:-1].reshape(-1, 2)), [5])


def forget_kernels():
    compiler._load.cache_clear()
    schedule.forget_schedules()


@pytest.fixture(autouse=True)
def _with_fresh_kernels():
    forget_kernels()
    yield
    forget_kernels()


@pytest.mark.parametrize(
    ("call", "right", "wrong", "fault"),
    [
        (total, "= state;\n      __syncthreads();", "= state;", "race in shared"),
        (by_sorting, "    __syncwarp();\n      if (present &&", "if (present &&", "race in shared"),
        (
            binned,
            "own[bin].merge(state);\n      __syncwarp();",
            "own[bin].merge(state);",
            "race in",
        ),
        (total, "if (threads > kWarp) {", "if (threads > kWarp && lane()) {", "never come"),
        (gathered, "u64(value) < u64(extent)", "u64(value) <= u64(extent)", "read of 16 bytes out"),
        (by_sorting, "cell <= cells;", "cell <= cells + 1;", "write of 8 bytes out of bounds"),
        (by_sorting, "u32 counts[kBlock / kWarp][kBlock]", "u32 counts[8][kBlock + 1]", "bounds"),
        (
            atomic,
            "Sum<double>>) {\n    atomicAdd(place, x);",
            "Sum<double>>) {*place += x;",
            "race",
        ),
        (by_totals, "old = atomicAdd(digit, x);", "old = *digit, *digit += x;", "race in shared"),
        (by_shared_buckets, "__threadfence();\n    room =", "room =", "race in global"),
        (by_shared_buckets, "1u);\n    __threadfence();", "1u);", "race in global"),
        (selected, "__threadfence();\n    room =", "room =", "race in global"),
        (
            scanned,
            "publish(to[k], u64(1 + x.restarts) << 32 | own.at[k])",
            "to[k] = u64(1) << 32 | own.at[k]",
            "race in global",
        ),
        (scanned, "u32(atomicAdd(chain.words, u64(1)))", "blockIdx.x", "nobody writes"),
        (by_sorting, "i64 unit, i64 cells, K* keys", "int unit, i64 cells, K* keys", "argument 2"),
        (by_sorting, "K* keys) {\n  FX_EACH", "u8* keys) {\n  FX_EACH", "1-byte items"),
        (
            gathered,
            "  i64 bounds, extent;",
            "  i64 bounds, extent, spare;",
            "a struct of 120 bytes",
        ),
    ],
)
def test_a_planted_bug_is_found(monkeypatch, call, right, wrong, fault):
    call()
    text = sources.text
    assert any(right in text(str(path)) for path in sources.FOLDER.rglob("*.cu"))
    monkeypatch.setattr(sources, "text", lambda file: text(file).replace(right, wrong))
    forget_kernels()
    with pytest.raises(Fault, match=fault):
        call()


def test_a_race_on_any_byte_of_a_word_is_found():
    source = """
        __global__ void kernel(char* bytes, long long place) {
          if (threadIdx.x == 0) bytes[place] = 1;
          if (threadIdx.x == 1) *reinterpret_cast<long long*>(bytes) = 2;
        }"""
    kernel, memory = Kernel(compile_kernel(source, "kernel")), Memory(16)
    for _ in range(10):  # for both orders of the two threads
        kernel((1,), (32,), (memory, np.int64(8)))
        for place in np.arange(8, dtype=np.int64):
            with pytest.raises(Fault, match="race in global"):
                kernel((1,), (32,), (memory, place))


def test_a_wrong_argument_type_in_the_launch_code_is_found(monkeypatch):
    packed = schedule.Schedule._argument
    monkeypatch.setattr(
        schedule.Schedule,
        "_argument",
        lambda self, x: packed(self, float(x) if type(x) is int else x),
    )
    with pytest.raises(Fault, match="must be an int64"):
        by_sorting()


def test_a_misaligned_load_is_found(monkeypatch):
    unaligned_rows()
    monkeypatch.setattr(layout, "alignment", lambda *offsets: 16)
    forget_kernels()
    with pytest.raises(Fault, match="misaligned"):
        unaligned_rows()


def test_the_order_of_threads_shows_in_an_atomic_sum_and_in_no_other():
    def outcomes(call):
        return len({bits(download(machine.random.seed(k) or call())) for k in range(3)})

    assert list(map(outcomes, (atomic, binned, by_totals, by_sorting))) == [3, 1, 1, 1]
