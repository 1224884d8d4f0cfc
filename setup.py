"""Builds the cache of calls and the CPU's kernels, with inner loops for each instruction set.

docs/architecture.md lists the environment variables that change the build.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNEL_MODULE, KERNELS = "fastidx._cpu", Path("fastidx/_kernels")
SMALL_MODULES = ["fastidx._core.executor", "fastidx._frameworks.dlpack", "fastidx._frameworks.xla"]
# No fused multiply-add and no reassociation: every instruction set must give the same bits.
FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-fno-lto",  # conda's Python asks for it, and linking would compile all again on one core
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
HINTS = ["--param=sra-max-scalarization-size-Ospeed=512", "-mmove-max=256", "-mstore-max=256"]
# On recent Intel processors, a product of 64-bit lanes otherwise waits for its target register.
HINTS += ["-mtune-ctrl=dest_false_dep_for_glc"]
# The strategies clear and copy small structs, for which `rep stos` takes long to start.
STRATEGY_HINTS = ["-mstringop-strategy=libcall"]
AVX2 = ["-mavx2", "-mf16c", "-mbmi", "-mbmi2"]
X86_LEVELS = {
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
}
# For tests on a processor without AVX-512: the same 64-byte vectors, made of AVX2 instructions.
if os.environ.get("FASTIDX_EMULATE_AVX512") == "1":
    X86_LEVELS["avx512"] = [*AVX2, "-DFX_VECTOR_BYTES=64"]
    FLAGS.append("-DFX_EMULATE_AVX512")
if os.environ.get("FASTIDX_WERROR") == "1":
    FLAGS.append("-Werror")
# A sanitized build has one instruction set, this processor's, or it would take three times as long.
SANITIZERS = ["-fsanitize=address,undefined"] * (os.environ.get("FASTIDX_SANITIZE") == "1")
if SANITIZERS:
    FLAGS += [*SANITIZERS, "-fno-sanitize-recover=all", "-O1", "-g1", "-march=native", "-w"]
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
    *["-O2"] * (not SANITIZERS),
]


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
        print("fastidx: building without OpenMP; kernels will use one thread", file=sys.stderr)
        return [], []

    def compile_one(self, source: Path, variant: str, flags: list[str]) -> str:
        """Compile a file, unless it, its headers and its flags are as they were last time."""
        folder = str(Path(self.build_temp, variant))
        target = Path(self.compiler.object_filenames([str(source)], output_dir=folder)[0])
        headers, stamp = target.with_suffix(".d"), target.with_suffix(".flags")
        command = " ".join([*self.compiler.compiler_so, os.environ.get("CXX", ""), *flags])
        if not self.force and target.exists() and stamp.exists() and stamp.read_text() == command:
            inputs = [Path(word) for word in headers.read_text().split()[1:] if word != "\\"]
            if all(p.exists() and p.stat().st_mtime < target.stat().st_mtime for p in inputs):
                return str(target)
        self.compiler.compile(
            [str(source)], folder, extra_postargs=[*flags, "-MMD", "-MF", str(headers)]
        )
        stamp.write_text(command)
        return str(target)

    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            sys.exit("fastidx needs GCC or Clang: its kernels use their vector extension")
        if ext.name != KERNEL_MODULE:
            return super().build_extension(ext)
        openmp, link_openmp = self.openmp_flags()
        x86 = not SANITIZERS and self.accepts(
            "int main() {\n#ifdef __x86_64__\n}\n#endif\n", [], []
        )
        levels = {"baseline": [], **(X86_LEVELS if x86 else {})}
        hints, strategy_hints = (
            [flag for flag in flags if self.accepts("int main() {}\n", [flag, "-Werror"], [])]
            for flags in (HINTS, STRATEGY_HINTS)
        )
        common = [*FLAGS, *openmp, *(["-DFX_X86_LEVELS"] if x86 else [])]
        parts = re.findall(r"#define FX_OPS_(\d+)", (KERNELS / "ops/lists.h").read_text())

        # Of code that several objects hold, the linker keeps the first: the baseline's must lead.
        jobs = [(Path(source), "portable", [*common, *BOUNDARY]) for source in ext.sources]
        portable = sorted(set(KERNELS.rglob("*.cpp")) - set(KERNELS.glob("simd/*")))
        jobs += [(source, "portable", [*common, *strategy_hints]) for source in portable]
        for level, level_flags in levels.items():
            flags = [*FLAGS, *hints, *level_flags, f"-DFX_ISA={level}"]
            for source in sorted(KERNELS.glob("simd/*.cpp")):
                for part in parts if "FX_PART" in source.read_text() else ["0"]:
                    jobs.append((source, level + part, [*flags, f"-DFX_PART={part}"]))
        with ThreadPoolExecutor(int(os.environ.get("FASTIDX_JOBS", os.cpu_count() or 1))) as pool:
            objects = list(pool.map(lambda job: self.compile_one(*job), jobs))
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            extra_postargs=[*link_openmp, *SANITIZERS],
            target_lang="c++",
        )


setup(
    ext_modules=cythonize(
        [
            Extension(KERNEL_MODULE, ["fastidx/_cpu.pyx"], language="c++"),
            *(
                Extension(
                    name,
                    [name.replace(".", "/") + ".pyx"],
                    language="c++",
                    extra_compile_args=[*FLAGS, *BOUNDARY],
                    extra_link_args=SANITIZERS,
                )
                for name in SMALL_MODULES
            ),
        ],
        build_dir="build/cython",
    ),
    cmdclass={"build_ext": BuildKernels},
)
