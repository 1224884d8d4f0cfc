"""Sums a uint8 array that is larger than the workers' memory, on a local Dask cluster.

It needs dask[array,distributed]. An argument sets the length of the last axis.
"""

import sys

import dask.array as da
import numpy as np
from distributed import LocalCluster, progress

import fastidx as fx

SIDE, FRAMES_PER_CHUNK, WORKERS, MEGABYTES = 340, 200, 2, 600


def frames(block_info: dict) -> np.ndarray:
    """Stands in for reading a file: each pixel holds a level of its own, plus a flicker."""
    start, end = block_info[None]["array-location"][2]
    levels = (np.add.outer(np.arange(SIDE), np.arange(SIDE)) % 250).astype(np.uint8)
    return levels[..., None] + (np.arange(start, end) % 5).astype(np.uint8)


if __name__ == "__main__":
    length = int(sys.argv[1]) if sys.argv[1:] else 20_000
    grid = da.core.normalize_chunks((-1, -1, FRAMES_PER_CHUNK), (SIDE, SIDE, length))
    video = da.map_blocks(frames, chunks=grid, meta=np.empty((0, 0, 0), np.uint8))
    print(f"{video.nbytes / 1e6:.0f} MB of uint8, on {WORKERS} workers with {MEGABYTES} MB each")
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=f"{MEGABYTES}MB",
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        cluster.get_client() as client,
    ):
        future = client.compute(fx.sum(video, axis=-1))
        progress(future)
        totals = future.result()
    levels = np.add.outer(np.arange(SIDE), np.arange(SIDE)) % 250
    assert (totals == levels * length + (np.arange(length) % 5).sum()).all()
    print(f"\nchecked: all {totals.size} sums are exact, up to {totals.max()}, as {totals.dtype}")
