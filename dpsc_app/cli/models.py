"""Loading a model for a command, with what is known of its input."""

from collections.abc import Sequence
from pathlib import Path

from dpsc_app.cli.methods import import_estimator_class
from dpsc_app.cli.outputs import MODEL, Job
from dpsc_app.cli.terminal import show_progress
from dpsc_app.report.findings import Findings
from dpsc_app.report.input_store import read_input_store
from dpsc_core import modelfile
from dpsc_core.estimator import Clusterer
from dpsc_core.readers import Recipe
from dpsc_core.readers.columns import Columns


def get_model_file(path: Path) -> Path:
    return path / MODEL if path.is_dir() else path


def load_model(path: Path, duplicate_threshold: float | None = None) -> tuple[Clusterer, Recipe]:
    path = get_model_file(path)
    with show_progress(f"loading {path}"):
        name, recipe = modelfile.describe(path)
        model = import_estimator_class(name).load(path)._drop_empty_rows()
    if duplicate_threshold is not None:
        model.duplicate_threshold = duplicate_threshold
    recipe = recipe or _build_recipe(model)
    if recipe.is_text and model.feature_weights:
        recipe = recipe._replace(kept=tuple(map(str, model.feature_weights)))
    return model, recipe


def read_fitted_ids(path: Path, model: Clusterer, recipe: Recipe, job: Job) -> Sequence[str]:
    """Return the fitted rows' ids from the results beside the model, or else their numbers."""
    ignored = [part for name in job.reading.get("ignore", ()) for part in (name, *name.split(","))]
    id_column = Columns([recipe.id_column or ""], 1)
    # A position may stand for the id column too.
    is_hidden = recipe.id_column and any(
        name.strip().isdecimal() or id_column.find(name) is not None for name in ignored
    )
    directory, key = get_model_file(path).parent, Findings.of_fit(model).rows_key
    stored = None if is_hidden else read_input_store(directory, key)
    return stored.ids if stored else [f"fitted row {row}" for row in range(len(model.labels_))]


def _build_recipe(model: Clusterer) -> Recipe:
    """All that is known of the input of a model saved from Python."""
    columns = model._schema.column_names if hasattr(model, "feature_names_in_") else ()
    encoder = getattr(model, "encoder_", None)
    if encoder is not None and encoder.modality == "texts":
        return Recipe((), encoder=encoder, text=model._text_column or "text")
    recipe = Recipe(model.row_shape_, tuple(columns), encoder=encoder)
    return recipe if model._image_recipe is None else model._image_recipe._replace(brightest=255)
