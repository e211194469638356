"""From a table as its user has it to the complete, scaled rows that both methods take."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.preprocessing.columns import Columns, draw_capped_sample, fit_columns
from dpsc_core.preprocessing.components import Components, fit_components
from dpsc_core.preprocessing.feature_weights import resolve_feature_weights
from dpsc_core.preprocessing.imputation import choose_donors, impute_missing
from dpsc_core.preprocessing.kinds import guess_kind, stays_sparse
from dpsc_core.preprocessing.layout import Layout
from dpsc_core.preprocessing.packed_bits import PackedBits, find_packed_bits
from dpsc_core.preprocessing.sphere import SphereCoordinates, find_sphere_coordinates
from dpsc_core.runtime.blocks import split_array, split_rows, to_host
from dpsc_core.runtime.formatting import format_list
from dpsc_core.validation import check_rows, densify

TREATMENTS = {
    "counts": "rows brought to one total, logarithms, and the informative columns' components",
    "embeddings": "no column is rescaled",
}
MIN_FULL_COVERAGE = 0.5  # a row with less of the squared column weights has a lower confidence


class Preparation(NamedTuple):
    """What was decided about a table, and the map that follows from it.

    Attributes
    ----------
    kind : {"columns", "counts", "embeddings"}
    notes : tuple of str
        The decisions, in words.
    layout : Layout or None
        A frame's columns in use.
    mapping : Columns, Components or None
        From cells to rows. Dense embeddings need none.
    donors : ndarray or None
        Some rows of dense embeddings, from which missing values are filled.
    expansion : SphereCoordinates, PackedBits or None
        From cells to the columns that ``mapping`` takes.
    """

    kind: str
    notes: tuple[str, ...] = ()
    layout: Layout | None = None
    mapping: Columns | Components | None = None
    donors: np.ndarray | None = None
    expansion: SphereCoordinates | PackedBits | None = None

    def expand(self, cells: Any) -> Any:
        """Return the columns that ``mapping`` takes."""
        return cells if self.expansion is None else self.expansion.apply(densify(cells))

    def apply(self, cells: Any) -> np.ndarray:
        """Return the rows for ``cells``, which are as :func:`convert_to_cells` gives them."""
        cells = self.expand(cells)
        if isinstance(self.mapping, Components):
            return self.mapping.apply(cells)
        if self.mapping is None:
            rows = densify(cells)
            assert self.donors is not None
            return impute_missing(rows.copy(), self.donors) if np.isnan(rows.min()) else rows
        return self.mapping.apply(densify(cells))

    def undo(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Any:
        """Return ``rows`` in the user's units: an array, or with categories or dates a frame."""
        if isinstance(self.mapping, Columns):
            rows = self.mapping.undo(rows, rng)
        elif self.mapping is not None:
            rows = self.mapping.undo(rows)
        if self.expansion is not None:
            rows = self.expansion.undo(rows)
        if self.layout is None or not (self.layout.levels or self.layout.dates):
            return rows
        from dpsc_core.preprocessing.frames import decode_cells

        return decode_cells(rows, self.layout)

    def log_jacobian(self, cells: Any) -> np.ndarray | float:
        """Return what turns a log density of rows into one of ``cells``, where there is one."""
        if isinstance(self.mapping, Columns):
            return self.mapping.log_jacobian(densify(self.expand(cells)))
        return 0.0

    def compute_coverage(self, cells: Any) -> np.ndarray:
        """Return a factor for confidence, from 0 for a row whose weighted cells are all missing.

        An embedding or a row of counts that is all zeros counts as missing.
        """
        fractions = np.empty(cells.shape[0], np.float32)
        is_sparse = sparse.issparse(cells)
        for block in split_rows(len(fractions), 2**9) if is_sparse else split_array(cells):
            values = self.expand(cells[block])
            if isinstance(self.mapping, Columns):
                present = ~np.isnan(self.mapping.transform.mask_sentinels(densify(values)))
                fractions[block] = np.average(present, 1, np.square(self.mapping.weights))
            elif self.mapping is None:
                values = densify(values)
                fractions[block] = (values == values).mean(axis=1) * (abs(values) > 0).any(axis=1)
            else:
                fractions[block] = (abs(values) > 0) @ self.mapping.weights > 0
        return np.square(np.minimum(fractions / MIN_FULL_COVERAGE, 1))

    def select_ranged_values(self, cells: Any) -> np.ndarray | None:
        """Return the values whose ranges tell of a change of units; a sparse row has none."""
        if isinstance(self.mapping, Components):
            return None
        return densify(cells)


def convert_to_cells(columns: list[Any], layout: Layout | None) -> np.ndarray:
    """Return the numbers of a frame's ``columns``, which are those of ``layout`` or all numbers."""
    from dpsc_core.preprocessing.frames import encode_cells

    return check_rows(encode_cells(columns, layout or Layout((), (), {}, {})), table=True)


def fit_preparation(
    table: Any,
    kind: str = "auto",
    sample: np.ndarray | slice = slice(None),
    feature_weights: Any = None,
) -> tuple[Preparation, Any]:
    """Fit to a checked matrix, or to a list of a frame's columns. Also return the table's cells.

    Scales and weights come from the rows that ``sample`` indexes. Only dense embeddings, which
    need no mapping, stay on a device.
    """
    layout, cells, notes = None, table, list[str]()
    is_frame, embeddings = isinstance(table, list), []
    given = (
        [c.name for c in table] if is_frame else [f"column {j + 1}" for j in range(table.shape[1])]
    )
    weighted = resolve_feature_weights(feature_weights, given)
    if is_frame:
        from dpsc_core.preprocessing.frames import find_wide_vectors, fit_layout

        layout, cells, notes = fit_layout(table, kind, weighted)
        cells = check_rows(cells, table=True)
        if unused := [name for name in weighted if name not in layout.names]:
            raise ValueError(
                f"feature_weights names {format_list(unused)}, which cannot be clustered."
            )
        vectors = find_wide_vectors(layout.names) if weighted and kind != "columns" else []
        if 0 < sum(map(len, vectors)) < len(layout.names):
            kind, embeddings = "columns", vectors
    n_levels = np.zeros(cells.shape[1], int)
    for index, levels in layout.levels.items() if layout else ():
        n_levels[index] = len(levels)
    names = layout.names if layout else given
    input_cells, groups = cells, []
    expansion: SphereCoordinates | PackedBits | None = None
    if kind == "auto" and not n_levels.any() and (expansion := find_packed_bits(cells)):
        notes.append("taken for bits packed eight to a byte, and unpacked")
    elif layout and kind in ("auto", "columns"):
        expansion = find_sphere_coordinates(cells, names, n_levels == 0)
        if expansion:
            kind, groups = "columns", expansion.get_column_groups(len(names))
            pairs = [f"{names[i]} and {names[j]}" for i, j in expansion.pairs]
            notes.append(f"points on a sphere: {format_list(pairs)}")
    if expansion:
        sources, input_cells = expansion.get_source_columns(len(names)), to_host(cells)
        cells, n_levels, names = (
            expansion.apply(input_cells),
            n_levels[sources],
            [names[j] for j in sources],
        )
    reason = "asked"
    if kind == "auto":
        kind, reason = ("columns", "") if n_levels.any() else guess_kind(cells)
    elif kind != "columns" and layout and layout.levels:
        name = layout.names[next(iter(layout.levels))]
        raise ValueError(f"kind={kind!r} takes only numbers, and column {name!r} is a category.")

    rng = np.random.default_rng(0)  # what a table is should not depend on a fit's seed
    mapping: Columns | Components | None = None
    donors = None
    factors = np.array([weighted.get(name, np.nan) for name in names]) if weighted else None
    if weighted:
        notes.append(
            f"weights: {format_list([f'{k} ({v:g})' for k, v in feature_weights.items()])}"
        )
        if kind == "embeddings" and not stays_sparse(cells):
            kind, embeddings = "columns", [list(range(len(names)))]
    if kind in TREATMENTS:
        notes.append(f"taken for {kind}, as {reason}: {TREATMENTS[kind]}")
    if kind == "counts" or (stays_sparse(cells) and (kind != "columns" or sparse.issparse(cells))):
        cells = to_host(cells)
        mapping = fit_components(cells[sample], kind, rng, factors)
        kept = np.count_nonzero(mapping.weights)
        notes.append(f"{mapping.width} components of {kept:,} of the {cells.shape[1]:,} columns")
    elif kind == "columns":
        cells = to_host(densify(cells))
        mapping = fit_columns(cells[sample], n_levels, rng, groups, factors, embeddings)
        notes += mapping.notes(cells, names, weighted)
    else:
        cells = densify(cells)
        donors = choose_donors(draw_capped_sample(cells[sample], rng))
    preparation = Preparation(kind, tuple(notes), layout, mapping, donors, expansion)
    return preparation, input_cells if expansion else cells
