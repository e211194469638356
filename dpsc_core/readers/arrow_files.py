"""Parquet and Arrow files. pyarrow reads and writes them, since it keeps types and metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dpsc_core.readers import limits
from dpsc_core.readers.dataset import ReadError
from dpsc_core.readers.grid import Grid
from dpsc_core.readers.streams import report_corruption

PARQUET_SUFFIXES = (".parquet", ".pq")
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
SPARK_TYPES = {"b": "boolean", "i": "long", "f": "double"}


def read_arrow_grid(path: Path) -> Grid:
    """Read a Parquet or Arrow file."""
    return build_grid(load_table(path))


def build_grid(table: pa.Table) -> Grid:
    if not table.num_rows or not table.num_columns:
        raise ReadError("there are no rows of data.")
    cells = pl.DataFrame(
        {f"{j}": _convert_column(column) for j, column in enumerate(table.columns)}
    )
    return Grid(cells, table.column_names, np.arange(table.num_rows))


def load_table(path: Path) -> pa.Table:
    """Return a Parquet or Arrow file as it is stored."""
    with report_corruption(pa.ArrowException), pa.OSFile(bytes(path)) as file:
        try:
            is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
            return _load_parquet(file) if is_parquet else _load_ipc(file, _is_ipc_stream(path))
        except pa.ArrowNotImplementedError as error:  # such as polars' own Int128
            raise ReadError(f"a column has a type outside Arrow's ({error}); cast it.") from error


def write_table(source: Path, output: Path, table: pa.Table, added: dict[str, np.ndarray]) -> None:
    """Write the ``table`` of ``source`` to ``output`` in the same format, with ``added``."""
    metadata = dict(table.schema.metadata or {})
    if pandas := table.schema.pandas_metadata:
        added = _adapt_pandas_labels(pandas, added, metadata)
    if SPARK_SCHEMA in metadata:  # Spark reads only the columns that this lists
        spark = json.loads(metadata[SPARK_SCHEMA])
        for name, values in added.items():
            kind = SPARK_TYPES.get(values.dtype.kind, "string")
            spark["fields"].append({"name": name, "type": kind, "nullable": True, "metadata": {}})
        metadata[SPARK_SCHEMA] = json.dumps(spark).encode()
    for name, values in added.items():
        table = table.append_column(name, pa.array(values.tolist()))
    table = table.replace_schema_metadata(metadata or None)
    with pa.OSFile(bytes(output), "wb") as file:
        if source.suffix.lower() not in PARQUET_SUFFIXES:
            create_writer = pa.ipc.new_stream if _is_ipc_stream(source) else pa.ipc.new_file
            with create_writer(file, table.schema) as writer:
                writer.write_table(table)
            return
        with pa.OSFile(bytes(source)) as original:
            options = _get_writer_options(pq.read_metadata(original))
        with pq.ParquetWriter(file, table.schema, **options) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(metadata)


def _is_ipc_stream(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) != b"ARROW1"


def _load_ipc(file: pa.NativeFile, is_stream: bool) -> pa.Table:
    if is_stream:  # which has no row count in its header
        batches = reader = pa.ipc.open_stream(file)
    else:
        reader = pa.ipc.open_file(file)
        limits.require_memory((reader.count_rows(), len(reader.schema)), 8)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    loaded, size = [], 0
    for batch in batches:
        loaded.append(batch)
        limits.require_bytes(size := size + batch.nbytes, "the file's first batches")
    return pa.Table.from_batches(loaded, reader.schema)


def _load_parquet(file: pa.NativeFile) -> pa.Table:
    metadata = pq.read_metadata(file)
    limits.require_column_count(metadata.num_columns, limits.MAX_TABLE_COLUMNS)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    size = sum(c.num_values * (4 if c.physical_type == "FLOAT" else 8) for c in chunks)
    limits.require_bytes(size, f"{metadata.num_rows:,} rows")

    def read_columns(names: list[str] | None, **options: Any) -> pa.Table:
        return pq.ParquetFile(file, metadata=metadata, **options).read(names)

    # The header does not give the decoded size of dictionary-encoded text.
    encoded = [c for c in chunks if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page]
    for name in {c.path_in_schema for c in encoded}:
        for part in read_columns([name], read_dictionary=[name]).column(0).chunks:
            if pa.types.is_dictionary(part.type):
                size += pc.binary_length(part.dictionary).take(part.indices).sum().as_py() or 0
    limits.require_bytes(size, f"{metadata.num_rows:,} rows")

    # INT96 timestamps outside the years 1677 to 2262 overflow 64-bit nanoseconds.
    int96 = list({c.path_in_schema for c in chunks if c.physical_type == "INT96"})
    microseconds = read_columns(int96, coerce_int96_timestamp_unit="us")
    fits = not int96 or read_columns(int96).cast(microseconds.schema, safe=False) == microseconds
    return read_columns(None, coerce_int96_timestamp_unit="ns" if fits else "us")


def _get_writer_options(original: pq.FileMetaData) -> dict[str, Any]:
    """Keep the encodings that older readers depend on, and the compression."""
    columns = list(map(original.schema.column, range(original.num_columns)))
    codec = original.row_group(0).column(0).compression
    return {
        "compression": {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec),
        "data_page_version": "1.0",
        "store_schema": b"ARROW:schema" in (original.metadata or {}),
        "use_compliant_nested_type": False,  # which would rename the items of lists
        "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in columns)
        and all(c.logical_type.type != "TIMESTAMP" for c in columns),
    }


def _adapt_pandas_labels(
    pandas: dict[str, Any], added: dict[str, np.ndarray], metadata: dict[bytes, bytes]
) -> dict[str, np.ndarray]:
    """pandas parses each column name as a label of the stored type, such as a tuple or an int."""
    levels = pandas.get("column_indexes", [])
    if any(level["numpy_type"] not in ("str", "string", "object") for level in levels):
        text = {"pandas_type": "unicode", "numpy_type": "object", "metadata": None}
        pandas["column_indexes"] = [level | text for level in levels]
        metadata[b"pandas"] = json.dumps(pandas).encode()
    padding = [""] * (len(levels) - 1)
    return {str((name, *padding)): values for name, values in added.items()} if padding else added


def _convert_column(column: pa.ChunkedArray) -> pl.Series:
    """Convert to polars, which fails on UTC offsets, 256-bit decimals and some nested types."""
    dtype = column.type
    if isinstance(dtype, pa.BaseExtensionType):
        return _convert_column(column.cast(dtype.storage_type))
    if pa.types.is_dictionary(dtype) and pa.types.is_timestamp(dtype.value_type):
        return _convert_column(column.cast(dtype.value_type))
    if pa.types.is_timestamp(dtype) and dtype.tz:
        column = column.cast(pa.timestamp(dtype.unit, "UTC"))
    elif pa.types.is_decimal256(dtype):
        column = column.cast(pa.string())
    elif pa.types.is_interval(dtype) or (pa.types.is_nested(dtype) and not _is_vector(dtype)):
        return pl.repeat(b"", len(column), eager=True)  # left out, as neither numbers nor text
    return pl.Series(column)


def _is_vector(dtype: pa.DataType) -> bool:
    if isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _is_vector(dtype.value_type)
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_boolean(dtype)
