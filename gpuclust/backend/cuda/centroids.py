"""The card's nearest centres and exact sums."""

import math

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.portable.centroids import Centroids
from gpuclust.backend.sums import Extent, Grid, Sums


class CudaCentroids(CudaArrays, Centroids):
    """Nearest centres and exact sums."""

    def extent(self, values: Array) -> Extent:
        xp = self.xp
        if xp.isdtype(values.dtype, "integral"):
            return super().extent(values)
        width, digits = (32, 24) if values.dtype == xp.float32 else (64, 53)
        found = self.zeros(2, getattr(xp, f"uint{width}"))
        bits = self.card.reinterpret(self.asarray(values), found.dtype)
        self.run(f"extent<u{width}>", values.size, bits, values.size, found)
        patterns = self.to_host(found)
        peak, floor = np.concatenate([patterns[:1], -patterns[1:]]).view(f"float{width}").tolist()
        return Extent.of(peak, floor or math.inf, digits)
