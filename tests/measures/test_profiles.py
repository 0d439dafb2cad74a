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
