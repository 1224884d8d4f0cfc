"""What CuPy and NVRTC can check without a device."""

import inspect
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import emulator.cupy as stand_in
import pytest
from machine import needs, run_python

cupy = needs("cupy")

from fastidx._gpu import compiler, sources, tuning  # noqa: E402
from fastidx._gpu.compiler import Specialisation  # noqa: E402


@pytest.fixture(scope="module")
def specialisations():
    script = Path(__file__).parents[1] / "support/specialisations.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [(Specialisation(*kernel), *rest) for kernel, *rest in json.loads(done.stdout)]


def test_the_table_has_every_kernel_and_every_op(specialisations):
    asked = {(x.file, re.match(r"fx::(\w+)", x.name)[1]) for x, *_ in specialisations}
    written = {
        (path.relative_to(sources.FOLDER).as_posix(), name)
        for path in sources.FOLDER.rglob("*.cu")
        for name in re.findall(r"FX_KERNEL\s+(\w+)\(", path.read_text())
    }
    assert asked == written
    kernels = " ".join(x.name for x, *_ in specialisations)
    assert [op for op in sources.OPS.values() if f"TypedOp<{op}<" not in kernels] == []


def faults(program, streams, fits=True):
    ptx = program.ptx.decode()
    checks = {
        "has no report of its registers": "bytes spill" not in program.log,
        "has a warning": "warning" in program.log,
        f"spills {program.spilled} bytes": fits and program.spilled > tuning.spilled_bytes,
        "flushes subnormals": ".ftz" in ptx,
        "fuses a multiplication and an addition": "multiply_" not in program.symbol
        and re.search(r"\b(fma|mad)\.r[nzmp]\.f", ptx),
        "has no 128-bit load": streams and not re.search(r"ld\.global\S*\.v(2\..64|4\..32)", ptx),
    }
    return [fault for fault, found in checks.items() if found]


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
def test_every_kernel_compiles_cleanly(specialisations, target):
    def check(case):
        chosen, inner, streams = case
        if target == "sm_75":  # whose multiprocessors hold half the threads
            chosen = chosen._replace(resident=min(chosen.resident, 1024 // chosen.threads))
        kernel, program = chosen.name, compiler.build(chosen, inner, target)
        assert program.code.startswith(b"\x7fELF") and program.symbol.encode() in program.code
        # The two long integers of a complex or weighted exact sum outgrow a thread's registers.
        fits = not re.search(r"FixedPoint.*, Complex<double>, 7\d\d>", kernel)
        return [f"{kernel} {fault}" for fault in faults(program, streams, fits)]

    if target == "sm_75" and not os.environ.get("FASTIDX_EXAMPLES"):  # one of each template
        specialisations = {
            (x[0].file, x[0].name.partition("<")[0]): x for x in specialisations
        }.values()
    first, *others = specialisations
    found = check(first)  # alone, while NVRTC loads itself
    with ThreadPoolExecutor(2) as pool:
        found += [fault for each in pool.map(check, others) for fault in each]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(("option", "fault"), [("--ftz=true", "flushes"), ("--fmad=true", "fuses")])
def test_the_checks_can_fail(option, fault):
    form = "SourceTraits<float, void, void, false>"
    kernel = f"fx::reduce<TypedOp<Var<double>, double, 32>, {form}, float, 2, true>"
    assert fault in " ".join(
        faults(compiler.build(Specialisation("reduce/tree.cu", kernel), 0, "sm_90", option), False)
    )


def test_the_check_for_spills_can_fail():
    form = "SourceTraits<Complex<float>, void, void, false>"
    kernel = f"fx::roll<TypedOp<Var<Complex<double>>, Complex<double>, 48>, {form}, float, 16>"
    assert (
        compiler.build(Specialisation("windows/rolling.cu", kernel), 0, "sm_90").spilled
        > tuning.spilled_bytes
    )


@pytest.fixture
def compilations(monkeypatch):
    """The options of each run of NVRTC."""
    seen, compile_once = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *x: seen.append(x[2]) or compile_once(*x))
    return seen


def test_a_few_spilled_bytes_cost_no_blocks_and_no_second_compilation(compilations):
    assert (
        compiler.build(
            Specialisation("groups/sort.cu", "fx::place_keys<u32>"), 0, "sm_90"
        ).registers
        <= 64
    )
    assert len(compilations) == 1


def test_a_kernel_for_any_type_is_compiled_once_and_not_from_nvrtcs_cache(compilations):
    form = "TypedOp<Sum<double>, double, 8>, SourceTraits<Dynamic, void, Dynamic, true>, Dynamic"
    assert not compiler.build(
        Specialisation("reduce/tree.cu", f"fx::reduce<{form}, 1, false>"), 2, "sm_90"
    ).spilled
    assert ["--no-cache" in options for options in compilations] == [True]


@pytest.mark.parametrize(("known", "needed"), [((50, 60, 70, 90), "7.0"), ((75, 90), "7.5")])
def test_too_old_a_device_is_told_so(known, needed, monkeypatch):
    monkeypatch.setattr(cupy.cuda.nvrtc, "getSupportedArchs", lambda: known)
    with pytest.raises(RuntimeError, match=f"capability 6.0, but fastidx needs {needed} or later"):
        compiler._target(60)


@pytest.mark.parametrize(("target", "has_them"), [("sm_80", False), ("sm_90", True)])
def test_rows_are_added_by_vector_atomics_where_the_device_has_them(target, has_them):
    program = compiler.build(Specialisation("scatter/atomic.cu", "fx::add_vectors<i64>"), 0, target)
    assert bool(re.search(rb"(atom|red)\S*\.v4\.f32", program.ptx)) == has_them


def test_a_device_newer_than_the_compiler_gets_ptx():
    target = compiler._target(999)
    program = compiler.build(Specialisation("gather/masks.cu", "fx::accumulate<u32>"), 0, target)
    assert target.startswith("compute_") and b".entry " + program.symbol.encode() in program.code


def test_cupy_has_all_that_its_stand_in_has():
    own = {
        "Fault",
        "Kernel",
        "Memory",
        "compile_kernel",
        "contextmanager",
        "machine",
        "math",
        "np",
        "operator",
        "pinned",
    }
    pairs = [
        (stand_in.ndarray, cupy.ndarray),
        (stand_in.Module, cupy.cuda.Module),
        (stand_in.Stream, cupy.cuda.Stream),
        (stand_in.Device, cupy.cuda.Device),
        (stand_in.MemoryPointer, cupy.cuda.MemoryPointer),
        (stand_in.cuda, cupy.cuda),
        (stand_in.cuda.driver, cupy.cuda.driver),
        (stand_in.cuda.function, cupy.cuda.function),
        (stand_in.cuda.runtime, cupy.cuda.runtime),
        (type(stand_in.cuda.nvrtc), cupy.cuda.nvrtc),
    ]
    for ours, real in pairs:
        assert [name for name in vars(ours) if name[-1] != "_" and not hasattr(real, name)] == []
    functions = {name for name, x in vars(stand_in).items() if inspect.isfunction(x)}
    assert [n for n in functions - own - {"alloc"} if n[0] != "_" and not hasattr(cupy, n)] == []
    methods = [name for name, x in vars(stand_in.ndarray).items() if inspect.isfunction(x)]
    assert [name for name in methods if not hasattr(cupy.ndarray, name)] == []


def test_the_report_says_why_there_is_no_gpu():
    report = run_python("fx.show_config()", CUDA_VISIBLE_DEVICES="")
    assert re.search(r"GPU: none \(CuPy [\d.]+ reports: cudaError", report)
    without = "import sys; sys.modules['cupy'] = None; import fastidx; fastidx.show_config()"
    assert "GPU: none (CuPy is not installed" in run_python(without)


def test_numpy_calls_import_no_gpu_code_and_no_framework():
    code = "import sys; fx.sum(fx.view(np.ones(3), (0,))); print(*sys.modules)"
    assert {"cupy", "torch", "jax", "dask", "xarray", "fastidx._gpu"}.isdisjoint(
        run_python(code).split()
    )
