"""Store a small model of each method in the current format: python tests/io/samples/make.py

Run it when the format's version rises, and keep the older versions' directories as they are.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from dpsc_app.cli.app import app
from dpsc_core.modelfile import VERSION


def main() -> None:
    directory = Path(__file__).parent / f"format-{VERSION}"
    directory.mkdir(exist_ok=True)
    rng, groups = np.random.default_rng(0), np.arange(24) % 2
    table = rng.normal(size=(24, 3)) + np.array([[9, 0, 9], [0, 9, 0]])[groups]
    np.savetxt(directory / "table.csv", table, "%.2f", ",", header="a,b,c", comments="")
    images = rng.integers(60, size=(24, 8, 8), dtype=np.uint8)
    images[groups == 0, 3:5] += 180
    images[groups == 1, :, 3:5] += 180
    np.save(directory / "images.npy", images)
    runs = [(method, "table.csv") for method in ("dpsc", "forest", "drfgmm")]
    for method, source in [*runs, ("dpsc", "images.npy")]:
        with tempfile.TemporaryDirectory() as out:
            arguments = [
                "cluster",
                str(directory / source),
                "-k",
                "2",
                "--method",
                method,
                "-o",
                out,
            ]
            app(arguments, standalone_mode=False)
            stem = f"{method}-{Path(source).stem}"
            shutil.copyfile(Path(out, "labels.csv"), directory / f"{stem}.labels")
            with np.load(Path(out, "model.npz")) as arrays:
                np.savez_compressed(directory / f"{stem}.npz", **arrays)


if __name__ == "__main__":
    main()
