"""A command on shards too large for memory: the usual results on a sample, then every row's."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_app.cli.fitting import print_sizes
from dpsc_app.cli.inputs import convert_block
from dpsc_app.cli.models import load_model, read_fitted_ids
from dpsc_app.cli.outputs import (
    DETAILS,
    LABELS,
    MODEL,
    SUMMARY,
    Drafts,
    Job,
    build_added_columns,
    list_table_copies,
    stage_job_results,
)
from dpsc_app.cli.terminal import print_message, show_progress
from dpsc_app.report.label_table import write_details_stream, write_labels_stream
from dpsc_core.partition.outlier_scores import OUTLIER_THRESHOLD
from dpsc_core.readers import Dataset, write_back
from dpsc_core.readers.dataset import create_row_ids
from dpsc_core.readers.formats import holds_shards, is_shard_file
from dpsc_core.readers.reading import as_paths
from dpsc_core.runtime.files import write_all_atomically
from dpsc_core.runtime.formatting import format_count
from dpsc_core.runtime.progress import log_progress

MAX_VALUES_IN_MEMORY = 2**27
MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 100_000, 2**26
RESUME_DIRECTORY = ".dpsc-resume"
BLOCK_ROWS = 100_000


def plan_sampling(job: Job, needs_all_rows: bool = False) -> Job:
    """Return ``job``, which has the reading option ``sample`` only if it is to be streamed."""
    reading = {name: value for name, value in job.reading.items() if name != "sample"}
    size = _choose_sample_size(job, needs_all_rows)
    return job._replace(reading=reading | ({"sample": size} if size else {}))


def _choose_sample_size(job: Job, needs_all_rows: bool) -> int | None:
    """Return the number of rows to hold in memory, or None if that is all of them."""
    paths, requested = as_paths(job.sources), job.reading.get("sample")
    if not all(holds_shards(path) or is_shard_file(path.name) for path in paths):
        if requested:
            raise ValueError("--sample is for Parquet or .npy files, or directories of them.")
        return None
    sources = (job.reading.get(name) for name in ("labels", "batch", "sample_weight", "text"))
    needs_all_rows |= any(name == "files" or Path(name).is_file() for name in sources if name)
    if requested and needs_all_rows:
        raise ValueError("--sample goes with neither --known nor a file of values for the rows.")
    if not requested and (needs_all_rows or (len(paths) == 1 and paths[0].is_file())):
        return None
    from dpsc_core.readers.shards import list_shards, read_shape  # pyarrow is slow to import

    if not requested and len({path.suffix.lower() for path in paths if path.is_file()}) > 1:
        return None
    row_counts, widths = zip(*map(read_shape, list_shards(paths)), strict=True)
    if requested:
        return requested if requested < sum(row_counts) else None
    is_large = sum(row_counts) * max(widths) > MAX_VALUES_IN_MEMORY
    return min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // max(widths)) if is_large else None


def run_streamed(
    job: Job,
    names: Sequence[str],
    write_sample: Callable[[Drafts], None],
    settings: Any,
    model_file: Path | None = None,
    min_confidence: float = 0,
    duplicate_threshold: float | None = None,
) -> None:
    """Draft results on the sample, and replace those that list rows with ones for every row.

    The model is ``model_file``, or else the sample's. A run with equal ``settings`` resumes.
    """
    from dpsc_core.readers.shards import list_shards
    from dpsc_core.streaming import assign_shards

    with stage_job_results(job, names, model_file) as drafts:
        state = job._replace(overwrite=False, write_table=False), list_shards(job.sources)
        key = repr((state, settings, model_file and model_file.stat().st_mtime_ns, version("dpsc")))
        directory = job.out / RESUME_DIRECTORY / hashlib.sha256(key.encode()).hexdigest()[:16]
        if (sample := directory / "sample").joinpath(SUMMARY).exists():
            print_message("Resuming an interrupted run")
        else:
            shutil.rmtree(directory.parent, ignore_errors=True)
            with write_all_atomically(directory, []) as staging:
                (staging / sample.name).mkdir()
                write_sample(Drafts(job._replace(write_table=False), staging / sample.name, []))
        model, recipe = load_model(model_file or sample / MODEL, duplicate_threshold)
        with show_progress("labelling shards"):
            parts = assign_shards(
                model,
                job.sources,
                directory / "parts",
                recipe,
                min_confidence=min_confidence,
                find_duplicates=bool(model_file and model._sketches),
                convert=lambda data: convert_block(data, model, recipe, job.encoder),
                **job.reading,
            )
        shutil.copytree(sample, drafts.directory, dirs_exist_ok=True)
        numbers = model.cluster_numbers_.tolist()
        named = {n: name for n, name in zip(numbers, model.cluster_names_, strict=True) if name}
        fitted_ids = read_fitted_ids(model_file, model, recipe, job) if model_file else []
        with show_progress("writing the results"):
            write_labels_stream(drafts.directory / LABELS, _read_parts(parts, LABELS), named)
            write_details_stream(
                drafts.directory / DETAILS, _read_parts(parts, DETAILS), fitted_ids
            )
            sizes = _update_summary(drafts.directory / SUMMARY, parts)
            for copy, part in zip(list_table_copies(job), parts, strict=False):
                _write_table_copy(drafts, *copy, part, named, recipe)
        print_message(
            f"Labelled all {format_count(sizes.total(), 'row')} "
            f"of {format_count(len(parts), 'shard')}"
        )
        print_sizes([sizes[number] for number in numbers])
    shutil.rmtree(directory.parent)


def _read_parts(parts: Sequence[Path], name: str) -> Iterator[dict[str, np.ndarray]]:
    import pyarrow.parquet as pq

    for index, part in enumerate(parts):
        log_progress(f"writing {name}", index, len(parts))
        with pq.ParquetFile(part) as file:
            yield from map(_convert_columns, file.iter_batches(BLOCK_ROWS))


def _convert_columns(table: Any) -> dict[str, np.ndarray]:
    """A null becomes -1 among integers, and NaN among floats."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: columns[name].fill_null(-1) for name in ("cluster", "duplicate_of")}
    return {name: np.asarray(column) for name, column in columns.items()}


def _update_summary(path: Path, parts: Sequence[Path]) -> Counter[int]:
    """Give the counts for all rows, and return each cluster's size; -1 is for rows with none."""
    sizes, outliers, empty_count, copy_count = Counter[int](), Counter[int](), 0, 0
    for block in _read_parts(parts, SUMMARY):
        sizes.update(block["cluster"].tolist())
        outliers.update(block["cluster"][block["outlier_score"] > OUTLIER_THRESHOLD].tolist())
        empty_count += int(np.isnan(block["confidence"]).sum())
        copy_count += int((block["duplicate_of"] >= 0).sum())
    summary = json.loads(path.read_bytes())
    for cluster in summary["clusters"]:
        cluster |= {"size": sizes[cluster["cluster"]], "outliers": outliers[cluster["cluster"]]}
    summary["input"] |= {"rows": sizes.total() - empty_count, "sampled": summary["input"]["rows"]}
    if "unassigned" in summary:
        summary |= {"unassigned": sizes[-1] - empty_count, "duplicates": copy_count}
    path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return sizes


def _write_table_copy(
    drafts: Drafts, source: Path, name: Path, part: Path, names: dict[int, str], recipe: Any
) -> None:
    import pyarrow.parquet as pq

    results = _convert_columns(pq.read_table(part))
    labels = results["cluster"]
    added = build_added_columns(labels, names, results["confidence"], results["outlier_score"])
    (drafts.directory / name).parent.mkdir(parents=True, exist_ok=True)
    write_back(
        source, drafts.directory / name, Dataset(None, create_row_ids(len(labels)), recipe), added
    )
