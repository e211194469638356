"""What ``dpsc demo`` does."""

import os
from itertools import count
from pathlib import Path

from sklearn.datasets import load_digits

from dpsc_app.cli.destination import stage_results
from dpsc_app.cli.fitting import fit, score
from dpsc_app.cli.methods import Method
from dpsc_app.cli.terminal import print_message
from dpsc_app.report.findings import Findings
from dpsc_app.report.pictures import draw_contact_sheet


def run_demo(picture: Path | None, method: Method, seed: int, overwrite: bool) -> None:
    picture = picture or _choose_default_name(overwrite)
    if picture.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ValueError(f"-o takes the name of a picture, such as {picture.stem or 'demo'}.png.")
    with stage_results(picture.parent, [picture.name], [], overwrite) as drafts:
        digits = load_digits()
        images = digits.images
        print_message(
            f"Clustering {len(images):,} handwritten digits of 8x8 pixels, without their labels"
        )
        model = fit(method, {"n_clusters": len(digits.target_names), "random_state": seed}, images)
        score(digits.target, model.labels_)
        draw_contact_sheet(images, Findings.of_fit(model).members).save(drafts / picture.name)


def _choose_default_name(overwrite: bool) -> Path:
    """A second run keeps the first one's picture."""
    names = (Path(f"dpsc-demo-{run}.png" if run > 1 else "dpsc-demo.png") for run in count(1))
    return next(name for name in names if overwrite or not os.path.lexists(name))
