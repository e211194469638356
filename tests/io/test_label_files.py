"""Known labels, as the report writes them and as people then save them."""

import numpy as np
import pytest

from dpsc_core.readers import Dataset, ReadError, Recipe
from dpsc_core.readers.label_files import read_known


@pytest.fixture
def messages():
    return []


@pytest.fixture
def known(tmp_path, messages):
    def read(text, ids=("a", "=b", "c"), id_column="Sku", saved_as="utf-8", encoding="utf-8-sig"):
        (tmp_path / "known.csv").write_text(text, encoding=saved_as, newline="")
        data = Dataset(np.zeros((3, 1)), ids, Recipe((1,), id_column=id_column))
        return read_known(tmp_path / "known.csv", data, encoding, messages.append).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,cluster,confidence,name\na,0,0.9,café\n'=b,1,,\nc,,,\n",
        "id,cluster,confidence,name\ndeleted,0,1,café\na,0.0,0.9,café\n'=b,1.0\n",
        "\ufeffsep=;\r\nID;Cluster;Confidence;Name\r\n'=b;1,0;0,5;\r\na;0;0,9;café\r\n",
        '\n"name", "cluster", "id"\ncafe\u0301, 0, a\n, 1, =b\n',
        "sku,name,label,cluster,cluster_name,outlier_score\na,Ann,x,0,café,1\n=b,Bob,y,1,,1\n",
        "id,sku,cluster,cluster_2,cluster_name_2,outlier_score_2\nc,a,7,0,café,1\na,=b,7,1,,1\n",
        "Title\n\nSku,Cluster,Cluster 2,Cluster name 2,Outlier score 2\na,7,0,café,1\n=b,7,1,,1\n",
        "sku,confidence,cluster_2,cluster_name_2,outlier_score_2\na,1,0,café,1\n=b,1,1,,1\n",
    ],
)
def test_a_cluster_gives_its_name_or_else_its_number(known, text):
    assert known(text) == ["café", 1, ""]


@pytest.mark.parametrize(
    "text",
    ["id,cluster,label,name,label\na,0,cat,x,y\nc,1,,x,y", "note\tid\tlabel\n\ta\tcat", "cat;a"],
)
def test_only_filled_labels_count(known, text):
    assert known(text) == ["cat", "", ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name,age\na,Ann,3", "line 1 must hold"),
        ("id,label,note\na,cat,\nz,dog,", "1 line with an id not in the input: 'z'"),
        ("z,cat\na,cat", "1 line with an id not in the input: 'z'"),
        ("id,cluster,label\na,0,", "no id is found"),
        ("a,cat\na,dog", "two different labels"),
    ],
)
def test_a_file_in_doubt_is_refused(known, text, message):
    with pytest.raises(ReadError, match=message):
        known(text)


def test_only_the_last_added_columns_are_read(known):
    assert known("sku,cluster_name,cluster,outlier_score\na,own,4,1") == [4, "", ""]
    assert known("sku,cluster,outlier_score,cluster_2,outlier_score_2\na,4,1,5,1") == [5, "", ""]
    assert known(",x,cluster,outlier_score\nc,1,4,1", id_column="column 1") == ["", "", 4]


@pytest.mark.parametrize("header", ["", "id,cluster,confidence,name\n"])
def test_ids_match_without_leading_zeros(known, header):
    text = header + "7,,,x\n120,,,y\n0009,,,z".replace(",,,", ",,," if header else ",")
    assert known(text, ids=["007", "9", "120"]) == ["x", "z", "y"]
    with pytest.raises(ReadError, match="'7' matches 007, 07"):
        known(text, ids=["007", "07", "120"])


def test_unmatched_lines_are_counted_and_named(known, messages):
    assert known("id,cluster,confidence\nx,0,1\na,0,1\ny,1,1") == [0, "", ""]
    assert "skipped 2 lines with an id not in the input: 'x', 'y'" in messages[0]
    assert known("z,dog\na,cat") == ["cat", "", ""]
    assert "with 'z', is taken as the header" in messages[1]


@pytest.mark.parametrize(
    ("text", "saved_as"),
    [
        ("id,cluster,confidence,name\na,0,1,café", "utf-8"),
        ("id,cluster,label,name\na,0,café,", "utf-8"),
        ("a;café", "utf-8-sig"),
        ("sku,cluster,cluster_name,outlier_score\na,0,café,1", "cp1252"),
    ],
)
def test_encoding_applies_only_to_the_users_own_files(known, text, saved_as):
    assert known(text, saved_as=saved_as, encoding="cp1252") == ["café", "", ""]
