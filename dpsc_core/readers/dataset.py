"""What readers are asked, and what they return."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpsc_core.runtime.formatting import format_count, format_shape

# The options that name a value for each row, and what a column of those is.
ANNOTATIONS = {"labels": "the true labels", "batch": "the batches", "sample_weight": "the weights"}


def format_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class ReadError(ValueError):
    """The input is broken, ambiguous or too large; the message says where and what to do."""


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Put ``path`` in front of the message of a ReadError."""
    try:
        yield
    except ReadError as error:
        message = str(error)
        is_named = message.startswith((f"{path} ", f"{path}/", f"{path.absolute()}/"))
        raise ReadError(message if is_named else f"{path}: {message}") from error.__cause__


class Options(NamedTuple):
    """How to read an input. Each field but ``decode`` is a command-line option."""

    array: str | None = None
    id_column: str | None = None
    labels: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    image_shape: tuple[int, ...] | None = None
    header_line: int | None = None
    decimal: str | None = None
    dash: str | None = None  # what a lone dash among numbers is: "zero" or "gap"
    encoding: str = "utf-8-sig"
    text: str | None = None  # the column or file of free text; "" turns its detection off
    decode: bool = True  # or only list image files, and give rows with no pixels
    batch: str | None = None
    sample_weight: str | None = None
    sample: int | None = None  # of the rows of shards

    def get_annotation_sources(self) -> dict[str, str]:
        """Return the column, array or file that each option for a value per row names."""
        return {name: source for name in ANNOTATIONS if (source := getattr(self, name))}

    def drop_annotations(self, names: Iterable[str] = ANNOTATIONS) -> Options:
        return self._replace(**dict.fromkeys(names))  # type: ignore[arg-type]


class Recipe(NamedTuple):
    """What it takes to read new data as a model's training data were read."""

    row_shape: tuple[int, ...]
    columns: tuple[str, ...] = ()
    fill: np.ndarray | None = None  # from 0.1.0: for each column, the value of its empty cells
    id_column: str | None = None
    array: str | None = None
    unnamed_width: int | None = None  # of a source whose columns are known only by position
    column_major: bool = False  # flat rows hold an image column by column
    brightest: float | None = None  # of all pixels, which tells their scale
    deep_range: tuple[float, float] | None = None  # black and white of 16-bit and float images
    ignored: tuple[str, ...] = ()  # columns that appear in no output
    encoder: Any = None  # the pretrained network whose features the model took
    types: tuple[str, ...] = ()  # of each column: "number", "flag", "text" or a date's format
    decimal: str | None = None
    dash: str | None = None
    text: str | None = None  # the column of free text, clustered or shown
    batch: str | None = None  # the column of batches
    kept: tuple[str, ...] = ()  # columns beside a text that the model needs

    @property
    def is_text(self) -> bool:
        """Whether the rows are texts, which have no shape."""
        return self.text is not None and not self.row_shape


class Entry(NamedTuple):
    """An array in a file, known by its header until ``load`` is called."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], Any]
    n_stored: int | None = None  # of a sparse one


class Skipped(NamedTuple):
    """An unreadable file or an empty text, and its ``position`` among all of the input's."""

    position: int
    id: str
    reason: str


class Dataset(NamedTuple):
    """Rows ready to cluster.

    ``rows`` are what ``fit`` takes: an array, a sparse array, or a polars DataFrame of the columns
    in use. ``ids`` name the rows, ``classes`` are their true labels if any were asked for,
    ``files`` their image files if any, and ``notes`` say what was used and left out. ``skipped``
    files have no row. Of several tables, ``parts`` has each one's path and number of rows.

    ``texts`` are shown with the rows, and ``metadata`` is then a frame of the columns that only
    describe them. If the texts are to be clustered, they are the ``rows`` too.
    ``annotations`` has each row's ``batch`` and ``sample_weight``, if those were asked for.
    """

    rows: Any
    ids: Sequence[str]
    recipe: Recipe
    notes: tuple[str, ...] = ()
    classes: np.ndarray | None = None
    files: Sequence[Path] = ()
    skipped: Sequence[Skipped] = ()
    parts: Sequence[tuple[Path, int]] = ()
    texts: np.ndarray | None = None
    metadata: Any = None
    annotations: Mapping[str, np.ndarray] = {}

    def annotate(self, values: Mapping[str, np.ndarray]) -> Dataset:
        """Add the ``values`` of some of the ``ANNOTATIONS``."""
        others = {**self.annotations, **values}
        return self._replace(classes=others.pop("labels", self.classes), annotations=others)

    @property
    def cells(self) -> Any:
        """The table that describes the rows; None for images."""
        if self.texts is None:
            return self.rows if len(self.rows.shape) == 2 else None
        return np.empty((len(self.ids), 0)) if self.metadata is None else self.metadata

    def without(self, broken: dict[int, str]) -> Dataset:
        """Move the rows that are ``broken``, each for its reason, to the skipped files."""
        kept = [row for row in range(len(self.ids)) if row not in broken]
        ids, total = self.ids, len(self.ids) + len(self.skipped)
        places = np.setdiff1d(np.arange(total), [item.position for item in self.skipped])
        newly = [Skipped(int(places[row]), self.ids[row], why) for row, why in broken.items()]
        if not broken:
            return self
        return self._replace(
            rows=self.rows[kept],
            annotations={name: values[kept] for name, values in self.annotations.items()},
            texts=None if self.texts is None else self.texts[kept],
            metadata=None if self.metadata is None else self.metadata[kept],
            ids=type(ids)(ids.values[kept]) if isinstance(ids, Ids) else [ids[r] for r in kept],
            classes=None if self.classes is None else self.classes[kept],
            files=[self.files[row] for row in kept] if self.files else (),
            skipped=sorted([*self.skipped, *newly]),
        )

    def without_empty_texts(self) -> Dataset:
        """Move the empty ones among rows of text to the skipped rows."""
        return self.without(dict.fromkeys(np.flatnonzero(self.rows == "").tolist(), "it is empty"))

    def summary(self) -> list[str]:
        """Say what was read, a fact a line."""
        n, *shape = self.rows.shape
        if not shape:
            empty = f"{format_count(len(self.skipped), 'empty text')} with no cluster"
            return [format_count(n, "text"), *self.notes, *[empty] * bool(self.skipped)]
        notes = [*self.notes, *(f"skipped {item.id}: {item.reason}" for item in self.skipped)]
        if len(shape) == 1:
            return [f"{format_count(n, 'row')} of {format_count(shape[0], 'column')}", *notes]
        return [
            format_count(n, "image") + (f" of {format_shape(shape)}" if shape[0] else ""),
            *notes,
        ]


class Ids(Sequence[str]):
    """Ids in an array or a polars column. Spelling out millions takes as long as reading them."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(Ids(self.values[index]))
        return str(self.values[int(index)])

    def __iter__(self) -> Iterator[str]:
        values = self.values
        return map(str, values.tolist() if isinstance(values, np.ndarray) else values.to_list())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class RowNumbers(Ids):
    """The ids of rows that have none."""


def find_repeated_ids(ids: Sequence[str]) -> Sequence[str]:
    """Return the ids that name more than one row."""
    if isinstance(ids, RowNumbers):
        return []
    if not isinstance(ids, Ids):
        return [name for name, count in Counter(ids).items() if count > 1]
    if ids.values.hash().n_unique() == len(ids):
        return []
    return Ids(ids.values.filter(~ids.values.is_first_distinct()).unique(maintain_order=True))


def create_row_ids(n: int) -> RowNumbers:
    """The ids of ``n`` rows that have none."""
    return RowNumbers(np.arange(n))
