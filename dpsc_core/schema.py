"""The input that a model was fitted to: learning its preprocessing, and matching new input."""

import os
import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dpsc_core.preprocessing.batches import BatchCorrection, check_batches, fit_batch_correction
from dpsc_core.preprocessing.columns import Columns
from dpsc_core.preprocessing.kinds import KINDS
from dpsc_core.preprocessing.layout import extract_scalar_columns
from dpsc_core.preprocessing.preparation import Preparation, convert_to_cells, fit_preparation
from dpsc_core.preprocessing.ranges import WARNING_THRESHOLD, Ranges, RangeWarning
from dpsc_core.preprocessing.sample_weights import check_sample_weight, draw_by_weight
from dpsc_core.readers.sources import Encoded
from dpsc_core.runtime.blocks import to_host
from dpsc_core.runtime.formatting import format_count, format_list
from dpsc_core.runtime.progress import log_stage
from dpsc_core.validation import check_choice, check_rows, require_finite


class PreparedInput(NamedTuple):
    """Input that has passed preprocessing.

    Attributes
    ----------
    rows : array of shape (n, ...)
        Complete and scaled, as both methods take them.
    cells : array or sparse array
        The values as given, with categories as codes.
    fingerprints : ndarray of shape (n, d) or None
        Of photos' pixels, if ``rows`` are their features.
    weights : ndarray of shape (n,) or None
    """

    rows: np.ndarray
    cells: Any
    fingerprints: np.ndarray | None = None
    weights: np.ndarray | None = None


class Schema(NamedTuple):
    """The shape, columns and value ranges of the fitted input, and its preprocessing."""

    row_shape: tuple[int, ...]
    column_names: tuple[Any, ...] = ()
    preparation: Preparation | None = None
    ranges: Ranges | None = None
    correction: BatchCorrection | None = None

    @property
    def used_names(self) -> list[Any]:
        """Those of ``column_names`` that are clustered."""
        names, layout = list(self.column_names), self.preparation and self.preparation.layout
        return [names[j] for j in layout.positions] if layout else names

    def prepare_input(self, source: Any, model_name: str, batch: Any = None) -> PreparedInput:
        """Check and preprocess new input, matching a DataFrame's columns by name."""
        values, fingerprints = unpack_source(source)
        cells = self._match_cells(values, model_name)
        if self.correction or (self.preparation and self.preparation.mapping):
            cells = to_host(cells)
        return PreparedInput(self._transform_cells(cells, batch), cells, fingerprints)

    def add_note(self, note: str) -> Schema:
        """Return the schema of a table with one more of its preparation's ``notes``."""
        assert self.preparation is not None
        notes = (*self.preparation.notes, note)
        return self._replace(preparation=self.preparation._replace(notes=notes))

    def restore_units(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Any:
        """Return prepared ``rows`` as the input had them."""
        return rows if self.preparation is None else self.preparation.undo(rows, rng)

    def compute_coverage(self, cells: Any) -> np.ndarray | float:
        """Return a factor for each row's confidence, which falls with its missing values."""
        return 1.0 if self.preparation is None else self.preparation.compute_coverage(cells)

    def compute_range_scores(self, cells: Any) -> np.ndarray | float:
        """Return a factor for each row's confidence, and warn of rows far outside the ranges."""
        if self.ranges is None or (rows := self._select_ranged_values(cells)) is None:
            return 1.0
        shares_scale = self.preparation is None or self.preparation.kind == "embeddings"
        scores, columns = self.ranges.compute_range_scores(rows, shares_scale)
        if far_count := np.count_nonzero(scores < WARNING_THRESHOLD):
            names = self.used_names or [f"column {j + 1}" for j in range(rows.shape[1])]
            subject = (
                format_list([str(names[j]) for j in columns]) if rows.ndim == 2 else "their pixels"
            )
            warnings.warn(
                f"{far_count:,} of {format_count(len(rows), 'row')} lie far outside the fitted "
                f"range in {subject}, so their confidence is low. Are the units the same?",
                RangeWarning,
                skip_file_prefixes=(os.path.dirname(__file__),),
            )
        return scores

    def get_column_mapping(self) -> Columns | None:
        """Return the mapping of a table of independent columns, and otherwise None."""
        mapping = self.preparation and self.preparation.mapping
        return mapping if isinstance(mapping, Columns) else None

    def _match_cells(self, values: Any, model_name: str) -> Any:
        layout, names = self.preparation and self.preparation.layout, list(self.column_names)
        columns = extract_scalar_columns(values, self.used_names) or []
        given = dict(zip(_get_column_names(columns), columns, strict=True))
        is_unnamed = names == list(range(len(names))) and given.keys().isdisjoint(names)
        if given and not is_unnamed:
            if missing := [str(name) for name in self.used_names if name not in given]:
                raise ValueError(f"Columns seen in fit are missing: {format_list(missing)}.")
            return _convert_columns([given[name] for name in self.used_names], self.preparation)
        if layout and (layout.levels or layout.dates) and not given:
            raise ValueError("The model was fitted to categories or dates; give it a DataFrame.")
        cells = None if given else check_rows(values, table=self.preparation is not None)
        shape = (len(given),) if cells is None else cells.shape[1:]
        if shape != self.row_shape:
            raise ValueError(
                f"X has {np.prod(shape)} features, but {model_name} is expecting "
                f"{np.prod(self.row_shape)} features as input: rows of shape {self.row_shape}, "
                f"not {shape}."
            )
        used = list(layout.positions) if layout else range(shape[0])
        if cells is None:
            return _convert_columns([columns[j] for j in used], self.preparation)
        return cells if len(used) == shape[0] else cells[:, used]

    def _transform_cells(self, cells: Any, batch: Any = None) -> np.ndarray:
        rows = cells if self.preparation is None else self.preparation.apply(cells)
        if self.correction is None:
            return rows
        batches = None if batch is None else check_batches(batch, len(rows))
        return self.correction.apply(rows, batches)

    def _select_ranged_values(self, cells: Any) -> np.ndarray | None:
        return cells if self.preparation is None else self.preparation.select_ranged_values(cells)


def fit_schema(
    source: Any,
    kind: str,
    feature_weights: Any,
    sample_weight: Any,
    batch: Any,
    preprocess_tables: bool,
    verbose: bool,
) -> tuple[Schema, PreparedInput]:
    """Learn what ``source`` holds, and return it preprocessed."""
    check_choice("kind", kind, KINDS)
    values, fingerprints = unpack_source(source)
    values = values if sample_weight is None and batch is None else to_host(values)
    columns = extract_scalar_columns(values)
    if columns and not len(columns[0]):
        raise ValueError("The input has no rows.")
    cells: Any = None if columns else check_rows(values, table=preprocess_tables)
    shape = (len(columns[0]), len(columns)) if columns else cells.shape
    weights, preparation = check_sample_weight(sample_weight, shape[0]), None
    if len(shape) == 2 and preprocess_tables:
        sample = draw_by_weight(weights)
        preparation, cells = fit_preparation(columns or cells, kind, sample, feature_weights)
        for note in preparation.notes:
            log_stage(note, verbose)
    elif kind != "auto":
        raise ValueError(f"kind={kind!r} is for tables, and the input holds images.")
    elif feature_weights:
        raise ValueError("feature_weights is for a table's columns, and the input has none.")
    elif columns:
        cells = _convert_columns(columns, None)

    schema = Schema(shape[1:], _get_column_names(columns), preparation)
    if (ranged := schema._select_ranged_values(cells)) is not None:
        schema = schema._replace(ranges=Ranges.fit(ranged))
    rows = schema._transform_cells(cells)
    if batch is not None:
        log_stage("removing batch effects", verbose)
        batches = check_batches(batch, len(rows))
        if correction := fit_batch_correction(rows, batches):
            schema, rows = schema._replace(correction=correction), correction.apply(rows, batches)
    return schema, PreparedInput(rows, cells, fingerprints, weights)


def unpack_source(source: Any) -> tuple[Any, np.ndarray | None]:
    """Return an array or a frame, and any fingerprints that an encoder gave with it."""
    if isinstance(source, Encoded):
        return to_host(source.features), source.fingerprints
    return source, None


def _convert_columns(columns: list[Any], preparation: Preparation | None) -> np.ndarray:
    """Only a ``preparation`` can fill missing values."""
    cells = convert_to_cells(columns, preparation and preparation.layout)
    return require_finite(cells) if preparation is None else cells


def _get_column_names(columns: list[Any] | None) -> tuple[Any, ...]:
    """scikit-learn keeps only the names that are text."""
    return tuple(c.name if isinstance(c.name, Real) else str(c.name) for c in columns or ())
