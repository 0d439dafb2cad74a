"""What sets clusters apart."""

import numpy as np
import pandas as pd
import pytest

from gpuclust import profile
from tests.space.test_gower import survey

FRAME, LABELS = survey(), np.arange(60) % 3


def test_the_table_by_pandas():
    table = profile(FRAME, LABELS).table.set_index(["cluster", "feature"])
    for cluster in range(3):
        own = cluster == LABELS
        for title in "age", "income":
            inside, outside = FRAME[title][own].mean(), FRAME[title][~own].mean()
            expected = [inside, outside, (inside - outside) / FRAME[title].std(ddof=0)]
            assert table.loc[(cluster, title), ["inside", "outside", "effect"]].tolist() == pytest.approx(
                expected
            )
        town = table.loc[cluster, "town"]
        assert (town.level, town.inside, town.outside) == (["Ayr", "Bath", "Cork"][cluster], 1, 0)
        assert table.loc[cluster].effect.abs().is_monotonic_decreasing


def test_cross_tables_and_unlabelled_rows():
    labels = np.where(np.arange(60) < 6, -1, LABELS)
    found = profile(FRAME, labels, left_out=["town"])
    expected = pd.crosstab(labels[6:], FRAME["town"][6:].fillna("(missing)").to_numpy())
    np.testing.assert_array_equal(found.cross_tables["town"][expected.columns], expected)
    assert "town" not in set(found.table.feature)
    assert found.sizes.tolist() == [18] * 3


def test_the_few_that_matter_of_7000_columns():
    X = np.random.default_rng(0).normal(size=(60, 7000))
    X[LABELS == 1, 4321] += 8
    X[LABELS == 1, 17] -= 8
    top = profile(X, LABELS).top(2)
    assert (len(top), set(top[top.cluster == 1].feature)) == (6, {17, 4321})


def test_a_slip_and_an_offset():
    frame = pd.DataFrame({"age": 20.0 + LABELS, "time": 1.7e9 + LABELS})
    frame.loc[0, "age"] = 9999
    assert sorted(profile(frame, LABELS).sentences()[0].split("; ")) == [
        "age 20 (others 21.5)",
        "time 1,700,000,000 (others 1,700,000,001.5)",
    ]


def test_a_cluster_of_wild_values_is_told_by_them():
    frame = pd.DataFrame({"a": [999] * 3 + [1, 2, 3] * 20, "b": np.arange(63) % 5})
    assert profile(frame, [1] * 3 + [0] * 60).sentences(1)[1] == "a 999 (others 2)"


def test_a_rare_level_among_many_can_tell_but_a_name_cannot():
    rows = np.arange(1000)
    frame = pd.DataFrame({"town": [f"t{row % 50}" for row in rows], "name": [f"p{row}" for row in rows]})
    assert profile(frame, (rows % 50 == 49) * 1).sentences()[1] == "town = t49 in 100% (others 0%)"


def test_words_do_not_round_away_what_is_there():
    frame = pd.DataFrame({"mass": [3635] * 300 + [5076] * 300, "kind": ["a"] * 299 + ["b"] * 300 + ["a"]})
    expected = "mass 3,635 (others 5,076); kind = a in >99% (others <1%)"
    assert profile(frame, np.arange(600) // 300).sentences()[0] == expected


def test_plain_dates_and_a_series_left_out():
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-03", "2022-01-01", "2022-01-03"])).dt.date
    found = profile(days.to_frame("day"), [0, 0, 1, 1], left_out=pd.Series(list("xxxy"), name="sort"))
    assert found.sentences()[0] == "day 2020-01-02 (others 2022-01-02)"
    assert found.cross_tables["sort"].to_numpy().tolist() == [[2, 0], [1, 1]]
