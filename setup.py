"""Builds the cache of calls and the CPU's kernels, with inner loops for each instruction set.

docs/architecture.md lists the environment variables that change the build.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNEL_MODULE, KERNELS = "fastidx._cpu", Path("fastidx/_kernels")
SMALL_MODULES = [
    "fastidx._engine.executor",
    "fastidx._frameworks.dlpack",
    "fastidx._frameworks.xla",
]
SLOW_SOURCES = ("reducers", "filters", "scanners")
# No fused multiply-add and no reassociation: every instruction set must give the same bits.
FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-fno-lto",  # conda's Python asks for it, and linking would compile all again on one core
    "-pipe",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-Wall",
    "-Wextra",
    "-Wno-psabi",
]
# Where the compiler has them: GCC otherwise keeps a struct of vectors in memory, and copies it in
# pieces of 16 bytes.
HINTS = ["--param=sra-max-scalarization-size-Ospeed=640", "-mmove-max=256"]
HINTS_BEFORE_GCC_16 = ["-mstore-max=256"]  # from then on it is part of -mmove-max, and warns
# On recent Intel processors, a product of 64-bit lanes otherwise waits for its target register.
HINTS += ["-mtune-ctrl=dest_false_dep_for_glc"]
# The strategies clear and copy small structs, for which `rep stos` takes long to start.
STRATEGY_HINTS = ["-mstringop-strategy=libcall"]
AVX2 = ["-mavx2", "-mf16c", "-mbmi", "-mbmi2"]
INSTRUCTION_SETS = {
    "baseline": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
}
# For tests on a processor without AVX-512: the same 64-byte vectors, made of AVX2 instructions.
if os.environ.get("FASTIDX_EMULATE_AVX512") == "1":
    INSTRUCTION_SETS["avx512"] = [*AVX2, "-DFX_VECTOR_BYTES=64"]
    FLAGS.append("-DFX_EMULATE_AVX512")
if os.environ.get("FASTIDX_WERROR") == "1":
    FLAGS.append("-Werror")
SANITIZERS = ["-fsanitize=address,undefined"] * (os.environ.get("FASTIDX_SANITIZE") == "1")
if SANITIZERS:
    FLAGS += [*SANITIZERS, "-fno-sanitize-recover=all", "-O1", "-g1", "-w"]
    # These more than halve the time that the microkernels take to compile.
    HINTS = [
        "--param=asan-instrumentation-with-call-threshold=0",
        "-fno-sanitize-address-use-after-scope",
    ]
# For the code that Cython writes.
BOUNDARY = [
    f"-I{KERNELS}",
    *("-isystem", numpy.get_include()),
    "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",  # for StringDType
    "-Wno-missing-field-initializers",  # Cython's, where Python is newer than it
    # GCC 16 takes arguments in one of its helpers as uninitialized; Clang lacks that warning.
    *("-Wno-unknown-warning-option", "-Wno-maybe-uninitialized"),
    *["-O2"] * (not SANITIZERS),
]


class Unit(NamedTuple):
    """One run of the compiler."""

    source: Path
    variant: str  # tells apart the objects that are made from one source
    flags: list[str]


def portable_units(sets: list[str], flags: list[str]) -> list[Unit]:
    """The strategies, which are compiled once whatever the instruction sets are."""
    built_in = {KERNELS / "core/dispatch.cpp": [f"-DFX_HAS_{name.upper()}" for name in sets]}
    sources = sorted(set(KERNELS.rglob("*.cpp")) - set(KERNELS.glob("simd/*")))
    return [Unit(x, "portable", [*FLAGS, *flags, *built_in.get(x, [])]) for x in sources]


def microkernel_units(sets: list[str], flags: list[str]) -> list[Unit]:
    """The inner loops. A source that reads FX_PART is compiled for each list of ops."""
    parts = re.findall(r"#define FX_OPS_(\d+)", (KERNELS / "ops/lists.h").read_text())
    units = []
    for name in sets:
        for source in sorted(KERNELS.glob("simd/*.cpp")):
            own = [*FLAGS, *flags, *INSTRUCTION_SETS[name], f"-DFX_ISA={name}"]
            if name == "avx512" and "avx2" in sets and source.stem == "reducers":
                own.append("-DFX_BORROWS_AVX2")
            if "FX_PART" in source.read_text():
                units += [Unit(source, f"{name}-{k}", [*own, f"-DFX_PART={k}"]) for k in parts]
            else:
                units.append(Unit(source, name, own))
    return units


def cython_unit(module: str) -> Unit:
    """Translates the module to C++, unless that is up to date."""
    extension = Extension(module, [module.replace(".", "/") + ".pyx"], language="c++")
    (translated,) = cythonize([extension], build_dir="build/cython", quiet=True)
    return Unit(Path(translated.sources[0]), "portable", [*FLAGS, *BOUNDARY])


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the compiler's errors, which for a probe are only its answer."""
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class BuildKernels(build_ext):
    def accepts(self, code: str, compile_flags: list[str], link_flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder, quiet():
            source = Path(folder, "probe.cpp")
            source.write_text(code)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                self.compiler.link_executable(
                    objects, "probe", folder, extra_postargs=link_flags, target_lang="c++"
                )
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        code = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }\n"
        choices = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
        for flags in choices if os.environ.get("FASTIDX_OPENMP") != "0" else []:
            if self.accepts(code, *flags):
                return flags
        print("fastidx: building without OpenMP, so OMP_NUM_THREADS has no effect", file=sys.stderr)
        return ["-pthread"], ["-pthread"]

    def known_flags(self, flags: list[str]) -> list[str]:
        return [flag for flag in flags if self.accepts("int main() {}\n", [flag, "-Werror"], [])]

    def defines(self, macros: list[str], flags: list[str]) -> bool:
        condition = " && ".join(f"defined(__{name}__)" for name in macros)
        return self.accepts(f"int main() {{\n#if {condition}\n}}\n#endif\n", flags, [])

    def instruction_sets(self) -> list[str]:
        wanted = os.environ.get("FASTIDX_BUILD_ISA") or "all"
        if wanted not in ("all", "native"):
            sys.exit(f'FASTIDX_BUILD_ISA is {wanted!r}, but must be "all" or "native"')
        if not self.defines(["x86_64"], []):
            return ["baseline"]
        if wanted == "all":
            return list(INSTRUCTION_SETS)
        for name in ("avx512", "avx2"):
            macros = [flag[2:].upper() for flag in INSTRUCTION_SETS[name] if flag[:2] == "-m"]
            if self.defines([*macros, "FMA"], ["-march=native"]):
                return [name]
        return ["baseline"]

    def object_of(self, unit: Unit) -> Path:
        folder = str(Path(self.build_temp, unit.variant))
        return Path(self.compiler.object_filenames([str(unit.source)], output_dir=folder)[0])

    def compile_unit(self, unit: Unit) -> bool:
        """Compile it and return True, unless its source, headers and flags are as they were."""
        target = self.object_of(unit)
        headers, stamp = target.with_suffix(".d"), target.with_suffix(".flags")
        command = " ".join([*self.compiler.compiler_so, os.environ.get("CXX", ""), *unit.flags])
        if not self.force and target.exists() and stamp.exists() and stamp.read_text() == command:
            inputs = [Path(word) for word in headers.read_text().split()[1:] if word != "\\"]
            if all(p.exists() and p.stat().st_mtime < target.stat().st_mtime for p in inputs):
                return False
        stamp.unlink(missing_ok=True)
        self.compiler.compile(
            [str(unit.source)],
            str(Path(self.build_temp, unit.variant)),
            extra_postargs=[*unit.flags, "-MMD", "-MF", str(headers)],
        )
        stamp.write_text(command)
        return True

    def compile_all(self, kernels: list[Unit]) -> dict[str, Unit]:
        """Compile these and the Cython modules, and return the unit of each module."""
        pool = ThreadPoolExecutor(int(os.environ.get("FASTIDX_JOBS", os.cpu_count() or 1)))
        try:
            # The longest go first, so that no core is left alone with one at the end.
            ordered = sorted(kernels, key=lambda unit: unit.source.stem not in SLOW_SOURCES)
            jobs: dict[Future[bool], Unit] = {pool.submit(self.compile_unit, x): x for x in ordered}
            modules = {ext.name: cython_unit(ext.name) for ext in self.extensions}
            jobs |= {pool.submit(self.compile_unit, x): x for x in modules.values()}
            for done, job in enumerate(as_completed(jobs), 1):
                if job.result():
                    source, variant, _ = jobs[job]
                    print(f"[{done}/{len(jobs)}] {source.name} ({variant})", flush=True)
            return modules
        finally:
            pool.shutdown(cancel_futures=True)

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            sys.exit("fastidx needs GCC or Clang: its kernels use their vector extension")
        sets, (openmp, link_openmp) = self.instruction_sets(), self.openmp_flags()
        # Of code that several objects hold, the linker keeps the first: the portable must lead.
        kernels = portable_units(sets, [*openmp, *self.known_flags(STRATEGY_HINTS)])
        is_before_gcc_16 = self.accepts("int main() {\n#if __GNUC__ < 16\n}\n#endif\n", [], [])
        hints = self.known_flags(HINTS + HINTS_BEFORE_GCC_16 * is_before_gcc_16)
        kernels += microkernel_units(sets, hints)
        print(f"fastidx: building the kernels for {', '.join(sets)}", flush=True)
        for name, unit in self.compile_all(kernels).items():
            has_kernels = name == KERNEL_MODULE
            self.compiler.link_shared_object(
                [str(self.object_of(x)) for x in (unit, *kernels * has_kernels)],
                self.get_ext_fullpath(name),
                extra_postargs=[*link_openmp * has_kernels, *SANITIZERS],
                target_lang="c++",
            )


if __name__ == "__main__":  # .ci/compilers.py imports the units
    setup(
        ext_modules=[Extension(name, []) for name in (KERNEL_MODULE, *SMALL_MODULES)],
        cmdclass={"build_ext": BuildKernels},
    )
