import logging
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from dpsc_core.metrics import accuracy
from dpsc_jax import DPSC, PRESETS, training
from dpsc_jax.affinity import candidate_links, find_clusters
from dpsc_jax.fitting.joint import init_coef
from dpsc_jax.self_expression import closed_form, relative_ridge
from tests.estimator_checks import get_expected_failures

DIGITS = load_digits()
X, Y = DIGITS.images[:600], DIGITS.target[:600]
DEFAULT = PRESETS["default"]
STEPS = 8


class Tiny(nn.Module):
    gain: float = 1.0
    sizes: Sequence[int] = (24, 64)

    def setup(self):
        self.down, self.up = map(nn.Dense, self.sizes)

    def encode(self, rows):
        return self.down(rows.reshape(len(rows), -1))

    def decode(self, latents):
        return self.gain * self.up(latents)


@pytest.fixture(scope="module")
def model():
    return DPSC(10, random_state=0).fit(X)


@pytest.fixture(scope="module")
def joint():
    return DPSC(10, steps=STEPS, random_state=0).fit(X)


@parametrize_with_checks([DPSC(2)], expected_failed_checks=get_expected_failures)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_digits(model):
    assert accuracy(Y, model.labels_) > 0.9
    assert np.array_equal(model.predict(X), model.labels_)
    labels = np.r_[model.labels_, model.predict(DIGITS.images[600:])]
    assert accuracy(DIGITS.target, labels) > 0.88
    assert np.allclose(np.linalg.norm(model.transform(X), axis=1), 1, atol=1e-4)


def test_the_same_seed_gives_the_same_labels(model):
    assert np.array_equal(DPSC(10, random_state=0).fit_predict(X), model.labels_)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


def test_both_stages_train_on_every_term(model, joint):
    *terms, extra = joint.history_.values()
    assert list(joint.history_)[:4] == ["reconstruction", "self_expression", "density", "neighbour"]
    assert (
        all(len(each) == DEFAULT.neighbour_steps + STEPS and each.min() > 0 for each in terms)
        and not extra.any()
    )
    moved = joint.network_.params["filters"] - model.network_.params["filters"]
    assert np.abs(moved).mean() > 1e-3
    for fitted in model, joint:
        assert np.square(fitted.reconstruct(X) - X).mean() < X.var(axis=0).mean() / 2


def test_c_is_dense_and_at_or_near_its_closed_form(model, joint):
    for fitted, least, most in (model, 0.9999, 1.0001), (joint, 0.9, 1):
        latents = fitted.embedding_
        exact = closed_form(latents, relative_ridge(latents, DEFAULT.objective.ridge))
        assert fitted.coef_.shape == (600, 600)
        assert not fitted.coef_.diagonal().any()
        assert least < np.corrcoef(fitted.coef_.ravel(), exact.ravel())[0, 1] < most


def test_a_refit_forgets_the_c_that_was_read():
    refitted = DPSC(2, random_state=0).fit(X[:30].reshape(30, -1))
    assert refitted.coef_.shape == (30, 30)
    assert refitted.fit(X[:20].reshape(20, -1)).coef_.shape == (20, 20)


def test_the_trained_c_feeds_the_affinity(monkeypatch):
    given = []

    def record_coef(latents, view_sizes, coef, *arguments):
        given.append(coef)
        return candidate_links(latents, view_sizes, coef, *arguments)

    monkeypatch.setattr("dpsc_jax.affinity.graphs.candidate_links", record_coef)
    starts = []
    model = DPSC(10, steps=STEPS, random_state=0, callback=starts.append).fit(X)
    initial = init_coef(starts[0].network.encode(starts[0].rows), DEFAULT)
    assert np.array_equal(given[-1], model.coef_)
    assert 1e-5 < np.abs(model.coef_ - initial).max() < 1e-3

    ideal = np.float32(Y[:, None] == Y) * np.random.default_rng(0).random((600, 600))
    only_c = DEFAULT.with_changes(graphs=())
    found = find_clusters(model.embedding_, (300,), ideal, 10, only_c, np.random.default_rng(0))
    assert accuracy(Y, found.labels) == 1


def test_ten_times_the_steps_neither_collapses_nor_retraces(model, monkeypatch):
    chex.clear_trace_counter()
    training.train.clear_cache()
    # One trace for the last layer, and one for the whole network.
    monkeypatch.setattr(training.loop, "step", chex.assert_max_traces(training.loop.step, n=2))
    longer = DPSC(10, steps=10 * STEPS, random_state=0).fit(X)
    assert accuracy(Y, longer.labels_) > accuracy(Y, model.labels_) - 0.02


@pytest.mark.parametrize("term", ["reconstruction", "self_expression", "distribution"])
def test_any_weight_may_be_zero(term, joint):
    without = DPSC(10, steps=STEPS, random_state=0, **{f"{term}_weight": 0}).fit(X)
    history = np.array([*without.history_.values()])
    assert history.shape[1] >= STEPS and np.isfinite(history).all()
    assert not without.history_["neighbour" if term == "distribution" else term].any()
    assert not np.allclose(without.embedding_, joint.embedding_, atol=1e-5)
    assert accuracy(Y, without.labels_) > 0.85


def test_minibatches_and_the_sampled_route_agree_with_the_dense_one(tmp_path, monkeypatch):
    x = DIGITS.images[np.isin(DIGITS.target, [0, 3, 4, 6, 7])][:600]
    monkeypatch.setattr("dpsc_jax.affinity.labelling.CLUSTER_ROWS", 1)
    dense = DPSC(5, random_state=0).fit_predict(x)
    for graph_rows in (600, 450, 150):
        preset = DEFAULT.with_changes(dense_rows=300, graph_rows=graph_rows)
        other = DPSC(5, preset=preset, random_state=0).fit(x)
        assert (other.dictionary_.inverted_file is not None) == (graph_rows < 600)
        assert accuracy(dense, other.labels_) > 0.95  # fits differ on the doubtful digits
        assert sparse.issparse(other.coef_)
        assert other.coef_.shape == other.affinity_matrix_.shape == (600, 600)
        assert not other.coef_.diagonal().any()
        assert np.array_equal(other.predict(x), other.labels_)
    other.save(tmp_path / "model.npz")
    new = DIGITS.images[-200:]
    assert np.array_equal(DPSC.load(tmp_path / "model.npz").predict(new), other.predict(new))


def test_large_images_train_at_the_working_size_and_come_back_at_their_own():
    x = X[:100].repeat(8, 1).repeat(9, 2)
    large = DPSC(10, random_state=0).fit(x)
    autoencoder = large.network_.autoencoder
    assert autoencoder.shrunk().shape == (32, 36, 1)
    small = large.network_._replace(autoencoder=autoencoder.shrunk())
    shrunk = np.asarray(autoencoder.shrink(x[..., None] / x.max()))
    assert np.allclose(small.encode_scaled(shrunk), large.embedding_, atol=1e-3)
    assert np.square(large.reconstruct(x) - x).mean() < x.var(axis=0).mean() / 2


def test_the_paper_preset_clusters_the_printed_affinity():
    preset = PRESETS["paper"].with_changes(pretraining_steps=50, steps=8, subspace_size=None)
    paper = DPSC(10, preset=preset, random_state=0).fit(X[:100])
    expected = (np.abs(paper.coef_) + np.abs(paper.coef_.T)) / 2
    assert np.allclose(paper.affinity_matrix_.toarray(), expected)
    assert not paper.history_["neighbour"].any()


def test_a_users_own_autoencoder():
    own = DPSC(10, autoencoder=Tiny(sizes=[24, 64]), random_state=0).fit(X)
    assert own.transform(X).shape == (600, 24)
    assert np.square(own.reconstruct(X) - X).mean() < X.var(axis=0).mean() / 2
    assert accuracy(Y, own.labels_) > 0.7


def test_a_loss_that_is_not_finite_is_an_error():
    broken = DPSC(10, autoencoder=Tiny(jnp.inf))
    with pytest.raises(FloatingPointError, match="stopped being finite"):
        broken.fit(X)
    assert not hasattr(broken, "labels_")


@pytest.mark.parametrize(
    "bad",
    [
        {"preset": "best"},
        {"kernel": "box"},
        {"divergence": "js"},
        {"steps": -1},
        {"bandwidth": 0},
        {"distribution_weight": np.nan},
        {"dense_rows": 1},
        {"autoencoder": "conv"},
        {"effort": 4},
        {"effort": 2, "preset": "paper"},
        {"dense_rows": 100, "preset": "paper"},
        {"optimiser": "adam"},
        {"extra_terms": len},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        DPSC(2, **bad).fit(X)


def test_a_dense_c_that_cannot_fit_is_refused_at_once():
    with pytest.raises(ValueError, match="limited to 20,000 rows"):
        DPSC(2, preset="paper").fit(np.arange(20_001.0)[:, None])


def test_progress_is_printed_when_asked(capsys):
    DPSC(10, verbose=True, random_state=0).fit(X)
    assert "training the last layer" in capsys.readouterr().err


KILLED_FIT = """
import logging, os, signal, sys
from sklearn.datasets import load_digits
from dpsc_jax import DPSC

def kill(record):
    return "round 2" in record.getMessage() and os.kill(os.getpid(), signal.SIGKILL)

logging.getLogger("dpsc").setLevel(logging.INFO)
logging.getLogger("dpsc").addFilter(kill)
DPSC(10, steps=110, checkpoint=sys.argv[1], random_state=0).fit(load_digits().images[:600])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_fit_resumes_to_the_same_result(tmp_path, caplog):
    path = tmp_path / "fit.npz"
    assert subprocess.run([sys.executable, "-c", KILLED_FIT, path]).returncode == -signal.SIGKILL
    caplog.set_level(logging.INFO, "dpsc")
    resumed = DPSC(10, steps=110, checkpoint=path, random_state=0).fit(X)
    assert "round 1" not in caplog.text
    assert "round 2" in caplog.text
    unbroken = DPSC(10, steps=110, random_state=0).fit(X)
    assert np.array_equal(resumed.embedding_, unbroken.embedding_)
    assert np.array_equal(resumed.labels_, unbroken.labels_)
    with pytest.raises(ValueError, match="other rows or settings"):
        resumed.fit(X[1:])


def test_a_checkpoint_resumes_under_other_candidate_graphs(tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "fit.npz", "random_state": 0}
    first = DPSC(10, preset=DEFAULT.with_changes(graphs=((100, 15), (1, 7))), **options).fit(X)
    monkeypatch.setattr("dpsc_jax.fitting.rounds.start_training", None)
    assert np.array_equal(DPSC(10, **options).fit(X).embedding_, first.embedding_)


def test_a_fit_that_stops_before_its_first_round_resumes_too(joint, tmp_path, monkeypatch):
    resumable = DPSC(10, steps=STEPS, checkpoint=tmp_path / "fit.npz", random_state=0)
    with monkeypatch.context() as broken:
        broken.setattr("dpsc_jax.fitting.rounds.train_round", None)
        with pytest.raises(TypeError):
            resumable.fit(X)
    monkeypatch.setattr("dpsc_jax.fitting.rounds.start_training", None)
    assert np.array_equal(resumable.fit(X).embedding_, joint.embedding_)
