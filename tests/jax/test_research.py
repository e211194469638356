"""What a researcher can change, and that training earns its place."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from sklearn.datasets import load_digits

from benchmarks import methods
from benchmarks.data import Task
from dpsc_core import spectral_clustering
from dpsc_core.graph.edges import Edges
from dpsc_core.metrics import accuracy
from dpsc_core.partition.partitioner import Partition
from dpsc_core.partition.results import Clustering
from dpsc_jax import DPSC, PRESETS, kde, losses, settings
from dpsc_jax.affinity.paper import build_shape_interaction, keep_largest_share
from dpsc_jax.autoencoders.strided import StridedConvolution, TransposedConvolution
from dpsc_jax.fitting.distillation import reassign_to_centroids, select_pairs
from dpsc_jax.fitting.joint import init_coef

DIGITS = load_digits()
X, Y = DIGITS.images[:200], DIGITS.target[:200]
TABLE = X.reshape(len(X), -1)
BRIEF = PRESETS["default"].with_changes(pretraining_steps=30, steps=6)


class Stateful(nn.Module):
    def setup(self):
        self.down, self.up = nn.Dense(16), nn.Dense(64)
        self.norm, self.drop = nn.BatchNorm(momentum=0.5), nn.Dropout(0.3)

    def encode(self, rows, train):
        hidden = self.norm(self.down(rows.reshape(len(rows), -1)), use_running_average=not train)
        return self.drop(hidden, deterministic=not train)

    def decode(self, latents):
        return self.up(latents)


def test_batch_statistics_are_learnt_and_saved_and_dropout_ends_with_training(tmp_path):
    model = DPSC(10, autoencoder=Stateful(), preset=BRIEF, random_state=0).fit(X)
    params = model.network_.params
    hidden = TABLE / X.max() @ params["down"]["kernel"] + params["down"]["bias"]
    assert np.allclose(params["batch_stats"]["norm"]["mean"], hidden.mean(axis=0), atol=0.15)
    assert (model.transform(X) != 0).all()
    assert np.allclose(model.transform(X[:1]), model.embedding_[:1], atol=1e-5)
    model.save(tmp_path / "model.npz")
    loaded = DPSC.load(tmp_path / "model.npz", autoencoder=Stateful())
    assert np.array_equal(loaded.transform(X), model.transform(X))


class StatefulNnx(nnx.Module):
    def __init__(self, rngs):
        self.layers = nnx.List([nnx.Linear(64, 16, rngs=rngs), nnx.Linear(16, 64, rngs=rngs)])
        self.norm, self.drop = (
            nnx.BatchNorm(16, momentum=0.5, rngs=rngs),
            nnx.Dropout(0.3, rngs=rngs),
        )

    def encode(self, rows):
        return self.drop(self.norm(self.layers[0](rows.reshape(len(rows), -1))))

    def decode(self, latents):
        return self.layers[1](latents)


def test_an_nnx_autoencoder_is_trained_and_saved_but_not_modified(tmp_path):
    module = StatefulNnx(nnx.Rngs(0))
    initial_kernel = np.array(module.layers[0].kernel[...])
    model = DPSC(10, autoencoder=module, preset=BRIEF, random_state=0).fit(X)
    params = model.network_.params
    assert np.array_equal(module.layers[0].kernel[...], initial_kernel)
    assert np.abs(params["layers/0/kernel"] - initial_kernel).mean() > 1e-3
    hidden = TABLE / X.max() @ params["layers/0/kernel"] + params["layers/0/bias"]
    assert np.allclose(params["batch_stats"]["norm/mean"], hidden.mean(axis=0), atol=0.15)
    assert (model.transform(X) != 0).all()
    model.save(tmp_path / "model.npz")
    loaded = DPSC.load(tmp_path / "model.npz", autoencoder=StatefulNnx(nnx.Rngs(1)))
    assert np.array_equal(loaded.transform(X), model.transform(X))


def test_functions_stand_for_the_named_kernel_and_divergence():
    a, b = np.random.default_rng(0).random((2, 6, 3), np.float32)
    own = kde.log_weights(a, b, 1.0, lambda u: -jnp.log(1 + u))
    assert np.allclose(own, kde.log_weights(a, b, 1.0, "cauchy"), atol=1e-6)
    assert np.isclose(losses.divergence(a, b, lambda p, q: abs(p - q)), abs(a - b).sum())


def test_own_code_trains_and_its_model_and_checkpoint_open_without_it(tmp_path):
    def shrink(rows, latents, params):
        return 1e3 * jnp.square(params["up"]["bias"] - 5).sum()

    rounds = []
    given = {
        "autoencoder": Stateful(),
        "preset": BRIEF.with_changes(pretraining_steps=0),
        "optimiser": optax.sgd(2.5e-4),
        "kernel": lambda u: -u,
        "extra_terms": [shrink],
        "callback": rounds.append,
        "checkpoint": tmp_path / "fit.npz",
        "reconstruction_weight": 0,
    }
    model = DPSC(10, random_state=0, **given).fit(X)
    # Each of those steps halves the distance, which Adam would not.
    assert np.allclose(model.network_.params["up"]["bias"], 5 - 5 / 2**6, atol=1e-3)
    assert np.allclose(model.history_["extra"][1:] / model.history_["extra"][:-1], 0.25, atol=1e-3)
    assert [(r.number, r.n_rounds, len(r.history["extra"])) for r in rounds] == [
        (0, 1, 0),
        (1, 1, 6),
    ]
    assert np.array_equal(DPSC(10, random_state=0, **given).fit_predict(X), model.labels_)
    assert len(rounds) == 2

    model.save(tmp_path / "model.npz")
    loaded = DPSC.load(tmp_path / "model.npz", autoencoder=Stateful())
    assert np.array_equal(loaded.predict(X), model.labels_)
    with pytest.raises(ValueError, match="holds no code: give the optimiser again"):
        loaded.set_params(checkpoint=None).fit(X)


def test_an_optimiser_that_searches_along_a_line():
    model = DPSC(10, autoencoder=Stateful(), preset=BRIEF, optimiser=optax.lbfgs()).fit(X)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model.network_.params))
    assert model.history_["reconstruction"][-1] < 1.5


@pytest.mark.parametrize("x", [X, TABLE], ids=["images", "table"])
def test_a_higher_effort_teaches_a_deep_network_that_saves_and_resumes(x, tmp_path, monkeypatch):
    monkeypatch.setitem(settings.DISTILLATION_STEPS, 2, 60)
    monkeypatch.setattr("dpsc_jax.fitting.distillation.BATCH_SIZE", 32)

    def stop(reached):
        if reached.number == 1:
            raise KeyboardInterrupt

    model = DPSC(10, effort=2, random_state=0).fit(x)
    assert "Deep" in type(model.network_.autoencoder).__name__
    neighbour = model.history_["neighbour"][40 if x.ndim > 2 else 0 :]
    assert len(neighbour) == 60 and neighbour[-10:].mean() < neighbour[:3].mean() / 2
    assert accuracy(Y, model.labels_) >= accuracy(Y, DPSC(10, random_state=0).fit_predict(x))
    model.save(tmp_path / "model.npz")
    assert np.array_equal(DPSC.load(tmp_path / "model.npz").predict(x), model.labels_)

    broken = DPSC(10, effort=2, random_state=0, checkpoint=tmp_path / "fit.npz", callback=stop)
    with pytest.raises(KeyboardInterrupt):
        broken.fit(x)
    assert np.allclose(broken.fit(x).embedding_, model.embedding_, atol=0.02)


def test_the_largest_share_of_each_column_is_kept():
    coef = np.random.default_rng(0).normal(size=(30, 30))
    for column, kept in zip(coef.T, keep_largest_share(coef, 0.3).T, strict=True):
        expected, total = np.zeros(30), 0
        for row in np.argsort(-abs(column)):
            expected[row], total = column[row], total + abs(column[row])
            if total > 0.3 * abs(column).sum():
                break
        assert np.array_equal(kept, expected)


def test_pairs_stay_in_their_cluster_and_leave_out_doubtful_rows():
    labels = np.arange(41) % 2
    neighbours = (np.arange(41)[:, None] + [2, 4, 6, 8]) % 40
    neighbours[40] = [0, 1, 2, 3]
    edges = Edges(neighbours, np.ones((41, 4), np.float32))
    graph, pool = select_pairs(edges, labels, np.random.default_rng(0))
    assert (labels[graph.neighbours] == labels[:, None]).all()
    assert sorted(pool) == list(range(40))


def test_training_cuts_the_error():
    x, y = DIGITS.images[:900], DIGITS.target[:900]
    trained, untrained = (
        np.mean([1 - accuracy(y, DPSC(10, steps=s, random_state=i).fit_predict(x)) for i in (0, 1)])
        for s in (None, 0)
    )
    assert trained < 0.9 * untrained


def test_the_kept_rank_fits_clusters_of_few_rows():
    rng, classes = np.random.default_rng(0), np.arange(200) // 10
    coef = np.float32((classes[:, None] == classes) + rng.normal(0, 0.2, (200, 200))) / 20
    affinity = build_shape_interaction(coef, 20, PRESETS["paper-faces"], rng)
    assert affinity[classes[:, None] == classes].mean() > 0.01
    assert accuracy(classes, spectral_clustering(affinity, 20, random_state=0)) > 0.95


def test_the_paper_preset_beats_ridge_on_pixels():
    task = Task(DIGITS.images[:900], DIGITS.target[:900])
    assert methods.dpsc("paper")(task, 0)["acc"] > methods.ridge_on_pixels(task, 0)["acc"]


def test_a_student_moves_rows_only_between_clusters_that_it_has_learnt():
    pseudo_labels = np.arange(400) // 100
    positions = np.where(
        pseudo_labels < 2, pseudo_labels, np.random.default_rng(0).integers(2, 4, 400)
    )
    positions[0] = 1
    found = Clustering(Partition(*[None] * 6), np.eye(4)[positions], None)
    assert reassign_to_centroids(found, pseudo_labels, {}).partition.labels.tolist() == [
        1,
        *pseudo_labels[1:],
    ]


def test_a_higher_effort_keeps_the_number_of_clusters_and_its_evidence(tmp_path, monkeypatch):
    monkeypatch.setitem(settings.DISTILLATION_STEPS, 2, 20)
    plain = DPSC(random_state=0).fit(TABLE)
    for _ in ("fitted", "resumed"):
        model = DPSC(effort=2, random_state=0, checkpoint=tmp_path / "fit.npz").fit(TABLE)
        assert (model.n_clusters_, model.count_scores_) == (plain.n_clusters_, plain.count_scores_)


@pytest.mark.parametrize("side", range(1, 7))
@pytest.mark.parametrize(
    ("layer", "oracle"), [(StridedConvolution, nn.Conv), (TransposedConvolution, nn.ConvTranspose)]
)
def test_strided_convolutions_equal_those_of_flax(side, layer, oracle):
    images = np.random.default_rng(0).normal(size=(2, 5, 4, 3)).astype(np.float32)
    expected = oracle(2, (side, side), (2, 2), bias_init=nn.initializers.normal())
    params = expected.init(jax.random.key(0), images)
    actual = jax.jit(layer(2, side).apply)(params, images.transpose(1, 3, 2, 0))
    expected = expected.apply(params, images).transpose(1, 3, 2, 0)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_a_relative_ridge_starts_c_at_its_minimum_at_any_scale(shape):
    latents = np.random.default_rng(0).random(shape, np.float32)
    preset = PRESETS["paper"].with_changes(ridge=0.1)
    gram = np.float64(latents) @ latents.T
    expected = np.linalg.solve(gram + 0.1 * gram.diagonal().mean() * np.eye(len(gram)), gram)
    for scale in 1, 255:
        np.testing.assert_allclose(init_coef(scale * latents, preset), expected, atol=1e-4)
