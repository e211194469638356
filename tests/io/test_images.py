import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from dpsc_core.readers import ReadError, images, limits, read

GREY = np.zeros((16, 24), np.uint8)
GREY[:8, :8], GREY[8:, 16:] = 255, 128


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif, quality=100)


def inked(path):
    """Black ink whose shape is all in the alpha channel."""
    Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY])).save(path)


SAVERS = {
    "palette.gif": lambda path: Image.fromarray(GREY).convert("P").save(path),
    "rgb.BMP": lambda path: Image.fromarray(GREY).convert("RGB").save(path),
    "cmyk.tif": lambda path: Image.fromarray(GREY).convert("CMYK").save(path),
    "deep.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "twelve.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 16).save(path),
    "float.tif": lambda path: Image.fromarray(GREY / np.float32(255)).save(path),
    "double.tif": lambda path: tifffile.imwrite(path, GREY / 255),
    "subject.happy": lambda path: Image.fromarray(GREY).save(path, "PNG"),
    "alpha.png": inked,
    "turned.png": turned,
    "turned.jpg": turned,
    "turned.tif": turned,
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("alone", [True, False])
def test_every_mode_gives_the_same_pixels(tmp_path, name, alone):
    SAVERS[name](tmp_path / name)
    if not alone:
        Image.fromarray(GREY).save(tmp_path / "plain.png")
    rows = read(tmp_path).rows
    assert rows.shape == (2 - alone, 16, 24)
    assert np.abs(rows.astype(int) - GREY).max() <= 1


def test_white_ink_on_a_clear_ground_stays_visible(tmp_path):
    Image.fromarray(np.dstack([0 * GREY + 255] * 3 + [GREY])).save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path).rows[0], GREY)


def test_nested_directories_in_natural_order_with_strays_counted(photos):
    for name in (".DS_Store", "level/._1.png", "notes.txt", "Thumbs.db"):
        (photos / name).write_text("P1 is no image")
    (photos / "loop").symlink_to(photos)
    data = read(photos, labels="folders")
    assert data.ids[:3] == ["level/0.png", "level/1.png", "level/2.png"]
    assert data.classes.tolist() == ["level"] * 12 + ["upright"] * 12
    assert data.summary() == [
        "24 images of 16x16",
        "resized 6 images to 16x16",
        "passed over 5 other items: 2 hidden, 1 loop/, 1 .db, 1 .txt",
    ]


def test_large_colour_images_shrink_and_keep_their_colour(tmp_path):
    Image.new("RGB", (600, 300), (200, 0, 50)).save(tmp_path / "a.png")
    Image.new("L", (600, 300), 90).save(tmp_path / "b.png")
    rows = read(tmp_path).rows
    assert rows.shape == (2, 32, 64, 3)
    assert rows[:, 5, 5].tolist() == [[200, 0, 50], [90, 90, 90]]


def test_a_recipe_repeats_size_mode_and_depth(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 4 + 1000).save(tmp_path / "fit.png")
    recipe = read(tmp_path).recipe
    Image.fromarray(np.full((5, 5), 1400, np.uint16)).save(tmp_path / "new.png")
    assert np.array_equal(read(tmp_path / "new.png", recipe=recipe).rows, np.full((1, 16, 24), 100))


COLOUR = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
DEEP = COLOUR.astype(np.uint16)
DEEP_SAVERS = {
    "a.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP)),
    "alpha.png": lambda path: path.write_bytes(
        imagecodecs.png_encode(np.dstack([DEEP, np.full(GREY.shape, 65535, np.uint16)]))
    ),
    "a.jp2": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(DEEP, reversible=True)),
    "a.ppm": lambda path: path.write_bytes(b"P6 24 16 65535\n" + DEEP.astype(">u2").tobytes()),
    "lzw.tif": lambda path: tifffile.imwrite(path, DEEP, compression="lzw"),
    "planar.tif": lambda path: tifffile.imwrite(
        path, np.moveaxis(DEEP, 2, 0), photometric="rgb", planarconfig="separate"
    ),
    "double.tif": lambda path: tifffile.imwrite(path, COLOUR / 255, photometric="rgb"),
    "turned.tif": lambda path: tifffile.imwrite(path, np.rot90(DEEP), extratags=[(274, 3, 1, 6)]),
}


@pytest.mark.parametrize("name", DEEP_SAVERS)
def test_deep_colour_keeps_its_low_bits(tmp_path, name):
    DEEP_SAVERS[name](tmp_path / name)
    assert np.array_equal(read(tmp_path).rows, [COLOUR])
    assert read(tmp_path, image_shape=(8, 12)).rows.shape == (1, 8, 12)


def test_raw_files_are_passed_over_and_counted(photos):
    for name in "a.DNG", "b.nef":
        tifffile.imwrite(photos / name, COLOUR)
    tifffile.imwrite(photos / "renamed.tif", COLOUR, extratags=[(50706, 1, 4, (1, 4, 0, 0))])
    data = read(photos)
    assert len(data.rows) == 24
    assert data.notes[-1] == "passed over 3 other items: 1 .dng, 1 .nef, 1 .tif"


@pytest.mark.parametrize(
    "entries",
    [
        [(0x0112, 3, 1, b"\6\0\0\0"), (0x011A, 2, 3, b"72\0\0")],  # a resolution as text
        [(0x0112, 2, 2, b"6\0\0\0")],
        [(0x0112, 3, 2, b"\6\0\6\0")],
    ],
)
def test_exif_tags_of_the_wrong_type(tmp_path, entries):
    tags = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + tags + bytes(4)
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "a.jpg", exif=exif, quality=100)
    assert np.abs(read(tmp_path).rows[0].astype(int) - GREY).max() <= 1


def test_limits_are_checked_before_any_image_is_decoded(photos, monkeypatch):
    monkeypatch.setattr(images, "read_pixels", None)
    with pytest.raises(ReadError, match="the limit is 8 GiB"):
        read(photos, image_shape=(30_000, 30_000))
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 500)
    with pytest.raises(ReadError, match=r"level/0\.png has more than the limit of 500 pixels"):
        read(photos)


def test_a_directory_with_no_images(tmp_path):
    (tmp_path / "a.csv").write_text("1,2")
    with pytest.raises(ReadError, match=r"no images .*1 \.csv"):
        read(tmp_path)
