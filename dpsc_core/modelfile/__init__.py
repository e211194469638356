"""Model files: an ``.npz`` of plain arrays, one of which is a versioned JSON header.

Nothing is pickled, and loading constructs only the records of :mod:`.registry`.
"""

from dpsc_core.modelfile.archive import (
    HEADER,
    VERSION,
    Description,
    describe,
    export_pickle_state,
    format_of,
    load,
    load_pickle,
    restore_pickle_state,
    save,
)
from dpsc_core.modelfile.consistency import ModelFileError, ShapeChecker

__all__ = [
    "HEADER",
    "VERSION",
    "Description",
    "ModelFileError",
    "ShapeChecker",
    "describe",
    "export_pickle_state",
    "format_of",
    "load",
    "load_pickle",
    "restore_pickle_state",
    "save",
]
