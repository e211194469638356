"""A command never loses, leaks or garbles a user's work."""

import os
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SORT = "cluster photos -k 2 --method forest -o out --sort-images --overwrite"
FOREST = "-k 3 --method forest -o out"
COPIES = Path("out/dpsc-clusters")


def written(directory):
    return b"".join(path.read_bytes() for path in Path(directory).iterdir())


def test_only_our_own_unchanged_copies_are_removed(dpsc, photos):
    dpsc(SORT)
    (COPIES / "0/notes.txt").write_text("mine")
    (COPIES / "best").mkdir()
    (COPIES / "best/3.png").write_bytes((photos / "level/3.png").read_bytes())
    (COPIES / "1/upright/4.png").write_text("retouched")
    (COPIES / "link").symlink_to(photos)
    for name in "level/5.png", "upright/4.png":
        (photos / name).unlink()
    printed = dpsc(f"{SORT} -k 1")
    assert "0/notes.txt, 1/upright/4.png, best/3.png, link" in printed
    assert "as their originals are not in the input: 0/level/5.png" in printed
    assert (COPIES / "0/notes.txt").read_text() == "mine"
    assert [path.read_text() for path in COPIES.glob("1/*/*")] == ["retouched"]
    assert len(list(COPIES.glob("0/*/*.png"))) == len(list(photos.glob("*/*"))) + 1 == 23
    assert "0/level/5.png" in dpsc(SORT)


def test_the_last_copy_of_a_replaced_original_is_kept(dpsc, photos):
    dpsc(SORT)
    original = (photos / "level/1.png").read_bytes()
    (photos / "level/1.png").write_bytes((photos / "level/2.png").read_bytes())
    assert "may be the last copy" in dpsc(SORT, 1)
    assert (COPIES / "0/level/1.png").read_bytes() == original


def test_an_edited_copy_is_not_replaced(dpsc, photos):
    dpsc(SORT)
    (COPIES / "0/level/1.png").write_text("retouched")
    assert "is not as dpsc wrote it" in dpsc(SORT, 1)
    assert (COPIES / "0/level/1.png").read_text() == "retouched"
    assert len(list(COPIES.glob("*/*/*.png"))) == 24


def test_inputs_that_are_links_into_the_copies_survive(dpsc, photos):
    dpsc(SORT)
    before = {path: path.read_bytes() for path in photos.glob("*/*")}
    for path in before:
        [copy] = COPIES.glob(f"*/{path.parent.name}/{path.name}")
        path.unlink()
        path.symlink_to(copy.resolve())
    for _ in range(2):
        dpsc(f"{SORT} -k 1")
        assert {path: path.read_bytes() for path in before} == before


@pytest.fixture
def customers(dpsc, blobs):
    frame = pd.DataFrame(blobs[0], columns=["spend", "visits", "items", "returns"])
    frame["email"] = [f"private{i}@example.com" for i in range(60)]
    frame["joined"] = pd.date_range("2020-01-01", periods=60)
    frame.to_csv("people.csv", index=False)
    return frame


def test_text_that_differs_in_every_row_is_no_id(dpsc, customers):
    dpsc(f"cluster people.csv {FOREST}")
    dpsc("predict out people.csv -o again")
    assert b"private" not in written("out") + written("again")
    assert pd.read_csv("again/labels.csv").id.tolist() == list(range(60))


def test_an_ignored_column_appears_in_no_output(dpsc, customers):
    dpsc(f"cluster people.csv {FOREST} --id-column email")
    assert b"private" in written("out")
    dpsc("predict out people.csv -o again --ignore email")
    assert b"private" not in written("again")
    assert "both name" in dpsc("predict out people.csv -o no --ignore email --id-column email", 1)

    customers.rename(columns={"email": "user_id"}).to_csv("people.csv", index=False)
    dpsc(f"cluster people.csv {FOREST} --ignore user_id --overwrite")
    dpsc("predict out people.csv -o again --overwrite")
    assert b"private" not in written("out") + written("again")


def test_an_id_column_with_a_duplicate_stays_the_ids(dpsc, customers):
    ids = [*range(1000, 1059), 1007]
    customers.assign(store_id=np.arange(60) % 2, customer_id=ids).to_csv("people.csv", index=False)
    assert "more than one row: '1007'" in dpsc(f"cluster people.csv {FOREST}")
    assert pd.read_csv("out/labels.csv").id.tolist() == ids


def test_other_units_get_no_confidence_and_are_named(dpsc, customers):
    dpsc(f"cluster people.csv {FOREST}")
    customers.assign(spend=100 * (customers.spend + 5)).to_csv("cents.csv", index=False)
    assert "outside the fitted range in spend," in dpsc("predict out cents.csv -o again")
    assert pd.read_csv("again/labels.csv").confidence.max() < 0.01


@pytest.mark.parametrize("length", [0, 20, 150])
def test_an_unreadable_image_is_named_and_keeps_its_row(dpsc, photos, length):
    path = photos / "level/3.png"
    path.write_bytes(path.read_bytes()[:length])
    Path("kinds.txt").write_text("a\n" * 12 + "b\n" * 12)
    printed = dpsc(f"{SORT} --labels kinds.txt")
    assert "skipped level/3.png: it" in printed and "ACC 100.0%" in printed
    assert '"id":"level/3.png","reason":"it' in Path("out/report.html").read_text(encoding="utf-8")
    found = pd.read_csv("out/labels.csv")
    assert found.id[found.cluster.isna()].to_dict() == {3: "level/3.png"}
    assert len(found) == 24
    assert "no images that can be read (3.png: it" in dpsc("predict out photos/level/3.png -o a", 1)


def test_decomposed_file_names_match_a_labels_file(dpsc, photos):
    (photos / "level").rename(photos / unicodedata.normalize("NFD", "égal"))
    lines = [f"{kind}/{i}.png,{kind}" for kind in ("égal", "upright") for i in range(12)]
    Path("kinds.csv").write_text("\n".join(lines), encoding="utf-8")
    assert "ACC 100.0%" in dpsc(f"{SORT} --labels kinds.csv")


STUCK_FIT = """
import os, signal, sys, threading
from dpsc_core.runtime.threads import parallel_map
from dpsc_app.cli import main
from forest_np import ForestClustering

def stuck(number):
    signal.pthread_kill(threading.main_thread().ident, number)
    threading.Event().wait()

number = int(sys.argv.pop(1))
signal.signal(number, signal.SIG_DFL)
ForestClustering.fit = lambda *_, **__: parallel_map(stuck, [number])
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_does_not_wait_for_threads_at_work(dpsc, table, name):
    line = [sys.executable, "-c", STUCK_FIT, str(int(getattr(signal, name))), "cluster", table]
    assert subprocess.run([*line, *FOREST.split()], timeout=120).returncode == 130
    assert not Path("out").exists()
