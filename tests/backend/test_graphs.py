"""The set primitives, on every backend, against sums over unpacked bits."""

import numpy as np
import pytest

SHAPES = [(1, 1, 1), (5, 31, 2), (33, 32, 3), (70, 97, 1), (9, 130, 41)]


def random_sets(rng, n, words):
    """Bit sets from empty to full, with many empty words, and the same as 0/1 rows."""
    members = rng.random((n, words, 32)) < rng.choice([0, 0.1, 0.5, 1], (n, words, 1))
    members = members.reshape(n, -1)
    return np.packbits(members, axis=1, bitorder="little").view("<u4"), members.astype(np.int64)


@pytest.mark.parametrize(("n", "m", "words"), SHAPES)
def test_overlaps(backend, n, m, words):
    rng = np.random.default_rng(n)
    (A, a), (B, b) = random_sets(rng, n, words), random_sets(rng, m, words)
    found = backend.to_host(backend.overlaps(backend.asarray(A), backend.asarray(B)))
    np.testing.assert_array_equal(found, (a @ b.T).astype(np.int32), strict=True)


@pytest.mark.parametrize(("n", "m", "words"), SHAPES)
@pytest.mark.parametrize(("need", "worth"), [(1, 3), (0, 1)])
def test_similar_sets(backend, n, m, words, need, worth):
    rng = np.random.default_rng(m)
    (A, a), (B, b) = random_sets(rng, n, words), random_sets(rng, m, words)
    a_needs, b_needs = (need * each.sum(axis=1).astype(np.int32) for each in (a, b))
    found = backend.to_host(backend.similar_sets(*map(backend.asarray, (A, B, a_needs, b_needs)), worth))
    expected = np.pad(worth * (a @ b.T) >= a_needs[:, None] + b_needs, ((0, 0), (0, -m % 32)))
    np.testing.assert_array_equal(
        found, np.packbits(expected, axis=1, bitorder="little").view("<u4"), strict=True
    )
