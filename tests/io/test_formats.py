"""Tables in each format: read, joined, and written back."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dpsc_core.readers import ReadError, read, write_back, write_back_name

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "x", "y"],
        "size": [1.25e-12, np.nan, 3.0, 4.5],
        "town": ["Ulm", "Ulm", "Bonn", "Bonn"],
        "paid": [True, False, True, True],
        "day": pd.to_datetime(["2024-01-31 10:30"] * 2 + ["2024-03-01 00:00"] * 2),
    }
)
ADDED = {"cluster": np.array([0, 0, 1, 1]), "name": np.array(["=1+1", "a,b", "", "c"])}
FORMATS = {
    "t.parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "t.feather": (pd.DataFrame.to_feather, pd.read_feather),
    "t.xlsx": (lambda frame, path: frame.to_excel(path, index=False), pd.read_excel),
}


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_reads_like_csv_and_takes_results(name):
    save, load = FORMATS[name]
    save(FRAME, name)
    FRAME.to_csv("t.csv", index=False)
    data, clean = read(name), read("t.csv")
    assert (data.rows.rows(), data.ids) == (clean.rows.rows(), clean.ids)
    write_back(name, copy := write_back_name(name), data, ADDED)
    pd.testing.assert_frame_equal(load(copy)[FRAME.columns], load(name))
    assert load(copy)[[*ADDED]].fillna("").to_dict("list") == {k: [*v] for k, v in ADDED.items()}


@pytest.mark.parametrize("name", [*FORMATS, "t.h5ad", "t.mtx"])
def test_a_damaged_file_is_named(name):
    Path(name).write_bytes(b"not what its name says" * 9)
    with pytest.raises(ReadError, match=f"{name}: (the file is truncated|an .h5ad file needs)"):
        read(name)


def test_a_workbook_keeps_its_other_cells():
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    sheet = book.create_sheet("data")
    for row in [], [None, "Title"], [None, "a", "b"], [None, 1.5, 2], [], [None, 3, 5, "=B6"]:
        sheet.append(row)
    book.save("t.xlsx")
    data = read("t.xlsx")
    assert (data.rows.rows(), data.ids) == ([(1.5, 2), (3, 5)], ["0", "2"])
    assert "sheet used: data; left out: Sheet" in data.notes
    write_back("t.xlsx", "out.xlsx", data, {"name": np.array(["=1+1", "x"])})
    after = openpyxl.load_workbook("out.xlsx")
    assert [cell.value for cell in after["data"]["E"]] == [None, None, "name", "=1+1", None, "x"]
    assert (after["data"]["E4"].data_type, after["data"]["D6"].value) == ("s", "=B6")
    assert after["Sheet"]["A1"].value == "Read me"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n1.50,"2"\n\n03,5', 'a,b,c\n1.50,"2",0.5\n\n03,5,1.0'),
        (
            "\ufeffTitle\r\na;b\r\n1,5;2\r\n3;5\r\n",
            "\ufeffTitle\r\na;b;c\r\n1,5;2;0,5\r\n3;5;1,0\r\n",
        ),
        ("a,b\np,1,2\nq,3,5\n", "a,b,c\np,1,2,0.5\nq,3,5,1.0\n"),
        ("a,b\n1,2,\n3,5,\n", "a,b,,c\n1,2,,0.5\n3,5,,1.0\n"),
        ("# a b\n1 2\n3 5\n", "# a b c\n1 2 0.5\n3 5 1.0\n"),
        ('a,C\n1,"x\ny"\n3,z\n', 'a,C,c_2\n1,"x\ny",0.5\n3,z,1.0\n'),
        ("1.5,2\n3,1\n", "1.5,2,0.5\n3,1,1.0\n"),
    ],
)
def test_text_is_written_back_as_it_was(text, expected):
    Path("t.csv").write_bytes(text.encode())
    Path("t.csv.gz").write_bytes(gzip.compress(text.encode()))
    for name, unpack in ("t.csv", bytes), ("t.csv.gz", gzip.decompress):
        write_back(name, write_back_name(name), read(name), {"c": np.array([0.5, 1])})
        assert unpack(Path(write_back_name(name)).read_bytes()).decode() == expected


def test_writing_back_loses_nothing_and_starts_no_formula():
    FRAME.to_csv("t.csv", index=False)
    with pytest.raises(FileExistsError):
        write_back("t.csv", "t.csv", read("t.csv"), ADDED)
    write_back("t.csv", "out.csv", read("t.csv"), ADDED)
    assert pd.read_csv("out.csv").name[:2].tolist() == ["'=1+1", "a,b"]
    np.save("a.npy", np.eye(3))
    with pytest.raises(ReadError, match="no table"):
        write_back_name("a.npy")


def test_several_tables_are_joined_by_name():
    FRAME.to_csv("a.csv", index=False)
    FRAME.iloc[:1, ::-1].to_parquet("b.parquet")
    data = read(["b.parquet", "a.csv"])
    assert data.rows.rows() == [read("a.csv").rows.row(0), *read("a.csv").rows.rows()]
    assert data.ids[:2] == ["b.parquet:007", "a.csv:007"]
    write_back("a.csv", "out.csv", data, {"cluster": np.arange(5)})
    assert pd.read_csv("out.csv").cluster.tolist() == [1, 2, 3, 4]
    FRAME.drop(columns="town").to_csv("c.csv", index=False)
    with pytest.raises(ReadError, match=r"c\.csv: .* missing: town"):
        read(["a.csv", "c.csv"])
    with pytest.raises(ReadError, match="twice"):
        read(["a.csv", "./a.csv"])


def test_several_directories_of_images(photos):
    data, whole = read([photos / "level", photos / "upright"], labels="folders"), read(photos)
    assert np.array_equal(data.rows, whole.rows)
    assert (data.ids, data.classes[0]) == (whole.ids, "level")
