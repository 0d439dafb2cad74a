"""The rules of the table reader, each on several inputs of its kind."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.io.helpers import read, write_numbered

N = 12
X, Y = (np.random.default_rng(0).integers(100, 999, (2, N)) / 100).tolist()
XY = [list(row) for row in zip(X, Y, strict=True)]
NAMES = "Ann Bob Cy Dee Eve Fay Gus Hal Ida Jo Kim Lou".split()  # noqa: SIM905
SHUFFLED = [7, 2, 11, 5, 9, 1, 12, 4, 8, 3, 10, 6]
CODES = [4_000_037 + 391_007 * n for n in SHUFFLED]


@pytest.fixture
def table(tmp_path):
    def make(rows, separator=",", encoding="utf-8"):
        lines = rows if isinstance(rows, str) else "".join(separator.join(map(str, r)) + "\n" for r in rows)
        (tmp_path / "table.csv").write_bytes(lines.encode(encoding))
        return tmp_path / "table.csv"

    return make


def beside_xy(name, cells):
    return [[name, "x", "y"], *zip(cells, X, Y, strict=True)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", range(20, 32)),
        ("temperature", range(-3, 9)),
        ("dose (mg)", range(1, 13)),
        ("Sales to date", [25_000 + 1_713 * n for n in SHUFFLED]),
        ("balance at due date", [25_000 + 1_713 * n for n in SHUFFLED]),
        ("due date balance", [25_000 + 1_713 * n for n in SHUFFLED]),
        ("Bedroom No", SHUFFLED),
        ("Room No", [2, 3, 3, 2, 4, 1, 2, 3, 5, 2, 3, 4]),
        ("salary", [100_037 + 61_007 * n for n in SHUFFLED]),
        ("population", CODES),
        ("Annual salary", CODES),
        ("price index", [100 + n for n in SHUFFLED]),
        ("time", [20_000 + 1_713 * n for n in SHUFFLED]),
        ("year", [2001, 2005] * 6),
        ("idade", [31, 24, 38, 24, 27, 35, 31, 22, 40, 27, 33, 29]),
        ("NO", [31, 24, 38, 24, 27, 35, 31, 22, 40, 27, 33, 29]),
        ("phone", [0, 1] * 6),
        ("tags", [3, 0, 1] * 4),
    ],
)
def test_a_measurement_stays(table, name, cells):
    dataset, rows = read(table(beside_xy(name, cells)))
    assert (dataset.features, rows[:, 0].tolist()) == ([name, "x", "y"], list(cells))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ID", [*CODES[:-1], CODES[0]]),
        ("id", [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]),
        ("Patient No", [*SHUFFLED[:-1], 7]),
        ("Policy No", CODES),
        ("", [0, 1, 2, 3, 4, 5] * 2),
        *((name, range(1, 13)) for name in ("Obs", "X", "V1", "...1", "rownames", "Unnamed: 0.1", "t")),
        ("S.No", range(1, 13)),
        ("Year", range(2001, 2013)),
        ("created_at", [1_700_000_000 + 9_001 * n for n in SHUFFLED]),
        ("Date of birth", [25_000 + 713 * n for n in SHUFFLED]),
        ("id", [*CODES[:-1], "77b"]),
    ],
)
def test_a_name_that_the_values_bear_out_removes_a_column(table, name, cells):
    assert read(table(beside_xy(name, cells)))[1].tolist() == XY


@pytest.mark.parametrize(
    "rows",
    [
        beside_xy("pump", range(1, 13)),
        beside_xy("pump", [*range(1, 8), 7, *range(9, 13)]),
        beside_xy("none", [61_634, 13_454_352, *CODES[2:]])[1:],
        beside_xy("Kunde", range(5001, 5013)),
        beside_xy("Matrikel", CODES),
        beside_xy("born", [19_800_100 + n for n in SHUFFLED]),
        beside_xy("none", CODES)[1:],
        beside_xy("none", [code // 10 for code in CODES])[1:],
    ],
)
def test_values_alone_raise_a_question(table, rows):
    with pytest.raises(ValueError, match=r"could be a feature.*--exclude 1 .*--columns 1-3 "):
        read(table(rows))
    assert read(table(rows), exclude=["1"])[1].tolist() == XY
    assert read(table(rows), columns=["1-3"])[1].shape == (N, 3)


def test_long_numbers_beside_others_like_them_are_ordinary(table):
    places = [[code // 10, code] for code in CODES]
    assert read(table(places))[1].tolist() == places


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("country,2021\nChad,1.5\nMali,7\n", {}, [[1.5], [7]]),
        ("Ohio State,84,30\nYale,20,7\n", {}, [[84, 30], [20, 7]]),
        ("x y\n1,5 2,5\n7,5 4,5\n3 9\n", {}, [[1.5, 2.5], [7.5, 4.5], [3, 9]]),
        ("body mass height\n1,5 2,5\n7,5 4,5\n", {}, [[1.5, 2.5], [7.5, 4.5]]),
        ("1,5 2\n7,5 4\n3,5 9\n", {}, [[1.5, 2], [7.5, 4], [3.5, 9]]),
        ("Site 1,5\nSite 2,7\nSite 3,4\n", {}, [[5], [7], [4]]),
        ("x,y,,\n1.5,2,,7.5\n3,4,,8.5\n", {}, [[1.5, 2], [3, 4]]),
        ('"x"\n"1" 5.5\n"4" 6.5\n"7" 2\n', {}, [[5.5], [6.5], [2]]),
        ("x,y\n7157,5,7\n672,6,1\n", {"decimal": "."}, [[5, 7], [6, 1]]),
        ("1.5\t2\r\n3\t\t4\r\n9\t1\t\r\n5\t5\r\n", {}, [[1.5, 2], [3, 4], [9, 1], [5, 5]]),
        ("\ufeff1.5,2\n3,4\n", {"encoding": "utf-8"}, [[1.5, 2], [3, 4]]),
        ("1.5,2,,mean,4\n3,4,,,\n9,1,,,\n", {}, [[1.5, 2], [3, 4], [9, 1]]),
    ],
)
def test_edges_of_the_rules(table, text, options, values):
    assert read(table(text), **options)[1].tolist() == values


@pytest.mark.parametrize("word", ["none", "trace", "n.d."])
def test_a_few_numbers_among_one_word_are_not_text(table, word):
    path = table(beside_xy("bonus", [word] * 10 + [250] * 2))
    with pytest.raises(ValueError, match=f"Row 2, column 'bonus'.*'{word}'.*--nodata"):
        read(path)
    assert_array_equal(read(path, nodata=[word])[1][:, 0], [np.nan] * 10 + [250] * 2)


@pytest.mark.parametrize("unit", [" kg", "cm", " °C", " months"])
def test_numbers_with_a_unit(table, unit):
    cells = [f"{n}{unit}" for n in SHUFFLED]
    assert read(table(beside_xy("size", cells)))[1][:, 0].tolist() == SHUFFLED
    with pytest.raises(ValueError, match=r"Row 13, column 'size'.*'5 g'"):
        read(table(beside_xy("size", [*cells[:-1], "5 g"])))


@pytest.mark.parametrize("name", ["out.tsv", "out.xlsx", "out.parquet"])
def test_units_and_row_names_are_read_back_from_an_output(table, tmp_path, name):
    rows = [["", "cold"], *([7 * n, f"{-x} °C"] for n, x in zip(SHUFFLED, X, strict=True))]
    dataset, _ = read(table(rows))
    assert read(write_numbered(dataset, tmp_path / name))[1].tolist() == [[-x] for x in X]


@pytest.mark.parametrize("mark", [":", "..", "...", "***", "---", "-", "–", ".", " - ", "None", "n.a."])
def test_the_usual_marks_need_no_option(table, mark):
    _, rows = read(table(beside_xy("bonus", [mark] * 10 + [250] * 2)))
    assert_array_equal(rows[:, 0], [np.nan] * 10 + [250] * 2)


@pytest.mark.parametrize("nodata", [["lost", "-99", "999"], ["lost,-99,999"], ["lost, -99.0", "999"]])
def test_nodata_takes_text_and_several_values(table, nodata):
    _, rows = read(table("lost,lost\n1.5,-99\n999,2\n7,4\n3,9\n"), nodata=nodata)
    assert_array_equal(rows, [[np.nan] * 2] * 2 + [[7, 4], [3, 9]])


def test_nodata_with_a_decimal_comma_is_one_number(table):
    _, rows = read(table("x;y\n1,5;-99,9\n9;2\n7;4\n"), nodata=["-99,9"])
    assert_array_equal(rows, [[np.nan] * 2, [9, 2], [7, 4]])


PEOPLE = [["name", "x", "y", "z"], *zip(NAMES, X, Y, SHUFFLED, strict=True)]
SUMS = [round(sum(X), 2), round(sum(Y), 2), 78]
MEANS = [round(each / N, 2) for each in SUMS]


@pytest.mark.parametrize(
    "below",
    [
        [["Total", *SUMS], ["Count", N, N, N]],
        [["Count", N, N, N], ["Mean", *MEANS], ["Total", *SUMS]],
        [["Insgesamt", *SUMS[:2], MEANS[2]]],
        [["Razem", SUMS[0], *MEANS[1:]]],
        [["Durchschnitt", *MEANS], ["Anzahl", N, N, N], [], ["Quelle: eigene"]],
        [["National average", *MEANS]],
        [["Median", *np.median([X, Y, SHUFFLED], axis=1)]],
    ],
)
def test_summaries_are_no_data(table, below):
    assert read(table(PEOPLE + below))[1][:, :2].tolist() == XY


def test_a_total_inside_the_table(table):
    assert read(table([*PEOPLE[:6], ["Total", *SUMS], *PEOPLE[6:]]))[1][:, :2].tolist() == XY
    halves = [["North total", sum(X[:5]), sum(Y[:5]), ""], ["South total", sum(X[5:]), sum(Y[5:]), ""]]
    assert read(table([*PEOPLE[:6], halves[0], *PEOPLE[6:], halves[1]]))[1][:, :2].tolist() == XY


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ([*PEOPLE, ["", *SUMS]], 14),
        ([*PEOPLE, ["Yhteensä", *SUMS[:2], MEANS[2]]], 14),
        ([*PEOPLE, ["Ortalama", *MEANS]], 14),
        ([*PEOPLE, ["Total", 900.5, 800.5, 700]], 14),
        ([PEOPLE[0], ["World", *SUMS], *PEOPLE[1:]], 2),
        ([["x", "y"], *XY, SUMS[:2]], 14),
    ],
)
def test_sums_alone_raise_a_question(table, rows, row):
    with pytest.raises(ValueError, match=f"Row {row} .*--skip-rows {row} to leave.*--skip-rows 0 to keep"):
        read(table(rows))
    assert read(table(rows), skip_rows={row})[1][:, :2].tolist() == XY
    assert len(read(table(rows), skip_rows={0})[1]) == N + 1


def test_an_unknown_row_below_a_total_raises_a_question(table):
    with pytest.raises(ValueError, match=r"Row 15 .*--skip-rows 14,15 to leave.*--skip-rows 14 to keep"):
        read(table([*PEOPLE, ["Total", *SUMS], ["Share", 0.4, 0.3, 0.3]]))


@pytest.mark.parametrize(
    "top",
    [
        [["country", 2021, 2020, 2019]],
        [["Pays", 2010, 2020, 2015]],
        [["sample", 450, 560, 665]],
        [["Sample ID", 842.5, 665.1, 492.4]],
        [["", 10, 20, 30]],
        [["", "sales", "sales", "sales"], ["region", 2021, 2020, 2019]],
    ],
)
def test_numbers_as_names(table, top):
    dataset, rows = read(table(top + PEOPLE[1:]))
    assert (dataset.features, rows[:, :2].tolist()) == ([str(cell) for cell in top[-1][1:]], XY)


@pytest.mark.parametrize("top", [["Probe", 450, 560, 665], ["Stoff", 665, 450, 560], ["t", 30, 20, 10]])
def test_a_first_row_unlike_the_rest_raises_a_question(table, top):
    with pytest.raises(ValueError, match="--header-row 1 if it is names, or --header-row 0"):
        read(table([top, *PEOPLE[1:]]))


@pytest.mark.parametrize("top", [["firm", 1, 2, 3], ["town", 5, 10, 25], ["well", 0.1, 1, 10]])
def test_even_or_round_steps_in_the_first_row_alone_raise_a_question(table, top):
    with pytest.raises(ValueError, match="--header-row 1 if it is names"):
        read(table([top, *zip(NAMES, SHUFFLED, range(31, 43), SHUFFLED[::-1], strict=True), ["Mo", 1, 2, 9]]))


@pytest.mark.parametrize("seed", range(30))
def test_an_ordinary_first_row_is_data(table, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(50, 15, (30, rng.integers(2, 7))).round(seed % 3)
    assert_array_equal(read(table(values.tolist()))[1], values)


@pytest.mark.parametrize("separator", [" ", "\t", ";", "|"])
@pytest.mark.parametrize("top", [["x", "y"], None])
def test_decimal_commas_are_no_separator(table, separator, top):
    rows = [top] * bool(top) + [["1,5", "2,5"], ["7,25", "4,5"], ["3,5", "9,75"]]
    assert read(table(rows, separator))[1].tolist() == [[1.5, 2.5], [7.25, 4.5], [3.5, 9.75]]


@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_the_decimal_sign_does_not_depend_on_the_order_of_rows(table, separator, before):
    def rows(*odd):
        return table([["x", "y"], *[[900, 5]] * before, *odd, *[[900, 5]] * (300 - before)], separator)

    with pytest.raises(ValueError, match=r"'9.500' could have.*--decimal"):
        read(rows(["9.500", 7]))
    assert read(rows(["9.500", "7,5"]))[1][before].tolist() == [9500, 7.5]
    assert read(rows(["9.500", "7.5"]))[1][before].tolist() == [9.5, 7.5]


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize(
    "labels", [['"1"', '"4"', '"7"'], ['"7157"', '"672"', '"1956"'], ["7157", "672", "1"]]
)
def test_a_header_one_cell_short_has_row_names(table, tmp_path, separator, labels):
    values = [[1.5, 2.5], [7.5, 4.5], [3.5, 9.5]]
    dataset, rows = read(
        table([['"x"', '"y"'], *([a, *b] for a, b in zip(labels, values, strict=True))], separator)
    )
    assert (dataset.features, rows.tolist()) == (["x", "y"], values)
    assert dataset.row_names() == [label.strip('"') for label in labels]
    assert read(write_numbered(dataset, tmp_path / "out.csv"))[1].tolist() == values


@pytest.mark.parametrize("top", ["x\ty\n", "x\t\ty\n", ""])
def test_a_few_doubled_tabs_are_padding(table, tmp_path, top):
    dataset, rows = read(table(top + "1.5\t2\n" * 300 + "7\t\t4\n3\t\n"))
    assert_array_equal(rows[-3:], [[1.5, 2], [7, 4], [np.nan] * 2])
    assert write_numbered(dataset, tmp_path / "out.csv").read_text("utf-8").endswith("7\t\t4\t300\n3\t\t\n")


def test_doubled_tabs_that_fit_the_header_are_empty_cells(table):
    _, rows = read(table("x\ty\tnote\n1.5\t2\n7\t\tlost\n3\t9\n"))
    assert_array_equal(rows, [[1.5, 2], [np.nan] * 2, [3, 9]])


@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,0,,\nB,5,0,\nC,3,4,0\n",
        ",A,B,C\nA,0\nB,5,0\nC,3,4,0\n",
        ",A,B,C\nA,0,5,3\nB,,0,4\nC,,,0\n",
        ",A,B,C\nA,-,5,3\nB,,-,4\nC,,,-\n",
        "Road distances\ntown,A,B,C\nA,,,\nB,5,,\nC,3,4,\n",
        "0\n5,0\n3,4,0\n",
        "0\n5 0\n3 4 0\n",
        "A\t0\nB\t5\t0\nC\t3\t4\t0\n",
        "id,907,12,55\n907,0.0,5.0,3.0\n12,5.0,0.0,4.0\n55,3.0,4.0,0.0\n",
        "id,0,1,2\n0,0,5,3\n1,5,0,4\n2,3,4,0\n",
        "0,1,2\n0,5,3\n5,0,4\n3,4,0\n",
        '"1" "2" "3"\n"1" 0 5 3\n"2" 5 0 4\n"3" 3 4 0\n',
        "0,5,3\n5,0,4\n3,4,0\n",
    ],
)
def test_tables_of_distances(table, text):
    assert read(table(text), cells="matrix")[1].tolist() == [[0, 5, 3], [5, 0, 4], [3, 4, 0]]


def test_a_triangle_that_lacks_its_diagonal_is_named(table):
    with pytest.raises(ValueError, match="a row and a column for every item"):
        read(table("  A B C\nB 5\nC 3 4\nD 1 2 7\n"), cells="matrix")


@pytest.mark.parametrize("form", ['"[{}, {}]"', "[{} {}]", '"{{{},{}}}"', '"[ {}\n {} ]"'])
def test_vectors_in_text(table, form):
    path = table(
        [["year", "e"], *([2000 + n % 3, form.format(*row)] for n, row in enumerate(XY)), [2001, ""]]
    )
    for options in ({}, {"columns": ["e"]}):
        dataset, rows = read(path, **options)
        assert dataset.features == ["e[0]", "e[1]"]
        assert_array_equal(rows, [*XY, [np.nan] * 2])
    assert read(path, columns=["e[1],year"])[1][0].tolist() == [Y[0], 2000]


def test_tuples_are_vectors_but_for_a_place(table):
    dataset, rows = read(table([["at", "e"], *([f'"({y}, 4.5)"', f'"({x}, {y}, 1)"'] for x, y in XY)]))
    assert (dataset.features, rows[:, :2].tolist()) == (["e[0]", "e[1]", "e[2]"], XY)


def test_vectors_beside_a_measurement_raise_a_question(table):
    path = table([["price", "e"], *([x, f"[{y} 1]"] for x, y in XY)])
    with pytest.raises(ValueError, match=r"'price' could be.*vectors in 'e'.*--exclude 1 .*--columns 1-2"):
        read(path)
    assert read(path, columns=["1-2"])[1].tolist() == [[*row, 1] for row in XY]


@pytest.mark.parametrize("cell", ["[1 2 3]", "[1 ... 2]", "lost"])
def test_a_vector_unlike_the_rest_is_named(table, cell):
    with pytest.raises(ValueError, match=r"Row 4, column 'e'.*not a vector of 2 numbers"):
        read(table(f"n,e\na,[1 2]\nb,[3 4]\nc,{cell}\nd,[5 6]\n"))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["wysokość", "długość"]),
        ("cp1250", ["Ludność", "Średnia płaca"]),
        ("cp1250", ["výška", "šířka"]),
        ("cp1252", ["Größe", "Länge"]),
        ("cp1253", ["ύψος", "βάρος"]),
        ("cp1254", ["ağırlık", "yaş"]),
    ],
)
def test_a_header_above_many_figures_keeps_its_letters(table, encoding, names):
    assert read(table([names, *XY * 50], ",", encoding))[0].features == names


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_after_megabytes(table, encoding):
    text = "name,x\n" + ("plain" * 40 + ",1.5\n") * 12_000 + "São João,2\n"
    assert read(table(text, encoding=encoding))[0].row_names("name")[-1] == "São João"


def test_a_huge_cell_is_read_and_csv_keeps_its_limit(table, tmp_path):
    shape = '"POLYGON((' + "1 2, " * 40_000 + '1 2))"'
    dataset, rows = read(table(beside_xy("shape", [shape] * N)))
    assert rows.tolist() == XY
    assert pd.read_csv(write_numbered(dataset, tmp_path / "out.csv"))["shape"][3] == shape.strip('"')
    assert csv.field_size_limit() < len(shape)
