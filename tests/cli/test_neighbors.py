"""gpuclust neighbors."""

import numpy as np
import pandas as pd
import pytest

from gpuclust import neighbors


def test_nearest_rows_by_name(run, blobs):
    printed = run("neighbors blobs.csv -k 2 -o near.csv").out
    assert "2 for each of 59 rows" in printed
    distances, indices = neighbors(np.ma.masked_invalid(blobs[["a", "b", "c"]].to_numpy()), 2)
    table, found = pd.read_csv("near.csv"), indices >= 0
    assert table.row.tolist() == [f"n{row}" for row in np.nonzero(found)[0]]
    assert table.neighbor.tolist() == [f"n{row}" for row in indices[found]]
    np.testing.assert_allclose(table.distance, distances[found])
    closest = run.json("neighbors blobs.csv")["closest"]
    assert len({frozenset(pair[:2]) for pair in closest}) == 10
    assert closest[0][2] == np.nanmin(distances)


def test_near_duplicates(run, blobs):
    copies = blobs.iloc[[7, 7, 30]].assign(
        name=["=x()", "y", "z"], a=lambda rows: rows.a + np.array([0, 0.01, 0.01])
    )
    pd.concat([blobs, copies]).to_csv("twice.csv", index=False)
    summary = run.json("neighbors twice.csv --within 0.02 -o pairs.npy")
    assert (summary["n_pairs"], summary["n_matched"], summary["n_groups"]) == (4, 5, 2)
    assert np.load("pairs.npy")[:, :2].tolist() == [[7, 60], [7, 61], [30, 62], [60, 61]]
    assert "1 pair within 0" in run("neighbors twice.csv --within 0 -o same.csv").out
    assert pd.read_csv("same.csv").to_numpy().tolist() == [["n7", "'=x()", 0.0]]
    assert "0 pairs within 0" in run("neighbors blobs.csv --within 0 -o none.csv").out


def test_in_another_file(run, blobs):
    blobs.iloc[[40, 3], ::-1].to_csv("known.csv", index=False)
    run("neighbors blobs.csv --to known.csv -k 1 --scale zscore -o near.csv")
    table = pd.read_csv("near.csv", index_col="row")
    assert table.neighbor[["n0", "n59"]].tolist() == ["n3", "n40"]
    assert run.json("neighbors blobs.csv --to known.csv --within 0")["n_matched"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 2 --within 1", "not both"),
        ("-k 59", "58 other rows"),
        ("--within nan", "--within"),
        ("-o blobs.csv", "blobs.csv"),
        ("-o near.tif", ".csv"),
    ],
)
def test_refusals(run, blobs, options, message):
    assert message in run.refusal(f"neighbors blobs.csv {options}")


@pytest.mark.parametrize("options", ["--scale zscore", "--metric mahalanobis"])
def test_a_match_does_not_depend_on_the_other_queries(run, blobs, options):
    for count in 1, 4:
        blobs.iloc[40 : 40 + count].to_csv("new.csv", index=False)
        closest = run.json(f"neighbors new.csv --to blobs.csv -k 2 {options} --names name --columns a,b,c")[
            "closest"
        ]
        assert ["n40", "n40", 0] in closest
        whole = run.json(f"neighbors blobs.csv -k 1 {options} --names name -o all.csv")
        second = pd.read_csv("all.csv").set_index("row").loc["n40"]
        assert whole["n_rows"] == 59
        assert ["n40", second["neighbor"], pytest.approx(second["distance"])] in closest
