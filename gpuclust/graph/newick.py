"""A tree as Newick text."""

import re
from collections.abc import Sequence
from typing import Any

from gpuclust.graph.cuts import checked_tree

#: What needs no quotes. An underscore does, since a reader takes a bare one for a space.
_PLAIN = re.compile(r"[A-Za-z0-9.-]+")


def newick(Z: Any, names: Sequence[Any] | None = None) -> str:
    """The tree in Newick's format, which programs for phylogenies read.

    Parameters
    ----------
    Z : linkage matrix, or a fitted model that has one
    names : sequence, optional
        Of the leaves, by default their numbers. They are quoted as needed; a line break becomes a space.

    Returns
    -------
    str
        A branch is as long as the heights of its two ends differ.

    Examples
    --------
    >>> from gpuclust import linkage, newick
    >>> newick(linkage([[0], [1], [5]]), ["a", "b", "Ann's (c)"])
    "('Ann''s (c)':4.0,(a:1.0,b:1.0):3.0);"
    """
    merges = checked_tree(getattr(Z, "linkage_matrix_", Z)).tolist()
    n = len(merges) + 1
    titles = list(range(n) if names is None else names)
    if len(titles) != n:
        raise ValueError(f"names must have one entry for each of the tree's {n} rows, not {len(titles)}.")
    heights = [0.0] * n + [merge[2] for merge in merges]
    # A node waits with the text that follows it. A stack, since a tree may be too deep for recursion.
    pieces, waiting = [], [(2 * n - 2, ";")]
    while waiting:
        node, after = waiting.pop()
        if node < n:
            pieces.append(after if node < 0 else _quoted(titles[node]) + after)
            continue
        left, right = map(int, merges[node - n][:2])
        pieces.append("(")
        waiting.append((-1, after))
        waiting.append((right, f":{heights[node] - heights[right]!r})"))
        waiting.append((left, f":{heights[node] - heights[left]!r},"))
    return "".join(pieces)


def _quoted(name: Any) -> str:
    text = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", str(name))
    return text if _PLAIN.fullmatch(text) else "'" + text.replace("'", "''") + "'"
