import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dpsc_app.cli import outputs
from dpsc_core import metrics
from forest_np import ForestClustering

FOREST = "cluster table.csv -k 3 --method forest -o out"
LIST_IMPORTS = """
import atexit, sys
atexit.register(lambda: print("imported:", *{"jax", "numpy"} & set(sys.modules)))
from dpsc_app.cli import main
main()
"""


def snapshot(directory="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


@pytest.mark.parametrize("method", ["dpsc", "forest", "drfgmm"])
def test_cluster_then_predict(dpsc, table, blobs, method):
    printed = dpsc(f"cluster table.csv -k 3 --method {method} -o out --labels kind")
    assert "Read 60 rows of 4 columns" in printed
    assert "columns left out: id (the ids), kind (the true labels)" in printed
    assert "Found 3 clusters" in printed and "ACC 100.0%" in printed
    assert ("DPSC on " in printed) == (method == "dpsc")
    assert set(os.listdir("out")) == {*outputs.ALWAYS, "model.npz", "report-data.zip"}
    found = pd.read_csv("out/labels.csv")
    assert list(found) == ["id", "cluster", "confidence"]
    assert list(found.id) == [f"row{i}" for i in range(60)]
    assert metrics.accuracy(blobs[1], found.cluster) == 1
    assert found.confidence.between(0, 1).all()

    new = pd.read_csv(table).iloc[::-1, ::-1]
    new["w"] += 0.1
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    dpsc("predict out/model.npz new.csv -o again")
    predicted = pd.read_csv("again/labels.csv")[::-1].reset_index()
    assert predicted[["id", "cluster"]].equals(found[["id", "cluster"]])


def test_the_number_of_clusters_is_found_by_default_and_shown_with_its_runners_up(dpsc, table):
    printed = dpsc("cluster table.csv --method forest -o out")
    best, second, *_ = ForestClustering.load("out/model.npz").count_scores_
    assert f"best number (score): {best} (" in printed
    assert f"runners-up: {second} (" in printed
    assert pd.read_csv("out/labels.csv").cluster.nunique() == best


def test_models_pass_between_python_and_the_command_line(dpsc, table):
    frame = pd.read_csv(table)
    dpsc(FOREST)
    loaded = ForestClustering.load("out/model.npz")
    assert np.array_equal(loaded.predict(frame.iloc[:, ::-1]), loaded.labels_)
    model = ForestClustering(3, random_state=0).fit(frame[[*"zxw"]])
    model.save("mine.npz")
    dpsc("predict mine.npz table.csv -o again")
    found = pd.read_csv("again/labels.csv")
    assert np.array_equal(found.cluster, model.labels_)
    assert found.id.equals(frame.id)


def test_images_are_sorted_into_copies_that_a_second_run_passes_over(dpsc, photos):
    before = snapshot("photos")
    command = "cluster photos -k 2 --method forest -o photos/out --sort-images --labels folders"
    assert "ACC 100.0%" in dpsc(command)
    assert "Read 24 images" in dpsc(f"{command} --overwrite")
    assert before.items() <= snapshot("photos").items()
    found = pd.read_csv("photos/out/labels.csv")
    for name, cluster in zip(found.id, found.cluster, strict=True):
        copy = photos / f"out/dpsc-clusters/{cluster}/{name}"
        assert copy.read_bytes() == (photos / name).read_bytes()
    dpsc("predict photos/out photos/level/0.png -o one")
    assert pd.read_csv("one/labels.csv").cluster.tolist() == [found.cluster[0]]


def test_earlier_results_and_inputs_are_kept(dpsc, table):
    dpsc(FOREST)
    before = snapshot()
    assert "--overwrite" in dpsc(FOREST, 1)
    assert "replace an input" in dpsc("cluster out/labels.csv -o out --overwrite", 1)
    assert "is a file" in dpsc("cluster table.csv -o table.csv --overwrite", 1)
    assert snapshot() == before
    dpsc(f"{FOREST} --overwrite -k 2")
    assert pd.read_csv("out/labels.csv").cluster.max() == 1


@pytest.fixture
def ctrl_c_heard():
    """A shell starts background jobs with SIGINT ignored, and nohup with SIGHUP."""
    previous = {s: signal.signal(s, signal.SIG_DFL) for s in (signal.SIGINT, signal.SIGHUP)}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (full_disk, 1, "to out: No space left"),
        (lambda *_: signal.raise_signal(signal.SIGINT), 130, "interrupted"),
        (lambda *_: signal.raise_signal(signal.SIGTERM), 130, "interrupted"),
        (lambda *_: signal.raise_signal(signal.SIGHUP), 130, "interrupted"),
    ],
)
@pytest.mark.usefixtures("ctrl_c_heard")
def test_a_failure_while_writing_changes_nothing(dpsc, table, monkeypatch, fault, status, message):
    Path("out").mkdir()
    Path("out/labels.csv").write_text("earlier")
    before = snapshot()
    monkeypatch.setattr(outputs, "render", fault)
    assert message in dpsc(f"{FOREST} --overwrite", status)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cluster absent.csv", "no file or directory absent.csv"),
        ("cluster table.csv -k few", "-k takes"),
        ("cluster table.csv -k 61 --method forest", "61 clusters from n_samples=60"),
        ("cluster table.csv --image-shape 4", "--image-shape takes"),
        ("cluster table.csv --ignore v", "no column 'v' in id, w, x"),
        ("cluster table.csv --sort-images", "must be a directory"),
        ("predict table.csv table.csv", "not a dpsc model file"),
        ("predict absent.npz table.csv", "absent.npz: No such file"),
    ],
)
def test_errors_are_one_line_and_leave_no_directory(dpsc, table, command, message):
    assert message in dpsc(f"{command} -o deep/out", 1)
    assert not Path("deep").exists()


def test_headers_cannot_steer_the_terminal(dpsc, table):
    table.write_text(table.read_text().replace("kind", "\x1b[2Jkind"))
    assert r"\x1b[2Jkind" in dpsc(FOREST)


def test_demo_keeps_an_earlier_picture(dpsc):
    Path("dpsc-demo.png").write_text("earlier")
    printed = dpsc("demo --method forest")
    assert float(printed.split("ACC ")[1].split("%")[0]) > 80
    assert Path("dpsc-demo.png").read_text() == "earlier"
    with Image.open("dpsc-demo-2.png") as picture:
        assert 60 < np.mean(picture) < 200


def test_help_imports_nothing_heavy():
    printed = subprocess.check_output([sys.executable, "-c", LIST_IMPORTS, "--help"], text=True)
    assert "predict" in printed
    assert printed.splitlines()[-1] == "imported:"


def test_a_forest_run_shows_progress_on_a_terminal_and_never_imports_jax(table):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", LIST_IMPORTS, *FOREST.split()],
        cwd=table.parent,
        env=os.environ | {"TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as display, contextlib.suppress(OSError):
            while chunk := display.read(4096):
                shown += chunk
        assert process.stdout.read().splitlines()[-1] == b"imported: numpy"
    assert process.returncode == 0
    assert b"writing the report" in shown


def test_recut_keeps_the_ids_and_predicts(dpsc, table):
    assert "stability: 1.00, 1.00, 1.00" in dpsc(FOREST)
    assert "Cut into 2 clusters" in dpsc("recut out -k 2 -o two")
    three, two = (pd.read_csv(f"{directory}/labels.csv") for directory in ("out", "two"))
    assert two.id.equals(three.id) and two.cluster.nunique() == 2
    assert metrics.purity(two.cluster, three.cluster) == 1
    dpsc("predict two table.csv -o again")
    assert pd.read_csv("again/labels.csv").cluster.equals(two.cluster)
    three[::-1].to_csv("out/labels.csv", index=False)
    Path("out/report-data.zip").unlink()  # without which the ids come from labels.csv
    assert "sorted or edited" in dpsc("recut out -k 2 -o no", 1)


def test_known_labels_and_earlier_numbers(dpsc, table):
    Path("known.csv").write_text("id,label\nrow0,ours\nrow1,ours\nrow2,theirs\n")
    dpsc("cluster table.csv --method forest -o two --known known.csv")
    assert pd.read_csv("two/labels.csv").cluster.tolist() == [0, 0, 1] * 20
    printed = dpsc(f"{FOREST} --like two/model.npz")
    assert "1 <- 1 (20)" in printed and "2 (new) <- 0 (20)" in printed
    Path("known.csv").write_text("row0,ours\nrow99,ours\n")
    assert "not in the input: 'row99'" in dpsc("cluster table.csv -o no --known known.csv", 1)


def test_details_name_duplicates_and_outliers(dpsc, table):
    copy = table.read_text().splitlines()[5].replace("row4", "copy")
    table.write_text(f"{table.read_text()}\n{copy}\nfar,40,-30,30,-20,a")
    assert "1 duplicate" in dpsc(FOREST)
    details = pd.read_csv("out/details.csv", index_col="id")
    assert details.duplicate_of.dropna().to_dict() == {"copy": "row4"}
    assert details.outlier_score.idxmax() == "far"
