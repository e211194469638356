import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from dpsc_core.metrics import accuracy
from dpsc_core.modelfile import ModelFileError
from dpsc_core.partition import latent_classes
from dpsc_core.partition.latent_classes import find_terms, fit_latent_classes
from forest_np import ForestClustering


def forest(k="auto", **given):
    return ForestClustering(k, n_trees=20, random_state=0, **given)


def survey(sizes, n_questions=12, loyalty=0.7, seed=0):
    """Each kind of person has an answer of their own to each question, and mostly gives it."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    own = rng.integers(5, size=(len(sizes), n_questions))[kinds]
    answers = np.where(rng.random(own.shape) < loyalty, own, rng.integers(5, size=own.shape))
    return pl.DataFrame(np.array([*"abcde"])[answers], orient="row"), kinds


def as_classes(model):
    return any("latent classes" in note for note in model.preparation_.notes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sizes", [(200, 200), (250, 120, 30), (80,) * 5])
def test_kinds_of_people_and_their_number(sizes, seed):
    frame, kinds = survey(sizes, seed=seed)
    model = forest().fit(frame)
    assert next(iter(model.count_scores_)) == model.n_clusters_ == len(sizes)
    assert accuracy(kinds, model.labels_) > 0.97
    labels, confidence = model.assign(frame)
    assert np.array_equal(labels, model.labels_)
    assert np.abs(confidence - model.confidence_).mean() < 0.05
    assert (np.diff(np.bincount(labels)) <= 0).all()


def test_independent_columns_are_one_cluster():
    assert forest().fit(survey([400], loyalty=0)[0]).n_clusters_ == 1


def test_a_few_distinct_rows_count_by_their_frequencies():
    frame, kinds = survey([100] * 3, 4, loyalty=1)
    assert accuracy(kinds, forest().fit_predict(frame)) == 1


def test_a_category_across_the_groups_does_not_decide():
    rng = np.random.default_rng(0)
    species, male = np.arange(330) % 3, rng.random(330) < 0.5
    size = male + rng.normal(0, 0.5, 330)
    shapes = np.array([[0, 0, 0], [4, 0, 0], [3, -4, 5]])[species] + rng.normal(0, 0.5, (330, 3))
    frame = pl.DataFrame(shapes + size[:, None]).with_columns(sex=np.where(male, "m", "f"))
    assert accuracy(species, forest(3).fit_predict(frame)) > 0.97


def test_zeros_and_ones_are_categories_too():
    frame, kinds = survey([150, 150], 30)
    model = forest(2).fit(frame.to_numpy() < "c")
    assert as_classes(model)
    assert accuracy(kinds, model.labels_) > 0.97
    assert not as_classes(forest(2, preset="paper").fit(frame))


def test_known_labels_recuts_and_numbers_from_an_earlier_model():
    frame, kinds = survey([150, 100, 50])
    model = forest(3).fit(frame)
    coarse = model.recut(2)
    assert np.mean(coarse.predict(frame) == coarse.labels_) > 0.95
    fewer = frame.filter(kinds > 0)
    later = forest(2).fit(fewer, like=model)
    assert set(later.labels_) == {1, 2}
    assert np.array_equal(later.predict(fewer), later.labels_)
    known = np.full(300, -1)
    known[[np.argmax(kinds == 0), np.argmax(kinds == 1)]] = 7
    assert len(set(forest(3).fit(frame, known=known).labels_[known == 7])) == 1


def test_classes_that_do_not_fit_their_model_are_refused(tmp_path):
    model = forest(2).fit(survey([100, 100])[0])
    model._latent_classes.terms.columns[0] = 10**6
    model.save(tmp_path / "model.npz")
    with pytest.raises(ModelFileError, match="damaged"):
        ForestClustering.load(tmp_path / "model.npz")


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_a_fixed_point_of_plain_em(seed, monkeypatch):
    monkeypatch.setattr(latent_classes, "TOLERANCE", -np.inf)
    monkeypatch.setattr(latent_classes, "ROUNDS", 300)
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=200)
    numbers = rng.normal(size=(200, 2)) @ [[30, 1], [0, 2]] + np.outer(y, [60, -2]) + 100
    flags = rng.random((200, 3)) < 0.2 + 0.6 * y[:, None]
    rows = np.c_[numbers, flags]
    terms = find_terms(rows, np.arange(5), np.zeros(5, bool))
    [(_, classes)] = fit_latent_classes(rows, terms, 2, rng, 1)
    shares = softmax(terms.encode(rows) @ classes.slopes + classes.intercepts, axis=1)

    means = [np.average(numbers, axis=0, weights=share) for share in shares.T]
    covariance = sum(s.mean() * np.cov(numbers.T, aweights=s, bias=True) for s in shares.T)
    covariance += latent_classes.RIDGE * np.diag(numbers.var(axis=0))
    odds = []
    for share, mean in zip(shares.T, means, strict=True):
        rates = (share @ flags + flags.mean(axis=0)) / (share.sum() + 1)
        chance = np.where(flags, rates, 1 - rates).prod(axis=1)
        odds.append(share.mean() * chance * multivariate_normal(mean, covariance).pdf(numbers))
    assert np.allclose(shares.T, odds / np.sum(odds, axis=0), atol=1e-3)


@pytest.mark.parametrize("distribution", ["uniform", "exponential", "normal"])
def test_a_category_beside_an_unrelated_number_is_one_cluster(distribution):
    rng = np.random.default_rng(0)
    columns = {
        "channel": rng.choice(["app", "email", "phone"], 800),
        "amount": getattr(rng, distribution)(size=800),
    }
    assert ForestClustering(random_state=0).fit(pl.DataFrame(columns)).n_clusters_ == 1
