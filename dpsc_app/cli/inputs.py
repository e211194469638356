"""Reading a command's input as a model takes it: as it is, or through a pretrained encoder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpsc_app.cli.terminal import show_progress
from dpsc_core.estimator import Clusterer
from dpsc_core.readers import Dataset, ReadError, Recipe, read
from dpsc_core.readers.alignment import EncoderChoice, choose_encoder
from dpsc_core.readers.columns import Columns
from dpsc_core.readers.images import list_files
from dpsc_core.readers.reading import as_paths, holds_image_files
from dpsc_core.readers.sources import Sources, may_be_photos
from dpsc_core.runtime.formatting import format_list


class Input(NamedTuple):
    """What was read, and any ``Encoded`` features of it."""

    data: Dataset
    encoded: Any = None

    def for_model(self, feature_weights: Any = None) -> Any:
        """Return what an estimator takes, with any weighted columns of texts."""
        data, encoded = self
        if encoded is None:
            return data.rows
        if feature_weights and data.recipe.is_text:
            from dpsc_core.preprocessing.frames import join_embedding

            described = () if data.metadata is None else data.metadata
            columns = [column for column in described if column.name in feature_weights]
            table = join_embedding(encoded.features, str(data.recipe.text), columns)
            encoded = encoded._replace(features=table)
        return encoded

    def for_fitted(self, model: Clusterer) -> Any:
        return self.for_model(model.feature_weights)


def read_for_fit(
    sources: Sequence[Path], options: dict[str, Any], encoder: str, photo_default: str = "auto"
) -> Input:
    """Read ``sources``, and choose their encoder. For images, "auto" means ``photo_default``."""
    text_encoder, encoder = encoder, photo_default if encoder == "auto" else encoder
    are_files = all(map(holds_image_files, as_paths(sources)))
    if are_files and (encoder == "pixels" or (encoder == "auto" and "image_shape" in options)):
        return Input(_read(sources, options))
    if are_files:  # a sample decides first, so that each file is then opened for one purpose
        choice = _choose(encoder, list(list_files(sources, [])))
        data = _read(sources, options | {"decode": not choice.pretrained})
    else:
        data = _read(sources, options)
        if data.recipe.is_text:
            return _encode_texts(data, text_encoder)
        if encoder == "pixels":
            return Input(data)
        if not _holds_photos(data):
            if encoder != "auto":
                raise ReadError(
                    f"--encoder is for texts and grey or colour images, and "
                    f"{format_sources(sources)} holds none."
                )
            return Input(data)
        choice = _choose(encoder, data.rows)
    if not choice.pretrained:
        return Input(data._replace(notes=(*data.notes, f"using the pixels, as {choice.reason}")))
    from dpsc_jax.pretrained import Pretrained

    found = Pretrained.find(encoder)
    note = f"using the pretrained encoder {Path(found.name).name}, as {choice.reason}"
    return _attach_features(data._replace(notes=(*data.notes, note)), found)


def read_for_model(
    sources: Sequence[Path], options: dict[str, Any], recipe: Recipe, encoder: str
) -> Input:
    """Read ``sources`` as the data of the model with this ``recipe`` were."""
    if recipe.encoder is None:
        return Input(_read(sources, options | {"recipe": recipe}))
    if recipe.is_text:
        data = _read(sources, options | {"recipe": recipe})
        return _attach_features(data, recipe.encoder.at_place(encoder))
    flat_images = recipe.columns and not holds_image_files(sources[0])
    like = {"recipe": recipe._replace(encoder=None)} if flat_images else {}
    data = _read(sources, options | like | {"decode": False})
    if not _holds_photos(data):
        raise ReadError(
            f"The model was fitted to photos, and {format_sources(sources)} holds none."
        )
    return _attach_features(data, recipe.encoder.at_place(encoder))


def convert_block(data: Dataset, model: Clusterer, recipe: Recipe, encoder: str) -> Any:
    """Return what ``model`` takes for rows that were read by its ``recipe``."""
    if recipe.encoder is None:
        return data.rows
    items = data.rows if recipe.is_text else Sources(data.rows)
    return Input(data, recipe.encoder.at_place(encoder).encode(items)[0]).for_fitted(model)


def resolve_weights(weights: Mapping[Any, float], data: Dataset) -> dict[Any, float]:
    """Key ``weights`` as an estimator does: by a frame's exact names, or by an array's indices."""
    recipe, resolved = data.recipe, {}
    described = [] if data.metadata is None else data.metadata.columns
    names = [str(recipe.text), *described] if recipe.is_text else list(recipe.columns)
    columns, is_named = Columns(names, len(names)), recipe.is_text or hasattr(data.rows, "columns")
    for name, weight in weights.items():
        if (index := columns.find(f"column {name}" if recipe.unnamed_width else str(name))) is None:
            resolved[name] = weight  # a vector, or an error that the estimator reports
        else:
            resolved[names[index] if is_named else index] = weight
    return resolved


def format_sources(sources: Sequence[Path]) -> str:
    return format_list(list(map(str, sources)), 3)


def _holds_photos(data: Dataset) -> bool:
    return bool(data.files) or (len(data.rows.shape) > 2 and may_be_photos(data.rows))


def _choose(encoder: str, images: Any) -> EncoderChoice:
    with show_progress("choosing an encoder"):
        return choose_encoder(encoder, Sources(images))


def _read(sources: Sequence[Path], options: dict[str, Any]) -> Dataset:
    with show_progress(f"reading {format_sources(sources)}"):
        return read(sources, **options)


def _encode_texts(data: Dataset, name: str) -> Input:
    from dpsc_jax.pretrained import Pretrained

    encoder = Pretrained.find_for_texts(name, data.rows)
    note = f"using the sentence encoder {Path(encoder.name).name}"
    return _attach_features(data._replace(notes=(*data.notes, note)), encoder)


def _attach_features(data: Dataset, encoder: Any) -> Input:
    items = data.rows if data.recipe.is_text else Sources(data.files or data.rows)
    with show_progress(f"encoding {encoder.modality}"):
        encoded, broken = encoder.encode(items)
    if len(broken) == len(data.ids):
        raise ReadError(f"No image can be read; {data.ids[0]}: {broken[0]}.")
    data = data.without(broken)
    return Input(data._replace(recipe=data.recipe._replace(encoder=encoder)), encoded)
