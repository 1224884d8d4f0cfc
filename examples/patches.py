"""A noisy photograph taken apart into overlapping patches, cleaned, and folded back."""

import numpy as np
from scipy import fft
from skimage import data

import fastidx as fx

clean = data.camera()
noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)

patches = fx.windows(noisy, (8, 8), step=2)
np.testing.assert_allclose(fx.fold(patches, noisy.shape, "mean", step=2), noisy, atol=1e-9)

# Noise is spread over all of a patch's frequencies and the picture is not: drop the weak ones.
spectra = fft.dctn(patches, axes=(-2, -1), norm="ortho")
spectra[abs(spectra) < 55] = 0
denoised = fx.fold(fft.idctn(spectra, axes=(-2, -1), norm="ortho"), noisy.shape, "mean", step=2)

before, after = fx.std(noisy - clean), fx.std(denoised - clean)
assert after < before / 2
print(f"{patches.shape[0] * patches.shape[1]} patches; the round trip is checked")
print(f"the error falls from {before:.1f} to {after:.1f} grey levels")
