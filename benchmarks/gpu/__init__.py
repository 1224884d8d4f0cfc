"""The timings on a GPU. `python -m benchmarks.gpu` prints them."""
