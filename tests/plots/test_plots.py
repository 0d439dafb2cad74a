"""Pictures: what they show is read back from their axes."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from gpuclust import choose_k, plots
from gpuclust.cli import main
from gpuclust.plots.points import MOST_POINTS

RNG = np.random.default_rng(0)


@pytest.fixture
def ax():
    return Figure().subplots()


def ticks(ax):
    return [tick.get_text() for tick in ax.get_xticklabels()]


def test_colours_are_distinct_and_do_not_depend_on_their_number():
    assert len(np.unique(plots.colors(1000), axis=0)) == 1000
    assert_array_equal(plots.colors(20), plots.colors(1000)[:20])
    water, forest, soil = plots.natural_colors(np.array([[10, 40, 90], [20, 60, 20], [120, 90, 60]]))
    assert (soil.argmax(), forest.argmax(), water.argmax()) == (0, 1, 2)


def test_points_have_their_clusters_colours(ax):
    X = np.ma.masked_equal([[0, 1], [2, 3], [4, 5], [6, -9]], -9)
    outliers, points = plots.clusters(X, [1, 0, -1, -1], ["a", "b"], ax=ax).collections
    order = np.argsort(points.get_offsets()[:, 0])
    assert (outliers.get_offsets().tolist(), ax.get_xlabel()) == ([[4, 5]], "a")
    assert_allclose(points.get_facecolors()[order, :3] * 255, plots.colors(2)[[1, 0]])


def test_thinning_keeps_a_tiny_cluster(ax):
    X, labels = RNG.normal(size=(200_000, 3)), np.zeros(200_000, int)
    X[777], labels[777] = 100, 1
    drawn = plots.clusters(X, labels, ax=ax).collections[1].get_offsets()
    assert len(drawn) < 1.1 * MOST_POINTS
    assert np.abs(drawn).max() > 100


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 3), (5, 1), (5, 4)])
def test_constant_and_tiny_data_can_be_drawn(ax, shape):
    plots.clusters(np.ones(shape), np.zeros(shape[0], int), ax=ax)
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_class_map_and_scene(ax):
    pixels = plots.class_map([[0, 1], [-1, 1]], first_label=1, ax=ax).images[0].get_array()
    assert (pixels[0, :, :3].tolist(), pixels[1, 0, 3]) == (plots.colors(2).tolist(), 0)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1  (1)", "2  (2)"]
    shown = plots.scene(np.ma.masked_equal([[5, 9, -9999]], -9999), ax=ax).images[1].get_array()
    assert shown.tolist() == [[[0, 0, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0]]]


def test_a_dendrogram_has_scipys_leaves_and_heights(ax):
    Z, names = hierarchy.linkage(RNG.normal(size=(20, 2)), "ward"), [f"n{row}" for row in range(20)]
    lines = plots.dendrogram(Z, names, n_clusters=3, ax=ax).collections[0]
    assert ticks(ax) == [names[row] for row in hierarchy.leaves_list(Z)]
    assert_allclose([segment[-1, 1] for segment in lines.get_segments()[::2]], Z[:, 2])
    assert len(np.unique(lines.get_colors(), axis=0)) == 4  # And grey above the cut.


def test_a_chain_of_100_000_rows_is_truncated(ax):
    n = 100_000
    Z = np.column_stack([[0, *range(n, 2 * n - 2)], range(1, n), range(1, n), range(2, n + 1)]).astype(float)
    plots.dendrogram(Z, n_clusters=2, ax=ax)
    assert (len(ticks(ax)), ticks(ax)[0]) == (50, "99,951 rows")


def test_curves(ax):
    steps = [
        dict(zip(("iteration", "n_clusters", "splits", "merges", "drops", "moved"), row, strict=True))
        for row in [(1, 4, 2, 0, 0, 9), (2, 3, 0, 1, 0, 0)]
    ]
    plots.history(SimpleNamespace(history_=steps, target_clusters=3), ax=ax)
    assert (list(ax.lines[0].get_ydata()), [bar.get_height() for bar in ax.patches]) == ([4, 3], [2, 0, 0, 1])
    choice = choose_k(np.arange(40)[:, None], range(1, 5))
    assert choice.k is None
    assert "No K stands out" in plots.elbow(choice, ax=Figure().subplots()).get_title(loc="left")


@pytest.mark.parametrize(
    "command", ["kmeans -k 2", "diana", "rock", "distances -o d.npy", "choose-k --max 3"]
)
def test_names_are_drawn_as_typed(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("$a^$.csv").write_text("name,$\\bad$,<y>,z\n$x_$,1,1,1\nb\x01,1,1,1\nc,1,1,2\nd,9,9,9\ne,9,9,9\n")
    assert main([*command.split(), "$a^$.csv", "--plot", "out.svg", "--backend", "portable"]) == 0
    assert "a^" in Path("out.svg").read_text(
        "utf-8"
    )  # As mathematics, each of those would have failed to parse.
