"""Small files that would expand past memory are refused before they are decoded."""

from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from dpsc_core.readers import limits


def assert_refused(dpsc, name, message):
    assert message in dpsc(f"cluster {name} --method forest -o out", 1)
    assert not Path("out").exists()


def test_a_workbook_with_a_distant_cell(dpsc):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save("t.xlsx")
    assert_refused(dpsc, "t.xlsx", "cells A1:XFD1048576 of sheet 'Sheet' need 512.0 GiB")


@pytest.mark.parametrize("name", ["numbers.parquet", "lists.parquet", "text.parquet", "t.arrow"])
def test_a_compressed_table(dpsc, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_DENSE_BYTES", 10**5)
    values = {"lists.parquet": [[0.0] * 10**4] * 2, "text.parquet": ["x" * 2000] * 100}
    table = pa.table({"a": values.get(name, np.zeros(20_000))})
    if name == "t.arrow":
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table)
    else:
        pq.write_table(table, name)
    assert_refused(dpsc, name, "of memory; the limit is")


@pytest.mark.parametrize("separator", ",\t ")
def test_a_million_columns_of_text(dpsc, separator):
    Path("t.csv").write_text((separator.join("1" * 10**6) + "\n") * 2)
    assert_refused(dpsc, "t.csv", "1,000,000 columns; the limit is 500,000")


@pytest.mark.parametrize(
    ("shape", "message"),
    [((3, 2**31), "columns; the limit is 16,777,216"), ((2**31, 3), "rows need 16.0 GiB")],
)
def test_a_sparse_matrix(dpsc, shape, message):
    sparse.save_npz("t.npz", sparse.coo_array(([1.0], ([0], [0])), shape))
    header = "%%MatrixMarket matrix coordinate real general"
    Path("t.mtx").write_text(f"{header}\n{shape[0]} {shape[1]} 1\n1 1 1\n")
    assert_refused(dpsc, "t.npz", message)
    assert_refused(dpsc, "t.mtx", message)
