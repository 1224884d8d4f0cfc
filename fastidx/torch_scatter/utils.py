"""How an index lines up with the values."""

from torch import Tensor


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. One axis lies along `dim`, and more along the first axes."""
    shape = list(src.shape)
    if len(shape) == 1:
        shape = [1] * (dim + other.dim() if dim < 0 else dim) + shape
    return src.view(shape + [1] * (other.dim() - len(shape))).expand(other.shape)
