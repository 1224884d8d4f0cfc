"""The public functions and classes: their signatures and docstrings."""
