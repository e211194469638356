"""The two spaces in which both methods offer a table or images to the partitioner."""

from collections.abc import Callable

import numpy as np

from dpsc_core.graph.edges import Edges
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.partition.evidence import MAX_GEOMETRIC_DIMENSIONS, Evidence, whiten_components
from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_core.runtime.blocks import sample_rows, split_array, to_host
from dpsc_core.runtime.threads import concatenate_blocks

type Rescaler = Callable[[np.ndarray], np.ndarray | None]

NEIGHBOUR_COUNT = 20
MAX_DIMENSIONS = 50
PROJECTION_VALUES = 2**20


def build_table_evidence(
    components: np.ndarray, edges: list[Edges], max_degree: int, rescaled: np.ndarray | None
) -> Evidence:
    """Combine a table's principal ``components`` with a method's ``edges``.

    ``rescaled`` are its columns in their original units. Up to three of those are the alternative
    space, and more give one more graph.
    """
    points, degree = components[:, :MAX_DIMENSIONS], min(NEIGHBOUR_COUNT, max_degree)
    alternative = whiten_components(points)
    if rescaled is not None and rescaled.shape[1] <= MAX_GEOMETRIC_DIMENSIONS:
        alternative = rescaled
    elif rescaled is not None and rescaled.shape[1] <= MAX_DIMENSIONS:
        edges = [build_knn_graph(rescaled, degree), *edges]
    return Evidence([[build_knn_graph(points, degree)], edges], points, alternative=alternative)


def project_pixels(images: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the leading principal components of the pixels of ``images[indices]``."""
    width = images[0].size
    limit = max(PROJECTION_VALUES // width, 2 * MAX_DIMENSIONS)
    sample = to_host(images[indices[sample_rows(len(indices), limit, rng)]]).reshape(-1, width)
    mean = sample.mean(axis=0, dtype=np.float64)
    scale = np.abs(sample - mean).max() or 1

    def standardise(rows: np.ndarray) -> np.ndarray:
        return ((rows.reshape(-1, width) - mean) / scale).astype(np.float32)

    axes = fit_principal_axes(standardise(sample), MAX_DIMENSIONS, rng, passes=1, spare=10)[0]
    blocks = split_array(images, len(indices))
    return concatenate_blocks(lambda block: standardise(images[indices[block]]) @ axes, blocks)
