"""The public functions, a file per family: signature, docstring and checks."""
