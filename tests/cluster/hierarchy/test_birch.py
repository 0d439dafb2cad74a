import numpy as np
import pytest

import gpuclust
from gpuclust import Birch
from gpuclust.bench.shapes import grid_of_blobs
from gpuclust.data.inputs import stream
from gpuclust_cpu.sequential import cftree
from tests.cluster.hierarchy.naive_shapes import one_leaf, score
from tests.reference import points, same_partition


def test_birch1(data):
    X, truth = points(data, "birch1")
    model = Birch(100).fit(X)
    assert score(truth, model.labels_) > 0.97
    assert gpuclust.sse(X, model.labels_) < 1.001 * 9.27729e13  # Lloyd's, from the true means.


def test_a_leaf_absorbs_as_the_paper_says():
    X = np.random.default_rng(0).normal(size=(150, 3))
    groups, model = one_leaf(X, 0.7), Birch(None, threshold=0.7, branching_factor=200).fit(X)
    assert 16 < len(groups) < 100
    assert model.subcluster_counts_.tolist() == [len(group) for group in groups]
    np.testing.assert_allclose(model.subcluster_centers_, [np.mean(group, axis=0) for group in groups])
    np.testing.assert_allclose(model.subcluster_radii_**2, [np.var(group, axis=0).sum() for group in groups])


@pytest.mark.parametrize("branching", [4, 15, 50])
@pytest.mark.parametrize("in_order", [False, True])
def test_the_tree_is_bounded_balanced_and_adds_up(branching, in_order):
    X = np.random.default_rng(1).normal(size=(5000, 3))
    model = Birch(max_subclusters=300, branching_factor=branching).fit(np.sort(X, axis=0) if in_order else X)
    tree = cftree.Tree(**model.tree_)

    def summed(node, levels):
        fill = tree.fill[node]
        assert 2 <= fill <= branching
        assert ((tree.children[node, :fill] < 0) == (levels == 1)).all()
        counts, means = tree.counts[node, :fill], tree.means[node, :, :fill].T
        for slot in range(fill if levels > 1 else 0):
            below = summed(tree.children[node, slot], levels - 1)
            np.testing.assert_allclose(below, [counts[slot], *means[slot]], atol=1e-12)
        return [counts.sum(), *np.average(means, axis=0, weights=counts)]

    np.testing.assert_allclose(summed(*tree.tallies[:2]), [len(X), *X.mean(axis=0)], atol=1e-12)
    assert 100 < len(model.subcluster_counts_) <= 300
    assert model.subcluster_radii_.max() <= model.threshold_
    squares = model.subcluster_radii_**2 + (model.subcluster_centers_**2).sum(axis=1)
    assert model.subcluster_counts_ @ squares == pytest.approx((X**2).sum())


@pytest.mark.parametrize("remove_outliers", [False, True])
def test_the_cutting_of_the_rows_changes_nothing(remove_outliers):
    X = grid_of_blobs(6000)[0]
    pieces = np.split(X, [1, 2, 50, 3333])
    whole, streamed, fed = (
        Birch(100, max_subclusters=700, remove_outliers=remove_outliers) for _ in range(3)
    )
    np.testing.assert_array_equal(streamed.fit(stream(pieces)).labels_, whole.fit(X).labels_)
    np.testing.assert_array_equal(streamed.cluster_centers_, whole.cluster_centers_)
    for piece in pieces:
        assert len(fed.partial_fit(piece).labels_) == len(piece)
    np.testing.assert_array_equal(fed.subcluster_centers_, whole.subcluster_centers_)
    assert score(whole.labels_, fed.predict(X)) > 0.9


def test_a_saved_model_goes_on_learning(tmp_path):
    X = grid_of_blobs(4000)[0]
    model = Birch(5, max_subclusters=200).partial_fit(X[:2000])
    gpuclust.save(model, tmp_path / "model.npz")
    loaded = gpuclust.load(tmp_path / "model.npz").partial_fit(X[2000:])
    np.testing.assert_array_equal(loaded.cluster_centers_, model.partial_fit(X[2000:]).cluster_centers_)


def test_the_global_phase_weighs_subclusters():
    X = np.repeat([[0.0], [1.0], [3.0]], [1000, 1000, 1], axis=0)  # Unweighted, 0 and 1 would merge.
    model = Birch(2, threshold=0.01, n_passes=0).fit(X)
    assert model.subcluster_counts_.tolist() == [1000, 1000, 1]
    assert same_partition(model.labels_, X[:, 0] > 0)


def test_pixels_give_a_bounded_tree():
    pixels = np.random.default_rng(0).integers(256, size=(40_000, 3), dtype=np.uint8)
    model = Birch().fit(pixels)
    assert 500 < len(model.subcluster_counts_) <= 2048
    np.testing.assert_array_equal(model.labels_, Birch().fit_predict(pixels.astype(float)))


def test_map_coordinates_give_four_subclusters():
    rng, corners = np.random.default_rng(0), np.array([[0, 0], [0, 100], [100, 0], [100, 100]])
    X = (corners[rng.integers(4, size=4000)] + rng.normal((5e5, 5e6), 5, (4000, 2))).astype(np.float32)
    model = Birch(None, threshold=15).fit(X)
    assert model.n_clusters_ == 4
    np.testing.assert_allclose(model.subcluster_radii_, 5 * np.sqrt(2), rtol=0.05)


def test_passes_lower_the_sse():
    X = grid_of_blobs(5000)[0]
    sse = [gpuclust.sse(X, Birch(100, max_subclusters=150, n_passes=n).fit_predict(X)) for n in (0, 1, 5)]
    assert sse[0] > sse[1] > sse[2]


def test_outliers_take_no_cluster(backend):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, -1], [300, 300, 4])
    X = np.concatenate([rng.normal(size=(600, 2)) + 8 * truth[:600, None], rng.uniform(300, 900, (4, 2))])
    assert score(truth, Birch(2, max_subclusters=50).fit_predict(X)) == 1  # They are wild.
    model = Birch(2, max_subclusters=50, remove_outliers=True, backend=backend).fit(X)
    assert (model.labels_[600:] == -1).all()
    assert score(truth, model.labels_) > 0.9
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_equal_rows_are_no_outliers():
    X = np.repeat([[0.1], [0.7], [1e9 / 3]], [21, 14, 22], axis=0)  # Their sums are not exact multiples.
    labels = Birch(3, remove_outliers=True).fit_predict(X)
    assert labels.tolist() == [0] * 21 + [1] * 14 + [2] * 22
