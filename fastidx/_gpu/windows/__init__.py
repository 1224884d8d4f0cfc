"""Rolling windows, and folding windows back into an array."""
