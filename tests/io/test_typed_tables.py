"""Types, metadata and layout of Parquet, Arrow and workbook files, read and written back."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from dpsc_core.readers import ReadError, read, write_back

ADDED = {"cluster": np.array([0, 1, 1]), "confidence": np.array([0.5, 1, 0.25])}
SIZES = [0.5, 1.5, 4.5]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy_with_results(name):
    write_back(name, f"out-{name}", read(name), ADDED)
    return f"out-{name}"


@pytest.mark.parametrize("store_schema", [True, False])
def test_parquet_keeps_extension_types_metadata_and_compression(store_schema):
    columns = {
        "id": pa.array([bytes([n] * 16) for n in range(3)], pa.uuid()),
        "size": SIZES,
        "doc": pa.array(["{}"] * 3, pa.json_()),
        "nested": [{"times": [dt.datetime(2024, 1, 1)]}] * 3,
    }
    table = pa.table(columns, metadata={"geo": "{}"})
    with pq.ParquetWriter("t.pq", table.schema, compression="zstd", store_schema=store_schema) as w:
        w.write_table(table)
        w.add_key_value_metadata({"geo": "{}"})
    copy = copy_with_results("t.pq")
    assert pq.read_table(copy, columns=[*columns]).equals(pq.read_table("t.pq"), True)
    assert pq.read_table(copy).schema.metadata == {b"geo": b"{}"}
    assert pq.read_metadata(copy).row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize(
    "times",
    [
        pa.array([dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1, 0, 0, 0, 7), None]),
        pa.array([1, 10**18 + 1, None], pa.timestamp("ns")),
    ],
)
def test_spark_int96_timestamps_are_unchanged(times):
    key, table = (
        "org.apache.spark.sql.parquet.row.metadata",
        pa.table({"size": SIZES, "end": times}),
    )
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter("t.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({key: '{"type": "struct", "fields": []}'})
    assert read("t.parquet").rows["end"].to_arrow() == times
    copy = pq.ParquetFile(
        copy_with_results("t.parquet"), coerce_int96_timestamp_unit=times.type.unit
    )
    assert copy.read()["end"].combine_chunks() == times
    assert copy.schema.column(1).physical_type == "INT96"
    fields = json.loads(copy.metadata.metadata[key.encode()])["fields"]
    assert [(f["name"], f["type"]) for f in fields] == [
        ("cluster", "long"),
        ("confidence", "double"),
    ]


def test_pandas_reads_a_copy_whose_column_labels_are_not_strings():
    frame = pd.DataFrame({0: SIZES, 1: SIZES})
    frame.to_parquet("a.parquet")
    assert [*pd.read_parquet(copy_with_results("a.parquet"))] == ["0", "1", *ADDED]
    frame.columns = pd.MultiIndex.from_tuples([("size", "min"), ("size", "max")])
    frame.to_parquet("b.parquet")
    copy = pd.read_parquet(copy_with_results("b.parquet"))
    assert copy["size"].equals(frame["size"]) and copy["cluster"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", [pa.decimal128(38, 0), pa.decimal128(38, 9), pa.decimal256(60)])
@pytest.mark.parametrize("first_id", [10**17, 10**25])
def test_decimal_ids_are_exact(dtype, first_id):
    ids = [first_id + n for n in range(3)]
    prices = [Decimal("0.5"), Decimal("1.5"), Decimal("4.5")]
    pq.write_table(pa.table({"id": pa.array(map(Decimal, ids), dtype), "price": prices}), "t.pq")
    data = read("t.pq")
    assert (data.ids, data.rows["price"].to_list()) == (list(map(str, ids)), SIZES)


def test_a_nonstandard_type_is_named():
    pl.DataFrame({"size": SIZES, "n": pl.Series([1, 2, 2], dtype=pl.Int128)}).write_parquet("t.pq")
    with pytest.raises(ReadError, match=r"more than 64 bits.*cast it"):
        read("t.pq")


def test_a_timestamp_with_a_utc_offset():
    times = pa.array([0, 10**9, 10**12], pa.timestamp("ms", "+05:30"))
    pq.write_table(pa.table({"size": SIZES, "time": times, "log": [[t] for t in times]}), "t.pq")
    assert read("t.pq").rows["time"].dt.epoch("ms").to_list() == [0, 10**9, 10**12]
    assert pq.read_table(copy_with_results("t.pq"))["time"].combine_chunks() == times


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.arrows"])
def test_a_polars_frame_is_unchanged(name):
    kind = {"t.parquet": "parquet", "t.arrow": "ipc", "t.arrows": "ipc_stream"}[name]
    frame = pl.DataFrame(
        {
            "size": SIZES,
            "grade": pl.Series(["b", "b", None], dtype=pl.Enum(["c", "b", "a"])),
            "town": pl.Series([*"xxy"], dtype=pl.Categorical),
            "note": [*"xxy"],
            "pair": pl.Series([[1, 2]] * 3, dtype=pl.Array(pl.UInt8, 2)),
            "time": [dt.time(1)] * 3,
        }
    )
    getattr(frame, f"write_{kind}")(name)
    copy = getattr(pl, f"read_{kind}")(copy_with_results(name)).drop(*ADDED)
    assert copy.equals(frame) and copy.schema == frame.schema


@pytest.fixture
def sheet():
    """A table at B2:C5."""
    sheet = openpyxl.Workbook().active
    for row in [], [None, "town", "size"], *([None, "Ulm", size] for size in SIZES):
        sheet.append(row)
    return sheet


def test_results_join_a_table_and_a_filter(sheet):
    sheet.auto_filter.ref = "B2:C5"
    sheet.parent.save("filter.xlsx")
    assert (
        openpyxl.load_workbook(copy_with_results("filter.xlsx")).active.auto_filter.ref == "B2:E5"
    )
    sheet.auto_filter.ref = None
    sheet.add_table(Table(displayName="Towns", ref="B2:C5"))
    sheet.parent.save("table.xlsx")
    table = openpyxl.load_workbook(copy_with_results("table.xlsx")).active.tables["Towns"]
    assert (table.ref, table.autoFilter.ref) == ("B2:E5", "B2:E5")
    assert [(c.id, c.name) for c in table.tableColumns][2:] == [(4, "cluster"), (5, "confidence")]


def test_styled_empty_cells_do_not_displace_results(sheet):
    for reference in "E2", "E3", "XFD4", "XFD1048576":
        sheet[reference].font = Font(bold=True)
    sheet.parent.save("t.xlsx")
    copy = copy_with_results("t.xlsx")
    after = openpyxl.load_workbook(copy).active
    assert [[cell.value for cell in row] for row in after["D2:E3"]] == [[*ADDED], [0, 0.5]]
    assert after["E2"].font.bold and after["XFD4"].font.bold
    assert pl.read_excel(copy).columns == ["town", "size", *ADDED]


def test_a_sheet_with_no_free_columns_is_refused(sheet):
    sheet.merge_cells("D3:XFD3")
    sheet.parent.save("t.xlsx")
    with pytest.raises(ReadError, match="a sheet holds 16,384"):
        copy_with_results("t.xlsx")


def test_vertically_merged_cells_are_filled(sheet):
    sheet.append([None, None, 9.5])
    sheet.merge_cells("B3:B5")
    sheet.merge_cells("C3:C4")
    sheet["B4"].font = Font(bold=True)
    sheet.append([None, "Ulm", 7.5])
    sheet.parent.save("t.xlsx")
    assert read("t.xlsx").rows.rows() == [("Ulm", 0.5), ("Ulm", 4.5), (None, 9.5), ("Ulm", 7.5)]
