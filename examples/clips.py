"""Overlapping clips of a video, without a copy. The video is a pan across a photograph."""

import numpy as np
from skimage import data

import fastidx as fx

photograph = data.chelsea()
video = np.stack(
    [photograph[50:210, k : k + 240] for k in range(200)]
)  # frame, row, column, colour

# An evenly spaced index is recognised, and becomes an ordinary strided array.
starts = np.arange(0, len(video) - 15, 4)
index = starts[:, None] + np.arange(16)
clips = fx.view(video, index).strided
assert clips is not None and np.shares_memory(clips, video)
assert np.array_equal(clips, np.moveaxis(fx.windows(video, 16, step=4, axis=0), -1, 1))
print(
    f"{clips.shape[0]} clips of 16 frames show {clips.nbytes / 1e6:.0f} MB, "
    f"held in {video.nbytes / 1e6:.0f} MB"
)

# Any other index stays an indexed view, and reductions read through it.
shuffled = index[np.random.default_rng(0).permutation(len(index))]
brightness = fx.mean(fx.view(video, shuffled), axis=(1, 2, 3, 4))
np.testing.assert_allclose(brightness, [video[frames].mean() for frames in shuffled])
print(
    f"the brightest clip starts at frame {shuffled[brightness.argmax(), 0]}; checked against NumPy"
)
