"""A stand-in for an array on disk."""

import numpy as np


class File:
    """It has only what makes an array on disk, and notes each read."""

    def __init__(self, array, chunks=None, fails_at=None):
        self._array, self.chunks, self._fails_at = array, chunks, fails_at
        self.shape, self.dtype, self.boxes = array.shape, array.dtype, []

    def __getitem__(self, box):
        if len(self.boxes) == self._fails_at:
            raise OSError("the disk is gone")
        self.boxes.append(box)
        return self._array[box].copy()

    def times_read(self):
        counts = np.zeros(self.shape, int)
        for box in self.boxes:
            counts[box] += 1
        return counts
