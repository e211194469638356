"""Columns of vectors in each table format."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpsc_core.readers import ReadError, Recipe, read, write_back

VECTORS = np.random.default_rng(0).normal(size=(12, 10)).round(3)
FRAME = pd.DataFrame({"id": [*"abcdefghijkl"], "v": VECTORS.tolist(), "kind": [*"xy"] * 6})
WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.txt": lambda frame, path: frame.to_csv(path, index=False, sep=";"),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.parquet": pd.DataFrame.to_parquet,
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("has_empty_vector", [False, True])
def test_vectors_become_columns(name, has_empty_vector):
    frame, expected = FRAME.copy(), VECTORS.copy()
    if has_empty_vector:
        frame.at[3, "v"], expected[3] = [], np.nan
    WRITERS[name](frame, name)
    data = read(name, labels="3")
    assert np.array_equal(data.rows.to_numpy(), expected, equal_nan=True)
    assert (data.ids, data.recipe.columns[-1], data.classes[0]) == (FRAME.id.tolist(), "v[9]", "x")
    assert read(name, recipe=data.recipe).rows.equals(data.rows)
    assert read(name, ignore="v").rows.columns == ["kind"]
    write_back(name, f"out-{name}", data, {"cluster": np.arange(12)})


def test_arrow_tensors_match_a_model_fitted_to_an_array():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS.reshape(12, 2, 5))
    pq.write_table(pa.table({"v": tensors}), "t.parquet")
    np.save("t.npy", VECTORS)
    for recipe in None, read("t.npy").recipe:
        assert np.array_equal(read("t.parquet", recipe=recipe).rows.to_numpy(), VECTORS)


def test_a_vector_of_another_length_is_named_unless_it_is_unused():
    FRAME.assign(v=[*FRAME.v[:11], [1.0, 2.0]], size=VECTORS[:, 0]).to_parquet("t.parquet")
    with pytest.raises(ReadError, match=r"Row 11 .* 2 entries; expected 10"):
        read("t.parquet")
    assert read("t.parquet", recipe=Recipe((1,), ("size",))).rows.columns == ["size"]


def test_written_back_results_are_left_out():
    FRAME.to_csv("t.csv", index=False)
    data = read("t.csv")
    added = {
        "cluster": np.arange(12) % 2,
        "confidence": VECTORS[:, 0],
        "outlier_score": VECTORS[:, 1],
    }
    write_back("t.csv", "out.csv", data, added)
    assert read("out.csv").rows.equals(data.rows)
