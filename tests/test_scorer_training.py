"""The command that trains the partitioner's scorer."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from benchmarks import runner
from benchmarks.families import get_family, get_fold
from benchmarks.scorer import __main__ as command
from benchmarks.scorer import tasks, training
from benchmarks.scorer.examples import measure_clusters
from dpsc_core.partition import scorer
from dpsc_core.partition.condensed import stack_partitions


def test_a_clusters_target_is_its_kappa_with_its_best_class():
    classes, labels = np.arange(90) % 3, np.random.default_rng(0).integers(3, size=90)
    labels[:60] = classes[:60]
    expected = [cohen_kappa_score(labels == c, classes == c) for c in range(3)]
    assert measure_clusters(stack_partitions([labels]), np.arange(90), classes) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("name", tasks.GENERATORS)
def test_generated_tasks_depend_only_on_their_id(name):
    first, again, other = (tasks.draw_task(tasks.TaskId(name, d), None) for d in (0, 0, 1))
    assert np.array_equal(first.x, again.x) and not np.array_equal(first.x, other.x)
    assert np.isfinite(first.x).all() and len(first.x) == len(first.y)


def test_related_sets_share_a_held_out_scorer(tmp_path):
    np.savez(tmp_path / "usps.npz", x=np.zeros((4, 2)), y=np.arange(4))
    shipped = scorer.get_default_scorer()
    for name in "usps", "mnist:1k:tail", "suites/tables/mnist64", "pendigits:r4000":
        for selected, weights in zip(runner.select_scorer(name, tmp_path), shipped, strict=True):
            assert np.array_equal(selected["kernel_0"], weights["kernel_0"][[get_fold("digits")]])
    assert runner.select_scorer("moons", tmp_path) is shipped
    assert len({get_family(name) for name in ("orl", "pie5:10", "yaleb")}) == 1


def test_the_command_trains_a_scorer_that_ranks_clusters(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "GENERATORS", {"grid": (tasks.GENERATORS["grid"][0], 4)})
    monkeypatch.setattr(tasks, "ROW_COUNTS", np.full(len(tasks.ROW_COUNTS), 150))
    for name in "CLUSTER_SCHEDULE", "PARTITION_SCHEDULE", "NULL_SCHEDULE":
        monkeypatch.setattr(training, name, getattr(training, name)._replace(step_count=60))
    command.main(["--out", str(tmp_path), "--jobs", "1"])
    trained = scorer.load_scorer(tmp_path / "scorer.npz")
    unseen = command.load_examples(tasks.TaskId("grid", 9), None, tmp_path, "trees", None)
    scores = trained.score_clusters(unseen.features.astype(np.float32), 0)
    assert np.corrcoef(scores, unseen.kappas)[0, 1] > 0.7
