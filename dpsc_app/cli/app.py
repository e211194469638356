"""The commands and their arguments. Each imports its work only when it runs."""

import atexit
import gc
import os

import typer

from dpsc_app.cli import options
from dpsc_app.cli.caches import keep_compiled_code
from dpsc_app.cli.methods import Method
from dpsc_app.cli.terminal import INTERRUPTED, print_message, report_errors_briefly

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    # Importing and tracing make millions of objects that last; sweeping them took a second a run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    keep_compiled_code()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a GPU may have other users
    try:
        app(prog_name="dpsc")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:  # all is tidy, and Python would wait for the threads at work
            os._exit(INTERRUPTED)
        raise


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print_message(f"dpsc {version('dpsc')}")
        raise typer.Exit


@app.callback()
def _dpsc(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Find the groups in unlabelled images, texts and tables."""


@app.command()
def cluster(
    sources: options.Input,
    out: options.Out,
    clusters: options.Clusters = "auto",
    min_cluster_size: options.MinClusterSize = None,
    weights: options.Weights = None,
    sample_weight: options.SampleWeight = None,
    duplicate_threshold: options.DuplicateThreshold = None,
    select: options.Select = None,
    method: options.MethodName = Method.dpsc,
    preset: options.PresetName = options.Preset.default,
    effort: options.Effort = None,
    kind: options.KindName = options.Kind.auto,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    encoder: options.Encoder = "auto",
    known: options.Known = None,
    like: options.Like = None,
    sort_images: options.SortImages = False,
    write_table: options.WriteTable = False,
    typical: options.Typical = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    labels: options.Labels = None,
    array: options.Array = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    text: options.Text = None,
    batch: options.Batch = None,
    sample: options.Sample = None,
    image_shape: options.ImageShape = None,
    header_line: options.HeaderLine = None,
    decimal: options.Decimal = None,
    dash: options.Dash = None,
    encoding: options.Encoding = None,
) -> None:
    """Cluster INPUT; write labels, a model and a report."""
    arguments = locals()
    with report_errors_briefly(quiet):
        from dpsc_app.cli.jobs import run_cluster
        from dpsc_app.cli.outputs import Job

        parameters = {
            "n_clusters": options.parse_clusters(clusters),
            "min_cluster_size": options.parse_size(min_cluster_size),
            "feature_weights": options.parse_weights(weights),
            "duplicate_threshold": duplicate_threshold,
            "preset": preset.value,
            "random_state": seed,
            "kind": kind.value,
            **({} if effort is None else {"effort": effort}),
            **options.parse_settings(settings),
        }
        run_cluster(Job.of(arguments), method, parameters, known, like)


@app.command()
def predict(
    model: options.Model,
    sources: options.Input,
    out: options.Out,
    min_confidence: options.MinConfidence = 0,
    duplicate_threshold: options.DuplicateThreshold = None,
    encoder: options.Encoder = "auto",
    sort_images: options.SortImages = False,
    write_table: options.WriteTable = False,
    typical: options.Typical = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    labels: options.Labels = None,
    array: options.Array = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    text: options.Text = None,
    batch: options.Batch = None,
    sample: options.Sample = None,
    header_line: options.HeaderLine = None,
    decimal: options.Decimal = None,
    dash: options.Dash = None,
    encoding: options.Encoding = None,
) -> None:
    """Assign new rows, texts or images to the clusters of a model."""
    arguments = locals()
    with report_errors_briefly(quiet):
        from dpsc_app.cli.jobs import run_predict
        from dpsc_app.cli.outputs import Job

        run_predict(Job.of(arguments), model, min_confidence, duplicate_threshold)


@app.command()
def recut(
    results: options.Results,
    out: options.Out,
    clusters: options.Count = None,
    within: options.Within = None,
    min_cluster_size: options.MinClusterSize = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Cut earlier RESULTS into another number of clusters, or split one, without a new fit."""
    with report_errors_briefly(quiet):
        from dpsc_app.cli.jobs import run_recut

        count = options.parse_clusters(clusters or "auto")
        if within is None and not isinstance(count, int):
            raise ValueError("recut needs -k with one number, or --within CLUSTER.")
        run_recut(results, count, within, options.parse_size(min_cluster_size), out, overwrite)


@app.command()
def demo(
    out: options.Picture = None,
    method: options.MethodName = Method.dpsc,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Cluster handwritten digits and draw the clusters."""
    with report_errors_briefly():
        from dpsc_app.cli.demo import run_demo

        run_demo(out, method, seed, overwrite)
