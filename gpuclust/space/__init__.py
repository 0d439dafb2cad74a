"""Rows under a metric: all that an algorithm which needs only distances has to know of its input."""

from gpuclust.backend.portable.search import Cost, Neighbors, Pairs
from gpuclust.space.base import Space
from gpuclust.space.distinct import Distinct
from gpuclust.space.matrix import MatrixSpace
from gpuclust.space.reading import as_space
from gpuclust.space.streamed import StreamedSpace

__all__ = ["Cost", "Distinct", "MatrixSpace", "Neighbors", "Pairs", "Space", "StreamedSpace", "as_space"]
