"""Property tests: numbers, delimited text, each table writer and model files."""

import csv
import io
import tempfile
from contextlib import chdir, contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st
from polars.testing import assert_frame_equal

from dpsc_core.estimator import Clusterer
from dpsc_core.preprocessing.numbers import parse_number
from dpsc_core.preprocessing.text_columns import convert_text
from dpsc_core.readers import read, write_back

ROW_COUNT = 5
SIZES = [0.5, 7.25, 1.5, 4.5, 2.75]
ADDED = {
    "cluster": np.array([0, 1, 1, 0, 2]),
    "cluster_name": np.array(["a,b", 'say "é"', 'say "é"', "a,b", "c"]),
    "confidence": np.linspace(0, 1, ROW_COUNT),
}
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text("ab é漢,;\t|\"'\n=<&", max_size=6).map("x{}x".format)
DATETIMES = st.datetimes(pd.Timestamp("1950-01-01"), pd.Timestamp("2100-01-01"))


def build_column(elements, dtype):
    values = st.lists(st.none() | elements, min_size=ROW_COUNT, max_size=ROW_COUNT)
    return values.map(lambda cells: pd.Series(cells, dtype=dtype))


PLAIN_COLUMNS = (
    build_column(st.integers(-(10**9), 10**9), "Int64")
    | build_column(st.floats(-1e9, 1e9), float)
    | build_column(TEXTS, "str")
    | build_column(st.booleans(), "boolean")
)
ANNOTATION_COLUMNS = (
    PLAIN_COLUMNS
    | build_column(st.integers(2**60, 2**60 + 9), "Int64")
    | build_column(st.sampled_from("ab"), pd.CategoricalDtype([*"cba"], ordered=True))
)
TYPED_COLUMNS = (
    ANNOTATION_COLUMNS
    | build_column(st.integers(0, 2**64 - 1), "UInt64")
    | build_column(DATETIMES, "datetime64[ns]")
    | build_column(DATETIMES, "datetime64[us]").map(lambda c: c.dt.tz_localize("Etc/GMT+3"))
    | build_column(st.decimals(-(10**20), 10**20, places=3), object)
    | build_column(st.binary(max_size=3), object)
    | build_column(st.lists(st.integers(0, 9), min_size=1, max_size=3), object)
)
INDICES = st.sampled_from(
    [
        pd.RangeIndex(ROW_COUNT),
        pd.RangeIndex(10, 20, 2, name="step"),
        pd.Index([*"vwxyz"]),
        pd.MultiIndex.from_arrays([[*"aabbb"], [1, 2, 1, 2, 3]], names=["site", None]),
    ]
)


def build_frames(columns):
    def build_frame(drawn):
        return pd.DataFrame({"size": SIZES} | {f"c{j}": column for j, column in enumerate(drawn)})

    return st.lists(columns, min_size=1, max_size=4).map(build_frame)


@contextmanager
def enter_temporary_directory():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def assert_copy_equals_original(name, frame, read_pandas, read_polars):
    data = read(name, ignore=list(frame)[1:])
    write_back(name, copy := f"out-{name}", data, ADDED)
    after = read_pandas(copy)
    pd.testing.assert_frame_equal(after.drop(columns=[*ADDED]), read_pandas(name), check_exact=True)
    assert after[[*ADDED]].to_dict("list") == {key: [*values] for key, values in ADDED.items()}
    assert_frame_equal(read_polars(copy).drop(*ADDED), read_polars(name), check_exact=True)


@given(build_frames(TYPED_COLUMNS), INDICES, st.sampled_from(["parquet", "feather"]))
def test_arrow_writers_only_add_columns(frame, index, kind):
    frame.index, frame.attrs = index, {"unit": "mm"}
    with enter_temporary_directory():
        getattr(frame, f"to_{kind}")(name := f"t.{kind}")
        read_polars = pl.read_parquet if kind == "parquet" else pl.read_ipc
        assert_copy_equals_original(name, frame, getattr(pd, f"read_{kind}"), read_polars)
        if kind == "parquet":
            before, after = pq.read_table(name), pq.read_table(f"out-{name}")
            assert after.drop_columns([*ADDED]).equals(before, check_metadata=True)


@given(build_frames(PLAIN_COLUMNS), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_the_text_writer_only_adds_columns(frame, separator, line_ending):
    with enter_temporary_directory():
        frame.to_csv("t.csv", index=False, sep=separator, lineterminator=line_ending)
        assert_copy_equals_original(
            "t.csv",
            frame,
            lambda name: pd.read_csv(name, sep=separator),
            lambda name: pl.read_csv(name, separator=separator),
        )


@settings(max_examples=15)
@given(build_frames(PLAIN_COLUMNS | build_column(DATETIMES, "datetime64[us]")))
def test_the_workbook_writer_only_adds_columns(frame):
    with enter_temporary_directory():
        frame.to_excel("t.xlsx", index=False)
        assert_copy_equals_original(
            "t.xlsx",
            frame,
            pd.read_excel,
            lambda name: pl.read_excel(name, drop_empty_cols=False),
        )


@settings(max_examples=10)
@given(build_frames(ANNOTATION_COLUMNS.filter(lambda column: column.notna().any())))
def test_the_h5ad_writer_only_adds_columns(frame):
    anndata = pytest.importorskip("anndata")
    with enter_temporary_directory():
        anndata.AnnData(np.eye(ROW_COUNT), frame.set_axis([*"vwxyz"])).write_h5ad("t.h5ad")
        write_back("t.h5ad", "out.h5ad", read("t.h5ad"), ADDED)
        before, after = anndata.read_h5ad("t.h5ad"), anndata.read_h5ad("out.h5ad")
        pd.testing.assert_frame_equal(after.obs.drop(columns=[*ADDED]), before.obs)
        assert [*after.obs] == [*frame, *ADDED] and after.obs.cluster.dtype == "category"
        assert np.array_equal(after.X, before.X)
        after.write_h5ad("again.h5ad")


@given(FLOATS, st.sampled_from(".,"))
def test_a_float_is_parsed_exactly(value, mark):
    text = repr(value).replace(".", mark)
    assert parse_number(text, mark) == convert_text(pl.Series([text]), "number", mark)[0] == value


@settings(max_examples=100)
@given(
    st.decimals(0, 10**12, places=2),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
    st.sampled_from(["{}", "+{}", "${}", "{} €", "-{}", "−{}", "({})", "{}-", "-${}"]),
)
def test_a_formatted_amount_is_parsed_exactly(amount: Decimal, marks, template):
    text = template.format(f"{amount:,f}".translate(str.maketrans(",.", marks)))
    expected = float(amount) * (-1 if {*template} & {*"-−("} else 1)
    assert convert_text(pl.Series([text]), "number", marks[1])[0] == expected


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(TEXTS, st.floats(-1e6, 1e6), st.integers(-999, 999)), min_size=1, max_size=4
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_delimited_text_is_read_as_written(rows, separator, line_ending, quoting, encoding):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_ending, quoting=quoting)
    writer.writerows([("id", "a", "b"), *rows])
    with enter_temporary_directory():
        Path("t.csv").write_bytes(text.getvalue().encode(encoding))
        data = read("t.csv", id_column="id", decimal=".")
    assert [(name, *cells) for name, cells in zip(data.ids, data.rows.rows(), strict=True)] == rows


class Holder(Clusterer):
    def _validate_attributes(self, sizes):
        pass


ARRAYS = numpy_st.arrays(
    st.sampled_from([bool, np.uint8, np.int64, np.float32, np.float64, "U3"]),
    numpy_st.array_shapes(min_side=0, max_side=3),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(VALUES)
def test_a_model_file_returns_each_value_with_its_type(value):
    model = Holder()
    model.labels_, model.value = np.arange(3), value
    with enter_temporary_directory(), np.printoptions(floatmode="unique"):
        model.save("model.npz")
        assert repr(Holder.load("model.npz").value) == repr(value)
