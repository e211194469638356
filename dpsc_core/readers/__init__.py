"""From a user's files to rows: image directories, tables and arrays; and results back to tables."""

from dpsc_core.readers.array_files import read_array
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe
from dpsc_core.readers.reading import read
from dpsc_core.readers.writing import write_back, write_back_name

__all__ = [
    "Dataset",
    "Options",
    "ReadError",
    "Recipe",
    "read",
    "read_array",
    "write_back",
    "write_back_name",
]
