"""AnnData files and 10x Genomics' matrices."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from dpsc_core.readers import ReadError, Recipe, read, write_back

COUNTS = np.random.default_rng(0).poisson(2, (6, 4))
BARCODES, GENES = [*"uvwxyz"], [*"ABCD"]
FEATURE_TYPES = ["Gene Expression"] * 3 + ["Antibody Capture"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def anndata():
    return pytest.importorskip("anndata")


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py")


def write_mtx(prefix, counts=COUNTS, order=(0, 1, 2, 3)):
    Path(f"{prefix}x").parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(counts[:, order].T))
    features = "".join(f"E{j}\t{GENES[j]}\t{FEATURE_TYPES[j]}\n" for j in order)
    Path(f"{prefix}features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    Path(f"{prefix}barcodes.tsv").write_text("\n".join(BARCODES))


def assert_genes_only(data):
    assert np.array_equal(data.rows.toarray(), COUNTS[:, :3])
    assert (data.ids, data.recipe.columns) == (BARCODES, (*"ABC",))


def test_h5ad(anndata, monkeypatch):
    obs = pd.DataFrame({"type": [*"aabbc", None]}, index=BARCODES)
    cells = anndata.AnnData(sparse.csr_array(COUNTS), obs)
    cells.var_names, cells.obsm["X_pca"] = GENES, np.eye(6)
    cells.write_h5ad("t.h5ad")
    data = read("t.h5ad", labels="type", ignore="B")
    assert np.array_equal(data.rows.toarray(), COUNTS[:, [0, 2, 3]])
    assert (data.ids, data.recipe.columns) == (BARCODES, (*"ACD",))
    assert [*data.classes] == [*"aabbc", ""]
    assert np.array_equal(read("t.h5ad", array="X_pca").rows, np.eye(6))
    write_back("t.h5ad", "out.h5ad", data, {"cluster": np.arange(6), "type": np.array([*"pqrstu"])})
    after = anndata.read_h5ad("out.h5ad")
    assert after.obs.loc["v"].to_dict() == {"type": "a", "cluster_2": 1, "type_2": "q"}
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ReadError, match=r"pip install 'dpsc\[h5ad\]'"):
        read("t.h5ad")


def test_unannotated_cells_are_not_scored(anndata, dpsc, blobs):
    rows, groups = blobs
    types = [None if index < 9 else "abc"[group] for index, group in enumerate(groups)]
    obs = pd.DataFrame({"type": types}, index=list(map(str, range(60))))
    anndata.AnnData(rows, obs).write_h5ad("t.h5ad")
    assert "ACC 100.0%" in dpsc("cluster t.h5ad -k 3 --method forest -o out --labels type")


def test_h5ad_antibodies_are_left_out_unless_the_model_has_them(anndata):
    var = pd.DataFrame({"feature_types": FEATURE_TYPES}, index=GENES)
    anndata.AnnData(sparse.csr_array(COUNTS), pd.DataFrame(index=BARCODES), var).write_h5ad(
        "t.h5ad"
    )
    assert_genes_only(data := read("t.h5ad"))
    assert_genes_only(read("t.h5ad", recipe=data.recipe))
    assert np.array_equal(read("t.h5ad", recipe=Recipe((4,), (*GENES,))).rows.toarray(), COUNTS)


@pytest.mark.parametrize("version", ["0.6", "0.7"])
def test_an_old_h5ad_is_read_and_written_back(anndata, h5py, version):
    codes, levels = np.int8([0, 0, 1, 1, 1, 0]), np.array([b"B", b"T"])
    with h5py.File("old.h5ad", "w") as file:
        matrix = sparse.csr_array(COUNTS)
        for key in "data", "indices", "indptr":
            file[f"X/{key}"] = getattr(matrix, key)
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=matrix.shape)
        if version == "0.6":
            file["obs"] = np.rec.fromarrays([np.bytes_(BARCODES), codes], names="index,type")
            file["var"] = np.rec.fromarrays([np.bytes_(GENES)], names="index")
            file["uns/type_categories"] = levels
        else:
            for key, names, columns in ("obs", BARCODES, ["type"]), ("var", GENES, []):
                file[f"{key}/_index"] = np.array(names, h5py.string_dtype())
                file[key].attrs.update({"_index": "_index", "column-order": columns})
                file[key].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
            file["obs/type"] = codes
            file["obs/__categories/type"] = np.array(["B", "T"], h5py.string_dtype())
            file["obs/__categories/type"].attrs["ordered"] = False
            file["obs/type"].attrs["categories"] = file["obs/__categories/type"].ref
    data = read("old.h5ad", labels="type")
    assert np.array_equal(data.rows.toarray(), COUNTS)
    assert (data.ids, [*data.classes]) == (BARCODES, [*"BBTTTB"])
    write_back("old.h5ad", "out.h5ad", data, {"cluster": np.arange(6)})
    after = anndata.read_h5ad("out.h5ad")
    assert after.obs.to_dict("list") == {"type": [*"BBTTTB"], "cluster": [*range(6)]}
    assert np.array_equal(after.X.toarray(), COUNTS)


def test_a_10x_directory():
    write_mtx("run/")
    assert_genes_only(read("run"))
    Path("run/matrix.mtx").write_bytes(gzip.decompress(Path("run/matrix.mtx.gz").read_bytes()))
    assert_genes_only(read("run"))
    rows = zip(GENES, FEATURE_TYPES, strict=True)
    Path("run/features.tsv").write_text(
        "".join(f'"E"\t"{g}"\t"{t.lower()} "\n \n' for g, t in rows)
    )
    assert_genes_only(read("run"))
    Path("run/barcodes.tsv").unlink()
    with pytest.raises(ReadError, match=r"barcodes\.tsv"):
        read("run")


def test_samples_in_one_directory_are_joined_by_gene():
    write_mtx("study/GSM1_")
    write_mtx("study/GSM2_", COUNTS + 1, (2, 1, 0, 3))
    data = read("study")
    assert np.array_equal(data.rows.toarray(), np.vstack([COUNTS, COUNTS + 1])[:, :3])
    assert data.ids == [f"GSM{n}:{barcode}" for n in (1, 2) for barcode in BARCODES]
    write_mtx("study/GSM3_", order=(0, 1))
    with pytest.raises(ReadError, match=r"GSM3_matrix.* missing: C"):
        read("study")


@pytest.mark.parametrize("name", ["filtered_feature_bc_matrix", "filtered_gene_bc_matrices/hg19"])
def test_cell_ranger_output_gives_the_filtered_matrix(name):
    write_mtx(f"run/outs/{name}/")
    write_mtx("run/outs/raw_feature_bc_matrix/", COUNTS + 1)
    assert_genes_only(read("run/outs"))
    assert_genes_only(read("run"))


@pytest.mark.parametrize("group_name", ["matrix", "GRCh38"])
def test_a_10x_hdf5_file(h5py, group_name):
    Path("outs").mkdir()
    with h5py.File(path := "outs/filtered_feature_bc_matrix.h5", "w") as file:
        group = file.create_group(group_name)
        matrix = sparse.csc_array(COUNTS.T[: 4 if group_name == "matrix" else 3])
        for key in "data", "indices", "indptr", "shape":
            group[key] = getattr(matrix, key)
        group["barcodes"] = np.bytes_(BARCODES)
        if group_name == "matrix":
            group["features/name"] = np.bytes_(GENES)
            group["features/feature_type"] = np.bytes_(FEATURE_TYPES)
        else:
            group["gene_names"] = np.bytes_(GENES[:3])
    assert_genes_only(read(path))
    assert_genes_only(read("outs"))
    with h5py.File("other.h5", "w") as file:
        file["x"] = COUNTS
    with pytest.raises(ReadError, match="no 10x Genomics matrix"):
        read("other.h5")
