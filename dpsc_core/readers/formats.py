"""Which format a path is in."""

import os
from collections import Counter
from pathlib import Path

from dpsc_core.readers.pixels import SUFFIXES as IMAGE_SUFFIXES
from dpsc_core.readers.streams import is_gzipped

TABLES = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".test", ""), "text"),
    **dict.fromkeys((".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"), "frame"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "sheet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
}
SHARD_SUFFIXES = (".parquet", ".pq", ".npy")
DOCUMENT_SUFFIXES = (".txt", ".md", ".markdown")
MATRIX_PATTERNS = (  # in order of preference; Cell Ranger's raw matrices include empty droplets
    "*matrix.mtx",
    "filtered_feature_bc_matrix/matrix.mtx",
    "*filtered_*_bc_matri*.h5",
    "filtered_gene_bc_matrices/*/matrix.mtx",
)


def get_suffix(path: Path) -> str:
    """Return the suffix in lower case, under any ``.gz``."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def get_table_format(path: Path) -> str | None:
    """Return "text", "json", "frame" or "sheet", or None if the name is not that of a table."""
    found = TABLES.get(get_suffix(path))
    return found if found in ("text", "json") or not is_gzipped(path) else None


def holds_documents(path: Path) -> bool:
    """Whether ``path`` is a Markdown file, or a directory mostly of text files."""
    if not path.is_dir():
        return path.suffix.lower() in DOCUMENT_SUFFIXES[1:]
    return classify_directory(path) == "documents"


def holds_shards(path: Path) -> bool:
    """Whether ``path`` is a directory of Parquet or ``.npy`` files."""
    return path.is_dir() and classify_directory(path) == "shards"


def is_shard_file(name: str) -> bool:
    """Spark marks with an underscore what is no data. Nor are dpsc's own results any."""
    *directories, file = parts = name.split("/")
    is_result = file.endswith(".labels.parquet") or any(
        d.endswith("-clustered") for d in directories
    )
    is_hidden = any(part.startswith("_") and "=" not in part for part in parts)
    return file.lower().endswith(SHARD_SUFFIXES) and not (is_result or is_hidden)


def classify_directory(path: Path) -> str:
    """Return "matrix", "documents", "shards" or "images".

    A directory of images may have a file of annotations for each.
    """
    if find_count_matrices(path):
        return "matrix"
    suffixes = Counter[str]()
    for _, directories, names in os.walk(path):
        directories[:] = [name for name in directories if not name.startswith(".")]
        suffixes.update(os.path.splitext(n)[1].lower() for n in names if n[0] not in "._")
    image_count, document_count, shard_count = (
        sum(suffixes[suffix] for suffix in group)
        for group in (("", *IMAGE_SUFFIXES), DOCUMENT_SUFFIXES, SHARD_SUFFIXES)
    )
    if max(document_count, shard_count) <= 2 * image_count:
        return "images"
    return "documents" if document_count > shard_count else "shards"


def find_count_matrices(path: Path) -> list[Path]:
    """Return the matrix that ``path`` is, or one for each 10x Genomics sample in it."""
    if not path.is_dir():
        return [path] if get_suffix(path) in (".mtx", ".h5") else []
    for directory in path, path / "outs":
        for pattern in MATRIX_PATTERNS:
            # A matrix that was unpacked beside its archive is one sample.
            files = {*directory.glob(pattern)} | {*directory.glob(f"{pattern}.gz")}
            files = {file for file in files if file.with_suffix("") not in files}
            if visible := sorted(file for file in files if not file.name.startswith(".")):
                return visible
    return []
