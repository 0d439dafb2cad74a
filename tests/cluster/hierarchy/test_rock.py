import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import gpuclust
from gpuclust import ROCK
from gpuclust.data.inputs import stream
from tests.cluster.hierarchy.naive_shapes import rock_states, score, similar
from tests.reference import same_partition


def as_sets(matrix):
    return [set(np.flatnonzero(row).tolist()) for row in matrix]


def baskets(n, seed=0):
    """Three kinds of shopper, each with eight favourites among 40 goods."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=n)
    return rng.random((n, 40)) < np.where(np.arange(40) // 8 == truth[:, None], 0.8, 0.02), truth


def crosstab(labels, classes):
    """Per cluster, how many rows it has of each class."""
    return pd.crosstab(labels, classes).drop(-1, errors="ignore").to_numpy().tolist()


@pytest.mark.parametrize("theta", [0.25, 0.4, 0.5, 0.6])
def test_merge_order(theta):
    X = np.unique(np.random.default_rng(int(100 * theta)).random((36, 9)) < 0.4, axis=0)
    states = list(rock_states(as_sets(X), theta))
    assert len(states) > 10
    for expected in states:
        labels = ROCK(expected.max() + 1, theta=theta, min_size=1).fit_predict(X)
        assert same_partition(labels, expected)
        np.testing.assert_array_equal(labels < 0, expected < 0)
    assert same_partition(ROCK(1, theta=theta, min_size=1).fit_predict(X), states[-1])


def test_votes(data):
    table = pd.read_csv(data / "r" / "housevotes84.csv")
    labels = ROCK(2, theta=0.73).fit_predict(table.drop(columns="Class"))
    assert crosstab(labels, table["Class"])[:2] == [[201, 5], [22, 144]]
    assert np.count_nonzero(~np.isin(labels, [0, 1])) == 63


@pytest.mark.parametrize("theta", [0.4, 0.5, 0.6])
def test_loosely_linked_rows_take_no_cluster(theta):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=1500)
    answers = rng.integers(4, size=(4, 12))[truth]
    X = np.where(rng.random(answers.shape) < 0.3, rng.integers(4, size=answers.shape), answers)
    assert score(truth, ROCK(4, theta=theta, min_size=1).fit_predict(X)) < 0.5
    assert score(truth, ROCK(4, theta=theta).fit_predict(X)) > 0.9


def test_an_island_counts_from_five_rows():
    X = [{1, 2}] * 200 + [{3, 4}] * 150 + [{8}] * 5 + [{9}] * 4
    assert ROCK(3).fit_predict(X).tolist() == [0] * 200 + [1] * 150 + [2] * 5 + [-1] * 4


def test_a_small_island_can_be_kept_from_taking_a_cluster():
    X = [{1, 2}] * 20 + [{3, 4}] * 15 + [{1, 2, 3, 4}] + [{9}] * 3
    assert ROCK(2).fit_predict(X).tolist() == [0] * 36 + [1] * 3
    labels = ROCK(2, min_size=4).fit_predict(X)
    assert np.delete(labels, 35).tolist() == [0] * 20 + [1] * 15 + [-1] * 3


def test_mushrooms(data):
    table = pd.read_csv(data / "tables" / "mushroom.csv")
    clusters = crosstab(ROCK(20, theta=0.8).fit_predict(table.drop(columns="class")), table["class"])
    assert (len(clusters), np.sum(clusters)) == (21, len(table))
    assert [counts for counts in clusters if min(counts)] == [[32, 72]]


def test_rows_outside_the_sample_follow_the_papers_rule(backend):
    (X, truth), theta = baskets(300), 0.45
    X = np.hstack([X, np.eye(300, dtype=bool)])  # An item that the sample lacks still counts in the union.
    model, sets = ROCK(3, theta=theta, sample_size=100, random_state=0, backend=backend).fit(X), as_sets(X)
    clusters = [
        [sets[i] for i in model.sample_indices_ if model.labels_[i] == c] for c in range(model.n_clusters_)
    ]
    votes = np.array(
        [[sum(similar(row, other, theta) for other in rows) for rows in clusters] for row in sets]
    )
    scores = votes / (np.array([len(rows) for rows in clusters]) + 1) ** ((1 - theta) / (1 + theta))
    expected = np.where(votes.any(axis=1), scores.argmax(axis=1), -1)
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal(
        *(np.delete(each, model.sample_indices_) for each in (model.labels_, expected))
    )
    assert score(truth, model.labels_) > 0.8


@pytest.mark.parametrize(("shared", "union"), [(7, 10), (1, 3), (3, 5), (14, 25), (29, 100)])
def test_a_similarity_of_exactly_theta_is_enough(shared, union):
    model = ROCK(1, theta=shared / union).fit([set(range(union))] * 3)
    assert model.predict([set(range(shared)), set(range(shared - 1))]).tolist() == [0, -1]


def test_every_form_of_baskets_gives_the_same():
    X = baskets(200)[0]
    expected, sets = ROCK(3).fit_predict(X), as_sets(X)
    text = pd.DataFrame(np.where(X, "1", "0")).mask(~X & (np.arange(40) % 2 == 0), "?")
    forms = [X.astype(int), X.tolist(), np.where(X, 1.0, np.nan), pd.DataFrame(X).astype("boolean"), text]
    forms += [sparse.coo_array(3 * X), sets, pd.Series([[f"item {i}" for i in row] * 2 for row in sets])]
    for form in forms:
        np.testing.assert_array_equal(ROCK(3).fit_predict(form), expected)
    np.testing.assert_array_equal(ROCK(3, kind="baskets").fit_predict(2.5 * X), expected)
    assert len(ROCK(1, kind="categories").fit(X).items_) > 70


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "?", ""])
def test_a_missing_value_is_no_item(missing):
    table = pd.DataFrame([["a", missing, missing]] * 3 + [["b", missing, missing]] * 3 + [[missing] * 3] * 3)
    assert ROCK(1).fit_predict(table).tolist() == [0] * 3 + [1] * 3 + [-1] * 3


def test_categories_outlive_a_change_of_type(tmp_path):
    table = pd.DataFrame({"size": [2, 2, 2, 7, 7, 7], "colour": pd.Categorical(list("rrrrrr"))})
    gpuclust.save(ROCK(2, theta=0.6).fit(table), tmp_path / "model.npz")
    new = pd.DataFrame({"size": [7.0, np.nan, 2.0, 5.0], "colour": ["r", "g", "r", "r"]})
    model = gpuclust.load(tmp_path / "model.npz")
    assert model.predict(new).tolist() == [1, -1, 0, -1]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(new[["colour", "size"]])


def test_masked_rows_and_streams():
    X = baskets(120)[0].astype(np.int16)
    X[::10, 0] = -9999
    masked, kept = np.ma.masked_equal(X, -9999), X[:, 0] >= 0
    model = ROCK(3).fit(masked)
    assert (model.labels_[~kept] == -1).all()
    np.testing.assert_array_equal(model.labels_[kept], ROCK(3).fit_predict(X[kept]))
    np.testing.assert_array_equal(model.predict(stream([masked[:7], masked[7:]])), model.predict(masked))


def test_theta_of_one_joins_equal_rows():
    X = [["a"]] * 4 + [["b"]] * 3 + [["c"]]
    assert ROCK(1, theta=1).fit_predict(X).tolist() == [0] * 4 + [1] * 3 + [-1]


def test_equal_rows_are_not_parted_to_make_up_the_number():
    with pytest.warns(ConvergenceWarning, match="Found 3 clusters"):
        assert ROCK(5).fit_predict([["a"], ["b"], ["c"]] * 6).tolist() == [0, 1, 2] * 6


@pytest.mark.filterwarnings("ignore:Found")
@pytest.mark.parametrize("k", range(1, 9))
def test_equal_rows_share_a_label(k):
    X = np.random.default_rng(k).integers(3, size=(40, 3))
    model = ROCK(k, min_size=1).fit(X)
    assert len(np.unique(np.column_stack([X, model.labels_]), axis=0)) == len(np.unique(X, axis=0))
    assert set(model.labels_) - {-1} == set(range(model.n_clusters_))


def test_a_low_theta_is_named():
    with pytest.warns(ConvergenceWarning, match="raise theta"):
        ROCK(10, theta=0.5).fit(load_digits().data[:500] > 7)


def test_measurements_have_no_links():
    X = np.random.default_rng(0).random((20, 3))
    with pytest.warns(ConvergenceWarning, match="bin any measured column"):
        model = ROCK().fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [-1] * 20


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, np.zeros((3, 2)), "No row of X holds an item"),
        ({}, pd.DataFrame({"a": []}), "a row and a column"),
        ({}, np.ones((3, 16_001)), "Row 0 of X holds 16001 items"),
        ({"sample_size": 50_000}, np.ones((50_000, 1)), "sample_size must be at most"),
        ({"kind": "baskets"}, [["1", "yes"]] * 3, "'yes'"),
        ({"kind": "transactions"}, ["milk", "tea"], "row 0 of X is 'milk'"),
    ],
)
def test_refusals(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        ROCK(**parameters).fit(X)
