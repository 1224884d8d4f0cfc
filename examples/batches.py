"""Sum a stack of frames in an HDF5 file, in batches and with a progress bar.

Pass a file and the name of a dataset to use your own. Otherwise the stack is a slow pan across
scikit-image's "camera", a photograph by Lav Varshney (CC0).
"""

import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from tqdm import tqdm

import fastidx as fx

BATCH = 32


def write_pan(path):
    from skimage import data

    with h5py.File(path, "w") as file:
        frames = fx.windows(data.camera(), 256, axis=1).transpose(1, 0, 2)
        file.create_dataset("frames", data=frames, chunks=(1, 512, 256))
    return path, "frames"


with tempfile.TemporaryDirectory() as folder:
    path, name = sys.argv[1:] or write_pan(Path(folder) / "pan.h5")
    with h5py.File(path) as file:
        frames = file[name]
        acc = fx.Accumulator(("sum", "std", "argmax"))
        with tqdm(total=len(frames), unit="frame") as progress:
            for start in range(0, len(frames), BATCH):
                batch = frames[start : start + BATCH]
                acc.update(batch)
                progress.update(len(batch))
        total, spread, brightest = acc.result()

        # Without the progress bar it is one call, which also reads a slab at a time.
        at_once = fx.reduce(frames, ("sum", "std", "argmax"), axis=0)
        first_row = frames[:, 0]

for op, batched, whole in zip(
    ("sum", "std", "argmax"), (total, spread, brightest), at_once, strict=True
):
    np.testing.assert_allclose(batched, whole, rtol=1e-5)
    np.testing.assert_allclose(batched[0], getattr(np, op)(first_row, 0), rtol=1e-3)
print(f"The sums have type {total.dtype} and reach {total.max()}; checked against NumPy")
