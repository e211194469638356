"""How DPSC takes texts: through a sentence encoder, with empty ones left out of the fit."""

import copy
from typing import Any, Self

import numpy as np

from dpsc_core.estimator import Assignment, Clusterer, Earlier
from dpsc_core.modelfile import ShapeChecker
from dpsc_core.preprocessing.copy_search import Duplicates
from dpsc_core.preprocessing.layout import get_frame_columns
from dpsc_core.readers.images import are_image_paths
from dpsc_core.text.lists import as_texts
from dpsc_jax.pretrained import Encoded, Pretrained

# The public attributes with an entry for each row, and that of an empty text.
EMPTY_ROW = {
    "labels_": -1,
    "confidence_": 0,
    "outlier_scores_": 0,
    "duplicate_of_": -1,
    "duplicate_similarity_": 0,
    "embedding_": 0,
}


class TextInput(Clusterer):
    """Lets ``X`` be a list of strings, or a DataFrame with a column of free text."""

    encoder: Any
    encoder_: Pretrained | None = None
    _is_fitted_row: np.ndarray | None = None  # None unless some text was empty

    def examine(self, X: Any, *, batch: Any = None) -> tuple[Assignment, np.ndarray, np.ndarray]:
        assignment, scores, embedding = super().examine(X, batch=batch)
        if (texts := self._get_texts(X)) is not None:
            is_empty = texts == ""
            assignment.labels[is_empty] = -1
            assignment.confidence[is_empty] = scores[is_empty] = 0
        return assignment, scores, embedding

    def find_duplicates(self, X: Any, *, batch: Any = None) -> Duplicates:
        rows, similarity = super().find_duplicates(X, batch=batch)
        return Duplicates(self._restore_indices(rows), similarity)

    def select(self, n: int) -> np.ndarray:
        return self._restore_indices(super(TextInput, self._drop_empty_rows()).select(n))

    def recut(self, *args: Any, **kwargs: Any) -> Self:
        model = super(TextInput, self._drop_empty_rows()).recut(*args, **kwargs)
        return model._restore_empty_rows(self._is_fitted_row)

    def subcluster(self, *args: Any, **kwargs: Any) -> Self:
        model = super(TextInput, self._drop_empty_rows()).subcluster(*args, **kwargs)
        return model._restore_empty_rows(self._is_fitted_row)

    def _fit(self, X: Any, like: Any, **row_values: Any) -> None:
        self._is_fitted_row = None
        self._text_column, texts = (
            (None, None) if self.kind != "auto" and get_frame_columns(X) else _find_texts(X)
        )
        if texts is None:
            return super()._fit(X, like, **row_values)
        if not (is_present := texts != "").any():
            raise ValueError(f"All {len(texts):,} texts are empty.")
        for name, values in row_values.items():
            if values is not None and len(values) != len(texts):
                raise ValueError(f"{name} has {len(values):,} entries; expected {len(texts):,}.")
            if values is not None and not is_present.all():
                row_values[name] = np.asarray(values, object)[is_present].tolist()
        if isinstance(like, Clusterer):
            like = Earlier(like, Assignment(*(part[is_present] for part in like.assign(X))))
        encoder = Pretrained.find_for_texts(self.encoder, texts[is_present])
        features = self._encode_texts(X, texts, encoder)[np.flatnonzero(is_present)]
        super()._fit(Encoded(features, encoder), like, **row_values | {"texts": texts[is_present]})
        self._restore_empty_rows(None if is_present.all() else is_present)

    def _read(self, X: Any, fitting: bool) -> Any:
        if fitting or self.encoder_ is None or (texts := self._get_texts(X)) is None:
            return super()._read(X, fitting)
        features = self._encode_texts(X, texts, self.encoder_.at_place(self.encoder))
        return Encoded(features, self.encoder_)

    def _encode_texts(self, X: Any, texts: np.ndarray, encoder: Pretrained) -> Any:
        """Return the features, 0 for an empty text, with any weighted columns of ``X``."""
        features = encoder.encode(texts, self.verbose)[0].features * (texts != "")[:, None]
        if not self.feature_weights:
            return features
        from dpsc_core.preprocessing.frames import join_embedding

        name = self._text_column or "text"
        columns = [c for c in get_frame_columns(X) or () if name != c.name in self.feature_weights]
        return join_embedding(features, name, columns)

    def _get_texts(self, X: Any) -> np.ndarray | None:
        if self.encoder_ is None or self.encoder_.modality != "texts" or isinstance(X, Encoded):
            return None
        if columns := get_frame_columns(X):
            named = {str(column.name): column.to_native() for column in columns}
            name = self._text_column or _find_texts(X)[0] or ""
            X = named.get(name)
        if (texts := as_texts(X)) is None:
            expected = f", or a DataFrame with {self._text_column!r}" * bool(self._text_column)
            raise ValueError(f"The model was fitted to texts; give a list of strings{expected}.")
        return texts

    def _drop_empty_rows(self) -> Self:
        if (is_fitted := self._is_fitted_row) is None:
            return self
        model = copy.copy(self)
        for name in EMPTY_ROW:
            setattr(model, name, getattr(self, name)[is_fitted])
        model.duplicate_of_ = np.r_[np.cumsum(is_fitted) - 1, -1][model.duplicate_of_]
        model._is_fitted_row = None
        return model

    def _restore_empty_rows(self, is_fitted: np.ndarray | None) -> Self:
        """Undo :meth:`_drop_empty_rows`, in place."""
        if is_fitted is None:
            return self
        self.linkage_ = self.linkage_  # which is built from the fitted rows alone
        self._is_fitted_row = is_fitted
        self.duplicate_of_ = self._restore_indices(self.duplicate_of_)
        for name, fill_value in EMPTY_ROW.items():
            values = getattr(self, name)
            expanded = np.full((len(is_fitted), *values.shape[1:]), fill_value, values.dtype)
            expanded[is_fitted] = values
            setattr(self, name, expanded)
        return self

    def _restore_indices(self, indices: np.ndarray) -> np.ndarray:
        """From indices among the fitted rows to those among all; -1 stays."""
        is_fitted = self._is_fitted_row
        return indices if is_fitted is None else np.r_[np.flatnonzero(is_fitted), -1][indices]

    def _validate_attributes(self, checker: ShapeChecker) -> None:
        super(TextInput, self._drop_empty_rows())._validate_attributes(checker)


def _find_texts(X: Any) -> tuple[str | None, np.ndarray | None]:
    """Return the name of any column of free text in ``X``, and the texts that ``X`` holds."""
    if columns := get_frame_columns(X):
        from dpsc_core.preprocessing.frames import extract_text_column  # polars is slow to import

        return extract_text_column(columns)
    if (texts := as_texts(X)) is None or not any(isinstance(item, str) for item in X):
        return None, None
    return None, None if are_image_paths(texts) else texts
