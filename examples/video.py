"""Filtering and pooling a video that stays in bytes. It is a noisy pan across a photograph."""

import numpy as np
from scipy import ndimage
from skimage import data

import fastidx as fx

photograph = data.coffee()
clean = np.stack([photograph[80:320, k // 8 : k // 8 + 320] for k in range(48)])
noise = np.random.default_rng(0).normal(0, 25, clean.shape)
video = (clean + noise).clip(0, 255).round().astype(np.uint8)  # frame, row, column, colour
TIME, SPACE = 0, (1, 2)

# A box over 5 frames and 3 x 3 pixels, mirrored at the borders and rounded to bytes.
box = {"axis": (TIME, *SPACE), "align": "center", "border": "symmetric"}
smooth = fx.rolling(video, (5, 3, 3), "mean", dtype=np.uint8, **box)
expected = ndimage.uniform_filter(video, (5, 3, 3, 1), output=float, mode="reflect")
assert np.array_equal(smooth, expected.round())
before, after = (fx.std(frames.astype(np.int16) - clean) for frames in (video, smooth))
print(f"smoothing takes the error from {before:.1f} to {after:.1f} grey levels")

# The range within 3 x 3 pixels outlines the shapes.
high, low = (fx.rolling(smooth, 3, op, axis=SPACE, align="center") for op in ("max", "min"))
outlines = high - low
assert np.array_equal(outlines, ndimage.morphological_gradient(smooth, (1, 3, 3, 1)))

# Pooling: a preview at a quarter of the size and half the frame rate, and the strongest outlines.
preview = fx.rolling(smooth, (2, 4, 4), step=(2, 4, 4), axis=(TIME, *SPACE), dtype=np.uint8)
assert np.array_equal(preview, smooth.reshape(24, 2, 60, 4, 80, 4, 3).mean((1, 3, 5)).round())
strongest = fx.rolling(outlines, 3, "max", step=2, axis=SPACE, pad=1)
assert np.array_equal(strongest, ndimage.maximum_filter(outlines, (1, 3, 3, 1))[:, ::2, ::2])

# Stretch the preview's contrast with a table that is made from its histogram.
counts = fx.group_reduce(1, preview, "count", size=256)
assert np.array_equal(counts, np.bincount(preview.ravel(), minlength=256))
table = (counts.cumsum() * 255 // preview.size).astype(np.uint8)
vivid = fx.gather(table, preview)
print(f"{video.shape} pools to {vivid.shape}, of {vivid.dtype}; checked against SciPy and NumPy")
