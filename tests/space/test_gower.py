"""Gower's distance: R's results, a naive version, and the tables that people have."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import squareform

import gpuclust
from gpuclust import PAM, cdist, pdist
from tests.reference import same_partition


def r_cases(data, algorithm):
    """The table, the metric's parameters and the case."""
    for name in "flower", "flower_na":
        frame = pd.read_csv(data / "r" / f"{name}.csv")
        for case in json.loads((data / "r" / f"{name}_families.json").read_text("utf-8"))["cases"]:
            kinds = pd.Series(case["params"]["kinds"], frame.columns).replace("symmetric", "nominal")
            params = {kind: list(kinds.index[kinds == kind]) for kind in ("nominal", "ordinal", "asymmetric")}
            if case["algorithm"] == algorithm:
                yield frame, params | {"w": case["params"]["weights"]}, case


def survey(n=60, gaps=0.1, seed=0):
    """Three groups, one row of each in turn."""
    rng, group = np.random.default_rng(seed), np.arange(n) % 3
    frame = pd.DataFrame(
        {
            "age": rng.normal(20 + 20 * group, 2),
            "town": np.array(["Ayr", "Bath", "Cork"])[group],
            "size": pd.Categorical.from_codes(group, ["small", "medium", "large"], ordered=True),
            "rare": (group == 2).astype(float),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < gaps)
    return frame.assign(income=rng.normal(1e5 * group, 1e4))


def naive(frame, w):
    values = frame.assign(size=frame["size"].cat.codes.replace(-1, np.nan))
    distances = np.zeros((len(frame),) * 2)
    for i, j in np.ndindex(distances.shape):
        total = weight = 0
        for (title, column), own in zip(values.items(), w, strict=True):
            a, b = column.iloc[i], column.iloc[j]
            if pd.isna(a) or pd.isna(b) or (title == "rare" and a == b == 0):
                continue
            total += own * (a != b if title == "town" else abs(a - b) / (column.max() - column.min()))
            weight += own
        distances[i, j] = total / weight
    return distances


def test_daisy(data, backend):
    cases = list(r_cases(data, "gower"))
    assert len(cases) == 6
    for frame, params, case in cases:
        found = cdist(frame, metric="gower", backend=backend, **params)
        np.testing.assert_allclose(found.sum(axis=1), case["expected"]["row_sums"], rtol=1e-12)
        assert found.max() == pytest.approx(case["expected"]["max"], rel=1e-12)


def test_pam_as_in_r(data):
    cases = list(r_cases(data, "pam_gower"))
    assert len(cases) == 18
    for frame, params, case in cases:
        model = PAM(case["params"]["k"], metric="gower", metric_params=params, method="classic").fit(frame)
        expected, stable = case["expected"], case["stable"]
        width = gpuclust.silhouette(frame, model.labels_, "gower", metric_params=params)
        assert not stable["cost"] or model.inertia_ == pytest.approx(expected["cost"], rel=1e-12)
        assert not stable["medoids"] or sorted(model.medoid_indices_) == expected["medoids"]
        assert not stable["labels"] or same_partition(model.labels_, expected["labels"])
        assert not stable["silhouette"] or width == pytest.approx(expected["silhouette"], rel=1e-10)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("w", [[1] * 5, [2, 0.5, 0, 3, 1]])
def test_the_definition_and_the_same_bits(backend, gaps, w):
    frame = survey(21, gaps)
    found = pdist(frame, "gower", asymmetric=["rare"], w=w, backend=backend)
    np.testing.assert_allclose(squareform(found), naive(frame, w), rtol=1e-13, atol=1e-16)
    np.testing.assert_array_equal(found, pdist(frame, "gower", asymmetric="rare", w=w, backend="portable"))


def test_other_tables_and_spellings_give_the_same():
    frame = survey()
    expected = pdist(frame, "gower", asymmetric="rare", w={"age": 2})
    order = {"size": ["small", "medium", "large"]}
    texts = frame.astype({"size": object}).assign(rare=frame["rare"].map({0: "No", 1: "Yes"}))
    polars = pl.from_pandas(texts).with_columns(pl.col("size").cast(pl.Enum(order["size"])))
    for table, params in (texts, {"ordinal": order}), (polars, {}), (polars.to_arrow(), {"ordinal": order}):
        np.testing.assert_array_equal(
            pdist(table, "gower", asymmetric="rare", w={"age": 2}, **params), expected
        )
    lists = texts.astype(object).where(texts.notna(), None).to_numpy().tolist()
    found = pdist(lists, "gower", ordinal={2: order["size"]}, asymmetric=3, w=[2, 1, 1, 1, 1])
    np.testing.assert_array_equal(found, expected)


def test_dates_and_constant_columns():
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05"]), "same": 7})
    np.testing.assert_allclose(pdist(frame, "gower"), [1 / 8, 1 / 2, 3 / 8])


def test_rows_with_nothing_to_compare_are_named():
    frame = pd.DataFrame({"a": [1, 2, None, 4], "b": ["x", None, "y", "x"]})
    with pytest.raises(ValueError, match=r"Row 1 of X has nothing to compare with row 2"):
        PAM(2, metric="gower").fit(frame)
    with pytest.raises(ValueError, match=r"Row 0 of X has nothing to compare with row 2"):
        pdist([[0, 0], [1, 0], [0, 0]], "gower", asymmetric=[0, 1])
    with pytest.raises(ValueError, match=r"Row 1 of X has nothing to compare with a row of the model"):
        PAM(1, metric="gower").fit(frame.iloc[[0, 3]]).predict(frame.iloc[[0, 1]].assign(a=[1, None]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ordinal": "town"}, "'town' is text, so the order"),
        ({"ordinal": {"town": ["Ayr", "Bath"]}}, "holds 'Cork' in column 'town'"),
        ({"asymmetric": "town"}, "must hold 0 and 1"),
        ({"nominal": "twon"}, "names the column 'twon'"),
        ({"nominal": "rare", "asymmetric": "rare"}, "as nominal and as asymmetric"),
        ({"w": [1, 2]}, r"w must have shape \(5,\)"),
    ],
)
def test_mistakes(params, message):
    with pytest.raises(ValueError, match=message):
        pdist(survey(), "gower", **params)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("PAM", {"n_clusters": 3, "random_state": 0}),
        ("CLARA", {"n_clusters": 3, "random_state": 0, "sample_size": 30}),
        ("CLARANS", {"n_clusters": 3, "random_state": 0, "max_neighbors": 40}),
        ("Agglomerative", {"n_clusters": 3, "linkage": "average"}),
        ("Agglomerative", {"n_clusters": 3, "linkage": "single"}),
        ("DIANA", {"n_clusters": 3}),
        ("Leader", {"threshold": 0.2}),
        ("MaxMin", {"theta": 0.25}),
        ("DBSCAN", {"eps": 0.1}),
        ("HDBSCAN", {"min_cluster_size": 12, "min_samples": 3}),
        ("OPTICS", {"eps": 0.1}),
    ],
)
def test_every_algorithm(backend, name, params, tmp_path):
    frame = survey(45, gaps=0.05)
    model = getattr(gpuclust, name)(metric="gower", backend=backend, **params).fit(frame)
    assert same_partition(model.labels_, np.arange(45) % 3)
    if hasattr(model, "predict"):
        gpuclust.save(model, tmp_path / "model.npz")
        loaded = gpuclust.load(tmp_path / "model.npz")
        # Alone, these rows have other ranges and levels.
        np.testing.assert_array_equal(loaded.predict(frame.iloc[1::3]), model.labels_[1::3])


def test_searches_do_not_prune(backend):
    frame = survey(40, gaps=0.3)
    matrix = cdist(frame, metric="gower") + np.diag(np.full(40, np.inf))
    distances, _ = gpuclust.neighbors(frame, 3, metric="gower", backend=backend)
    np.testing.assert_array_equal(distances, np.sort(matrix)[:, :3])
    i, j, _ = gpuclust.pairs_within(frame, 0.2, metric="gower", backend=backend)
    np.testing.assert_array_equal([i, j], np.nonzero(np.triu(matrix <= 0.2)))


def test_a_new_level_matches_nothing():
    known, new = pd.DataFrame({"a": [0, 10], "b": ["x", "y"]}), pd.DataFrame({"a": [20], "b": ["z"]})
    assert cdist(known, new, "gower").tolist() == [[1.5], [1.0]]


def test_blank_cells_are_missing_and_spaces_are_no_part_of_a_level():
    assert pdist([[0, "a"], [1, "a"], ["", "a"], [10, "a"]], "gower")[:3].tolist() == [0.05, 0, 0.5]
    frame = pd.DataFrame({"pet": ["cat", "cat ", " ", "Cat"], "age": 1})
    assert pdist(frame, "gower")[:3].tolist() == [0, 0, 0.5]


@pytest.mark.parametrize(
    ("fitted", "new"),
    [([True, False], [1.0, 0.0]), (["TRUE", "FALSE"], [True, False]), (["01", "2.0"], [1, 2])],
)
def test_a_level_is_known_again_as_a_number_or_a_boolean(fitted, new):
    model = PAM(2, metric="gower").fit(pd.DataFrame({"a": fitted}))
    assert model.predict(pd.DataFrame({"a": new})).tolist() == model.labels_.tolist()


def test_codes_in_text_stay_apart():
    assert cdist([["01"], ["A"]], [["1"]], "gower").tolist() == [[1], [1]]


def test_periods_are_dates():
    months = pd.DataFrame({"month": pd.period_range("2021-07", periods=3, freq="M")})
    assert pdist(months, "gower").tolist() == [0.5, 1, 0.5]


def test_numbers_that_a_stray_word_made_text_get_a_warning():
    frame = pd.DataFrame({"power": [*map(str, range(50, 90)), "?"]})
    with pytest.warns(UserWarning, match=r"'power' holds numbers as text, beside '\?'"):
        pdist(frame, "gower")
    pdist(frame, "gower", nominal="power")


@pytest.mark.parametrize("model", [PAM(3, metric="gower"), gpuclust.KPrototypes(3)], ids=str)
def test_the_silhouette_of_a_mixed_model(model):
    frame = survey()
    assert gpuclust.silhouette(frame, model.fit(frame)) == gpuclust.silhouette(frame, model.labels_, "gower")


@pytest.mark.parametrize("unit", ["s", "us"])
def test_the_last_day_of_9999_is_a_date(unit):
    days = np.array(["2020-01-01", "2020-01-02", "9999-12-31"], "M8[D]")
    frame = pd.DataFrame({"end": days.astype(f"M8[{unit}]")})
    np.testing.assert_allclose(pdist(frame, "gower")[:2], [1 / (days[2] - days[0]).astype(int), 1])
    assert "9999-12-31" in str(gpuclust.profile(pd.concat([frame] * 3), [0, 0, 1] * 3))
