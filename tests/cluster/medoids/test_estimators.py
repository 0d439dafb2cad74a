"""PAM, CLARA and CLARANS: against naive versions, R and published optima, and on hard inputs."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import shortest_path
from sklearn.exceptions import ConvergenceWarning

from gpuclust import CLARA, CLARANS, PAM, cdist, pdist, silhouette
from gpuclust.backend.portable import Backend
from gpuclust.cluster.medoids import candidates
from gpuclust.data.inputs import stream
from tests.reference import points, r_cases, same_partition

ALL = pytest.mark.parametrize("estimator", [PAM, CLARA, CLARANS])

#: Whole numbers, so that under the Manhattan metric the naive costs are exact and ties are ties.
X = np.random.default_rng(0).integers(40, size=(70, 3))
D = cdist(X, metric="manhattan")


def cost(medoids):
    return D[:, medoids].min(axis=1).sum()


def swapped(medoids, slot, item):
    return [*medoids[:slot], item, *medoids[slot + 1 :]]


def cramped():
    """A backend with narrow blocks, and room to keep only some of them."""
    backend = Backend()
    backend.block_elements, backend.free_memory = 100, lambda: 40_000
    return backend


@pytest.mark.parametrize("k", [1, 5])
def test_classic_pam_is_the_books(backend, k):
    medoids = []
    for _ in range(k):
        medoids = min(([*medoids, item] for item in range(70)), key=cost)
    while cost(best := min((swapped(medoids, s, i) for i in range(70) for s in range(k)), key=cost)) < cost(
        medoids
    ):
        medoids = best
    for each in backend, cramped():
        model = PAM(k, metric="manhattan", method="classic", backend=each).fit(X)
        assert (model.medoid_indices_.tolist(), model.inertia_) == (sorted(medoids), cost(medoids))


@pytest.mark.parametrize("k", [1, 6])
def test_fasterpam_is_one_candidate_at_a_time(backend, k):
    rng = np.random.default_rng(3)
    order, medoids, before = rng.permutation(70).tolist(), rng.choice(70, k, replace=False).tolist(), None
    while medoids != before:
        before = medoids
        for item in order:
            medoids = min([medoids, *(swapped(medoids, slot, item) for slot in range(k))], key=cost)
    for each in backend, cramped():
        model = PAM(k, metric="manhattan", random_state=3, backend=each).fit(X)
        assert model.medoid_indices_.tolist() == sorted(medoids)


@pytest.mark.parametrize(
    ("metric", "wild"), [("euclidean", 0), ("euclidean", 1), ("sqeuclidean", 150), ("cosine", 0)]
)
def test_a_screen_changes_no_swap(metric, wild, monkeypatch):
    monkeypatch.setattr(candidates, "_SCREENED_ROWS", 0)
    rows = np.random.default_rng(0).integers(1, 30, size=(301, 3)).astype(np.float32)
    rows[:wild] = -3.4e38
    screened, plain = (
        PAM(7, metric=metric, n_init=2, random_state=0, backend=name).fit(rows)
        for name in ("cpu", "portable")
    )
    np.testing.assert_array_equal(screened.medoid_indices_, plain.medoid_indices_)
    assert (screened.inertia_, screened.n_iter_) == (plain.inertia_, plain.n_iter_)


def test_sorted_rows_take_no_more_passes():
    assert (
        PAM(10, random_state=0).fit(np.sort(np.random.default_rng(0).random((1500, 1)), axis=0)).n_iter_ < 9
    )


def test_clarans_is_one_trial_at_a_time(backend):
    rng = np.random.default_rng(np.random.default_rng(3).integers(2**63, size=1)[0])
    medoids, failures = rng.choice(70, 4, replace=False).tolist(), 0
    while failures < 40:
        slot, item = divmod(int(rng.random() * 4 * 70), 70)
        if cost(swapped(medoids, slot, item)) < cost(medoids):
            medoids, failures = swapped(medoids, slot, item), 0
        else:
            failures += item not in medoids
    for each in backend, cramped():
        model = CLARANS(4, metric="manhattan", n_local=1, max_neighbors=40, random_state=3, backend=each)
        assert model.fit(X).medoid_indices_.tolist() == sorted(medoids)


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "cosine", "dtw"])
def test_clara_is_the_same_on_any_backend_and_in_any_blocks(backend, metric):
    rows = np.ma.masked_equal(X + 1, 7)
    options = {"metric": metric, "n_samplings": 2, "sample_size": 15, "random_state": 0}
    whole = CLARA(3, **options).fit(rows)
    for given in rows, stream(np.array_split(rows, 3), backend):
        model = CLARA(3, backend=backend, **options).fit(given)
        assert model.inertia_ == whole.inertia_
        np.testing.assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])
        np.testing.assert_array_equal(model.labels_, whole.labels_)
        np.testing.assert_array_equal(model.predict(given), whole.labels_)


def test_classic_pam_is_rs(data):
    for frame, case in r_cases(data, "pam"):
        metric = case["params"]["metric"].replace("hamming", "hamming_count")
        model = PAM(case["params"]["k"], metric=metric, method="classic").fit(frame)
        expected, stable = case["expected"], case["stable"]
        assert not stable["medoids"] or model.medoid_indices_.tolist() == expected["medoids"]
        assert not stable["cost"] or model.inertia_ == pytest.approx(expected["cost"], rel=1e-12)
        assert not stable["labels"] or same_partition(model.labels_, expected["labels"])
        assert not stable["silhouette"] or silhouette(frame, model.labels_, metric) == pytest.approx(
            expected["silhouette"]
        )


def test_clara_is_no_worse_than_rs_median(data):
    for frame, case in r_cases(data, "clara"):
        params, median = case["params"], case["expected"]["cost_median"]
        model = CLARA(params["k"], metric=params["metric"], random_state=0)
        assert model.fit(frame).inertia_ <= median * (1 + 1e-12)
        model.set_params(sample_size=params["sampsize"])  # As small as R's: as good, up to chance.
        assert (
            np.median([model.set_params(random_state=seed).fit(frame).inertia_ for seed in range(9)])
            < 1.02 * median
        )


def test_pam_reaches_published_optima(data):
    reached = 0
    for name, optimum in pd.read_csv(data / "pmed/optima.csv").itertuples(index=False):
        (n, _, k), *edges = np.loadtxt(data / f"pmed/{name}.txt", int)
        graph = np.zeros((n, n))
        for i, j, length in edges:
            graph[i - 1, j - 1] = graph[j - 1, i - 1] = length
        reached += (
            PAM(k, metric="precomputed", n_init=200, random_state=0).fit(shortest_path(graph)).inertia_
            == optimum
        )
    assert reached >= 9


def test_clarans_comes_near_pam(data):
    rows = points(data, "s1")[0]
    assert CLARANS(15, random_state=0).fit(rows).inertia_ < 1.03 * PAM(15, random_state=0).fit(rows).inertia_


@ALL
def test_rows_and_their_matrix_give_one_result(estimator, backend):
    expected = estimator(3, metric="manhattan", random_state=0).fit(X[:30])
    for matrix in D[:30, :30], pdist(X[:30], "manhattan"):
        model = estimator(3, metric="precomputed", random_state=0, backend=backend).fit(matrix)
        np.testing.assert_array_equal(model.medoid_indices_, expected.medoid_indices_)
        np.testing.assert_array_equal(model.predict(D[:, :30]), expected.predict(X))


@ALL
def test_series_of_unequal_length(estimator):
    series = [np.sin(np.linspace(0, turns * np.pi, n)) for n in (20, 25, 33) for turns in (1, 4)]
    model = estimator(2, metric="dtw", metric_params={"radius": 5}, random_state=0).fit(series)
    assert same_partition(model.labels_, [0, 1] * 3)
    assert model.predict([np.sin(np.linspace(0, 4 * np.pi, 50))]) == model.labels_[1]
    np.testing.assert_array_equal(model.cluster_centers_[1], series[model.medoid_indices_[1]])


@ALL
def test_text_under_hamming(estimator):
    votes = pd.DataFrame(
        [list(row) for row in ("yyyy", "yyyn", "yy?y", "nnnn", "nnny", "?nnn")], columns=list("abcd")
    )
    model = estimator(2, metric="hamming", random_state=0).fit(votes)
    assert model.cluster_centers_.tolist() == [list("yyyy"), list("nnnn")]
    assert model.predict(pd.DataFrame([list("nnxn")], columns=list("abcd"))) == 1


@ALL
@pytest.mark.parametrize("other", [0, -3.4e38])
def test_map_coordinates_beside_a_fill_value(estimator, other):
    truth = np.arange(400) % 8
    rows = np.random.default_rng(0).normal(0, 5, (400, 2)) + [5e5, 5e6] + 100 * truth[:, None]
    rows = np.where(truth[:, None] < 4, rows, other).astype(np.float32)
    model = estimator(5, random_state=0).fit(rows)
    assert same_partition(model.labels_, np.minimum(truth, 4))
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


@ALL
def test_a_large_offset_costs_no_digits(estimator):
    assert estimator(1, random_state=0).fit(1.7e9 + np.array([[0], [1], [5], [20], [21]])).inertia_ == 40


@ALL
def test_too_few_distinct_rows(estimator):
    rows = np.array([[0], [1], [5]])[np.arange(60) % 3]
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        model = estimator(5, random_state=0).fit(rows)
    assert (model.n_clusters_, model.inertia_, set(model.labels_)) == (3, 0, {0, 1, 2})
    assert estimator(3).fit(rows[:3]).labels_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="n_clusters=4 is more than the rows"):
        estimator(4).fit(rows[:3])


@pytest.mark.parametrize("model", [CLARA(3, sample_size=10), CLARANS(3, max_neighbors=1)], ids=repr)
def test_rare_rows_that_a_search_misses_still_get_their_clusters(model):
    assert model.set_params(random_state=0).fit(np.r_[np.zeros(5000), 1, 2][:, None]).inertia_ == 0


def test_pam_says_when_it_stops_early():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        PAM(6, max_iter=1, random_state=0).fit(X)


def test_threads_do_not_change_the_result(monkeypatch):
    rows, found = np.random.default_rng(0).random((1500, 4)), set()
    for threads in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        model = PAM(12, random_state=0).fit(rows)
        found.add((model.inertia_, *model.medoid_indices_))
    assert len(found) == 1
