import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import normalize

from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.layout import extract_scalar_columns
from dpsc_core.preprocessing.preparation import convert_to_cells, fit_preparation
from forest_np import ForestClustering

RNG = np.random.default_rng(0)
LABELS = np.arange(120) % 3
VECTORS = normalize(RNG.normal(size=(3, 64))[LABELS] + 0.5 * RNG.normal(size=(120, 64)))
LISTS = VECTORS.tolist()
TOKEN_COUNTS = RNG.integers(50, size=120)
VECTOR_FORMATS = {
    "pandas lists": (pd.DataFrame, LISTS),
    "pandas arrays": (pd.DataFrame, list(VECTORS.astype(np.float32))),
    "pandas Arrow lists": (pd.DataFrame, pd.array(LISTS, pd.ArrowDtype(pa.list_(pa.float64())))),
    "polars lists": (pl.DataFrame, LISTS),
    "polars array": (pl.DataFrame, VECTORS),
    "polars matrices": (pl.DataFrame, pl.Series(VECTORS.reshape(-1, 8, 8))),
    "Arrow lists": (pa.table, LISTS),
    "Arrow tensor": (pa.table, pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS)),
    "JSON": (pd.DataFrame, list(map(json.dumps, LISTS))),
    "NumPy text": (pl.DataFrame, list(map(str, VECTORS))),
    "NumPy scalars": (pl.DataFrame, [str(list(vector)) for vector in VECTORS]),
    "PostgreSQL": (pa.table, ["{" + ",".join(map(str, vector)) + "}" for vector in LISTS]),
    "no brackets": (pd.DataFrame, [" ".join(map(str, vector)) for vector in LISTS]),
}


def prepare_frame(frame, kind="auto"):
    return fit_preparation(extract_scalar_columns(frame), kind)


@pytest.fixture(scope="module")
def vector_model():
    frame = pd.DataFrame({"tokens": TOKEN_COUNTS, "vector": LISTS})
    return ForestClustering(3, random_state=0).fit(frame)


@pytest.mark.parametrize("name", VECTOR_FORMATS)
def test_vector_column_equals_the_array(name, vector_model):
    make_frame, column = VECTOR_FORMATS[name]
    frame = make_frame({"tokens": TOKEN_COUNTS, "vector": column})
    preparation, cells = prepare_frame(frame)
    assert preparation.kind == "embeddings"
    assert "tokens (metadata of an embedding)" in preparation.notes[0]
    np.testing.assert_allclose(cells, VECTORS, atol=1e-7)
    assert accuracy(LABELS, vector_model.predict(frame)) == 1


def test_short_vectors_and_kind_columns_keep_the_other_columns():
    frame = pl.DataFrame({"tokens": TOKEN_COUNTS, "vector": VECTORS})
    assert prepare_frame(frame, "columns")[1].shape == (120, 65)
    layout = prepare_frame(frame.with_columns(vector=VECTORS[:, :2]))[0].layout
    assert layout.names == ("tokens", "vector[0]", "vector[1]")


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("empty", [None, [], "[]", ""])
def test_empty_vector_is_missing(make_frame, empty, vector_model):
    column = list(map(json.dumps, LISTS)) if isinstance(empty, str) else LISTS
    cells = prepare_frame(make_frame({"vector": [empty, *column]}))[1]
    np.testing.assert_array_equal(cells, np.r_[np.full((1, 64), np.nan), VECTORS])
    assert vector_model.assign(make_frame({"vector": [empty]})).confidence < 0.05


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1, 2]", "2 entries; expected 64"),
        ("[1 2 ... 3]", "abbreviated"),
        ("[1, x", "not a vector"),
    ],
)
def test_invalid_vector_is_an_error(cell, message, vector_model):
    frame = pl.DataFrame({"vector": [*map(json.dumps, LISTS), cell]})
    with pytest.raises(ValueError, match=f"Row 120 .*'vector'.*{message}"):
        prepare_frame(frame)
    with pytest.raises(ValueError, match=message):
        vector_model.predict(frame[-1:])


def test_sequences_intervals_and_label_lists_are_not_vectors():
    frame = pd.DataFrame(
        {
            "tokens": [list(range(count)) for count in TOKEN_COUNTS],
            "tags": [["1", "2"]] * 120,
            "label": np.eye(3)[LABELS].tolist(),
            "range": ["(0, 5]", "(5, 9]"] * 60,
            "amount": ["1,234,567"] * 120,
        }
    )
    assert [column.name for column in extract_scalar_columns(frame)] == list(frame)


@pytest.mark.parametrize("dtype", [None, "Int64"])
def test_missing_cell_does_not_change_other_integer_categories(dtype):
    complete = pd.DataFrame({"code": pd.Series(LABELS, dtype=dtype).astype("category")})
    masked = complete.mask(np.arange(120)[:, None] == 0)
    reread = pd.DataFrame({"code": pd.Series([None, *LABELS[1:]], dtype=dtype).astype("category")})
    for fitted in complete, masked, reread:
        preparation, expected = prepare_frame(fitted)
        for frame in complete, masked, reread:
            cells = convert_to_cells(extract_scalar_columns(frame), preparation.layout)
            assert np.array_equal(cells[1:], expected[1:])


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]", "float64"])
@pytest.mark.parametrize("row", [0, 50])
def test_ids_and_labels_with_a_missing_cell_are_left_out(dtype, row):
    columns = {"user_id": TOKEN_COUNTS, "label": LABELS, "n": np.arange(120)}
    frame = pd.DataFrame(columns, dtype=dtype).assign(x=VECTORS[:, 0])
    frame.iloc[row, :3] = None
    assert prepare_frame(frame)[0].layout.names == ("x",)


def test_written_results_are_left_out():
    results = {"cluster": LABELS, "confidence": VECTORS[:, 0], "outlier_score": VECTORS[:, 1]}
    frame = pl.DataFrame({"x": VECTORS[:, 2], "cluster_name": ["a", "b"] * 60} | results)
    assert prepare_frame(frame)[0].layout.names == ("x",)
    renamed = {f"{name}_2": values for name, values in results.items()}
    frame = pl.DataFrame({"confidence": VECTORS[:, 2]} | renamed)
    assert prepare_frame(frame)[0].layout.names == ("confidence",)


def test_categories_after_the_fortieth_are_kept():
    labels = np.arange(1000) % 100
    frame = pl.DataFrame({"city": [f"c{n}" for n in labels], "state": [f"s{n}" for n in labels]})
    assert accuracy(labels, ForestClustering(100, random_state=0).fit_predict(frame)) == 1
