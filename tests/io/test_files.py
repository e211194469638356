from pathlib import Path

import pytest

from dpsc_core.runtime.files import write_all_atomically, write_atomically


def contents(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_an_interrupt_leaves_the_earlier_file_and_no_draft(tmp_path):
    (tmp_path / "a").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        write_atomically(tmp_path / "a", overwrite=True) as draft,
    ):
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"}


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), write_atomically(tmp_path / "a") as draft:
        draft.write_text("mine")
        (tmp_path / "a").write_text("theirs")
    assert contents(tmp_path) == {"a": "theirs"}


def test_a_file_never_replaces_a_directory(tmp_path):
    (tmp_path / "a/precious").mkdir(parents=True)
    with (
        pytest.raises(IsADirectoryError),
        write_atomically(tmp_path / "a", overwrite=True) as draft,
    ):
        draft.write_text("new")
    assert (tmp_path / "a/precious").exists()


@pytest.mark.parametrize("failing", range(4))
def test_files_are_replaced_together_or_not_at_all(tmp_path, monkeypatch, failing):
    for name in "ab":
        (tmp_path / name).write_text("old")
    rename, calls = Path.rename, iter(range(100))

    def unreliable(path, target):
        if next(calls) == failing:
            raise OSError("disk full")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    with (
        pytest.raises(OSError),
        write_all_atomically(tmp_path, ["a", "b"], overwrite=True) as drafts,
    ):
        for name in "ab":
            (drafts / name).write_text("new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}
