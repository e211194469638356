"""TIFF files with extra samples, or with codecs that Pillow lacks."""

import numpy as np
import pytest
import tifffile

from dpsc_core.readers import read
from dpsc_core.readers.pixels import read_photo

BANDS = np.random.default_rng(0).integers(256, size=(8, 9, 6), dtype=np.uint8)
BANDS[0, 0], BANDS[0, 1] = 0, 255


@pytest.fixture
def read_tiff(tmp_path):
    def write_and_read(samples, image_shape=None, **options):
        tifffile.imwrite(tmp_path / "t.tif", samples, **options)
        return read(tmp_path / "t.tif", image_shape=image_shape).rows[0]

    return write_and_read


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize(
    ("photometric", "count", "groups"),
    [
        ("rgb", 4, [[0], [1], [2]]),
        ("minisblack", 2, [[0], [1], [0]]),
        ("minisblack", 4, [[0, 1], [2], [3]]),
        ("minisblack", 6, [[0, 1], [2, 3], [4, 5]]),
    ],
)
def test_unmarked_samples_are_not_alpha(read_tiff, planar, scale, photometric, count, groups):
    samples = np.moveaxis(BANDS[..., :count] * scale, 2, 0 if planar == "separate" else 2)
    extra = ["unspecified"] * (count - (3 if photometric == "rgb" else 1))
    options = {"photometric": photometric, "planarconfig": planar, "extrasamples": extra}
    expected = np.dstack([BANDS[..., group].mean(axis=2) for group in groups])
    assert np.abs(read_tiff(samples, **options) - expected).max() <= 0.5
    if photometric == "minisblack":
        assert np.array_equal(read_tiff(samples, (8, 9), **options), BANDS[..., 0])


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_marked_alpha_is_composited(read_tiff, scale):
    samples = BANDS[..., :5].copy()
    samples[:4, :, 4], samples[4:, :, 4] = 255, 0
    pixels = read_tiff(
        samples * scale, photometric="rgb", planarconfig="contig", extrasamples=[0, 2]
    )
    assert np.array_equal(pixels[:4], BANDS[:4, :, :3]) and (pixels[4:] == 255).all()


@pytest.mark.parametrize("compression", ["jpeg2000", "jpegxl", "zstd", "png"])
@pytest.mark.parametrize("samples", [BANDS[..., 0], BANDS[..., :3]])
def test_lossless_codecs_are_exact_and_upright(read_tiff, compression, samples):
    orientation = (274, "H", 1, 6, True)
    pixels = read_tiff(np.rot90(samples), compression=compression, extratags=[orientation])
    assert np.array_equal(pixels, samples)


def test_a_saturated_pixel_does_not_compress_the_range(read_tiff, tmp_path):
    expected = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint16)
    samples = 4 * expected
    samples[0, 0], expected[0, 0] = 65535, 255
    assert np.array_equal(read_tiff(samples), expected)
    assert np.array_equal(read_photo(tmp_path / "t.tif", 64)[..., 0], expected)
