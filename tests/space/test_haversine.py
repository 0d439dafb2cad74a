"""Great-circle distances."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import haversine_distances

import gpuclust
from gpuclust.backend.portable.arcs import arcs
from gpuclust.space.metrics import check_metric


def places(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)])


def test_distances_and_searches(backend):
    X = places(60)
    D = gpuclust.cdist(X, X, "haversine", backend=backend)
    np.testing.assert_allclose(D, haversine_distances(X), rtol=1e-12)
    np.testing.assert_array_equal(D, gpuclust.cdist(X, X, "haversine", backend="portable"))
    distances, _ = gpuclust.neighbors(X, 3, metric="haversine", backend=backend)
    np.testing.assert_array_equal(distances, np.sort(D, axis=1)[:, 1:4])
    i, j, _ = gpuclust.pairs_within(X, D[0, 1], metric="haversine", backend=backend)
    np.testing.assert_array_equal([i, j], np.nonzero(np.triu(D[0, 1] >= D, 1)))


def test_arcs_are_precise_and_never_fall():
    chords = np.sort(np.append(np.geomspace(1e-300, 1, 500), np.linspace(0, 2, 5000)))
    metric = check_metric("haversine")
    np.testing.assert_allclose(
        arcs(np, metric, chords[chords < 1.9]), 2 * np.arcsin(chords[chords < 1.9] / 2), 2e-15
    )
    assert (arcs(np, metric, np.nextafter(chords, 3)) >= arcs(np, metric, chords)).all()
    assert arcs(np, metric, np.array([2.0, np.inf])).tolist() == pytest.approx([np.pi, np.inf])


def test_degrees_and_kilometres_across_the_date_line_and_the_pole():
    X = [[0, 179.5], [0, -179.5], [89.5, 0], [89.5, 180]]
    D = gpuclust.cdist(X, X, "haversine", degrees=True, sphere_radius=6371)
    np.testing.assert_allclose([D[0, 1], D[2, 3]], 6371 * np.pi / 180)


@pytest.mark.parametrize("method", ["single", "average"])
def test_other_algorithms_take_it(method):
    X = places(600)
    D = gpuclust.pdist(X, "haversine")
    np.testing.assert_allclose(gpuclust.linkage(X, method, "haversine"), gpuclust.linkage(D, method))
    ours, given = (
        gpuclust.PAM(3, metric=m, random_state=0).fit(Y) for m, Y in (("haversine", X), ("precomputed", D))
    )
    np.testing.assert_array_equal(ours.labels_, given.labels_)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 0], [48.8, 2.3]], "Row 1 of X has a latitude beyond ±π/2.*radians"),
        ([[0, -9999]], "Row 0 of X has a longitude beyond"),
        ([[0, 0, 0]], "two columns"),
    ],
)
def test_what_are_no_radians_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.DBSCAN(metric="haversine").fit(X)
