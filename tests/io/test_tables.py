import csv
import datetime as dt
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dpsc_core.readers import ReadError, delimited, limits, read

CLEAN = "id,a,b\np,1.5,-20\nq,1234.25,7\nr,0.5,3\n"
VALUES = [[1.5, -20], [1234.25, 7], [0.5, 3]]


@pytest.fixture
def parse(tmp_path):
    def run(text, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read(path, **options)

    return run


def measurements(n=30):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)).round(3), columns=[*"abc"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\nid;a;b\np;1,5;−20\nq;1.234,25;7\nr;0,5;3\n",
        "id;a;b\np;1,5 €;20-\nq;1\u00a0234,25 €;7\nr;0,5 €;3\n",
        'id,a,b\n"p",$1.5,(20)\nq,"$1,234.25",7\nr,50%,３\n',
        "Results\nExported: today\n\n" + CLEAN,
        "Results,,\n,,\n" + CLEAN + ",,\n \n",
        CLEAN.replace("\nq", "\n\nq"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("b,", "b"),
        CLEAN.replace("id,", ""),
        CLEAN.replace("id", ""),
        "a,id,b\n1.5e0,p,-20\n1.23425E3,q,7\n.5,r,+3",
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(parse, text):
    data = parse(text)
    assert data.rows.to_numpy().tolist() == VALUES
    assert data.ids == ["p", "q", "r"]
    assert data.recipe.columns == ("a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("7", "#DIV/0!"), r"t.csv: line 3, column 'b': '#DIV/0!'"),
        (CLEAN.replace("7", "inf"), "line 3, column 'b': 'inf'"),
        (CLEAN.replace("7", "1_0"), "line 3, column 'b': '1_0'"),
        (CLEAN.replace(",7", ""), "line 3 has 2 cells where most lines have 3"),
        (CLEAN.replace("q", '"q') + "s,1,2\n" * 3, "line 3 has a stray or unclosed quote"),
        (CLEAN + "Total,1236.25,-10\n", "line 5 sums up"),
        ("a,b\n1,2\n3,5\n2,1\n4,4\n10,12\n", "line 6 sums up"),
        (CLEAN + "Source: us,,\n", "line 5 looks like a footnote"),
        (CLEAN.replace("\np", "\n,cm,kg\np"), "line 2, column 'a': 'cm' .* units"),
        ("a;b\n1.234;2\n5.678;1\n", "line 2, column 'a': '1.234' .* --decimal"),
        ('a,b\n"1,234",2\n"5,678",1\n', "--decimal"),
        ("a;b;c\n1,5;2.5;0,1\n2,5;3.5;0,2\n", "line 2, column 'b': '2.5'"),
        ("weight\n1,5\n2,5\n3,1\n", "decimal comma"),
        ("land,2001,2003,2008\nx,1.5,2.1,0.3\nz,3.2,1.1,0.9\n", "--header-line"),
        ("a,b\n170,1\n-,2\n181,3\n", "line 3, column 'a': a dash .* --dash"),
        ("day,b\n01/01/2024,1\n01/02/2024,2\n", "line 3, column 'day': '01/02/2024' may"),
        ("id,a\np,Köln\n".encode("cp1252"), "line 2 is not UTF-8 .* --encoding"),
        ("name,city\np,x\nq,z\n", "no column to cluster"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_broken_or_ambiguous_table_names_the_cause(parse, text, message):
    with pytest.raises(ReadError, match=message):
        parse(text)


def test_options_settle_what_is_ambiguous(parse):
    assert parse("a;b\n1.234;2\n5.678;1\n", decimal=",").rows.to_numpy()[0].tolist() == [1234, 2]
    assert parse("a;b\n1.234;2\n5.678;1\n", decimal=".").rows.to_numpy()[0].tolist() == [1.234, 2]
    years = "land,2001,2002,2003\nx,1.5,2.1,0.3\nz,3.2,1.1,0.9\n"
    assert parse(years, header_line=1).recipe.columns == ("2001", "2002", "2003")
    assert len(parse(years, header_line=0).rows) == 3
    assert parse(CLEAN.replace("p", "ü").encode("utf-16"), encoding="utf-16").ids[0] == "ü"


@pytest.mark.parametrize("first", ["4.5,2.5,3.1", "4.5,,", ",,3.1"])
def test_no_row_of_a_headerless_table_is_taken_for_a_header_or_title(parse, first):
    assert parse(first + "\n" + measurements().to_csv(header=False, index=False)).rows.shape == (
        31,
        3,
    )


@pytest.mark.parametrize("index", [True, False])
def test_the_numbers_that_pandas_gives_as_names_are_no_row(parse, index):
    values = measurements().to_numpy()
    assert np.array_equal(parse(pd.DataFrame(values).to_csv(index=index)).rows, values)


def test_savetxt_and_gzip(tmp_path):
    values = measurements().to_numpy()
    np.savetxt(tmp_path / "t.txt", values, header="a b c")
    (tmp_path / "t.TXT.gz").write_bytes(gzip.compress((tmp_path / "t.txt").read_bytes()))
    data = read(tmp_path / "t.TXT.gz")
    assert np.array_equal(data.rows, values)
    assert data.recipe.columns == ("a", "b", "c")


def test_columns_are_typed_and_gaps_stay(parse):
    data = parse(
        "a,b,town,paid,day,note\n1,NA,Ulm,TRUE,31/01/2024,one\n,4.5, Ulm,false,01/02/2024,two\n"
        "8,2,?,,02/02/2024,three\n2,9,Bonn,True,,four\n3,1,Bonn,True,02/02/2024,five\n"
    )
    assert data.rows.dtypes == [pl.Int64, pl.Float64, pl.Categorical, pl.Boolean, pl.Date]
    assert data.rows.rows()[:3] == [
        (1, None, "Ulm", True, dt.date(2024, 1, 31)),
        (None, 4.5, "Ulm", False, dt.date(2024, 2, 1)),
        (8, 2, None, None, dt.date(2024, 2, 2)),
    ]
    assert "columns left out: note (text)" in data.notes


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%b %d, %Y"],
)
def test_dates_in_any_usual_form(parse, form):
    days = pd.date_range("2024-01-01", periods=30, freq="5D")
    data = parse(measurements().assign(day=days.strftime(form)).to_csv(index=False))
    assert data.rows["day"].cast(pl.Date).to_list() == list(days.date)


@pytest.mark.parametrize(
    "text",
    [
        'a,b,c\n1,2,x\n3,4,"\n5,6,y\n7,8,"\n',
        'a,b,c\n1,2,x\n3,4,"\n7,8,"\n',
        'a,b,c\n1,x,2\n3,",4\n5,y,6\n7,",8\n',
        'a,b,c\nx,1,2\n",3,4\n",7,8\n',
        'a,b,c\n1,x,2\n3,"big,4\n5,y,6\n7,12",8\n',
    ],
)
def test_stray_quotes_swallow_no_rows(parse, text):
    with pytest.raises(ReadError, match="line 3 has a stray"):
        parse(text)


def test_cells_of_several_lines_and_inch_marks_keep_their_rows(parse):
    data = parse('a,note,c\n1,"12 High St,\nLondon, UK",2\n3,5" disk,4\n5,8" disk,6\n')
    assert data.rows.rows() == [(1, 2), (3, 4), (5, 6)]
    assert data.ids == ["0", "1", "2"]


@pytest.mark.parametrize("name", ["note", "id"])
def test_only_columns_in_use_decide_the_decimal_mark(parse, name):
    data = parse(f'a,{name}\n1.250,"3,5"\n2.500,see above\n3.125,late\n')
    assert data.rows["a"].to_list() == [1.25, 2.5, 3.125]


def test_a_header_of_wavelengths_in_the_range_of_the_data(parse):
    rng = np.random.default_rng(0)
    for names in np.arange(400, 700, 25), np.sort(rng.uniform(400, 700, 12).round(1)):
        frame = pd.DataFrame(rng.integers(300, 800, (40, 12)), columns=names)
        data = parse(frame.to_csv(index=False))
        assert data.recipe.columns == tuple(map(str, names))
        assert np.array_equal(data.rows, frame)


@pytest.mark.parametrize("empty", ["", ",", " , "])
def test_ids_count_empty_rows(parse, empty):
    assert parse(f"a,b\n1,2\n{empty}\n3,5\n4,1\n").ids == ["0", "2", "3"]


def test_a_dash_is_never_a_typical_value(parse):
    assert parse("a,b\n$120,1\n $ - ,2\n$130,3\n").rows["a"].to_list() == [120, 0, 130]
    assert parse("a,b\n1200,1\n–,2\n35,3\n").rows["a"].to_list() == [1200, 0, 35]
    heights = "a,b\n170,1\n-,2\n181,3\n"
    assert parse(heights, dash="gap").rows["a"].to_list() == [170, None, 181]
    recipe = parse(heights, dash="zero").recipe
    assert parse("a,b\n-,2\n", recipe=recipe).rows.row(0) == (0, 2)


@pytest.mark.parametrize("seed", range(40))
def test_both_splitters_agree(parse, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    rows = [
        [f"{x:.2f}", "xyz"[i % 3], str(i * i), str(x < 0.5).upper() if seed % 2 else f"{-x:.1f}"]
        for i, x in enumerate(rng.random(130))
    ]
    for _ in range(2):
        odd = rng.choice(["", " ", "NA", "nan", " 7", "a,b", 'q"', "1\n2", "1e400", "007", "5%"])
        rows[rng.integers(130)][rng.integers(4)] = odd
    rows.insert(rng.integers(130), [[], [""] * 4, ["1", "x"], [*rows[0], ""]][rng.integers(4)])
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b", "c", "d"], *rows])

    def outcome():
        try:
            data = parse(text.getvalue())
        except ReadError as error:
            return str(error).partition(": '")[0]
        return data.rows.rows(), list(data.ids)

    quick = outcome()
    monkeypatch.setattr(delimited, "_split_regular", lambda *_: None)
    assert quick == outcome()


def test_a_table_of_words_with_or_without_a_header(parse):
    body = "red;big\nblue;big\nred;small\nblue;small\n" * 2
    assert parse("colour;size\n" + body).rows.shape == parse(body).rows.shape == (8, 2)


@pytest.mark.parametrize(
    "name", ["id", "CustomerID", "userid", "zipcode", "ssn", "Unnamed: 0", "Class", "label"]
)
def test_plain_ids_and_labels_are_left_out_and_named(parse, name):
    frame = measurements()
    frame.insert(1, name, np.random.default_rng(0).integers(1000, size=30))
    data = parse(frame.to_csv(index=False))
    assert data.recipe.columns == ("a", "b", "c")
    assert name in data.notes[1]


@pytest.mark.parametrize(
    ("name", "values", "used"),
    [
        ("n", np.arange(30) + 1, False),
        ("n", np.arange(30) * 7 % 30, False),
        ("patient", np.arange(30) * 7919 % 10007, False),
        ("age", np.arange(30) * 37 % 71 + 18, True),
        ("year", np.arange(30) // 10 + 2007, True),
        ("children", np.arange(30) % 3, True),
        ("class_size", np.arange(30) % 7 + 20, True),
        ("income", np.arange(30) ** 2 * 100, True),
    ],
)
def test_a_named_column_never_stops_the_run(parse, name, values, used):
    frame = measurements()
    frame.insert(0, name, values)
    text = frame.to_csv(index=False)
    assert (name in parse(text).recipe.columns) == used
    assert parse(text, keep=name).rows.shape == (30, 4)
    assert parse(text, ignore="1").rows.shape == (30, 3)
    assert parse(text, id_column=name).ids == list(map(str, values))
    assert parse(text, labels=name).classes.tolist() == list(map(str, values))


def test_a_label_without_a_name_does_not_slip_in(parse):
    with pytest.raises(ReadError, match="--labels 4 or --ignore 4"):
        parse(measurements().assign(y=np.arange(30) % 3).to_csv(index=False, header=False))
    data = parse(measurements().assign(y=[*"xyz"] * 10).to_csv(index=False, header=False))
    assert "columns left out: column 4 (a label)" in data.notes


def test_measurements_are_not_mistaken_for_ids(parse):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(1, (40, 4)), columns=["lipid", "x", "y", "width"])
    counts["refractive index"] = rng.random(40)
    assert parse(counts.to_csv(index=False)).rows.shape == (40, 5)


def test_a_recipe_matches_columns_by_name(parse):
    recipe = parse(CLEAN).recipe
    data = parse("extra,B,id,a\n9,1,s,\n9,2,t,100\n", recipe=recipe)
    assert data.rows.rows() == [(None, 1), (100, 2)]
    assert data.ids == ["s", "t"]
    of_first_release = recipe._replace(fill=np.array([1.5, 3]), types=())
    assert parse("id,a,b\nu,,4\n", recipe=of_first_release).rows.rows() == [(1.5, 4)]
    with pytest.raises(ReadError, match="needs are missing: b"):
        parse("id,a,c\ns,1,2\n", recipe=recipe)


def test_flat_rows_become_images(parse):
    data = parse("label,p,q,r,s\n7,0,1,2,3\n3,9,4,6,7\n", labels="label", image_shape=(2, 2))
    assert data.rows.tolist() == [[[0, 1], [2, 3]], [[9, 4], [6, 7]]]


@pytest.mark.parametrize(
    "text", ["kind\nx\nz\nx\n", "id;kind\nr;x\nq;z\np;x\n", "Title\nx,r,\nz,q,\nx,p,\n"]
)
def test_labels_from_a_file(parse, tmp_path, text):
    (tmp_path / "y.csv").write_text(text)
    assert parse(CLEAN, labels=tmp_path / "y.csv").classes.tolist() == ["x", "z", "x"]


def test_limits(parse, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 11)
    with pytest.raises(ReadError, match="save a larger one as"):
        parse(CLEAN)


def test_an_accent_has_one_spelling(parse):
    data = parse("a,town\n" + "1.5,Köln\n2.5,Ko\u0308ln \n" * 2)
    assert set(data.rows["town"]) == {"Köln"}


def test_repeated_ids_are_named(parse):
    data = parse(CLEAN + "q,2.5,1\n")
    assert data.notes[-1] == "ids that name more than one row: 'q'"
    assert (data.ids[np.int64(1)], data.ids[-2:]) == ("q", ["r", "q"])


def test_a_short_row_is_found_among_gaps_and_quoted_separators(parse):
    text = "a,b,c\n" + '1,"x,y",2\n3,z,\n' * 60
    assert parse(text).rows["c"].null_count() == 60
    with pytest.raises(ReadError, match="line 122 has 2 cells"):
        parse(text + '5,"x,y"\n')
