"""What the kernels are told about this process when the package is imported."""

import math
import os
import threading

from .. import _cpu

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int:
    """The cores that this process's control groups allow, rounded up; 0 if they set no limit."""
    folders = {root, f"{root}/cpu"}
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            while path.strip("/"):
                folders.add(f"{root}/cpu{path}" if controllers else root + path)
                path = os.path.dirname(path)
    limits = []
    for folder in folders:
        words = _read(f"{folder}/cpu.max").split() or [
            _read(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
        ]
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
            limits.append(math.ceil(int(words[0]) / int(words[1])))
    return min(limits, default=0)


def _is_forked() -> bool:
    """Whether this process was forked and has not called exec since; Linux has a flag for it."""
    fields = _read("/proc/self/stat").rpartition(")")[2].split()
    return len(fields) > 6 and bool(int(fields[6]) & 0x40)


def best_instruction_set(usable: list[str], cap: str) -> str:
    """The highest of the `usable` ones, up to `cap`."""
    if cap not in INSTRUCTION_SETS:
        raise ValueError(
            f"FASTIDX_ISA is {cap!r}, but must be one of: {', '.join(INSTRUCTION_SETS)}"
        )
    allowed = [x for x in INSTRUCTION_SETS[: INSTRUCTION_SETS.index(cap) + 1] if x in usable]
    if not allowed:
        cause = f"FASTIDX_ISA={cap} rules out" if usable else "this processor lacks"
        raise ImportError(
            f"fastidx was built for one instruction set, which {cause}. Build all of them, with "
            "`pip install .` or `make build FASTIDX_BUILD_ISA=all`"
        )
    return allowed[-1]


def start() -> None:
    cap = os.environ.get("FASTIDX_ISA") or INSTRUCTION_SETS[-1]
    _cpu.set_isa(best_instruction_set(_cpu.instruction_sets(), cap))
    _cpu.start(_cpu.UNLIMITED if os.environ.get("OMP_NUM_THREADS") else cpu_quota(), _is_forked())
    _cpu.set_main_thread(threading.main_thread().ident or 0)
    os.register_at_fork(after_in_child=lambda: _cpu.set_main_thread(threading.get_ident()))
