"""What ``dpsc cluster``, ``dpsc predict`` and ``dpsc recut`` do."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_app.cli.destination import stage_results
from dpsc_app.cli.fitting import (
    check_parameters,
    count_sizes,
    fit,
    print_changes,
    print_clusters,
    print_sizes,
    score,
)
from dpsc_app.cli.inputs import format_sources, read_for_fit, read_for_model, resolve_weights
from dpsc_app.cli.methods import Method
from dpsc_app.cli.models import get_model_file, load_model, read_fitted_ids
from dpsc_app.cli.outputs import (
    ALWAYS,
    LABELS,
    MODEL,
    Drafts,
    Job,
    stage_job_results,
    write_results,
)
from dpsc_app.cli.streaming import plan_sampling, run_streamed
from dpsc_app.cli.terminal import print_message, show_progress
from dpsc_app.report.content import Content
from dpsc_app.report.findings import Findings
from dpsc_app.report.input_store import INPUT_STORE, get_shown_rows, read_input_store, recover_input
from dpsc_core import modelfile
from dpsc_core.estimator import Earlier
from dpsc_core.partition.outlier_scores import OUTLIER_THRESHOLD
from dpsc_core.preprocessing.ranges import RangeWarning
from dpsc_core.readers import Dataset, Recipe
from dpsc_core.readers.label_files import read_known
from dpsc_core.runtime.formatting import format_count, format_list


def run_cluster(
    job: Job, method: Method, parameters: dict[str, Any], known: Path | None, like: Path | None
) -> None:
    # The command encodes photos and texts itself, for every method.
    job = job._replace(encoder=str(parameters.pop("encoder", job.encoder)))
    check_parameters(method, parameters)
    job = plan_sampling(job, needs_all_rows=known is not None)
    write = partial(_write_fit, method, parameters, known, like)
    if "sample" in job.reading:
        return run_streamed(job, [MODEL, INPUT_STORE], write, (method, parameters, known, like))
    with stage_job_results(job, [MODEL, INPUT_STORE], known) as drafts:
        write(drafts)


def _write_fit(
    method: Method,
    parameters: dict[str, Any],
    known: Path | None,
    like: Path | None,
    drafts: Drafts,
) -> None:
    job, old = drafts.job, None if like is None else load_model(like)
    paper = parameters["preset"] == "paper"
    # A table of a declared kind is clustered as that, whatever free text it has.
    reading = ({} if parameters["kind"] == "auto" else {"text": ""}) | job.reading
    given = read_for_fit(job.sources, reading, job.encoder, "pixels" if paper else "auto")
    data = _print_input_summary(job, given.data)
    if method == Method.dpsc and given.encoded is None:
        parameters = parameters | {"encoder": "pixels"}
    if weights := parameters["feature_weights"]:
        parameters = parameters | {"feature_weights": (weights := resolve_weights(weights, data))}
    guidance: dict[str, Any] = {"texts": data.texts, **data.annotations}
    if known is not None:
        encoding = job.reading.get("encoding", "utf-8-sig")
        guidance["known"] = read_known(known, data, encoding, print_message)
        n_known = np.count_nonzero(guidance["known"] != "")
        print_message(f"  {known} labels {n_known:,} of {format_count(len(data.ids), 'row')}")
    if old is not None:
        # The old model may want other columns, or another size of image.
        old_input = read_for_model(job.sources, job.reading, old[1], job.encoder)
        guidance["like"] = Earlier(old[0], old[0].assign(old_input.for_fitted(old[0])))
    model = fit(method, parameters, given.for_model(weights), **guidance)
    if old is not None:
        print_changes(guidance["like"].assignment.labels, old[0].cluster_numbers_, model.labels_)
    scores = score(data.classes, model.labels_)
    # As if fitted to a DataFrame, so that the loaded model matches columns by name too.
    if len(data.rows.shape) == 2 and data.recipe.unnamed_width is None:
        model.feature_names_in_ = np.array(data.recipe.columns, dtype=object)
    elif data.recipe.is_text:
        model._text_column = data.recipe.text
    modelfile.save(model, drafts.directory / MODEL, recipe=data.recipe)
    drafts.write(Findings.of_fit(model), data, scores)


def run_predict(
    job: Job, model_path: Path, min_confidence: float, duplicate_threshold: float | None
) -> None:
    job, model_file = plan_sampling(job), get_model_file(model_path)
    limits = min_confidence, duplicate_threshold
    write = partial(_write_prediction, model_file, *limits)
    if "sample" in job.reading:
        return run_streamed(job, [], write, limits, model_file, *limits)
    with stage_job_results(job, [], model_file) as drafts:
        write(drafts)


def _write_prediction(
    model_file: Path, min_confidence: float, duplicate_threshold: float | None, drafts: Drafts
) -> None:
    job, (model, recipe) = drafts.job, load_model(model_file, duplicate_threshold)
    given = read_for_model(job.sources, job.reading, recipe, job.encoder)
    data = _print_input_summary(job, given.data)
    rows, batch = given.for_fitted(model), data.annotations.get("batch")
    with show_progress("assigning clusters"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RangeWarning)
        found = Findings.of_batch(model, rows, min_confidence, batch)
        if model._sketches or duplicate_threshold:
            found.fitted_copies = model.find_duplicates(rows, batch=batch)
    print_message(
        f"Assigned to the {format_count(model.n_clusters_, 'cluster')} of a "
        f"{type(model).__name__} model"
    )
    print_sizes(count_sizes(found.labels[~found.is_unassigned], model.cluster_numbers_))
    if min_confidence:
        unassigned = format_count(int(found.is_unassigned.sum()), "row")
        print_message(f"  {unassigned} unassigned, with a confidence under {min_confidence:g}")
    if found.fitted_copy_count:
        found.fitted_ids = read_fitted_ids(model_file, model, recipe, job)
        print_message(f"  {format_count(found.fitted_copy_count, 'duplicate')} of fitted rows")
    if unlike := np.count_nonzero(found.outlier_scores > OUTLIER_THRESHOLD):
        print_message(
            f"  {format_count(int(unlike), 'row')} unlike any cluster, with a low confidence"
        )
    with show_progress("looking for new groups"):
        sizes = [f"{len(group.rows):,}" for group in found.new_groups]
    if sizes:
        print_message(
            f"  {format_count(len(sizes), 'group')} that the fit hardly had, "
            f"of {format_list(sizes)} rows"
        )
    for warning in caught:
        print_message(f"  {warning.message}")
    drafts.write(found, data, score(data.classes, found.labels))


def run_recut(
    earlier: Path,
    n_clusters: Any,
    within: int | None,
    min_size: float | None,
    out: Path,
    overwrite: bool,
) -> None:
    model_file = get_model_file(earlier)
    earlier = model_file.parent
    names = [*ALWAYS, MODEL, INPUT_STORE]
    with stage_results(out, names, [earlier / LABELS, model_file], overwrite) as output_directory:
        model, recipe = load_model(model_file)
        fitted = Findings.of_fit(model)
        stored = read_input_store(earlier, fitted.rows_key) or recover_input(earlier, fitted)
        if min_size is not None:
            model.min_cluster_size = min_size
        model = model.recut(n_clusters) if within is None else model.subcluster(within, n_clusters)
        print_message(f"Cut into {format_count(model.n_clusters_, 'cluster')}")
        print_clusters(model)
        if "--sample" in stored.settings:
            print_message(
                f"  these are the sampled rows; to label all, run dpsc predict {out} INPUT"
            )
        modelfile.save(model, output_directory / MODEL, recipe=recipe)
        row_count = len(stored.ids)
        data = Dataset(np.empty((row_count, 0)), stored.ids, Recipe((0,)), skipped=stored.skipped)
        found = Findings.of_fit(model)
        if (content := stored.content) is None:
            print_message(
                f"  {earlier} holds no report of these rows, so the new one shows only their ids"
            )
            content = Content.of(data, found, "earlier results")
        found.shown = get_shown_rows(content, row_count)
        write_results(
            output_directory, found, data, content, stored.description, stored.settings, {}
        )


def _print_input_summary(job: Job, data: Dataset) -> Dataset:
    if job.sort_images and not data.files:
        raise ValueError("--sort-images copies image files, so INPUT must be a directory of them.")
    size, *notes = data.summary()
    print_message(f"Read {size} from {format_sources(job.sources)}")
    for note in notes:
        print_message(f"  {note}")
    return data
