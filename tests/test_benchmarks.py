import gzip
import json
import struct

import numpy as np
import pytest

from benchmarks import runner, tables
from benchmarks.__main__ import ROOT, STORED, main
from benchmarks.data import load
from benchmarks.experiments import EXPERIMENTS


@pytest.fixture
def directory(tmp_path):
    y = np.arange(3000) % 10
    np.savez(tmp_path / "toy.npz", x=np.arange(3000.0)[:, None], y=y)
    return tmp_path


def test_subsets_are_balanced_shuffled_and_drawn_by_the_seed(directory):
    first, second = (load("toy:1k", seed, directory) for seed in (0, 1))
    assert np.bincount(first.y).tolist() == [100] * 10
    assert np.array_equal(first.x[:, 0] % 10, first.y)
    assert (np.diff(first.y) != 0).mean() > 0.8
    assert set(first.x[:, 0]) != set(second.x[:, 0])
    assert load("toy:4", 0, directory).n_classes == 4
    assert sorted(np.bincount(load("toy:1k:3", 0, directory).y, minlength=10))[-4:] == [
        0,
        100,
        100,
        100,
    ]


def test_published_idx_files_are_read_directly(tmp_path):
    (tmp_path / "mnist").mkdir()
    for part, values in (("train", [1, 2, 3]), ("t10k", [4])):
        images = struct.pack(">4i", 2051, len(values), 2, 2) + bytes(np.repeat(values, 4).tolist())
        labels = struct.pack(">2i", 2049, len(values)) + bytes(values)
        for kind, content in (("images-idx3", images), ("labels-idx1", labels)):
            (tmp_path / "mnist" / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))
    x, y = load("mnist", 0, tmp_path)
    assert sorted(y) == [1, 2, 3, 4]
    assert np.array_equal(x[:, 1, 1], y)


def test_a_run_resumes_and_its_table_goes_into_a_page(tmp_path):
    results = runner.run("forest", None, tmp_path)
    results["runs"]["gaussians"]["forest"][0]["acc"] = 12.3
    del results["runs"]["gaussians"]["DRFGMM"]
    (tmp_path / "forest.json").write_text(json.dumps(results))
    resumed = runner.run("forest", None, tmp_path)
    assert resumed["runs"]["gaussians"]["DRFGMM"][0]["acc"] > 85

    page = tmp_path / "page.md"
    page.write_text("before\n<!-- forest -->\nstale\n<!-- end -->\nafter")
    tables.insert(page, "forest", tables.table("forest", tmp_path))
    assert "| gaussians | forest | 12.3 |" in page.read_text()
    assert "stale" not in page.read_text()
    assert page.read_text().endswith("<!-- end -->\nafter")
    assert "Fewer than 3 seeds: " in page.read_text()


def test_quick_results_never_pass_for_real_ones(directory, monkeypatch):
    monkeypatch.chdir(directory)
    monkeypatch.setitem(
        EXPERIMENTS,
        "wild-tables",
        EXPERIMENTS["wild-tables"]._replace(
            sets="toy", methods={"k-means": EXPERIMENTS["wild-tables"].methods["k-means"]}, seeds=1
        ),
    )
    main(["wild-tables", "--quick"])
    main(["wild-tables", "--data", "."])
    [quick], [real] = (
        runner.read_results(directory / "out" / place / "wild-tables.json")["runs"]["toy"][
            "k-means"
        ]
        for place in ("quick", "benchmarks")
    )
    assert (quick["clusters"], real["clusters"]) == (3, 10)
    with pytest.raises(SystemExit, match="quick mode"):
        main(["wild-tables", "--data", ".", "--out", "out/quick"])


def test_sets_that_the_directory_lacks_are_named_and_skipped(tmp_path, capsys):
    with pytest.raises(SystemExit, match="Nothing was measured"):
        main(["paper", "pictures", "--data", str(tmp_path), "--out", str(tmp_path / "out")])
    printed = capsys.readouterr()
    assert "coil100.npz" in printed.err and "skipped the latent space" in printed.err
    assert "`paper` has not been measured." in printed.out
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["forest-example.png"]


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.json")))
def test_the_docs_show_the_stored_results(name):
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert f"<!-- {name} -->\n{tables.table(name, STORED)}\n<!-- end -->" in pages


def test_the_first_pages_show_the_stored_results():
    readme, page = (ROOT / name for name in ("README.md", "docs/benchmarks.md"))
    assert tables.headline(STORED) in readme.read_text(encoding="utf-8")
    assert all(tables.overview(STORED) in p.read_text(encoding="utf-8") for p in (readme, page))


def test_a_tail_falls_tenfold(directory):
    sizes = np.bincount(load("toy:tail", 0, directory).y)
    assert np.allclose(sizes, np.geomspace(300, 30, 10), atol=0.5)


@pytest.mark.parametrize("given", [["mine"], ["mine/my set.npz"], ["t.csv", "--labels", "kind"]])
def test_an_experiment_runs_on_a_users_own_data(given, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, experiment in EXPERIMENTS.items():
        monkeypatch.setitem(EXPERIMENTS, name, experiment._replace(seeds=1))
    y = np.arange(90) % 3
    x = np.random.default_rng(0).normal(size=(90, 2)) + 20 * y[:, None]
    (tmp_path / "mine").mkdir()
    np.savez("mine/my set.npz", x=x, y=y)
    lines = (f"{a},{b},{'abc'[c]}\n" for (a, b), c in zip(x, y, strict=True))
    (tmp_path / "t.csv").write_text("width,height,kind\n" + "".join(lines))
    main(["draws", "--data", *given])
    assert "| DPSC | 100.0 |" in capsys.readouterr().out
