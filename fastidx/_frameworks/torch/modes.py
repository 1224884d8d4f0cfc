"""Telling whether PyTorch runs a program as it is written."""

import torch
from torch._guards import active_fake_mode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

# These are asked on every call, so they are looked up once.
_is_compiling = torch.compiler.is_compiling
_is_transformed, _is_tracing = torch._C._are_functorch_transforms_active, torch._C._is_tracing
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled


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
