import gzip
import struct

import numpy as np
import pytest
from jax.dtypes import bfloat16
from scipy import io, sparse
from sklearn.datasets import load_digits

from dpsc_core.readers import ReadError, read, read_array

IMAGES = np.random.default_rng(0).integers(256, size=(12, 4, 5), dtype=np.uint8)
TABLE = np.random.default_rng(0).normal(size=(30, 3))
CLASSES = np.arange(12) % 3


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def idx(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def test_npz_reads_x_and_names_the_rest():
    np.savez("a.npz", x=IMAGES, other=IMAGES + 1, y=CLASSES, names=[*"abcdefghijkl"])
    data = read("a.npz", labels="y", id_column="names")
    assert np.array_equal(data.rows, IMAGES)
    assert np.array_equal(data.classes, CLASSES)
    assert data.ids[-1] == "l"
    assert data.summary() == ["12 images of 4x5", "array used: x", "arrays left out: other"]


def test_two_possible_arrays_need_the_option():
    np.savez("a.npz", train=TABLE, test=TABLE[:9])
    with pytest.raises(ReadError, match=r"train \(30x3\), test \(9x3\); .* --array"):
        read("a.npz")
    assert len(read("a.npz", array="test").rows) == 9


def test_npy_is_memory_mapped():
    np.save("a.npy", IMAGES)
    assert isinstance(read_array("a.npy"), np.memmap)
    assert np.array_equal(read("a.npy").rows, IMAGES)


def test_sparse_files():
    sparse.save_npz("a.npz", sparse.csr_array(TABLE))
    io.savemat("a.mat", {"X": sparse.csc_array(TABLE), "note": "text"})
    assert np.array_equal(read("a.npz").rows.toarray(), TABLE)
    assert np.array_equal(read("a.mat").rows.toarray(), TABLE)
    sparse.save_npz("wide.npz", sparse.eye_array(10**5, format="csr"))
    assert read("wide.npz").rows.nnz == 10**5


def test_matlab_images_are_column_major_and_stacked_last():
    flat = np.array([image.ravel(order="F") for image in IMAGES])
    io.savemat("flat.mat", {"fea": flat, "gnd": CLASSES[:, None]})
    data = read("flat.mat", image_shape=(4, 5), labels="gnd")
    assert np.array_equal(data.rows, IMAGES)
    assert np.array_equal(data.classes, CLASSES)
    np.save("flat.npy", flat)
    assert np.array_equal(read("flat.npy", recipe=data.recipe).rows, IMAGES)
    io.savemat("square.mat", {"faces": np.moveaxis(IMAGES[..., :4], 0, -1)})
    assert np.array_equal(read("square.mat").rows, IMAGES[..., :4])
    io.savemat("oblong.mat", {"faces": np.moveaxis(IMAGES, 0, -1)})
    with pytest.raises(ReadError, match="--image-shape 4x5 or --image-shape 5x12"):
        read("oblong.mat")
    assert np.array_equal(read("oblong.mat", image_shape=(4, 5)).rows, IMAGES)


def test_matlab_7_3():
    h5py = pytest.importorskip("h5py")
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["X"] = TABLE.T
        file["X"].attrs["MATLAB_class"] = np.bytes_("double")
        thin, group = sparse.csc_array(TABLE * (TABLE > 0)), file.create_group("S")
        group["data"], group["ir"], group["jc"] = (
            thin.data,
            *map(np.uint64, (thin.indices, thin.indptr)),
        )
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(30))
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert np.array_equal(read("a.mat").rows, TABLE)
    assert np.array_equal(read("a.mat", array="S").rows.toarray(), thin.toarray())


def test_matlab_objects_do_not_hide_the_arrays(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    opaque = element(6, struct.pack("<II", 17, 0))
    opaque += b"".join(element(1, text) for text in (b"names", b"MCOS", b"string"))
    io.savemat("a.mat", {"X": TABLE})
    content = (tmp_path / "a.mat").read_bytes()
    opaque = element(14, opaque + element(14, b""))
    (tmp_path / "a.mat").write_bytes(content[:128] + opaque + content[128:])
    assert np.array_equal(read("a.mat").rows, TABLE)


@pytest.mark.parametrize("text", ["# Created by Octave 9\n# name: x\n 1 2\n", " 1.0e+00 2.0\n"])
def test_a_text_mat_file_says_how_to_save_it(tmp_path, text):
    (tmp_path / "a.mat").write_text(text)
    with pytest.raises(ReadError, match=r"save\('-v7', 'a.mat'\)"):
        read("a.mat")


def test_bfloat16_and_ids_as_bytes():
    halves, names = TABLE.astype(bfloat16), [f"é{i}" for i in range(30)]
    np.savez("a.npz", x=halves, names=np.strings.encode(names))
    data = read("a.npz", id_column="names")
    assert np.array_equal(data.rows, halves.astype(np.float32))
    assert data.ids == names


def test_idx(tmp_path):
    (tmp_path / "images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES)))
    (tmp_path / "labels.idx1").write_bytes(idx(CLASSES.astype(">i4"), 0x0C))
    data = read("images-idx3-ubyte.gz", labels="labels.idx1")
    assert np.array_equal(data.rows, IMAGES)
    assert np.array_equal(data.classes, CLASSES)


def test_a_label_stacked_onto_an_array_does_not_slip_in():
    np.save("a.npy", np.c_[TABLE, np.arange(30) % 3])
    with pytest.raises(ReadError, match=r"column 4 may be .* --labels 4"):
        read("a.npy")
    data = read("a.npy", labels="4")
    assert np.array_equal(data.rows, TABLE)
    assert np.array_equal(read("a.npy", recipe=data.recipe).rows, TABLE)
    np.save("new.npy", TABLE)
    assert np.array_equal(read("new.npy", recipe=data.recipe).rows, TABLE)


def test_a_label_is_noticed_among_small_whole_numbers():
    np.save("a.npy", np.column_stack(load_digits(return_X_y=True)))
    with pytest.raises(ReadError, match="column 65 may be"):
        read("a.npy")


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.95])
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "a.idx", "a.idx.gz"])
def test_a_truncated_file_is_named(tmp_path, name, share):
    np.save("a.npy", IMAGES)
    np.savez("a.npz", x=IMAGES)
    io.savemat("a.mat", {"x": TABLE})
    (tmp_path / "a.idx").write_bytes(idx(IMAGES))
    (tmp_path / "a.idx.gz").write_bytes(gzip.compress(idx(IMAGES)))
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ReadError, match=f"{name}: the file is (empty|truncated)"):
        read(name)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.array([[{}, 1]], object), {}, "pickled"),
        (np.arange(5), {}, r"shape \(5,\)"),
        (np.where(np.arange(90).reshape(30, 3) == 7, np.inf, TABLE), {}, "Row 2, column 1 .* inf"),
        (TABLE, {"image_shape": (2, 2)}, "do not make images of 2x2"),
        (TABLE, {"decimal": ","}, "--decimal does not apply"),
        (IMAGES, {"labels": "y"}, "no array or file called 'y'"),
        (IMAGES, {"ignore": "1"}, "--ignore"),
    ],
)
def test_bad_arrays(array, options, message):
    np.save("a.npy", array)
    with pytest.raises(ReadError, match=message):
        read("a.npy", **options)


def test_an_array_past_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.idx").write_bytes(struct.pack(">HBB3I", 0, 8, 3, 10**6, 1000, 1000))
    with pytest.raises(ReadError, match="the limit is 8 GiB"):
        read("huge.idx")


def test_a_recipe_refuses_pixels_on_another_scale():
    np.save("bytes.npy", IMAGES)
    np.save("unit.npy", IMAGES / 255)
    for fitted, new in ("bytes.npy", "unit.npy"), ("unit.npy", "bytes.npy"):
        with pytest.raises(ReadError, match="255"):
            read(new, recipe=read(fitted).recipe)
