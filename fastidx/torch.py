"""Importing this defines fastidx's operators in PyTorch, which `torch.export.load` needs.

Any call on a tensor does the same, so nothing else needs this import.
"""

from ._frameworks import torch as _adapter  # noqa: F401
