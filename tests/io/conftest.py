import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from dpsc_app.cli.app import app


@pytest.fixture
def dpsc(tmp_path, monkeypatch):
    """Run the command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DPSC_DEBUG", raising=False)

    def run(command, status=0):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        if status == 0:
            return result.stdout
        assert len(result.stderr.splitlines()) == 1
        return result.stderr

    return run


@pytest.fixture
def blobs():
    """Three far-apart groups of 20 rows in four columns, and each row's group."""
    groups = np.arange(60) % 3
    noise = np.random.default_rng(0).normal(size=(60, 4))
    return (noise + 12 * np.array([[0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 0]])[groups]), groups


@pytest.fixture
def table(tmp_path, blobs):
    """``blobs`` as table.csv, with ids and true labels."""
    lines = [
        f"row{i}," + ",".join(f"{value:.2f}" for value in row) + f",{'abc'[group]}"
        for i, (row, group) in enumerate(zip(*blobs, strict=True))
    ]
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["id,w,x,y,z,kind", *lines]))
    return path


@pytest.fixture
def photos(tmp_path):
    """Directories of upright and of level bars, in mixed sizes and with the same file names."""
    rng = np.random.default_rng(0)
    for kind in ("level", "upright"):
        (tmp_path / "photos" / kind).mkdir(parents=True)
        for i in range(12):
            pixels = rng.integers(60, size=(16, 16), dtype=np.uint8)
            pixels[6:10] += 180
            image = Image.fromarray(pixels.T if kind == "upright" else pixels)
            image.resize((16 + 8 * (i % 4 == 0),) * 2).save(tmp_path / f"photos/{kind}/{i}.png")
    return tmp_path / "photos"
