"""How long work reports its stages: through the ``dpsc`` logger, and on stderr when asked."""

import logging
import sys

LOGGER = logging.getLogger("dpsc")


def log_stage(stage: str, verbose: bool = False, fraction: float | None = None) -> None:
    """Say that ``stage`` has begun. The log record has the completed ``fraction`` too."""
    LOGGER.info(stage, extra={"fraction": fraction})
    if verbose:
        print(f"dpsc: {stage}", file=sys.stderr, flush=True)


def log_progress(stage: str, completed: int, total: int, verbose: bool = False) -> None:
    """Say how many of the ``total`` items of ``stage`` are ``completed``."""
    log_stage(f"{stage} ({completed:,} of {total:,})", verbose, completed / total)
