"""From a new process to labels: imports, reading an array file and any compiling count."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.methods import Method, scored, standardised

SCRIPT = """
import sys, numpy, {imports}
x, k, seed = numpy.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
flat = lambda: x.reshape(len(x), -1).astype("float32", copy=False)
numpy.save(sys.argv[4], {labels})
"""
UMAP_LABELS = """sklearn.cluster.KMeans(k, random_state=seed).fit_predict(
    umap.UMAP(n_components=10, min_dist=0, compatibility_layout=False).fit_transform(flat())
)"""


def in_new_process(imports: str, labels: str) -> Method:
    """A script with these ``imports``, which saves the expression ``labels``."""

    def label(x: np.ndarray, k: int, seed: int) -> np.ndarray:
        script = SCRIPT.format(imports=imports, labels=labels)
        with tempfile.TemporaryDirectory() as directory:
            given, found = Path(directory, "x.npy"), Path(directory, "labels.npy")
            np.save(given, x)
            line = [sys.executable, "-c", script, *map(str, (given, k, seed, found))]
            if (run := subprocess.run(line, capture_output=True, text=True)).returncode:
                missing = "ModuleNotFoundError" in run.stderr  # which the runner skips
                raise (ModuleNotFoundError if missing else RuntimeError)(run.stderr)
            return np.load(found)

    return scored(label)


def ours(count: str) -> dict[str, Method]:
    """Both methods, with the expression ``count`` as their number of clusters."""
    classes = {"DPSC": "dpsc_jax.DPSC", "forest": "forest_np.ForestClustering"}
    return {
        name: in_new_process(
            cls.partition(".")[0], f"{cls}({count}, random_state=seed).fit_predict(x)"
        )
        for name, cls in classes.items()
    }


umap_kmeans = in_new_process("umap, sklearn.cluster", UMAP_LABELS)
evoc = standardised(in_new_process("evoc", "evoc.EVoC().fit_predict(flat())"))
