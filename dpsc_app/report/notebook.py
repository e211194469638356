"""The report from Python, as a file or inside a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from dpsc_app.report.content import Content
from dpsc_app.report.given import examine_input
from dpsc_app.report.page import render
from dpsc_core.estimator import Clusterer
from dpsc_core.runtime.files import write_atomically


@dataclass(frozen=True)
class Report:
    """A report's ``html``. As the value of a notebook's cell, it is shown there."""

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the page, which needs no other file."""
        with write_atomically(path, overwrite=overwrite) as draft:
            draft.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        style = "width:100%;height:760px;border:1px solid #8884;border-radius:8px"
        return (
            f'<iframe title="Clusters" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def report(
    model: Clusterer,
    x: Any,
    path: str | PathLike[str] | None = None,
    *,
    ids: Sequence[Any] | None = None,
    texts: Sequence[str] | None = None,
    title: str = "the data",
    overwrite: bool = False,
) -> Report:
    """Make the interactive report on ``x``.

    Parameters
    ----------
    model : fitted estimator
    x : array, sparse matrix, DataFrame, or a list of texts, of paths or of Pillow's images
        The rows that ``model`` was fitted to. Any others get the report on a new batch.
    path : path, optional
        Where to write the page.
    ids : sequence, optional
        A name for each row. The default is a pandas frame's index, file names, or row numbers.
    texts : sequence of str, optional
        Each row's text, to show in place of the embeddings in ``x``.
    title : str
    overwrite : bool
        Replace a file at ``path``.
    """
    data, found = examine_input(model, x, ids, texts)
    made = Report(render(found, Content.of(data, found, title)))
    if path is not None:
        made.save(path, overwrite=overwrite)
    return made
