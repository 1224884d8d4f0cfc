"""Statistics of each coin in a photograph, from one plan of the region map.

The photograph is scikit-image's "coins": Greek coins from Pompeii, Brooklyn Museum Collection.
"""

import numpy as np
from scipy import ndimage
from skimage import data, feature, measure

import fastidx as fx

image = data.coins()
filled = ndimage.binary_fill_holes(
    feature.canny(image, sigma=3, low_threshold=10, high_threshold=80)
)
regions = measure.label(ndimage.binary_opening(filled, iterations=3))

# The background becomes -1, which the plan drops.
coins = fx.plan(regions - 1, regions.max(), bounds="drop")
area = fx.group_reduce(image, coins, "count")
mean = fx.group_reduce(image, coins, "mean")
spread = fx.group_reduce(image, coins, "std")
brightest = np.transpose(np.unravel_index(fx.group_reduce(image, coins, "argmax"), image.shape))
rows = np.broadcast_to(np.arange(len(image))[:, None], image.shape)
centre_row = fx.group_reduce(rows, coins, weights=image) / fx.group_reduce(image, coins)

print("coin  pixels   mean    std  weighted centre row  brightest pixel")
for k, region in enumerate(measure.regionprops(regions, image)):
    expected = (
        region.area,
        region.intensity_mean,
        region.intensity_std,
        region.centroid_weighted[0],
    )
    np.testing.assert_allclose((area[k], mean[k], spread[k], centre_row[k]), expected)
    assert image[tuple(brightest[k])] == region.intensity_max
    print(
        f"{k:4} {area[k]:7} {mean[k]:6.1f} {spread[k]:6.1f} {centre_row[k]:20.1f}  {brightest[k]}"
    )
print(f"{len(area)} coins, checked against skimage.measure.regionprops")
