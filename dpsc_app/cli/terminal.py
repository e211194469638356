"""Printing, progress and errors."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from typing import TextIO

from dpsc_core.runtime.progress import LOGGER

INTERRUPTED = 130
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def print_message(line: str, stream: TextIO | None = None) -> None:
    """Print ``line``, whose file names and headers must not steer the terminal."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    try:
        print(
            visible.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True
        )
    except OSError:  # as in `dpsc ... | head`, or a closed terminal: the results still matter
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def show_progress(stage: str) -> Iterator[None]:
    """On a terminal, show the stage that the library last announced, its progress and the time."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    description = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), TimeElapsedColumn(), BarColumn(20), description
    display = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    task = display.add_task(stage, total=None)

    class ShowStage(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            fraction = getattr(record, "fraction", None)
            display.tasks[0].total = None if fraction is None else 1  # None makes the bar pulse
            display.update(task, description=record.getMessage(), completed=fraction or 0)

    handler, level, propagate = ShowStage(), LOGGER.level, LOGGER.propagate
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
    try:
        with display:
            yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        LOGGER.propagate = propagate


@contextmanager
def report_errors_briefly(quiet: bool = False) -> Iterator[None]:
    """End a failed command with one line, or with a traceback if DPSC_DEBUG is set.

    A ``quiet`` command prints nothing else.
    """
    # A signal that the caller ignores, as nohup does, stays ignored.
    heard = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def interrupt(*_: object) -> None:
        for number in heard:  # a second one must not cut the tidying short
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in heard}
    try:
        with _suppress_output() if quiet else nullcontext():
            yield
    except KeyboardInterrupt:
        print_message("dpsc: interrupted", sys.stderr)
        raise SystemExit(INTERRUPTED) from None
    except Exception as error:
        if os.environ.get("DPSC_DEBUG"):
            raise
        print_message(f"dpsc: {_describe_error(error)}", sys.stderr)
        raise SystemExit(1) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _suppress_output() -> Iterator[None]:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "out of memory; try fewer rows or --method forest."
    if isinstance(error, ValueError | OSError | FloatingPointError | ModuleNotFoundError):
        return str(error)
    first_line = str(error).partition("\n")[0]
    return f"unexpected {type(error).__name__}: {first_line} (DPSC_DEBUG=1 shows where)"
