"""The properties of edits, and every view and export, in Chromium and in Firefox."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from dpsc_app.report import report

LEVELS = (1, 2, 4, 11)
ACTION_COUNT = 30
ACTIONS = ("name", "name", "merge", "move", "move", "split", "slide", "slide", "undo", "redo")
UNKNOWN = None


def export_levels(driver):
    """Return the exported cluster numbers and names, each of shape ``(levels, rows)``."""
    texts = driver.run("exportLevels", LEVELS)
    tables = [pd.read_csv(io.StringIO(text), keep_default_na=False) for text in texts]
    return tuple(np.array([table[column] for table in tables]) for column in ("cluster", "name"))


def apply_random_edit(driver, action, rng, labels, row_names, new_name):
    """Return the rows that the edit covers and those that it joins them to, or None for no edit.

    ``labels`` are on screen. ``row_names`` is updated to the expected names.
    """
    source, *others = rng.permutation(np.unique(labels)).tolist()
    covered, target = labels == source, others[0] if others and rng.random() < 0.85 else None
    joined = labels == target
    if action == "name":
        driver.run("typeName", source, new_name)
        row_names[covered] = new_name
        return covered, np.zeros_like(covered)
    if action == "split":
        if covered.sum() < 2:
            return None
        driver.run("split", source)
        row_names[covered] = UNKNOWN
        return covered, np.zeros_like(covered)
    if action == "move":
        rows = driver.run("move", source, int(rng.integers(1, 9)), target)
        covered = np.isin(np.arange(len(labels)), rows)
    elif target is None:
        return None
    else:
        driver.run("merge", source, target)
    target_names = set(row_names[joined])
    # With no name or several at the destination, the result depends on the other rows' names.
    row_names[covered] = next(iter(target_names)) or UNKNOWN if len(target_names) == 1 else UNKNOWN
    if action == "merge" and not any(target_names):
        row_names[joined] = UNKNOWN
    return (covered | joined if action == "merge" else covered), joined


def assert_names_match(labels, names, row_names):
    """Each cluster shows exactly the names of its rows, and no two clusters show the same."""
    shown_names = []
    for number in np.unique(labels):
        [shown] = set(names[labels == number])
        parts = set(re.sub(r" \(\d+\)$", "", shown).replace("unnamed", "").split(" + "))
        expected = set(row_names[labels == number])
        assert parts >= expected - {UNKNOWN} if UNKNOWN in expected else parts == expected
        shown_names += [shown] * bool(shown)
    assert len(set(shown_names)) == len(shown_names)


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_change_only_their_own_rows_at_every_level(driver, customers, seed):
    rng = np.random.default_rng(seed)
    driver.open(report(*customers).html)
    history, position = [(*export_levels(driver), np.full(180, "", object))], 0
    for step in range(ACTION_COUNT):
        action, level_index = rng.choice(ACTIONS), LEVELS.index(driver.run("getLevel"))
        old_labels, _, row_names = history[position]
        row_names, edit = row_names.copy(), None
        if action == "slide":
            driver.run("setLevel", int(rng.choice(LEVELS)))
        elif action in ("undo", "redo"):
            driver.run(str(action))
            position = np.clip(position + (1 if action == "redo" else -1), 0, len(history) - 1)
        else:
            on_screen = old_labels[level_index]
            edit = apply_random_edit(driver, action, rng, on_screen, row_names, f"name{step}")
        if rng.random() < 0.15:
            driver.reload()
        labels, names = export_levels(driver)
        if edit is None:
            assert np.array_equal(labels, history[position][0])
            assert np.array_equal(names, history[position][1])
            continue

        position += 1
        history[position:] = [(labels, names, row_names)]
        covered, joined = edit
        unchanged = ~covered | (action == "name")
        assert np.array_equal(labels[:, unchanged], old_labels[:, unchanged])
        for level_labels, level_names in zip(labels, names, strict=True):
            assert_names_match(level_labels, level_names, row_names)
            numbers = set(level_labels[covered])
            if action == "split":
                assert len(numbers) >= 2
            elif action != "name":
                assert len(numbers) == 1
                assert numbers <= set(level_labels[joined]) or not joined.any()
    assert len(history) > 3


@pytest.mark.parametrize(("data", "first_id"), [("customers", r"c\d+"), ("digits", r"Row \d+")])
def test_every_view_is_drawn_without_an_error(driver, request, data, first_id):
    driver.open(report(*request.getfixturevalue(data)).html)
    headings = driver.run("visitViews")
    assert headings[:2] == ["3 clusters", "Map"]
    assert headings[-3:-1] == ["About this run", "Cluster 0"]
    assert re.fullmatch(first_id, headings[-1])


def test_the_archive_of_typical_members_is_valid(driver, digits):
    driver.open(report(*digits).html)
    content = bytes(driver.run("exportFile", "Save with pictures"))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.testzip() is None
        assert len(archive.namelist()) == 1 + 3 * 5
