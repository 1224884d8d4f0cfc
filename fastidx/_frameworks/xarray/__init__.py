"""The parts of the accessor `.fx`, which `fastidx.xarray` defines."""
