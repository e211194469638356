"""Texts in files, and on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpsc_app.report.packing import read_element_text, unpack_element
from dpsc_core.metrics import accuracy
from dpsc_core.readers import ReadError, read, write_back
from tests.text_samples import generate_messages

MESSAGES, CLASSES = generate_messages()
RNG = np.random.default_rng(0)
TICKETS = pd.DataFrame(
    {
        "ticket_id": np.arange(1000, 1090),
        "channel": RNG.choice(["app", "mail"], 90),
        "tier": RNG.choice(["secret-gold", "secret-tin"], 90),
        "message": MESSAGES,
    }
)
MEASUREMENTS = {name: RNG.random(90) for name in "xyz"}
WRITERS = {
    "t.csv": lambda path: TICKETS.to_csv(path, index=False),
    "one.csv": lambda path: TICKETS[["message"]].to_csv(path, index=False),
    "table.txt": lambda path: TICKETS.to_csv(path, index=False, sep="\t"),
    "t.parquet": TICKETS.to_parquet,
    "t.xlsx": lambda path: TICKETS.to_excel(path, index=False),
    "t.jsonl.gz": lambda path: TICKETS.to_json(path, orient="records", lines=True),
    "strings.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, MESSAGES))),
    "nested.ndjson": lambda path: path.write_text(
        "\n".join(json.dumps({"tags": ["a"], "post": {"body": text}}) for text in MESSAGES)
    ),
    "lines.txt": lambda path: path.write_text("\r\n".join([*MESSAGES, "", ""]), "utf-8-sig"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_texts(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = read(tmp_path / name)
    assert data.rows.tolist() == MESSAGES and not data.skipped


def test_a_directory_of_documents(tmp_path):
    for name, text in {
        "a/1.txt": "one\r\ntwo",
        "a/2.md": "",
        "b/10.MD": "# e\u0301",
        "x.png": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8", newline="")
    data = read(tmp_path, labels="folders")
    assert (data.rows.tolist(), data.ids) == (["one\ntwo", "# é"], ["a/1.txt", "b/10.MD"])
    assert data.classes.tolist() == ["a", "b"]
    assert data.summary() == ["2 texts", "passed over 1 other item", "1 empty text with no cluster"]
    (tmp_path / "a/1.txt").write_bytes(b"caf\xe9")
    with pytest.raises(ReadError, match=r"1.txt: line 1 is not UTF-8"):
        read(tmp_path)


def test_images_with_a_text_file_each_stay_images(photos):
    for path in list(photos.rglob("*.png")):
        path.with_suffix(".txt").write_text("0 0.5 0.5 0.1 0.1")
    assert read(photos).rows.ndim == 3


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"notes": MESSAGES, **MEASUREMENTS}, {}, None),
        ({"comment": MESSAGES, **MEASUREMENTS}, {}, None),
        ({"comment": MESSAGES, **{f"q{j}": RNG.integers(5, size=90) for j in range(9)}}, {}, None),
        ({"full_name": MESSAGES, "x": MEASUREMENTS["x"]}, {}, None),
        ({"comment": MESSAGES[:9] + [""] * 81, "x": MEASUREMENTS["x"]}, {}, None),
        ({"notes": MESSAGES, **MEASUREMENTS}, {"text": "notes"}, "notes"),
        ({"review": MESSAGES, **MEASUREMENTS}, {}, "review"),
        ({"comment": MESSAGES, "stars": RNG.integers(5, size=90)}, {}, "comment"),
        ({"subject": [text[:30] for text in MESSAGES], "details": MESSAGES}, {}, "details"),
        ({"message": MESSAGES[:9] * 10}, {}, "message"),
        (TICKETS, {"ignore": "message"}, None),
    ],
)
def test_the_choice_of_a_text_column(tmp_path, columns, options, expected):
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    recipe = read(tmp_path / "t.csv", **options).recipe
    assert (recipe.text, recipe.is_text) == (expected, bool(expected))


def test_json_lines_are_written_back_and_errors_name_the_line(tmp_path):
    path, copy = tmp_path / "t.jsonl", tmp_path / "copy.jsonl"
    path.write_text('{"text": "my card" }\n\n{}\n"my \\ud83d box"\n')
    write_back(path, copy, read(path), {"cluster": np.array([4, 5])})
    assert copy.read_text() == (
        '{"text": "my card", "cluster": 4}\n\n{"cluster": null}\n'
        '{"text": "my \\ud83d box", "cluster": 5}\n'
    )
    path.write_text('{"text": "my card"}\n{"text": \n')
    with pytest.raises(ReadError, match="line 2 is not one JSON value"):
        read(path)


def read_page_texts(path):
    facts = json.loads(read_element_text(Path(path).read_text("utf-8"), "facts"))
    return json.loads(unpack_element(facts["texts"]["json"]).tobytes())


@pytest.mark.parametrize("method", ["dpsc", "forest"])
def test_from_tickets_to_named_topics_and_routing(dpsc, default_encoder, method):
    messages = ["", "=" + MESSAGES[1], *MESSAGES[2:]]
    TICKETS.assign(message=messages).to_csv("t.csv", index=False)
    printed = dpsc(
        f"cluster t.csv -k 3 -o out --method {method} --ignore tier --typical 30 --write-table"
    )
    assert "text clustered: message" in printed and "1 empty text with no cluster" in printed
    labels, typical = pd.read_csv("out/labels.csv"), pd.read_csv("out/typical.csv")
    assert labels.cluster.isna().tolist() == [True] + [False] * 89
    assert accuracy(CLASSES[1:], labels.cluster[1:]) == 1
    assert labels.name[1].startswith("parcel") and "'=" + MESSAGES[1] in set(typical.message)
    assert pd.read_csv("out/t-clustered.csv").cluster_name.equals(labels.name)
    clusters = json.loads(Path("out/summary.json").read_text())["clusters"]
    assert {cluster["name"] for cluster in clusters} == set(labels.name[1:])
    assert clusters[0]["profile"][0]["column"] == "channel"

    dpsc("recut out -k 5 -o finer")
    assert pd.read_csv("finer/labels.csv").name.nunique() == 5
    assert read_page_texts("finer/report.html") == messages[1:]

    new = TICKETS[:3].assign(message=[MESSAGES[4], "zebra xylophone", ""])
    new.rename(columns={"message": "body"}).to_csv("new.csv", index=False)
    command = "predict out new.csv -o new --min-confidence 0.3 --write-table --id-column ticket_id"
    assert "1 row unassigned" in dpsc(command)
    for name in "labels.csv", "new-clustered.csv":
        assert pd.read_csv(f"new/{name}").cluster.fillna(-1).tolist() == [labels.cluster[4], -1, -1]
    for directory in "out", "finer", "new":
        assert "secret" not in Path(directory, "report.html").read_text("utf-8")
    pd.DataFrame(MEASUREMENTS).to_csv("numbers.csv", index=False)
    assert "fitted to texts" in dpsc("predict out numbers.csv -o bad", 1)


def test_texts_are_shown_beside_embeddings_only_on_request(dpsc):
    vectors = RNG.normal(size=(90, 40)) + 3 * RNG.normal(size=(3, 40))[CLASSES]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    TICKETS.assign(embedding=list(vectors)).to_parquet("t.parquet")
    assert read("t.parquet").texts is None
    np.save("t.npy", vectors)
    Path("t.txt").write_text("\n".join(MESSAGES))
    for source in "t.parquet --text message", "t.npy --text t.txt":
        dpsc(f"cluster {source} -k 3 -o out --method forest --overwrite")
        assert pd.read_csv("out/labels.csv").name[1].startswith("parcel")
        assert read_page_texts("out/report.html") == MESSAGES
        assert "embedding[1]" not in json.dumps(
            json.loads(Path("out/summary.json").read_text())["clusters"]
        )
        dpsc(f"predict out {source} -o new --overwrite")
        assert read_page_texts("new/report.html") == MESSAGES
