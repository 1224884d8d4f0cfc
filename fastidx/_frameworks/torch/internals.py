"""All that fastidx asks of the private and experimental names of PyTorch, which may change."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd import forward_ad

try:
    from torch._guards import active_fake_mode
    from torch._subclasses import FakeTensor
    from torch._subclasses.functional_tensor import FunctionalTensor
    from torch.fx.experimental.proxy_tensor import get_proxy_mode
    from torch.fx.experimental.symbolic_shapes import guard_or_false as guard_or_false
    from torch.utils._python_dispatch import _disable_current_modes

    _is_transformed, _is_tracing = torch._C._are_functorch_transforms_active, torch._C._is_tracing
    _dispatch_modes = torch._C._len_torch_dispatch_stack
    _has_function_mode = torch._C._is_torch_function_mode_enabled
    _without_transforms = torch._C._DisableFuncTorch
    increment_version = torch._C._increment_version
    is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor
    set_forward_mode, _ = forward_ad._set_fwd_grad_enabled, forward_ad._current_level
except (ImportError, AttributeError) as error:
    raise ImportError(
        f"fastidx cannot use PyTorch {torch.__version__} ({error}). It needs 2.8 or later; "
        "for a newer release, upgrade fastidx"
    ) from error

_is_compiling = torch.compiler.is_compiling


def is_recorded() -> bool:
    """Whether a tracer runs on real values, and would keep any that are read as constants."""
    return _is_tracing() or (
        _dispatch_modes() > 0 and get_proxy_mode() is not None and active_fake_mode() is None
    )


def is_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def is_traced() -> bool:
    """Whether anything traces, batches or intercepts PyTorch's operators in this thread."""
    return (  # type: ignore[no-any-return]
        _is_compiling()
        or _is_transformed()
        or _dispatch_modes() > 0
        or _has_function_mode()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def has_values(tensor: torch.Tensor) -> bool:
    return not (tensor.is_meta or isinstance(tensor, FakeTensor | FunctionalTensor))


@contextmanager
def unwatched() -> Iterator[None]:
    """No transform and no mode sees PyTorch's operators in this context."""
    with _without_transforms(), _disable_current_modes():
        yield


def plain_apply(function: type) -> Any:
    """The `apply` of an autograd Function, without the checks that only transforms need."""
    return super(torch.autograd.Function, function).apply


def stream_handle(device: int) -> int:
    """The handle of PyTorch's current stream; `torch.cuda.current_stream` is 50 times as slow."""
    return int(torch._C._cuda_getCurrentRawStream(device))
