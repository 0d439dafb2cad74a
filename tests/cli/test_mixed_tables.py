"""A survey, from its file to judged and explained clusters."""

from html.parser import HTMLParser
from pathlib import Path

import dendropy
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gpuclust
from gpuclust import plots
from tests.reference import same_partition
from tests.space.test_gower import survey

GOWER = "--metric gower --ordinal size=small,medium,large --asymmetric rare"
TRUTH = np.arange(60) % 3


@pytest.fixture
def table(run):
    frame = survey().round(1)
    frame.insert(0, "name", [f"p {row}" for row in range(60)])
    frame.to_csv("t.csv", index=False)
    return frame


def test_what_is_left_out_comes_with_the_way_to_keep_it(run, table):
    assert "--metric gower" in " ".join(run.json("pam t.csv -k 3")["notes"])


@pytest.mark.parametrize("command", [f"pam {GOWER}", f"agglomerative {GOWER}", "kprototypes"])
def test_every_row_and_column_is_used(run, table, command):
    summary = run.json(f"{command} t.csv -k 3 -o out.csv --save m.npz")
    assert (summary["features"], summary["n_left_out"]) == (list(table.columns[1:]), 0)
    labels = pd.read_csv("out.csv")["cluster"]
    assert same_partition(labels, TRUTH)
    table[1::3].to_csv("new.csv", index=False)
    run("predict m.npz new.csv -o new-out.csv")
    assert pd.read_csv("new-out.csv")["cluster"].tolist() == labels[1::3].tolist()


def test_a_file_gives_the_distances_of_its_frame(run, table):
    run(f"distances t.csv {GOWER} --weights age=2 -o d.npy")
    expected = gpuclust.cdist(table.drop(columns="name"), metric="gower", asymmetric="rare", w={"age": 2})
    np.testing.assert_allclose(np.load("d.npy"), expected, rtol=1e-14)


def test_none_is_an_answer_in_a_column_of_text(run):
    Path("t.csv").write_text("exercise,age\nNone,1\nSome,1\nNone,1\nNA,1\nOften,1\n")
    run("distances t.csv --metric gower -o d.npy")
    assert np.load("d.npy")[0].tolist() == [0, 0.5, 0, 0, 0.5]


def test_profiles_cross_tables_and_stability(run, table):
    summary = run.json("kmeans t.csv -k 3 --scale zscore --columns age,income --stability")
    assert min(summary["stability"]) > 0.95
    assert len(summary["profiles"]) == 3
    assert "town" in summary["cross_tables"]
    assert "stability" in run("kmeans t.csv -k 3 --scale zscore --stability").out


def test_incomplete_rows_are_labelled_when_asked(run, table):
    summary = run.json("kmeans t.csv -k 3 --scale zscore --columns age,income --label-incomplete -o out.csv")
    assert summary["n_incomplete"] == table["age"].isna().sum() > 0
    assert same_partition(pd.read_csv("out.csv")["cluster"], TRUTH)


def test_choose_k_says_what_its_table_shows(run, table):
    summary = run.json(f"choose-k t.csv {GOWER} --max 6")
    assert (
        summary["k"]
        == summary["preferred"]["silhouette"]
        == 1 + np.nanargmax(np.array(summary["silhouette"], float))
        == 3
    )


def test_a_tree_as_newick_with_its_heat_map(run, table):
    run(f"agglomerative t.csv -k 3 {GOWER} --optimal-order --tree t.nwk --heatmap h.png")
    leaves = dendropy.Tree.get(path="t.nwk", schema="newick").leaf_nodes()
    assert sorted(leaf.taxon.label for leaf in leaves) == sorted(table["name"])
    assert Path("h.png").read_bytes().startswith(b"\x89PNG")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def test_the_page_stands_alone_and_keeps_text_as_text(run, table):
    title, level = "<script>alert(1)</script>", '"><a href=x>$\\frac{$'
    table.rename(columns={"age": title}).replace("Ayr", level).to_csv("a&b.csv", index=False)
    run(f"pam 'a&b.csv' -k 3 {GOWER} --report r.html")
    page = Page("r.html")
    assert {"script", "a", "link"}.isdisjoint(tag for tag, _ in page.tags)
    pictures = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) >= 3
    assert all(source.startswith("data:image/png") for source in pictures)
    assert all(text in page.text for text in (title, level, "a&b.csv", "Settings", "left out"))


@pytest.mark.parametrize(("option", "expected"), [("--nominal n", 1), ("--ordinal n=1,2,3,4,5+", 0.25)])
def test_named_levels_may_have_a_word_among_numbers(run, option, expected):
    Path("t.csv").write_text("n\n" + "1\n2\n3\n4\n5+\n" * 9)
    run(f"distances t.csv --metric gower {option} -o d.npy")
    assert np.load("d.npy")[0, [1, 4]].tolist() == [expected, 1]


def test_booleans_with_gaps_are_categories_and_dates_are_short(run):
    Path("t.csv").write_text("paid,day\n" + "TRUE,2020-01-01\nFALSE,2021-01-01\n,2021-01-01\n" * 3)
    out = run("kprototypes t.csv -k 2 --save m.npz -o out.csv").out
    assert "Nominal: paid. Interval: day." in out
    assert "2020-01-01" in out
    assert "00:00" not in out
    Path("new.csv").write_text("paid,day\nTrue,\n0,\n1,\n")
    run("predict m.npz new.csv -o new-out.csv")
    assert (
        pd.read_csv("new-out.csv")["cluster"].tolist()
        == pd.read_csv("out.csv")["cluster"][[0, 1, 0]].tolist()
    )


@pytest.mark.parametrize("command", ["pam -k 3", "choose-k --max 4"])
def test_columns_that_will_mislead_are_named(run, table, command):
    table.loc[0, ["income", "town"]] = -9999999, "ayr"
    table.loc[0, "name"] = table.loc[1, "name"]
    table.to_csv("t.csv", index=False)
    notes = " ".join(run.json(f"{command} t.csv --metric gower")["notes"])
    assert "pass --nodata=-9999999." in notes
    assert "town has both 'ayr' and 'Ayr'" in notes
    assert "name has 59 levels in 60 rows" in notes


@pytest.mark.filterwarnings("ignore:1 value lies")
def test_a_centre_leaves_out_the_wild_value_as_its_model_does(run, table):
    table.loc[0, "income"] = -9999999
    table.to_csv("t.csv", index=False)
    summary = run.json("kprototypes t.csv -k 3")
    incomes = [center[summary["features"].index("income")] for center in summary["centers"]]
    assert sorted(incomes) == pytest.approx(sorted(table["income"][1:].groupby(TRUTH[1:]).mean()))


def test_a_cluster_of_a_fill_value_is_explained_and_numbers_are_crossed_in_order(run):
    rows = np.arange(40)
    frame = pd.DataFrame(
        {"a": rows % 2 * 10.5, "b": rows % 3 / 2, "c": rows % 5 / 2, "dose": rows % 2 * 8 + 2}
    )
    frame.loc[0, "b"] = 9999
    frame.to_csv("t.csv", index=False)
    summary = run.json("agglomerative t.csv -k 3 --exclude dose")
    assert summary["in_words"][summary["sizes"].index(1)].startswith("b 9,999 (others 0.5)")
    assert summary["cross_tables"]["dose"]["levels"] == ["2", "10"]


def test_pictures_take_named_classes_or_a_model():
    frame, classes = survey(), np.array(["x", "y", "z"])[TRUTH]
    widths = gpuclust.silhouette(frame, classes, metric="gower", per_row=True)
    ax = plots.silhouettes(widths, classes, ax=Figure().add_subplot())
    assert [tick.get_text()[0] for tick in ax.get_yticklabels()] == ["x", "y", "z"]
    plots.ordered_distances(gpuclust.cdist(frame, metric="gower"), classes, ax=Figure().add_subplot())
    plots.heat_map(frame, gpuclust.PAM(3, metric="gower").fit(frame), ax=Figure().add_subplot())


def test_a_heat_map_says_that_it_left_columns_out():
    ax = plots.heat_map(np.random.default_rng(0).random((5, 600)), ax=Figure().add_subplot())
    assert ax.get_title("left") == "Heat map of 500 of 600 columns"


def test_numbers_named_as_categories_get_no_means(run):
    Path("t.csv").write_text("zip,age\n" + "100,20\n100,21\n900,22\n500,70\n500,71\n,72\n" * 3)
    summary = run.json("kprototypes t.csv -k 2 --nominal zip --heatmap h.png")
    assert sorted(summary["centers"]) == [["100", 21], ["500", 71]]
    assert "zip = 500 in 100% (others 0%)" in " ".join(summary["in_words"])
    run("kprototypes t.csv -k 2 --nominal zip --columns zip")


def test_predict_reads_codes_as_the_fit_did(run):
    Path("t.csv").write_text(
        "age,children\n" + "".join(f"{20 + 3 * at},{at % 5}{'+' * (at % 5 == 4)}\n" for at in range(30))
    )
    run("pam t.csv -k 3 --metric gower --nominal children --save m.npz -o fitted.csv")
    run("predict m.npz t.csv -o again.csv")
    assert Path("again.csv").read_text("utf-8") == Path("fitted.csv").read_text("utf-8")


def test_a_wild_value_among_numbers_is_named(run, table):
    table.loc[3, "age"] = 9999
    table.to_csv("t.csv", index=False)
    assert "--nodata=9999." in " ".join(run.json("kmeans t.csv -k 3 --columns age,rare")["notes"])


@pytest.mark.parametrize("command", ["pam --metric gower", "kprototypes"])
def test_codes_keep_their_leading_zeros(run, command):
    Path("t.csv").write_text("age,zone\n" + "30,010\n30,10\n30,02\n" * 4)
    found = run.json(f"{command} t.csv -k 3 --nominal zone --save m.npz -o fitted.csv")
    assert sorted(center[1] for center in found["centers"]) == ["010", "02", "10"]
    run("predict m.npz t.csv -o again.csv")
    assert Path("again.csv").read_text("utf-8") == Path("fitted.csv").read_text("utf-8")


def test_an_open_end_among_dates_is_named_and_moves_no_centre(run):
    ends = ["2020-01-01", "2021-06-01", "2020-01-03", "2021-06-03"] * 10
    frame = pd.DataFrame({"end": [*ends, "9999-12-31"], "x": np.arange(41) % 2 * 5.5})
    frame.to_csv("t.csv", index=False)
    assert "--nodata=9999-12-31." in " ".join(run.json("pam t.csv -k 2 --metric gower")["notes"])
    centers = run.json("kprototypes t.csv -k 2")["centers"]
    assert sorted(center[0][:10] for center in centers) == ["2020-01-02", "2021-06-02"]
