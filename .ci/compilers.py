"""Puts every C++ file through other compilers, with warnings as errors. Run `make compilers`.

Those of conda-forge only check the files, which finds most faults in seconds; they are left in
build/compilers for a full build. The one that BUILT_BY names is only installed, for a caller that
goes on to such a build. Zig's compiles the kernels for macOS on ARM.
"""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import setup

FOLDER = Path("build/compilers")
_GCC = "x86_64-conda-linux-gnu-g++"
# For each compiler: its packages, and its program. Without a version, a package is the newest.
CONDA_FORGE = {
    "gcc-13.3": (["gxx_impl_linux-64=13.3"], _GCC),
    "gcc-14.2": (["gxx_impl_linux-64=14.2"], _GCC),
    "gcc": (["gxx_impl_linux-64"], _GCC),
    "clang": (["clangxx", "llvm-openmp"], "clang++"),
}


def installed(name: str) -> str:
    packages, program = CONDA_FORGE[name]
    prefix = (FOLDER / name).absolute()
    if not (prefix / "bin" / program).exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", prefix, *packages], check=True)
    return str(prefix / "bin" / program)


def run_all(title: str, compiler: list[str], units: list[setup.Unit]) -> bool:
    def passes(numbered: tuple[int, setup.Unit]) -> bool:
        number, (source, variant, flags) = numbered
        target = ["-o", str(FOLDER / f"{number}.o")] if "-c" in compiler else []
        status = subprocess.run([*compiler, *flags, "-Werror", source, *target]).returncode
        if status:
            print(f"{title} fails on {source} ({variant})", file=sys.stderr)
        return not status

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(passes, enumerate(units)))
    print(f"{title}: {passed} of {len(units)} units", flush=True)
    return passed == len(units)


def main() -> None:
    sets, modules = list(setup.INSTRUCTION_SETS), (setup.KERNEL_MODULE, *setup.SMALL_MODULES)
    units = [*setup.portable_units(sets, ["-fopenmp"]), *setup.microkernel_units(sets, [])]
    units += map(setup.cython_unit, modules)
    passed = []
    for name in CONDA_FORGE:
        compiler = installed(name)
        if name == os.environ.get("BUILT_BY"):
            continue
        title = subprocess.check_output([compiler, "--version"], text=True).splitlines()[0]
        flags = ["-fsyntax-only", "-isystem", sysconfig.get_path("include")]
        passed.append(run_all(title, [compiler, *flags], units))
    # Like Apple's Clang, it has no OpenMP. The Cython modules would need a Mac's Python headers.
    zig = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos", "-c"]
    units = [*setup.portable_units(["baseline"], []), *setup.microkernel_units(["baseline"], [])]
    passed.append(run_all("Zig, for macOS on ARM", zig, units))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
