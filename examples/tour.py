"""fastidx on a photograph: python examples/tour.py [IMAGE] [--save PICTURE]

Each step checks its answer against NumPy's, and prints the time and the extra memory of both.
"""

import argparse
import ctypes
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from skimage import color, data, io, segmentation, transform, util

import fastidx as fx

STATUS = Path("/proc/self/status")


def resident_bytes(field: str) -> int:
    return 1024 * int(STATUS.read_text().split(field + ":")[1].split()[0])


def peak_memory(call: Callable[[], Any]) -> int:
    """Resident memory on Linux, which counts the kernels' scratch; elsewhere NumPy's arrays."""
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (OSError, AttributeError):
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak
    before = resident_bytes("VmRSS")
    _result = call()
    return max(resident_bytes("VmHWM") - before, 0)


def best_time(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(title: str, ours: Callable[[], Any], numpy: Callable[[], Any]) -> Any:
    result = ours()
    np.testing.assert_allclose(result, numpy(), rtol=1e-13)
    cells = [f"{best_time(f) * 1e3:9.2f} ms {peak_memory(f) / 1e6:6.1f} MB" for f in (ours, numpy)]
    print(f"{title:38}{cells[0]}{cells[1]}")
    return result


def channel_sums(image: Any, folder: str) -> None:
    frames = max(1, 100_000_000 // image.size)
    stack = np.memmap(Path(folder, "stack"), np.uint8, "w+", shape=(frames, *image.shape))
    for k in range(frames):
        stack[k] = np.roll(image, k, axis=1)
    sums = compare(
        f"channel sums of a {stack.nbytes / 1e6:.0f} MB mapped stack",
        lambda: fx.sum(stack, axis=(0, 1, 2)),
        lambda: stack.sum(axis=(0, 1, 2)),
    )
    assert (sums == frames * image.sum(axis=(0, 1))).all()


def colour_histogram(image: Any) -> Any:
    def with_numpy() -> Any:
        counts = np.zeros((256, 256), np.int64)
        np.add.at(counts, (red, blue), 1)
        return counts

    red, blue = image[..., 0], image[..., 2]
    return compare(
        "red-blue histogram",
        lambda: fx.scatter(np.zeros((256, 256), np.int64), (red, blue), 1, "sum"),
        with_numpy,
    )


def region_colours(image: Any) -> Any:
    def with_numpy() -> Any:
        sums = [np.bincount(regions.ravel(), image[..., c].ravel()) for c in range(3)]
        return np.stack(sums, axis=1) / np.bincount(regions.ravel())[:, None]

    regions = segmentation.slic(image, n_segments=500, start_label=0)
    count = regions.max() + 1
    colours = compare(
        f"mean colours of {count} regions",
        lambda: fx.scatter(np.zeros((count, 3)), regions, image, "mean", include_self=False),
        with_numpy,
    )
    return fx.gather(colours, regions)


def patch_means(image: Any) -> Any:
    patches = fx.windows(image, 16, step=4, axis=(0, 1))
    assert np.shares_memory(patches, image)
    return compare(
        f"means of {patches.shape[0] * patches.shape[1]} patches, as a view",
        lambda: fx.mean(patches, axis=(-2, -1)),
        lambda: patches.mean(axis=(-2, -1)),
    )


def load(path: str | None) -> Any:
    image = data.astronaut() if path is None else util.img_as_ubyte(io.imread(path))
    return color.gray2rgb(image) if image.ndim == 2 else image[..., :3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="by default, scikit-image's astronaut (NASA)")
    parser.add_argument("--save", default="tour.png")
    args = parser.parse_args()
    try:
        image = load(args.image)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.image}: {error}")
    if image.ndim != 3 or image.shape[2] != 3 or min(image.shape[:2]) < 16:
        parser.error("the image must be one grey or colour picture of at least 16 x 16 pixels")

    fx.show_config()
    print(f"\n{'':38}{'fastidx':>22}{'NumPy':>22}")
    with tempfile.TemporaryDirectory() as folder:
        channel_sums(image, folder)
    density = np.log1p(colour_histogram(image))[::-1]
    panels = [
        image,
        color.gray2rgb(density * 255 / density.max()),
        region_colours(image),
        patch_means(image),
    ]
    same_size = [transform.resize(p, image.shape, order=0, preserve_range=True) for p in panels]
    io.imsave(args.save, np.hstack(same_size).astype(np.uint8), check_contrast=False)
    print(
        f"\nAll answers checked. {args.save} shows the photograph, histogram, regions and patches."
    )


if __name__ == "__main__":
    main()
