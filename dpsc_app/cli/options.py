"""The command line's arguments. Nothing heavy is imported here, so that ``--help`` is quick."""

import ast
import re
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dpsc_app.cli.methods import Method


class Preset(StrEnum):
    default = "default"
    paper = "paper"


class Kind(StrEnum):
    auto = "auto"
    columns = "columns"
    counts = "counts"
    embeddings = "embeddings"


class DashMeaning(StrEnum):
    zero = "zero"
    gap = "gap"


class DecimalMark(StrEnum):
    point = "."
    comma = ","


Input = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...",
        help="Directories of images or texts, or files of tables, texts or arrays.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model.npz from dpsc cluster.")]
Out = Annotated[
    Path, Option("--out", "-o", metavar="DIRECTORY", help="Where to write the results.")
]
Picture = Annotated[
    Path | None,
    Option("--out", "-o", metavar="FILE", help="The picture to write. [default: dpsc-demo.png]"),
]
Clusters = Annotated[
    str,
    Option("--clusters", "-k", metavar="N|A-B|auto", help="The number of clusters, or a range."),
]
MethodName = Annotated[Method, Option(help="The network, or one of the two forest methods.")]
PresetName = Annotated[Preset, Option(help="The tuned settings, or the paper's.")]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same clusters.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only errors.")]
KindName = Annotated[Kind, Option(help="What a table holds, if the guess is wrong.")]
Effort = Annotated[
    int | None, Option(min=1, max=3, metavar="N", help="Higher trains longer. [default: 1]")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any parameter of the estimator; may be repeated."),
]
WriteTable = Annotated[
    bool, Option("--write-table", help="Also write a copy of the table with the results added.")
]
Typical = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Also list the N most typical members of each cluster."),
]
SortImages = Annotated[
    bool, Option("--sort-images", help="Also copy the images into a directory for each cluster.")
]
Encoder = Annotated[
    str,
    Option(
        metavar="NAME",
        help="For images or texts: auto, pixels, pretrained, or a model's hub name or directory.",
    ),
]
Text = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The free text to cluster, or to show beside embeddings."),
]
MinConfidence = Annotated[
    float, Option(min=0, max=1, metavar="P", help="Leave rows of lower confidence unassigned.")
]
Known = Annotated[
    Path | None,
    Option(metavar="FILE", help="Lines of id and label for some rows, or a report's labels.csv."),
]
Like = Annotated[
    Path | None, Option(metavar="MODEL", help="An earlier model, whose cluster numbers to keep.")
]
Results = Annotated[Path, Argument(metavar="RESULTS", help="A directory that dpsc cluster wrote.")]
Count = Annotated[
    str | None,
    Option(
        "--clusters", "-k", metavar="N", help="The number of clusters, or of parts with --within."
    ),
]
Within = Annotated[
    int | None, Option(min=0, metavar="CLUSTER", help="Split only this cluster, by its own rows.")
]
MinClusterSize = Annotated[
    str | None, Option(metavar="N|P%", help="The least size of a cluster: rows, or a share.")
]
Weights = Annotated[
    list[str] | None,
    Option("--weight", metavar="COLUMN=W", help="Scale a column by W; may be repeated."),
]
SampleWeight = Annotated[
    str | None,
    Option(metavar="SOURCE", help="How many rows each stands for: a column, an array or a file."),
]
Batch = Annotated[
    str | None,
    Option(
        metavar="SOURCE",
        help="Batches whose effect to remove: a column, an array, a file, 'folders' or 'files'.",
    ),
]
DuplicateThreshold = Annotated[
    float | None, Option(metavar="S", help="The similarity, up to 1, from which a row is a copy.")
]
Select = Annotated[
    int | None, Option(min=1, metavar="N", help="Also list N rows that cover the data, to label.")
]
Sample = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Hold only N rows of Parquet or .npy shards in memory."),
]
Array = Annotated[str | None, Option(metavar="NAME", help="The array, sheet or layer to read.")]
IdColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="The column or array that names the rows.")
]
Labels = Annotated[
    str | None,
    Option(
        metavar="SOURCE",
        help="True labels, used only to score: a column, an array, a file, or 'folders'.",
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Columns to leave out, by name or position from 1."),
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Columns to use although they look like ids or labels."),
]
ImageShape = Annotated[
    str | None,
    Option(metavar="HxW[xC]", help="Read flat rows as images, or resize image files to this."),
]
HeaderLine = Annotated[
    int | None, Option(min=0, metavar="N", help="The line of the column names; 0 for none.")
]
Decimal = Annotated[DecimalMark | None, Option(help="The decimal mark, where it is unclear.")]
Dash = Annotated[DashMeaning | None, Option(help="What a lone dash among numbers stands for.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="A table's encoding, if it is not UTF-8.")
]


READING = (
    *("labels", "array", "id_column", "ignore", "keep", "text", "image_shape"),
    *("header_line", "decimal", "dash", "encoding", "batch", "sample_weight", "sample"),
)
DECIMAL = r"\d+\.?\d*|\.\d+"
WORDS = {"true": True, "false": False, "none": None}


def get_reader_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options for the readers that the user set among a command's ``arguments``."""
    given = {**arguments, "image_shape": parse_shape(arguments.get("image_shape"))}
    return {name: given[name] for name in READING if given.get(name) is not None}


def parse_settings(texts: list[str] | None) -> dict[str, Any]:
    """
    >>> parse_settings(["n-trees=50", "kernel=cauchy", "jitter=1e-2", "straighten=false"])
    {'n_trees': 50, 'kernel': 'cauchy', 'jitter': 0.01, 'straighten': False}
    """
    settings = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise ValueError(f"--set takes NAME=VALUE, such as steps=20; got {text!r}.")
        try:
            parsed = ast.literal_eval(value)
        except ValueError, SyntaxError:
            parsed = WORDS.get(value.lower(), value)
        settings[name.replace("-", "_")] = parsed
    return settings


def parse_weights(texts: list[str] | None) -> dict[str, float] | None:
    """
    >>> parse_weights(["age=2", "a=b = 0.5"])
    {'age': 2.0, 'a=b': 0.5}
    """
    weights = {}
    for text in texts or ():
        if not (match := re.fullmatch(rf"\s*(.+?)\s*=\s*({DECIMAL})\s*", text)):
            raise ValueError(f"--weight takes COLUMN=NUMBER, such as age=2; got {text!r}.")
        weights[match[1]] = float(match[2])
    return weights or None


def parse_size(text: str | None) -> float | None:
    """
    >>> parse_size("30"), parse_size("0.05"), parse_size("5%")
    (30, 0.05, 0.05)
    """
    if text is None or text.isdecimal():
        return text and int(text)  # type: ignore[return-value]
    match = re.fullmatch(rf"({DECIMAL})(%?)", text)
    if not match or not 0 < (share := float(match[1]) / (100 if match[2] else 1)) < 1:
        raise ValueError(f"--min-cluster-size takes rows or a share, as 30 or 5%; got {text!r}.")
    return share


def parse_clusters(text: str) -> int | str | tuple[int, int]:
    """
    >>> parse_clusters("12"), parse_clusters("auto"), parse_clusters("4-8")
    (12, 'auto', (4, 8))
    """
    if text.lower() == "auto":
        return "auto"
    if (match := re.fullmatch(r"(\d+)[-–](\d+)", text)) and 1 <= int(match[1]) <= int(match[2]):
        return int(match[1]), int(match[2])
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"-k takes a whole number from 1, a range as 4-8, or auto; got {text!r}.")
    return int(text)


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    """
    >>> parse_shape("28x28"), parse_shape("32,32,3")
    ((28, 28), (32, 32, 3))
    """
    if text is None:
        return None
    if not re.fullmatch(r"[1-9]\d*([xX×,][1-9]\d*){1,2}", text):
        raise ValueError(f"--image-shape takes a shape such as 28x28 or 32x32x3; got {text!r}.")
    return tuple(map(int, re.findall(r"\d+", text)))
