import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.preprocessing import normalize

from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.kinds import guess_kind
from dpsc_core.preprocessing.layout import get_frame_columns
from dpsc_core.preprocessing.packed_bits import find_packed_bits
from dpsc_core.preprocessing.preparation import fit_preparation
from dpsc_core.preprocessing.ranges import Ranges
from forest_np import ForestClustering

LABELS = np.arange(240) % 4


def make_embeddings(width=128):
    rng = np.random.default_rng(0)
    return normalize(rng.normal(size=(4, width))[LABELS] + rng.normal(size=(240, width)))


def prepare_rows(table):
    preparation, cells = fit_preparation(get_frame_columns(table) or table)
    return preparation.apply(cells)


def make_locations(centers):
    degrees = np.array(centers)[LABELS] + np.random.default_rng(0).normal(0, 0.2, (240, 2))
    return pl.DataFrame(
        {"pickupLat": degrees[:, 0], "pickupLng": (degrees[:, 1] + 180) % 360 - 180}
    )


@pytest.mark.parametrize(
    "centers", [[(-17, 180), (-17, 170), (60, -170), (0, 0)], [(70, 1), (70, 5), (71, 9), (72, 1)]]
)
def test_distances_between_locations_are_proportional_to_chords(centers):
    frame = make_locations(centers)
    latitude, longitude = np.radians(frame.to_numpy()).T
    haversines = np.sin((latitude[:, None] - latitude) / 2) ** 2 + np.outer(
        np.cos(latitude), np.cos(latitude)
    ) * (np.sin((longitude[:, None] - longitude) / 2) ** 2)
    chords, distances = np.sqrt(haversines[np.triu_indices(240, 1)]), pdist(prepare_rows(frame))
    np.testing.assert_allclose(distances / distances.max(), chords / chords.max(), atol=1e-5)


def test_model_of_locations_saves_predicts_and_samples(tmp_path):
    frame = make_locations([(-17, 180), (-17, 170), (-10, -170), (0, 175)])
    ForestClustering(4, random_state=0).fit(frame).save(tmp_path / "model.npz")
    model = ForestClustering.load(tmp_path / "model.npz")
    assert accuracy(LABELS, model.labels_) == 1
    assert np.array_equal(model.predict(frame), model.labels_)
    assert np.isfinite(model.score_samples(frame)).all()
    assert np.abs(model.sample(50, 0)[:, 1]).min() > 160


def test_columns_that_are_not_degrees_are_no_location():
    frame = make_locations([(40, 1)] * 4).with_columns(pl.all() * 1e6)
    assert prepare_rows(frame).shape[1] == 2


@pytest.mark.parametrize("offset", [0, -128])
def test_packed_bits_equal_the_bits(offset, tmp_path):
    bits = make_embeddings() > 0
    packed = np.packbits(bits, axis=1).astype(int) + offset
    assert np.array_equal(prepare_rows(packed), prepare_rows(bits.astype(np.uint8)))
    ForestClustering(4, random_state=0).fit(packed).save(tmp_path / "model.npz")
    model = ForestClustering.load(tmp_path / "model.npz")
    assert accuracy(LABELS, model.predict(packed)) == 1
    assert model.sample(3, 0).shape == (3, 16)
    with pytest.raises(ValueError, match="expects packed bits"):
        model.predict(packed + 0.5)


def test_bytes_that_are_numbers_are_not_packed_bits():
    rng = np.random.default_rng(0)
    digits, quantized = load_digits().data, (make_embeddings() * 400).clip(-128, 127).round()
    on_black = rng.integers(256, size=(240, 64)) * (rng.random((4, 64)) < 0.5)[LABELS]
    for table in digits, digits * 15, (digits > 8) * 255, quantized, quantized + 128, on_black:
        assert find_packed_bits(table) is None


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_scaled_and_corrected_counts_are_counts(convert):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-2, 2, (4, 400))[LABELS] * rng.uniform(0.5, 2, (240, 1)))
    per_million = 1e6 * normalize(counts, "l1")
    corrected = (counts - rng.uniform(0, 0.3, counts.shape)).clip(0)
    assert guess_kind(convert(corrected))[0] == guess_kind(convert(per_million))[0] == "counts"
    np.testing.assert_allclose(
        pdist(prepare_rows(convert(per_million))), pdist(prepare_rows(counts)), atol=0.02
    )
    for other in np.log1p(per_million), normalize(counts), 9 * make_embeddings().clip(0):
        assert guess_kind(convert(other))[0] != "counts"


def test_row_without_informative_cells_has_no_confidence():
    x = np.c_[make_blobs(200, 3, random_state=0)[0], np.random.default_rng(0).normal(size=200)]
    x[0, :3] = np.nan
    model = ForestClustering(3, random_state=0).fit(x)
    for confidence in model.confidence_, model.assign(x).confidence, model.recut(2).confidence_:
        assert confidence[0] < 0.01
        assert np.median(confidence) > 0.9


@pytest.mark.parametrize("value", [np.nan, 0])
def test_null_embedding_has_no_confidence(value):
    x = make_embeddings()
    x[:3] = value
    model = ForestClustering(4, random_state=0).fit(x)
    assert model.confidence_[:3].max() == model.assign(x[:3]).confidence.max() == 0


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-8])
def test_noise_in_a_constant_dimension_is_within_range(scale):
    x = make_embeddings()
    x[:, 0] *= scale
    noisy = x + np.random.default_rng(0).normal(0, 1e-4, x.shape)
    assert Ranges.fit(x).compute_range_scores(noisy, shares_scale=True)[0].min() > 0.99
    model = ForestClustering(4, random_state=0).fit(x)
    assert np.median(model.assign(noisy).confidence) > 0.9
