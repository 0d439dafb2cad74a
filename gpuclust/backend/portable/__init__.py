"""The backend protocol, which is also the portable backend.

Each primitive is a method, defined here in plain array-API code, one family to a file. A tuned backend
overrides those that it can do faster.
"""

from gpuclust.backend.portable.cells import Cells
from gpuclust.backend.portable.graphs import Graphs
from gpuclust.backend.portable.hierarchy import Hierarchy
from gpuclust.backend.portable.medoids import Medoids
from gpuclust.backend.portable.memberships import Soft
from gpuclust.backend.portable.sparse import Sparse


class Backend(Graphs, Hierarchy, Medoids, Soft, Cells, Sparse):
    """Every primitive, on the arrays of any array-API namespace."""
