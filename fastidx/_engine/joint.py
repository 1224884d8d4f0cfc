"""Several ops on NumPy arrays in one pass over memory."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import _cpu
from .._model.calls import Call
from .._model.specs import Array
from .backends import CPU, Kernel
from .guards import Guarded

_JOINT_KERNELS = (CPU.reduce, CPU.reduce_segments, CPU.scatter)


def in_one_pass(
    explain: Callable[[str, Any, Any], NoReturn],
    calls: Sequence[Call[Any]],
    kernels: Sequence[Kernel],
    results: Sequence[Array],
    inputs: Sequence[tuple[Any, ...]],
    joins_guarded: bool = True,
) -> None:
    """Run each call's kernel, those that can as the tasks of one JointPass.

    `inputs` has each call's operands from DATA on. Without `joins_guarded`, a guarded kernel runs
    on its own, so that it can take its slow pass.

    The results must be new arrays, since a bad index may be found after some are written.
    """
    joint, unverified = _cpu.JointPass(), []
    try:
        for call, kernel, result, own in zip(calls, kernels, results, inputs, strict=True):
            arguments = (call.work, result, *own)
            if isinstance(kernel, Guarded) and kernel.kernel in _JOINT_KERNELS and joins_guarded:
                unverified.append((kernel, arguments))
                kernel = kernel.kernel
            kernel(*arguments, **({"joint": joint} if kernel in _JOINT_KERNELS else {}))
        joint.run()
        for guard, arguments in unverified:
            guard.verify(*arguments)
    except _cpu.BadIndex:
        explain(call.who, call.work, own[2])
    except _cpu.NeedsSlowPass:
        in_one_pass(explain, calls, kernels, results, inputs, joins_guarded=False)
