"""The pretrained encoder. All but the last test use a tiny random network in a directory."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import numpy as np
import pandas as pd
import pytest
from huggingface_hub import errors
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save_file
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from typer.testing import CliRunner

from dpsc_app.cli.app import app
from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.copy_search import merge_copies
from dpsc_core.preprocessing.similarity import build_comparison_spaces
from dpsc_core.readers.alignment import choose_encoder
from dpsc_core.readers.pixels import read_photo, read_squares
from dpsc_core.readers.sources import Sources
from dpsc_jax import DPSC
from dpsc_jax.autoencoders.dinov2 import MEAN, SPREAD, from_published
from dpsc_jax.photos import EncoderError, Pretrained, cache_file
from dpsc_jax.pretrained import encoder, photos

KINDS = np.arange(36) % 3
WIDTH = 16


def tiny_network(directory, seed=0):
    rng, layer = np.random.default_rng(seed), "encoder.layer.0."
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 26, WIDTH),
        f"{layer}layer_scale1.lambda1": (WIDTH,),
        f"{layer}layer_scale2.lambda1": (WIDTH,),
    }
    products = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    weights = {
        layer + name: (WIDTH, WIDTH)
        for name in (*products, "attention.output.dense", "mlp.fc1", "mlp.fc2")
    }
    weights |= {name: (WIDTH,) for name in (f"{layer}norm1", f"{layer}norm2", "layernorm")}
    weights["embeddings.patch_embeddings.projection"] = WIDTH, 3, 14, 14
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (WIDTH,)}
    directory.mkdir()
    save_file(
        {k: np.float32(rng.normal(0, 0.3, s)) for k, s in shapes.items()},
        directory / "model.safetensors",
    )
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 14}
    (directory / "config.json").write_text(
        json.dumps({"model_type": "dinov2", "layer_norm_eps": 1e-6} | sizes)
    )
    return directory


def texture(kind, rng):
    """Unaligned blotches of any size, in one of three colours."""
    blotches = gaussian_filter(rng.normal(size=rng.integers(60, 120, 2)), 1.5)[..., None]
    return Image.fromarray(np.uint8((60 + 130 * np.eye(3)[kind] + 120 * blotches).clip(0, 255)))


@pytest.fixture(autouse=True)
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DPSC_CACHE", str(tmp_path / "cache"))
    return tiny_network(tmp_path / "network")


@pytest.fixture
def files():
    Path("photos").mkdir()
    rng = np.random.default_rng(0)
    paths = [Path(f"photos/{n}.{('jpg', 'png', 'heic')[n // 12]}") for n in range(36)]
    for path, kind in zip(paths, KINDS, strict=True):
        texture(kind, rng).save(path)
    return paths


@pytest.fixture
def decoded(monkeypatch):
    seen = []
    monkeypatch.setattr(photos, "read_squares", lambda *a: seen.append(a[0]) or read_squares(*a))
    return seen


def dpsc(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_paths_images_and_arrays_give_the_same_clusters(files, network):
    model = DPSC(3, encoder=network, random_state=0).fit(files)
    assert accuracy(KINDS, model.labels_) == 1
    images = [Image.open(path) for path in files]
    squares = np.array([read_photo(path, 40) for path in files])
    for new in images, list(map(str, files)), squares, squares / 255:
        assert np.array_equal(model.predict(new), model.labels_)
    with pytest.raises(ValueError, match=r"Image 1 \(absent.jpg\)"):
        model.predict([files[0], "absent.jpg"])


def draw_screenshot(rng, line_count):
    image = Image.new("RGB", (1280, 320), "white")
    lines = ["".join(rng.choice(list("abcdefghi  "), 220)) for _ in range(line_count)]
    ImageDraw.Draw(image).multiline_text((5, 5), "\n".join(lines), "black")
    return image


def test_resized_screenshots_are_duplicates_and_others_of_their_layout_are_not(network, files):
    rng = np.random.default_rng(0)
    originals = [draw_screenshot(rng, 4 if index < 10 else 21) for index in range(20)]
    originals += [Image.new("RGB", (90, 90), colour) for colour in ("red", "blue", "white", "gray")]
    copies = [image.resize((480, 120)) for image in originals[8:12]]
    model = DPSC(3, encoder=network, random_state=0).fit([*files, *originals, *copies])
    data = model._prepare_input([*files, *originals, *copies])
    spaces, expected = build_comparison_spaces(data, None), np.r_[:60, 44:48]
    assert np.array_equal(
        merge_copies(spaces[1], np.arange(64), spaces[1].min_similarity), expected
    )
    assert np.array_equal(model.labels_, model.labels_[expected])
    assert (model.duplicate_of_[60:] >= 0).all() and (model.duplicate_similarity_[60:] > 0.98).all()


def test_pixels_take_lists_of_any_sizes_too(files):
    model = DPSC(3, encoder="pixels", random_state=0).fit(files)
    assert model.encoder_ is None
    assert np.array_equal(model.predict([Image.open(path) for path in files]), model.labels_)


def test_a_model_names_its_encoder_and_knows_its_weights(files, network, tmp_path):
    model = DPSC(3, encoder=network, random_state=0).fit(files)
    model.save("model.npz")
    assert not any(array.size == 3 * 14 * 14 * WIDTH for array in np.load("model.npz").values())
    network.rename("moved")
    cache_file().unlink()
    loaded = DPSC.load("model.npz")
    with pytest.raises(EncoderError, match="not those that the model was fitted with"):
        loaded.set_params(encoder=tiny_network(tmp_path / "other", 1)).predict(files)
    assert np.array_equal(loaded.set_params(encoder="moved").predict(files), model.labels_)


def test_only_new_content_is_encoded(files, network, decoded):
    pretrained = Pretrained.find(network)
    first = pretrained.encode(Sources(files[:30]))[0].features
    shutil.copy(files[0], "renamed.jpg")
    decoded.clear()
    again = pretrained.encode(Sources([*files, Path("renamed.jpg")]))[0].features
    assert sorted(decoded) == files[30:]
    assert np.array_equal(again[[*range(30), -1]], first[[*range(30), 0]])


def encode(network, files):
    return Pretrained.find(network).encode(Sources(files[:4]))[0].features


@pytest.mark.parametrize("damage", ["header", "page", "x'00'", "zeroblob(68)", "'text'", "NULL"])
def test_a_damaged_cache_is_recomputed_once(files, network, decoded, damage):
    expected = encode(network, files)
    if damage in ("header", "page"):
        content = cache_file().read_bytes()
        cache_file().write_bytes(content[: 4096 * (damage == "page")].ljust(len(content), b"x"))
    else:
        with closing(sqlite3.connect(cache_file())) as database, database:
            database.execute(f"UPDATE features SET value = {damage}")
    for _ in range(2):
        assert np.array_equal(encode(network, files), expected)
        assert len(decoded) == 8


def test_the_cache_key_has_the_architecture_and_the_precision(files, network, decoded, monkeypatch):
    monkeypatch.setattr(encoder, "get_fast_dtype", lambda: np.float32)
    fitted, before = Pretrained.find(network), encode(network, files)
    config = json.loads((network / "config.json").read_text())
    (network / "config.json").write_text(json.dumps(config | {"layer_norm_eps": 5.0}))
    assert not np.allclose(encode(network, files), before, atol=1e-3)
    with pytest.raises(EncoderError, match="has changed since the fit"):
        fitted.encode(Sources(files))
    decoded.clear()
    monkeypatch.setattr(encoder, "get_fast_dtype", lambda: np.float16)
    encode(network, files)
    assert len(decoded) == 4


def test_the_preprocessor_config_is_applied(network, monkeypatch):
    monkeypatch.setattr(encoder, "get_fast_dtype", lambda: np.float32)
    config = network / "preprocessor_config.json"
    geometry = {"size": {"shortest_edge": 56}, "crop_size": {"height": 28, "width": 28}}
    config.write_text(json.dumps(geometry))
    pixels = np.random.default_rng(0).integers(128, size=(4, 56, 56, 3), dtype=np.uint8)
    pixels[:] = pixels[:, :1, :1]  # uniform, so that resampling is exact
    expected = encode(network, 2 * pixels)
    halved = {"image_mean": [v / 2 for v in MEAN], "image_std": [v / 2 for v in SPREAD]}
    config.write_text(json.dumps(geometry | halved))
    assert Pretrained.find(network)[3:5] == (28, 0.5)
    assert np.allclose(encode(network, pixels), expected, atol=1e-4)
    config.write_text(json.dumps({"size": {"shortest_edge": 256}, "crop_size": 224}))
    assert Pretrained.find(network)[3:7] == Pretrained("", None, "")[3:7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("model.safetensors", b"\xff\0\0\0\0\0\0\0{", "truncated or corrupt.*download it again"),
        ("model.safetensors", b"\2\0\0\0\0\0\0\0{}", "lack 'embeddings"),
        ("config.json", b'{"model_type": "dinov2"}', "lack 'num_hidden_layers'"),
        ("config.json", b'{"model_type": "vit"}', "expected 'dinov2'"),
        ("preprocessor_config.json", b'{"image_std": 0}', "image_std=0"),
    ],
)
def test_a_damaged_encoder_names_the_cause(files, network, name, content, message):
    (network / name).write_bytes(content)
    with pytest.raises(EncoderError, match=message):
        encode(network, files)


@pytest.mark.parametrize(
    ("error_class", "message"),
    [
        (errors.GatedRepoError, "is gated. Accept its terms"),
        (errors.RepositoryNotFoundError, "no such public model.*Check the name"),
        (errors.RemoteEntryNotFoundError, "has no config.json"),
        (httpx2.RemoteProtocolError, "download of config.json failed.*run again"),
    ],
)
def test_a_failed_download_names_the_cause(monkeypatch, error_class, message):
    def fail_download(*args, **kwargs):
        raise error_class.__new__(error_class, "failed")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(EncoderError, match=message):
        Pretrained.find("owner/model")


def test_photos_are_cropped_upright_and_not_stretched():
    wide = np.zeros((40, 120, 3), np.uint8)
    wide[:20, 40:80] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(wide)).save("turned.png", exif=exif)
    assert np.array_equal(read_photo(Path("turned.png"), 40), wide[:, 40:80])


@pytest.mark.parametrize("n", [60, 400])
def test_the_choice_of_encoder(n):
    rng = np.random.default_rng(0)
    textures = [texture(0, rng) for _ in range(n)]
    digits = [Image.fromarray(np.uint8(15 * d)).resize((64, 64)) for d in load_digits().images[:n]]
    assert choose_encoder("auto", Sources(textures)).pretrained
    assert choose_encoder("auto", Sources(textures[: n // 3] * 5)).pretrained
    assert not choose_encoder("auto", Sources(digits)).pretrained


@pytest.mark.parametrize("method", ["dpsc", "forest"])
def test_a_directory_on_the_command_line(files, network, monkeypatch, decoded, method):
    monkeypatch.setattr(photos, "DEFAULT", str(network))
    Path("photos/0a.jpg").write_bytes(files[0].read_bytes()[:-300])
    printed = dpsc(f"cluster photos -k 3 -o out --method {method}")
    assert "pretrained encoder network, as the images are not aligned" in printed
    assert "skipped 0a.jpg" in printed
    found = pd.read_csv("out/labels.csv")
    assert accuracy(KINDS, found.cluster.dropna()) == 1
    dpsc("predict out photos -o again")
    assert pd.read_csv("again/labels.csv").cluster.equals(found.cluster)
    assert len(decoded) == 36 + 2  # only the damaged one is tried again


def test_without_the_weights_the_message_names_both_ways_on(files, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    printed = dpsc("cluster photos -o out", 1)
    assert "--encoder DIRECTORY" in printed and "--encoder pixels" in printed
    assert not Path("out").exists()


def test_the_real_network_gives_the_reference_implementations_numbers():
    try:
        pretrained = Pretrained.find()
    except EncoderError:
        pytest.skip("the model cannot be downloaded")
    directory = pretrained._fetch_verified().fetch_weights().parent
    config = json.loads((directory / "config.json").read_text())
    network, params = from_published(
        config, load_file(directory / "model.safetensors"), 168, np.float32
    )
    i, j, c = np.indices((168, 168, 3))
    image = np.uint8((i * (c + 1) * 3 + j * j // 9) % 256)
    [token] = photos.compute_tokens(network, params, image[None])
    expected = [
        -0.0416,
        1.3797,
        -2.9667,
        -2.9817,
        -2.5671,
        -1.7539,
    ]  # from transformers' Dinov2Model
    assert np.allclose(token[:6], expected, atol=2e-3)
