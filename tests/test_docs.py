"""The manual's examples run as they are written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from dpsc_app.cli.app import app
from dpsc_core.metrics import accuracy
from dpsc_jax import DPSC

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WORKED = ROOT / "docs/examples.md"
DIGITS = load_digits()


def examples(page, language):
    """A block under a comment needs something that only its reader has."""
    return re.findall(rf"(?<!-->\n)```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number, image in enumerate(DIGITS.images[:600]):
        Image.fromarray(np.uint8(15 * image)).save(f"photos/{number}.png")


def run(command):
    assert not app(shlex.split(command, comments=True)[1:], standalone_mode=False)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != WORKED and examples(p, "python")], ids=lambda p: p.stem
)
def test_python_examples(page, photos):
    x, new = DIGITS.images[:600], DIGITS.images[600:900]
    names = {"np": np, "DPSC": DPSC, "x": x, "new": new, "classes": DIGITS.target[:600]}
    if page.stem == "model-files":
        run("dpsc cluster photos -k 10 -o out")
        names["model"] = DPSC.load("out/model.npz")
    for example in examples(page, "python"):
        exec(compile(example, page.name, "exec"), names)
    assert len(names["model"].labels_) == 600


def test_the_first_pages_commands(photos):
    for command in "".join(examples(ROOT / "docs/index.md", "sh")).splitlines():
        run(command)
    assert len(list(Path("sorted/dpsc-clusters").glob("[01]/*.png"))) == 600


def test_the_worked_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(examples(WORKED, "python")), names)
    for command in "".join(examples(WORKED, "sh")).splitlines():
        run(command)
    sizes = np.bincount(pd.read_csv("segments/labels.csv").cluster, names["table"]["customers"])
    assert 4 <= len(sizes) <= 8 and sizes.min() >= 0.05 * sizes.sum()
    assert accuracy(names["cell_type"], pd.read_csv("types/labels.csv").cluster) == 1
    assert pd.read_csv("subtypes/labels.csv").cluster.nunique() == 4
    assert pd.read_csv("topics/selected.csv").cluster.nunique() == 8
    leaks = pd.read_csv("leaks/details.csv").duplicate_of.dropna()
    assert leaks.tolist() == [f"part-2.npy:{row}" for row in range(290, 300)]
