"""Photos: dpsc on the files, and the peers on the same network's features."""

import sys
from pathlib import Path
from typing import Any

from benchmarks.commands import get_torch_python
from benchmarks.data import Task
from benchmarks.methods import Method
from dpsc_core.readers.alignment import choose_encoder
from dpsc_core.readers.images import as_image_list
from dpsc_core.readers.sources import Sources

TORCH_SCRIPT = """
import sys, pathlib, numpy, torch, transformers, umap, sklearn.cluster, PIL.Image
name = "facebook/dinov2-small"
prepare = transformers.AutoImageProcessor.from_pretrained(name)
network = transformers.AutoModel.from_pretrained(name)
files, rows = sorted(pathlib.Path(sys.argv[1]).iterdir()), []
with torch.inference_mode():
    for at in range(0, len(files), 32):
        photos = [PIL.Image.open(file).convert("RGB") for file in files[at : at + 32]]
        rows.append(network(**prepare(photos, return_tensors="pt")).pooler_output.numpy())
embedding = umap.UMAP(n_components=10, min_dist=0).fit_transform(numpy.concatenate(rows))
labels = sklearn.cluster.KMeans(int(sys.argv[2])).fit_predict(embedding)
pathlib.Path(sys.argv[3]).mkdir()
pathlib.Path(sys.argv[3], "labels.csv").write_text("\\n".join(f",{c}" for c in ["", *labels]))
"""


def holds_photos(task: Task) -> bool:
    """Whether DPSC would pass the rows of ``task`` through the pretrained encoder."""
    return task.x.ndim != 2 and choose_encoder("auto", _open_images(task))[0]


def encode_photos(task: Task, **changes: Any) -> Task:
    """Return ``task`` with the features of the pretrained encoder, after ``changes`` to that."""
    from dpsc_jax.pretrained import Pretrained

    encoder = Pretrained.find()._replace(**changes)
    return Task(encoder.encode(_open_images(task))[0].features, task.y)


def _open_images(task: Task) -> Sources:
    return Sources(as_image_list(task.x) or task.x)


def on_features(method: Method) -> Method:
    """``method``, on the features that dpsc's pretrained encoder gives the photos."""
    return lambda task, seed: method(encode_photos(task) if holds_photos(task) else task, seed)


def link_photos(task: Task, directory: Path) -> Path:
    """Return a new directory of links to the task's image files."""
    if task.x.ndim > 1:
        raise FileNotFoundError("this needs image files")
    (directory / "photos").mkdir()
    for number, file in enumerate(task.x):
        (directory / "photos" / f"{number:06}.jpg").symlink_to(file)
    return directory / "photos"


def dpsc_command(directory: Path, k: int, out: Path) -> list[object]:
    return [sys.executable, "-m", "dpsc_app.cli", "cluster", directory, "-k", k, "-o", out]


def torch_command(directory: Path, k: int, out: Path) -> list[object]:
    return [get_torch_python(), "-c", TORCH_SCRIPT, directory, k, out]
