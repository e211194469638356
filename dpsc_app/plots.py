"""The report's pictures on matplotlib's axes, for papers and notebooks."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps
from scipy.cluster.hierarchy import dendrogram
from sklearn.utils.validation import check_is_fitted

from dpsc_app.report.colours import cluster_colour
from dpsc_app.report.content import build_table, get_images
from dpsc_app.report.findings import Findings
from dpsc_app.report.given import examine_input
from dpsc_app.report.pictures import convert_for_display, estimate_display_range, read_picture
from dpsc_app.report.profiles import compute_contrasts, rank_columns
from dpsc_core.estimator import Clusterer
from dpsc_core.graph.labels import compact_labels
from dpsc_core.readers.dataset import Dataset
from dpsc_core.validation import check_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TILE, GUTTER = 64, 3
COLUMNS_DRAWN = 24
DEVIATIONS = 2.5  # at which the colours end


def plot_map(model: Clusterer, ax: Axes | None = None) -> Axes:
    """Draw the map of the fitted rows, with each cluster's number and name on it."""
    check_is_fitted(model)
    found, ax = Findings.of_fit(model), _get_axes(ax)
    labels, positions = found.of_shown(found.labels), found.positions
    colours = np.array([cluster_colour(number) for number in range(labels.max() + 1)])
    size = np.clip(12_000 / len(labels), 0.4, 24)
    x, y = positions.T
    ax.scatter(x, y, s=size, c=colours[labels], linewidths=0, rasterized=len(labels) > 5000)
    for number in np.unique(labels).tolist():
        own = positions[labels == number]
        x, y = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colours[number], "alpha": 0.85}
        text = _format_title(found, number)
        ax.text(x, y, text, ha="center", va="center", size=8, bbox=box, parse_math=False)
    ax.set(aspect="equal", xticks=[], yticks=[], ylim=(1.03, -0.03), xlim=(-0.03, 1.03))
    return ax


def plot_hierarchy(model: Clusterer, ax: Axes | None = None, leaves: int | None = None) -> Axes:
    """Draw the top of the hierarchy, down to ``leaves`` pieces: by default three for each cluster.

    Each piece is labelled with its cluster and its size, and a dashed line marks the model's cut.
    """
    check_is_fitted(model)
    found, ax = Findings.of_fit(model), _get_axes(ax)
    if not found.has_hierarchy or len(found.labels) < 2:
        raise ValueError("The model holds no hierarchy: it is from dpsc 0.1.0, or of one row.")
    leaves = max(3 * model.n_clusters_, 8) if leaves is None else leaves
    check_number("leaves", leaves, 2, whole=True)
    linkage, n = model.linkage_, len(found.labels)
    lowest_top = 2 * n - model.n_clusters_  # nodes from here on hold several clusters

    def number(node: int) -> int:
        while node >= n:
            node = int(linkage[node - n, 0])
        return int(found.labels[node])

    def label(node: int) -> str:
        size = int(linkage[node - n, 3]) if node >= n else 1
        return (
            f"{'several' if node >= lowest_top else _format_title(found, number(node))} ({size:,})"
        )

    tree = dendrogram(
        linkage,
        leaves,
        "lastp",
        ax=ax,
        leaf_rotation=90,
        leaf_font_size=8,
        leaf_label_func=lambda node: label(node).replace("$", r"\$"),
        link_color_func=lambda node: "grey" if node >= lowest_top else cluster_colour(number(node)),
    )
    if 1 < model.n_clusters_ < n:
        cut = linkage[lowest_top - n - 1 : lowest_top - n + 1, 2].mean()
        ax.axhline(cut, color="grey", linestyle="--", linewidth=1)
    heights = np.array(tree["dcoord"])
    ax.set(yticks=[], ylim=(heights[:, 1].min() - 0.03, heights.max() + 0.02))
    return ax


def plot_members(model: Clusterer, x: Any, ax: Axes | None = None, count: int = 10) -> Axes:
    """Draw the ``count`` most typical members of each cluster in ``x``.

    Images get a line for each cluster. A table's rows are drawn by their most telling columns.
    """
    check_number("count", count, 1, whole=True)
    (data, found), ax = examine_input(model, x), _get_axes(ax)
    if data.recipe.is_text:
        raise ValueError("plot_members draws images and tables; for texts, use report.")
    typical = [rows[:count] for rows in found.members.values()]
    draw = _draw_cells if len(data.rows.shape) == 2 else _draw_images
    places = draw(ax, data, found, typical)
    ax.set_yticks(
        places, [_format_title(found, number) for number in found.members], parse_math=False
    )
    ax.set_ylabel("cluster")
    return ax


def _draw_images(ax: Axes, data: Dataset, _: Findings, typical: list[np.ndarray]) -> np.ndarray:
    images, step = get_images(data), TILE + GUTTER
    levels = estimate_display_range(images) if isinstance(images, np.ndarray) else None
    sheet = Image.new("RGBA", (step * max(map(len, typical)), step * len(typical)))
    for line, rows in enumerate(typical):
        for place, row in enumerate(rows):
            if levels:
                tile = Image.fromarray(convert_for_display(images[row : row + 1], levels)[0])
            else:
                tile = read_picture(images[row], TILE, square=True)
            sheet.paste(ImageOps.contain(tile, (TILE, TILE)), (place * step, line * step))
    ax.imshow(sheet)
    ax.set(xticks=[], xlabel="most typical first", frame_on=False)
    return step * np.arange(len(typical)) + TILE / 2


def _draw_cells(ax: Axes, data: Dataset, found: Findings, typical: list[np.ndarray]) -> np.ndarray:
    table = build_table(data, found, data.rows)
    contrast = compute_contrasts(table, compact_labels(found.labels))
    owners: dict[int, int] = {}
    for columns in rank_columns(table, contrast, COLUMNS_DRAWN).T.tolist():
        owners = {j: cluster for cluster, j in enumerate(columns)} | owners
        if len(owners) >= COLUMNS_DRAWN:
            break
    chosen = sorted(owners, key=owners.__getitem__)
    cells, names = table.dense(chosen).astype(float), [table.columns[j].name for j in chosen]
    if table.counts:
        cells = np.log1p(cells * table.depth_factors()[:, None])
    for at, j in enumerate(chosen):
        if j in contrast.category:
            code = contrast.category[j][owners[j]]
            cells[:, at] = cells[:, at] == code
            names[at] += f" = {table.columns[j].categories[code]}"
    cells = (cells - np.nanmean(cells, axis=0)) / (np.nanstd(cells, axis=0) + 1e-30)
    shown = cells[np.concatenate(typical)]
    picture = ax.imshow(shown, "RdBu_r", vmin=-DEVIATIONS, vmax=DEVIATIONS, aspect="auto")
    ax.figure.colorbar(picture, ax=ax, label="standard deviations from the mean")
    sizes = np.array(list(map(len, typical)))
    ax.hlines(np.cumsum(sizes)[:-1] - 0.5, -0.5, len(chosen) - 0.5, "black", linewidths=0.8)
    ax.set_xticks(range(len(names)), names, rotation=90, size=8, parse_math=False)
    return np.cumsum(sizes) - (sizes + 1) / 2


def _format_title(found: Findings, number: int) -> str:
    return f"{number} {found.names.get(number, '')}".strip()


def _get_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError:
        raise ModuleNotFoundError("Plots need matplotlib: pip install 'dpsc[plots]'") from None
    return pyplot.subplots(layout="constrained")[1]
