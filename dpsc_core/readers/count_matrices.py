"""Matrix Market files, and 10x Genomics' count matrices in that format or in HDF5."""

import csv
import re
from pathlib import Path

from scipy import io, sparse

from dpsc_core.readers import limits
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe, create_row_ids
from dpsc_core.readers.formats import find_count_matrices
from dpsc_core.readers.joining import concatenate_datasets, shorten_names
from dpsc_core.readers.single_cell import build_dataset, import_optional
from dpsc_core.readers.streams import open_bytes, report_corruption
from dpsc_core.runtime.formatting import format_list

SAMPLE_SUFFIX = re.compile(r"[-_./]*((filtered|raw)_\w+_bc_)?matri\w+\.(mtx(\.gz)?|h5)$")


def read_count_matrices(path: Path, options: Options, recipe: Recipe | None) -> Dataset:
    """Read a matrix, or all samples in a directory, whose ids then start with the sample's name."""
    files, parts = find_count_matrices(path), []
    for file in files:
        read_file = _read_hdf5 if file.suffix.lower() == ".h5" else _read_matrix_market
        try:
            with report_corruption(csv.Error):
                matrix, ids, names, feature_types = read_file(file, path.is_dir())
            parts.append(build_dataset(matrix, ids, names, feature_types, options, recipe))
        except ReadError as error:
            raise ReadError(f"{file}: {error}" if path.is_dir() else str(error)) from error
        recipe = recipe or parts[0].recipe  # matches the other samples' genes by name
    if len(parts) == 1:
        notes = (f"matrix used: {files[0].relative_to(path).as_posix()}",) * path.is_dir()
        return parts[0]._replace(notes=(*notes, *parts[0].notes))
    samples = [SAMPLE_SUFFIX.sub("", name) or name for name in shorten_names(files)]
    data = concatenate_datasets(files, parts, parts[0], samples)
    return data._replace(notes=(f"samples joined: {format_list(samples)}", *data.notes))


def _read_matrix_market(path: Path, needs_barcodes: bool) -> tuple:
    """With barcodes beside it, the matrix is 10x's, whose cells are the columns."""
    prefix = path.name.rpartition("matrix.mtx")[0]

    def read_lines(*names: str) -> list[list[str]] | None:
        for beside in (path.with_name(f"{prefix}{n}.tsv{gz}") for n in names for gz in ("", ".gz")):
            if beside.exists():
                with open_bytes(beside) as stream:
                    lines = stream.read().decode("utf-8-sig").splitlines()
                rows = csv.reader(filter(str.strip, lines), delimiter="\t")  # R quotes its cells
                return [[" ".join(cell.split()) for cell in row] for row in rows]
        return None

    row_count, column_count, stored_count, *_ = io.mminfo(path)
    limits.require_sparse_shape((row_count, column_count), stored_count, 16)
    barcodes, features = read_lines("barcodes"), read_lines("features", "genes")
    if barcodes is None and features is None and not needs_barcodes:
        return io.mmread(path, spmatrix=False), create_row_ids(row_count), None, []
    if not barcodes or not features or (len(features), len(barcodes)) != (row_count, column_count):
        raise ReadError(
            f"the matrix has {row_count:,} features and {column_count:,} cells, and needs "
            f"a {prefix}features.tsv (or genes.tsv) and a barcodes.tsv with a line for each."
        )
    matrix = sparse.csr_array(io.mmread(path, spmatrix=False).T)
    names, types = [row[:2][-1] for row in features], ["".join(row[2:3]) for row in features]
    return matrix, [row[0] for row in barcodes], names, types


def _read_hdf5(path: Path, _: bool) -> tuple:
    """Cell Ranger 3 and later write one group, ``matrix``; earlier versions one for each genome."""
    blocks, names, types = [], [], []
    with import_optional("h5py", ".h5").File(path, "r") as file:
        for group in (file[key] for key in file if f"{key}/barcodes" in file):
            shape = tuple(group["shape"][()].tolist()[::-1])
            limits.require_sparse_shape(shape, len(group["data"]), 16)
            arrays = tuple(group[key][()] for key in ("data", "indices", "indptr"))
            blocks.append(sparse.csr_array(arrays, shape))
            blocks[-1].check_format()
            barcodes = group["barcodes"].asstr("utf-8")[()].tolist()
            if "features" in group:
                types += group["features/feature_type"].asstr("utf-8")[()].tolist()
            names += group["features/name" if types else "gene_names"].asstr("utf-8")[()].tolist()
    if not blocks:
        raise ReadError("this HDF5 file is no 10x Genomics matrix; save the data as .h5ad or .npz.")
    return sparse.hstack(blocks, "csr"), barcodes, names, types
