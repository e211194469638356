import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.duplicates import find_first_copies, remove_duplicates
from dpsc_core.preprocessing.scaling import estimate_range, fit_scaling
from dpsc_core.readers.alignment import choose_encoder
from dpsc_core.readers.images import stack_images
from dpsc_core.readers.sources import Sources
from dpsc_jax import DPSC
from dpsc_jax.initializers import BRIGHTNESS_BINS, choose_brightness_bins


def make_textures(count, rng):
    return 128 + 200 * gaussian_filter(rng.normal(size=(count, 48, 48)), 1.5, axes=(1, 2))


def is_pretrained(images):
    return choose_encoder("auto", Sources(images.clip(0, 255).astype(np.uint8))).pretrained


@pytest.mark.parametrize(
    ("padding", "level"), [([(0, 0), (20, 20)], 0), ([(12, 12), (0, 0)], 0), ([(4, 4)] * 2, 255)]
)
def test_borders_do_not_change_the_encoder(padding, level):
    rng = np.random.default_rng(0)
    photos = make_textures(60, rng)
    aligned = (2 * make_textures(3, rng).repeat(20, axis=0) + photos) / 3
    assert is_pretrained(np.pad(photos, [(0, 0), *padding], constant_values=level))
    assert not is_pretrained(np.pad(aligned, [(0, 0), *padding], constant_values=level))


def test_centered_cells_are_not_aligned():
    rng = np.random.default_rng(0)
    cells = np.hypot(*np.indices((48, 48)) - 23.5) < rng.uniform(10, 14, (60, 1, 1))
    assert is_pretrained(make_textures(60, rng) - 100 * cells)


def test_extreme_pixels_do_not_change_the_range():
    images = np.random.default_rng(0).uniform(200, 1400, (30, 16, 16)).astype(np.uint16)
    expected = images[1:].min(), images[1:].max()
    images[0] = 900
    images[0, 0, :4] = 65535
    assert estimate_range(list(images)) == expected
    scaling = fit_scaling(images)
    assert (scaling.offset.max(), (scaling.offset + scaling.scale).max()) == expected


def test_resized_screenshots_are_duplicates():
    rng, screenshots = np.random.default_rng(0), []
    for _ in range(60):
        screenshots.append(Image.new("L", (640, 160), 255))
        lines = ["".join(rng.choice(list("abcdefghi  "), 110)) for _ in range(rng.integers(3, 10))]
        ImageDraw.Draw(screenshots[-1]).multiline_text((5, 5), "\n".join(lines), 0)
    rows = stack_images(screenshots + [image.resize((400, 100)) for image in screenshots[:6]])[0]
    distinct = remove_duplicates(rows, find_first_copies(rows), "auto")
    assert np.array_equal(distinct.kept[distinct.original], np.r_[:60, :6])


def test_images_that_differ_only_in_brightness(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    images = (
        rng.uniform(0, 60, (12, 12)) + 60 * labels[:, None, None] + rng.normal(0, 5, (90, 12, 12))
    )
    DPSC(3, random_state=0).fit(images).save(tmp_path / "model.npz")
    model = DPSC.load(tmp_path / "model.npz")
    assert accuracy(labels, model.labels_) == accuracy(labels, model.predict(images)) == 1


@pytest.mark.parametrize("noise", [0, 3])
def test_brightness_is_a_feature_only_where_no_faint_pattern_differs(noise):
    rng = np.random.default_rng(0)
    patterns, levels = rng.uniform(0, 12, (3, 20, 20, 1)), rng.uniform(0, 250, (90, 1, 1, 1))
    for classes, expected in (np.zeros(90, int), BRIGHTNESS_BINS), (np.arange(90) % 3, 0):
        images = patterns[classes] + levels + rng.normal(0, noise, (90, 20, 20, 1))
        assert choose_brightness_bins(np.float32(images.clip(0, 255).round() / 255)) == expected
