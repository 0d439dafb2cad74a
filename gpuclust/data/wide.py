"""Results with many values for each row, made in pieces so that nothing else is ever as large."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, free_host_memory, require_memory
from gpuclust.data.inputs import FEW_VALUES
from gpuclust.data.pieces import split
from gpuclust.data.source import ArraySource, Block, Source, unmasked
from gpuclust.data.sparse import SparseSource


def map_distances(source: Source, measure: Callable[[Block], Array], width: int, advice: str) -> Any:
    """The `width` distances that `measure` gives for each row; NaN for a masked row.

    They are float32 for float32 rows, and else float64. `advice` ends the refusal of too large a result.
    """

    def in_result_type(block: Block) -> Array:
        xp = block.backend.xp
        return xp.astype(measure(block), _result_type(xp, block.rows.dtype == xp.float32), copy=False)

    if not isinstance(source, ArraySource) or source.n_given * width <= FEW_VALUES:
        return source.map(in_result_type, np.nan)
    backend = source.backend
    single = source.rows.dtype == backend.xp.float32
    needed = source.n_given * width * (4 if single else 8)
    free = backend.free_memory() if source.native else free_host_memory()
    require_memory(needed, free, f"A matrix of {source.n_given:,} × {width:,} distances", advice)
    shape = source.n_given, width
    if source.native:
        out = backend.zeros(shape, _result_type(backend.xp, single))
    else:
        out = np.empty(shape, _result_type(np, single))
    # Each part of a sparse matrix would prepare all of its entries again.
    most = (
        source.n_given
        if isinstance(source, SparseSource)
        else backend.block_elements // (width + source.n_features)
    )
    for part in split(source.block, max(1, most)):
        if part.rows.shape[0]:
            out[part.span, :] = unmasked(source.export(in_result_type(part)), part.kept, np.nan)
        else:
            out[part.span, :] = np.nan
    return out


def _result_type(xp: Any, single: bool) -> Any:
    return xp.float32 if single else xp.float64
