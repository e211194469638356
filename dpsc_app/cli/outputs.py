"""The files that ``dpsc cluster``, ``predict`` and ``recut`` write."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from dpsc_app.cli import options
from dpsc_app.cli.caches import open_cache_directory
from dpsc_app.cli.destination import stage_results
from dpsc_app.cli.terminal import print_message, show_progress
from dpsc_app.report.content import Content, build_table
from dpsc_app.report.copies import (
    compute_file_digest,
    copy_by_cluster,
    list_earlier_copies,
    name_directories,
)
from dpsc_app.report.findings import Findings
from dpsc_app.report.input_store import write_input_store
from dpsc_app.report.label_table import write_details, write_labels, write_typical
from dpsc_app.report.page import render
from dpsc_app.report.summary import describe_input, write_summary
from dpsc_app.report.table import Table
from dpsc_core.readers import Dataset, write_back, write_back_name
from dpsc_core.readers.dataset import ANNOTATIONS, format_option
from dpsc_core.readers.formats import holds_shards
from dpsc_core.readers.images import SORTED_IMAGES
from dpsc_core.runtime.formatting import format_list

LABELS, DETAILS, SUMMARY, REPORT = "labels.csv", "details.csv", "summary.json", "report.html"
MODEL, TYPICAL, SELECTED = "model.npz", "typical.csv", "selected.csv"
ALWAYS = (LABELS, DETAILS, SUMMARY, REPORT)


class Job(NamedTuple):
    """What to read and how, and which results go where."""

    sources: list[Path]
    encoder: str
    out: Path
    sort_images: bool
    write_table: bool
    typical: int | None
    select: int | None
    overwrite: bool
    reading: dict[str, Any]

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick these from a command's ``arguments``."""
        given: dict[str, Any] = {
            "select": None,
            **arguments,
            "reading": options.get_reader_options(arguments),
        }
        return cls(*(given[name] for name in cls._fields))


class Drafts(NamedTuple):
    """The ``directory`` of a job's unpublished results, and the earlier files that they outdate."""

    job: Job
    directory: Path
    outdated: list[Path]

    def write(self, found: Findings, data: Dataset, scores: Mapping[str, float]) -> None:
        """Draft all that the job asks for, except a model."""
        job, rows = self.job, np.flatnonzero(~found.is_unassigned)
        if job.typical:
            assigned = (
                members[~found.is_unassigned[members]] for members in found.members.values()
            )
            rows = np.concatenate([members[: job.typical] for members in assigned])
            self._write_rows(TYPICAL, found, data, rows)
        if job.select:
            selected = found.model.select(job.select)
            self._write_rows(SELECTED, found, data, selected)
            rows = np.union1d(rows, selected) if job.typical else selected
        if job.sort_images:
            self._copy_images(found, data, rows)
        for source, name in list_table_copies(job):
            with show_progress(f"adding the results to a copy of {source}"):
                columns = found.assigned_labels, found.names, found.confidence, found.outlier_scores
                (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
                write_back(source, path, data, build_added_columns(*columns), **job.reading)
        names = [_strip_directories(source) for source in job.sources]
        settings = {format_option(name): value for name, value in job.reading.items()}
        with show_progress("writing the report"):
            cache = open_cache_directory("thumbnails") if data.files else None
            content = Content.of(
                data,
                found,
                "a sample of " * ("sample" in job.reading) + format_list(names, 3),
                cache,
            )
            about_input = describe_input(job.sources, names, data)
            write_results(self.directory, found, data, content, about_input, settings, scores)

    def _write_rows(self, name: str, found: Findings, data: Dataset, rows: np.ndarray) -> None:
        table = Table(np.empty((len(rows), 0)), [])
        if data.cells is not None:
            table = build_table(data, found, data.cells[rows])
        texts = {} if data.texts is None else {data.recipe.text or "text": data.texts[rows]}
        ids = [data.ids[row] for row in rows.tolist()]
        write_typical(self.directory / name, ids, found.labels[rows], found.names, table, texts)

    def _copy_images(self, found: Findings, data: Dataset, rows: np.ndarray) -> None:
        directory = self.job.out / SORTED_IMAGES
        subdirectories = name_directories(list(found.members), found.names)
        with show_progress("copying the images"):
            ids = [data.ids[row] for row in rows.tolist()]
            directories = [subdirectories[label] for label in found.labels[rows].tolist()]
            copies, others = list_earlier_copies(directory, data.files)
            outdated, orphans = _split_orphans(copies, data.files)
            if replaced := {*orphans} & {*map(directory.joinpath, directories, ids, strict=True)}:
                raise FileExistsError(
                    f"{min(replaced)} may be the last copy of an image that is no longer in the "
                    "input, and a new copy would replace it; move it away, or change -o."
                )
            copy_by_cluster(
                self.directory / SORTED_IMAGES,
                [data.files[row] for row in rows.tolist()],
                ids,
                directories,
                directory,
                outdated,
            )
        self.outdated.extend(outdated)
        for paths, reason in (
            (orphans, "their originals are not in the input"),
            (others, "inputs or not dpsc's own copies"),
        ):
            if paths:
                names = format_list([str(path.relative_to(directory)) for path in paths])
                print_message(f"Kept in {directory}, as {reason}: {names}")


def _split_orphans(copies: list[Path], originals: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the ``copies`` whose content is among the ``originals``, and the others."""
    digests = set(map(compute_file_digest, originals)) if copies else set()
    has_original = {path: compute_file_digest(path) in digests for path in copies}
    return [p for p in copies if has_original[p]], [p for p in copies if not has_original[p]]


@contextmanager
def stage_job_results(
    job: Job, more_names: Sequence[str], other_input: Path | None
) -> Iterator[Drafts]:
    """Check that the results of ``job`` can be written, and publish them if the block succeeds."""
    names = [*ALWAYS, *more_names]
    names += [TYPICAL] * bool(job.typical) + [SORTED_IMAGES] * job.sort_images
    names += [SELECTED] * bool(job.select)
    copies = {source: _name_table_copy(source) for source in job.sources if job.write_table}
    for name in copies.values():
        if name.casefold() in map(str.casefold, names):
            raise ValueError(f"--write-table would write {name} twice; rename one of the inputs.")
        names.append(name)
    inputs = [
        Path(path)
        for path in (*job.sources, other_input, *map(job.reading.get, (*ANNOTATIONS, "text")))
        if path
    ]
    outdated: list[Path] = []
    with stage_results(job.out, names, inputs, job.overwrite, outdated) as directory:
        yield Drafts(job, directory, outdated)


def write_results(
    directory: Path,
    found: Findings,
    data: Dataset,
    content: Content,
    about_input: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
    scores: Mapping[str, float],
) -> None:
    """Write the files that every command gives."""
    write_input_store(directory, found, data, content, about_input, settings)
    settings = {**settings, "device": getattr(found.model, "device_", "cpu")}
    write_labels(
        directory / LABELS,
        data.ids,
        found.assigned_labels,
        found.confidence,
        data.skipped,
        found.names,
    )
    copies = found.fitted_copies or (found.duplicate_of, found.similarities)
    write_details(directory / DETAILS, data.ids, found.outlier_scores, *copies, found.fitted_ids)
    write_summary(directory / SUMMARY, found, data, about_input, settings, scores)
    page = render(found, content, settings | {"dpsc version": version("dpsc")}, scores)
    (directory / REPORT).write_text(page, encoding="utf-8")


def build_added_columns(
    labels: np.ndarray, names: Mapping[int, str], confidence: np.ndarray, scores: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns that ``--write-table`` adds. A label of -1 is a missing value."""
    added: dict[str, Any] = {"cluster": np.ma.masked_less(labels, 0)}
    if names:
        added["cluster_name"] = np.array([names.get(n, "") for n in labels.tolist()])
    return added | {"confidence": confidence, "outlier_score": scores}


def list_table_copies(job: Job) -> Iterator[tuple[Path, Path]]:
    """Yield each table that ``--write-table`` copies, and its path among the results."""
    for source in job.sources if job.write_table else ():
        if holds_shards(source):
            from dpsc_core.readers.shards import list_shards

            directory = Path(_name_table_copy(source))
            yield from ((shard.path, directory / shard.name) for shard in list_shards([source]))
        else:
            yield source, Path(_name_table_copy(source))


def _name_table_copy(source: Path) -> str:
    if not holds_shards(source):
        return write_back_name(source)
    from dpsc_core.readers.shards import list_shards

    write_back_name(list_shards([source])[0].path)  # which refuses arrays
    return f"{_strip_directories(source)}-clustered"


def _strip_directories(source: Path) -> str:
    """Results may be passed on, and a full path tells of its machine."""
    return source.name if source.name not in ("", "..") else source.resolve().name
